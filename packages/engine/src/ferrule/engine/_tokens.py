"""OAuth 2 access tokens: fetched once for all who wait, and stored before they are used."""

import asyncio
import base64
import contextlib
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Protocol, TypeAlias
from urllib.parse import quote_plus, urlencode

import msgspec

from ferrule.core import ErrorCode, OAuthDoc, jsonvalue

from ._errors import EngineError
from ._redaction import Redactor
from ._transport import Reply

#: POSTs a form, with these headers, to the token URL.
Post: TypeAlias = Callable[[dict[str, str], bytes], Awaitable[Reply]]


class Grant(msgspec.Struct, frozen=True):
    """Tokens as the vendor last gave them."""

    access_token: str
    #: In seconds since the Unix epoch. With none, it serves until the vendor refuses it.
    renew_at: float | None = None
    refresh_token: str | None = None

    def __repr__(self) -> str:
        return "<Grant>"


class CredentialStore(Protocol):
    """The writable half of the credentials port, for secrets that are replaced as they are used.

    A `name` is a digest that stands for one configured credential.
    """

    def lock(self, name: str, seconds: float) -> AbstractAsyncContextManager[object]:
        """Keep all others out, in any process. A holder that dies loses it after `seconds`."""

    async def read(self, name: str) -> tuple[Grant | None, int]:
        """What is stored and its version, which is 0 for nothing."""

    async def swap(self, name: str, version: int, grant: Grant) -> bool:
        """Store `grant` durably, unless the version is no longer `version`."""


class MemoryCredentials:
    """A store for one transport. A refresh token that the vendor replaced is lost with it."""

    def __init__(self) -> None:
        self._stored: dict[str, tuple[Grant, int]] = {}

    def lock(self, name: str, seconds: float) -> AbstractAsyncContextManager[object]:
        return contextlib.nullcontext()  # a transport renews each name once at a time

    async def read(self, name: str) -> tuple[Grant | None, int]:
        return self._stored.get(name, (None, 0))

    async def swap(self, name: str, version: int, grant: Grant) -> bool:
        if is_current := (await self.read(name))[1] == version:
            self._stored[name] = (grant, version + 1)
        return is_current


class _Answer(msgspec.Struct):
    access_token: str
    expires_in: float | None = None
    refresh_token: str | None = None


class Tokens:
    def __init__(self, store: CredentialStore) -> None:
        self._store = store
        self._current: dict[str, Grant] = {}
        self._renewals: dict[str, asyncio.Task[Grant]] = {}
        #: By name: the access token that a vendor refused, and a grant that could not be stored.
        self._refused: dict[str, str] = {}
        self._unsaved: dict[str, tuple[int, Grant]] = {}

    async def close(self) -> None:
        if self._renewals:
            await asyncio.wait(self._renewals.values())

    @staticmethod
    def name(oauth: OAuthDoc, url: str, params: Mapping[str, str]) -> str:
        """A chain of refresh tokens is one, whatever is asked of it and whichever secret asks."""
        own = [oauth, params] if oauth.grant == "client_credentials" else params["refreshToken"]
        return jsonvalue.digest(jsonvalue.encode([url, params["clientId"], own]))

    def refuse(self, name: str, grant: Grant) -> None:
        if self._current.get(name) is grant:
            self._refused[name] = self._current.pop(name).access_token

    async def get(
        self, name: str, oauth: OAuthDoc, params: Mapping[str, str], post: Post, seconds: float
    ) -> Grant:
        """`seconds` is the longest that `post` can take."""
        if (grant := self._current.get(name)) and self._serves(name, grant):
            return grant
        if (renewal := self._renewals.get(name)) is None:
            renewal = asyncio.create_task(self._renew(name, oauth, params, post, seconds))
            self._renewals[name] = renewal
            renewal.add_done_callback(lambda done: done.cancelled() or done.exception())
        # A caller's cancellation must not lose a token that the vendor has already replaced.
        return await asyncio.shield(renewal)

    def _serves(self, name: str, grant: Grant) -> bool:
        is_fresh = grant.renew_at is None or time.time() < grant.renew_at
        return is_fresh and grant.access_token != self._refused.get(name)

    async def _renew(
        self, name: str, oauth: OAuthDoc, params: Mapping[str, str], post: Post, seconds: float
    ) -> Grant:
        try:
            if oauth.grant == "client_credentials":  # nothing is used up, so nothing is stored
                grant = await _request(oauth, params, post)
            else:
                async with self._store.lock(name, seconds + 30):
                    grant = await self._refresh(name, oauth, params, post)
            self._current[name] = grant
            self._refused.pop(name, None)
            return grant
        finally:
            del self._renewals[name]

    async def _refresh(
        self, name: str, oauth: OAuthDoc, params: Mapping[str, str], post: Post
    ) -> Grant:
        await self._save(name)
        stored, version = await self._store.read(name)
        if stored and self._serves(name, stored):
            return stored
        latest = (stored and stored.refresh_token) or params["refreshToken"]
        grant = await _request(oauth, {**params, "refreshToken": latest}, post)
        self._unsaved[name] = (version, grant)
        if await self._save(name):
            return grant
        return (await self._store.read(name))[0] or grant

    async def _save(self, name: str) -> bool:
        """If the store fails, the grant waits here, since its refresh token may be the only one."""
        is_saved = name in self._unsaved and await self._store.swap(name, *self._unsaved[name])
        self._unsaved.pop(name, None)
        return is_saved


async def _request(oauth: OAuthDoc, params: Mapping[str, str], post: Post) -> Grant:
    form = {**oauth.extra, "grant_type": oauth.grant}
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
    if oauth.scopes:
        form["scope"] = " ".join(oauth.scopes)
    if refresh_token := params.get("refreshToken") if oauth.grant == "refresh_token" else None:
        form["refresh_token"] = refresh_token
    client, secret = params["clientId"], params.get("clientSecret")
    if secret and oauth.client_auth == "basic":
        pair = f"{quote_plus(client)}:{quote_plus(secret)}".encode()
        headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
    else:
        form |= {"client_id": client, **({"client_secret": secret} if secret else {})}
    began, redactor = time.time(), Redactor(params.values())
    try:
        reply = await post(headers, urlencode(form).encode())
    except EngineError as error:
        # A refresh token that was sent may be used up, so only a new call tries it again.
        again = error.retriable or refresh_token is None
        raise _failed(oauth, f"gave no answer ({error.code})", again) from None
    try:
        answer = msgspec.json.decode(reply.body, type=_Answer, strict=False)
    except (ValueError, RecursionError):
        answer = None
    if reply.status >= 300 or answer is None or not re.fullmatch("[ -~]+", answer.access_token):
        code = re.search(rb'"error"\s*:\s*"([a-z_]{1,40})"', reply.body)
        said = f": {redactor.text(code[1].decode())}" if code else ", with no token"
        again = reply.status == 429 or (reply.status >= 500 and refresh_token is None)
        raise _failed(oauth, f"answered {reply.status}{said}", again)
    life = answer.expires_in
    renew_at = None if life is None else began + life - min(life / 10, 60)
    return Grant(answer.access_token, renew_at, answer.refresh_token or refresh_token)


def _failed(oauth: OAuthDoc, what: str, retriable: bool) -> EngineError:
    message = f"{oauth.token_url} {what}. The call itself was not sent."
    return EngineError(ErrorCode.TOKEN_FAILED, message, retriable=retriable)
