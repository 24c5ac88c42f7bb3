"""OAuth 2 access tokens: fetched once for all who wait, and stored before they are used."""

import asyncio
import contextlib
import time
from collections import OrderedDict
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from ferrule.core import ErrorCode, FerruleError, jsonvalue
from ferrule.core.suggest import has_ferrule_command

from ._errors import EngineError
from ._issuer import Issuer, OAuthTokens, RevokedTokenError
from ._loop_local import LoopLocal

_MOST_CREDENTIALS = 10_000


class CredentialStore(Protocol):
    """The writable half of the credentials port, for secrets that are replaced as they are used.

    A `name` is a digest that stands for one configured credential or, under consent, the
    credential's field `connection`.
    """

    def lock(self, name: str, seconds: float) -> AbstractAsyncContextManager[object]:
        """Keep all others out, in any process. A holder that dies loses it after `seconds`."""

    async def read(self, name: str) -> tuple[OAuthTokens | None, int]:
        """Return what is stored and its version, which is 0 for nothing."""

    async def swap(self, name: str, version: int, tokens: OAuthTokens) -> bool:
        """Store `tokens` durably, unless the version is no longer `version`."""

    async def note_refusal(self, name: str, version: int) -> None:
        """Record that the issuer revoked the tokens at `version`. An outage never does."""


class TokenCache:
    """The current tokens of each credential, renewed once for all the calls that wait."""

    def __init__(self, store: CredentialStore) -> None:
        self._store = store
        #: By name, from the one that was renewed longest ago.
        self._current: OrderedDict[str, OAuthTokens] = OrderedDict()
        self._renewals: LoopLocal[dict[str, asyncio.Task[OAuthTokens]]] = LoopLocal(dict)
        #: By name: the access token that a vendor refused, and a grant that could not be stored.
        self._refused: dict[str, str] = {}
        self._unsaved: dict[str, tuple[int, OAuthTokens]] = {}
        #: By name: the issuer of a stored access token that was refused, and is not yet renewed.
        self._due: dict[str, Issuer] = {}

    async def close(self) -> None:
        """Renew the stored tokens that were refused, and wait for the renewals under way.

        Otherwise a program that makes one call would send a refused token each time it ran.
        """
        while self._due:
            name, issuer = self._due.popitem()
            with contextlib.suppress(FerruleError):
                await self.get(name, issuer)
        if renewals := self._renewals.get():
            await asyncio.wait(renewals.values())

    @staticmethod
    def name(issuer: Issuer) -> str:
        """Return the name under which a credential's tokens are stored.

        A chain of refresh tokens has one name, whichever scopes or client secret it is used with.
        """
        oauth = issuer.oauth
        params = issuer.params
        if oauth.consent is None:
            identity = (
                [oauth, params] if oauth.grant == "client_credentials" else params["refreshToken"]
            )
            url = issuer.resolve_url(oauth.token_url)
            return jsonvalue.digest(jsonvalue.encode([url, params["clientId"], identity]))
        if "connection" not in params:
            message = "this needs a user's consent, so it must be called through a Ferrule host"
            if has_ferrule_command():
                message += ". Run `ferrule connect` first."
            raise EngineError(ErrorCode.AUTHORIZATION_REQUIRED, message)
        return params["connection"]

    def refuse(self, name: str, tokens: OAuthTokens, issuer: Issuer) -> None:
        """Stop using an access token that the vendor has refused."""
        if self._current.get(name) is tokens and name not in self._refused:
            self._refused[name] = tokens.access_token
            if issuer.oauth.grant != "client_credentials":
                self._due[name] = issuer

    async def get(self, name: str, issuer: Issuer) -> OAuthTokens:
        """Return usable tokens, renewing them if need be."""
        tokens = self._current.get(name)
        # A user can end or replace a consent from any process, even between two polls of a job.
        if tokens and issuer.oauth.consent and tokens != (await self._store.read(name))[0]:
            tokens = None
        if tokens and self._is_usable(name, tokens):
            return tokens
        renewals = self._renewals.get()
        renewal = renewals.get(name)
        if renewal is None:
            renewal = asyncio.create_task(self._renew(name, issuer, renewals))
            renewals[name] = renewal
            renewal.add_done_callback(lambda done: done.cancelled() or done.exception())
        # A caller's cancellation must not lose a token that the vendor has already replaced.
        return await asyncio.shield(renewal)

    def _is_usable(self, name: str, tokens: OAuthTokens) -> bool:
        is_fresh = tokens.renew_at is None or time.time() < tokens.renew_at
        return is_fresh and tokens.access_token != self._refused.get(name)

    async def _renew(
        self, name: str, issuer: Issuer, renewals: dict[str, asyncio.Task[OAuthTokens]]
    ) -> OAuthTokens:
        self._due.pop(name, None)
        try:
            if issuer.oauth.grant == "client_credentials":  # nothing is used up, so none is stored
                tokens = await issuer.request_tokens("client_credentials")
            else:
                async with self._store.lock(name, issuer.timeout_ms / 1000 + 30):
                    tokens = await self._refresh(name, issuer)
            self._remember(name, tokens)
            return tokens
        finally:
            del renewals[name]

    def _remember(self, name: str, tokens: OAuthTokens) -> None:
        """Keep new tokens. A credential that is dropped to make room is renewed on its next use."""
        self._current.pop(name, None)
        self._current[name] = tokens
        self._refused.pop(name, None)
        if len(self._current) > _MOST_CREDENTIALS:
            oldest, _ = self._current.popitem(last=False)
            self._refused.pop(oldest, None)
            self._due.pop(oldest, None)

    async def _refresh(self, name: str, issuer: Issuer) -> OAuthTokens:
        await self._save(name)
        stored, version = await self._store.read(name)
        if stored and self._is_usable(name, stored):
            return stored
        try:
            latest = (stored and stored.refresh_token) or issuer.params.get("refreshToken")
            tokens = await issuer.refresh(latest)
        except RevokedTokenError:
            await self._store.note_refusal(name, version)
            raise
        self._unsaved[name] = (version, tokens)
        if await self._save(name):
            return tokens
        return (await self._store.read(name))[0] or tokens

    async def _save(self, name: str) -> bool:
        """Store any unsaved tokens, and return whether they were stored.

        If the store raises they stay here, since their refresh token may be the only one.
        """
        if name not in self._unsaved:
            return False
        version, tokens = self._unsaved[name]
        is_saved = await self._store.swap(name, version, tokens)
        self._unsaved.pop(name, None)
        return is_saved
