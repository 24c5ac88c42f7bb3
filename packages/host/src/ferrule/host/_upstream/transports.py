"""Reaching a vendor for a caller: with its own credential if it has one, else the operator's."""

import functools
import os
import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Final, NamedTuple

from ferrule.core import CredentialField, ErrorCode, FerruleError, SealableDoc
from ferrule.core.http import split_url
from ferrule.engine import (
    Credentials,
    DirectTransport,
    Fetch,
    RelayTransport,
    Transport,
    environment_credentials,
)

from .._accounts.caller import Caller
from .._accounts.connections import ConnectionTokens
from .._accounts.credentials import open_credential
from .._accounts.token_store import StoredTokens
from .._catalog.catalog import sources_of
from .._catalog.priced_endpoint import PricedEndpoint
from .access import Access, DemoAccess
from .sandbox import FixtureReplies, placeholder_credentials

RELAY_TOKEN: Final = "FERRULE_RELAY_TOKEN"

_MOST_ACCOUNTS = 10_000


def operator_credentials(access: Access) -> Credentials:
    """Return the source of the credentials that tenants share."""
    return placeholder_credentials if access.is_sandbox else environment_credentials


def _fetch_of(access: Access) -> Fetch | None:
    """Return what takes the place of the network, if anything does."""
    if isinstance(access, DemoAccess):
        return access.fetch
    return FixtureReplies(access.catalog).fetch if access.is_sandbox else None


def open_transport(access: Access) -> DirectTransport | RelayTransport:
    """Return a new transport with the operator's credentials, or one through the relay."""
    if access.relay is None:
        sources = sources_of(access.catalog)
        return DirectTransport(
            origins=access.origins,
            credentials=operator_credentials(access),
            fetch=_fetch_of(access),
            store=StoredTokens(access.database),
            max_reply_bytes=sources.engine_settings.max_reply_bytes,
            # A call has its turn already, and must not queue again behind the polls of jobs.
            max_connections=2 * sources.config.max_connections_per_vendor,
        )
    if access.is_sandbox:
        raise FerruleError(ErrorCode.BAD_CONFIG, "a sandbox calls no vendor, so it takes no relay")
    token = os.environ.get(RELAY_TOKEN, "").strip()
    if not token:
        message = f"a relay needs a token: set {RELAY_TOKEN}"
        raise FerruleError(ErrorCode.MISSING_CREDENTIAL, message)
    try:
        return RelayTransport(access.relay, token)
    except ValueError as error:
        raise FerruleError(ErrorCode.BAD_CONFIG, f"the relay's URL or token: {error}") from None


class ConnectedAccount(NamedTuple):
    """The way to a vendor under one user's consent."""

    credentials: Credentials
    tokens: ConnectionTokens
    transport: Transport


class TransportPool:
    """The operator's transport, and those for tenants' own credentials. All share connections."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self.transport = open_transport(access)
        #: The origins whose requests are sent elsewhere.
        self.origins = self.transport.origins if isinstance(self.transport, DirectTransport) else {}
        self._own_transport = functools.lru_cache(maxsize=1024)(self._open_own_transport)
        #: By connection id: the grant and the client credential that each was made for.
        #: The one that was used longest ago is first. Its tokens are in the store, so it can go.
        self._accounts: OrderedDict[str, tuple[object, ConnectedAccount]] = OrderedDict()
        self._accounts_lock = threading.Lock()  # a sync asks from a worker thread

    def _open_own_transport(self, tenant: str, provider: str, encrypted: bytes) -> Transport:
        if not isinstance(self.transport, DirectTransport):
            message = f"{tenant} has its own credential for {provider}, which a relay cannot use"
            raise FerruleError(ErrorCode.BAD_CONFIG, message)
        values = open_credential(tenant, provider, encrypted)
        return self.transport.with_credentials(_fixed_credentials(values))

    def transport_of(self, caller: Caller, provider: str) -> Transport:
        """Return the transport that has the caller's credential for a provider."""
        encrypted = caller.credentials.get(provider)
        if encrypted is None:
            return self.transport
        return self._own_transport(caller.tenant, provider, encrypted)

    def transport_for(self, caller: Caller, doc: SealableDoc) -> Transport:
        """Return the transport for a call, under a user's consent if the doc needs one."""
        if doc.auth.oauth and doc.auth.consent:
            return self.account(caller, doc).transport
        return self.transport_of(caller, doc.provider)

    def account(self, caller: Caller, doc: SealableDoc) -> ConnectedAccount:
        """Return the account for a doc that needs consent. A new grant gets new tokens."""
        principal = caller.connection_for(doc)
        version = (principal.grant_revision, caller.credentials.get(doc.provider))
        with self._accounts_lock:
            known = self._accounts.get(principal.id)
            if known is None or known[0] != version:
                known = (version, self._open_account(caller, doc, principal.id))
                self._accounts[principal.id] = known
            self._accounts.move_to_end(principal.id)
            if len(self._accounts) > _MOST_ACCOUNTS:
                self._accounts.popitem(last=False)
        return known[1]

    def _open_account(
        self, caller: Caller, doc: SealableDoc, connection_id: str
    ) -> ConnectedAccount:
        if not isinstance(self.transport, DirectTransport):
            raise FerruleError(ErrorCode.BAD_CONFIG, "a relay cannot carry a user's consent")
        client_credentials = self.credentials(caller, doc.provider)

        async def credentials(
            provider: str, fields: Sequence[CredentialField]
        ) -> Mapping[str, str]:
            return {**await client_credentials(provider, fields), "connection": connection_id}

        identity = doc.auth.consent.identity if doc.auth.consent else None
        tokens = ConnectionTokens(self._access.database, identity)
        transport = self.transport.with_credentials(credentials, tokens)
        return ConnectedAccount(credentials, tokens, transport)

    def credentials(self, caller: Caller, provider: str) -> Credentials:
        """Return the source of the caller's credential: its own, or the environment."""
        encrypted = caller.credentials.get(provider)
        if encrypted is None:
            return operator_credentials(self._access)
        return _fixed_credentials(open_credential(caller.tenant, provider, encrypted))

    async def require_same_vendor(self, caller: Caller, priced: PricedEndpoint) -> None:
        """Check that a job from another process would reach the same vendor here, with a key."""
        doc = priced.doc
        if (split_url(doc.request.url)[0] in self.origins) != priced.is_redirected:
            began = "with" if priced.is_redirected else "without"
            raise FerruleError(ErrorCode.BAD_CONFIG, f"the run began {began} --origin for {doc.id}")
        if self._access.relay is None:
            await self.credentials(caller, doc.provider)(doc.provider, doc.auth.credentials)


def _fixed_credentials(values: Mapping[str, str]) -> Credentials:
    async def credentials(provider: str, fields: Sequence[CredentialField]) -> Mapping[str, str]:
        return {field.name: values[field.name] for field in fields if field.name in values}

    return credentials
