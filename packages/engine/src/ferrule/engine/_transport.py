"""The two ports between an engine and the network: a transport, and the `fetch` under it."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol, TypeAlias

import msgspec

from ferrule.core import RequestParts

from ._linking import LinkedUnit

#: Waits this many seconds.
Sleep: TypeAlias = Callable[[float], Awaitable[object]]


class Reply(msgspec.Struct, frozen=True):
    """What a vendor answered, with any content encoding undone."""

    status: int
    headers: Mapping[str, str] = {}
    body: bytes = b""


class Transport(Protocol):
    """Adds the credentials and sends. No secret comes back out of it."""

    async def execute(self, unit: LinkedUnit, request: RequestParts) -> Reply:
        """Send `request` at most once, or raise an `EngineError` that says how far it got.

        The reply's headers are `content-type`, an error's `retry-after` and those that the doc
        lists, in lower case.
        """


class HttpRequest(msgspec.Struct, frozen=True, kw_only=True):
    """A request as it goes on the wire, credentials included."""

    method: str
    #: With its query, and already percent-encoded.
    url: str
    headers: Mapping[str, str]
    body: bytes | None
    timeout_ms: int
    max_reply_bytes: int
    #: The same request before it had credentials or was pointed at another origin.
    unsigned: RequestParts

    def __repr__(self) -> str:
        return f"<HttpRequest {self.method} {self.unsigned.url}>"


#: One HTTP exchange, which follows no redirect and never sends twice. An `EngineError` from it
#: is passed on; any other exception counts as a connection lost after sending.
Fetch: TypeAlias = Callable[[HttpRequest], Awaitable[Reply]]
