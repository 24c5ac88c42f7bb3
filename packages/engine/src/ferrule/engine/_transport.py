"""The two ports between an engine and the network: a transport, and the `fetch` under it."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol, TypeAlias

import msgspec

from ferrule.core import EndpointDoc, RequestParts

from ._linking import LinkedUnit

#: Waits this many seconds.
Sleep: TypeAlias = Callable[[float], Awaitable[object]]

#: Is offered some bytes, and returns whether it took them. It must not block.
ChunkHandler: TypeAlias = Callable[[bytes], bool]


class ByteStream(Protocol):
    """A body that is still arriving. Whoever takes one must `close` it."""

    async def read(self) -> bytes:
        """Return the next bytes, or none at the end. Cancelling it loses nothing.

        A stream that is cut, or silent for too long, raises an `EngineError`.
        """

    def close(self) -> None:
        """Let go of the connection. Closing twice is harmless."""


class Reply(msgspec.Struct, frozen=True):
    """What a vendor answered, with any content encoding undone."""

    status: int
    headers: Mapping[str, str] = {}
    body: bytes = b""
    #: In place of `body`, for server-sent events that were asked for as a stream.
    stream: ByteStream | None = None


class Transport(Protocol):
    """Adds the credentials and sends. No secret comes back out of it."""

    async def execute(self, unit: LinkedUnit, request: RequestParts) -> Reply:
        """Send `request` at most once, or raise an `EngineError` that says how far it got.

        The reply's headers are `content-type`, an error's `retry-after` and those that the doc
        lists, in lower case.
        """


class StreamingTransport(Transport, Protocol):
    """A transport that can also pass a reply through. Without `open`, replies arrive whole."""

    async def open(self, unit: LinkedUnit, request: RequestParts) -> Reply:
        """As `execute`, but with all the headers that are safe to pass on.

        Where the doc has a `stream` and the vendor answers with events, the reply has a `stream`,
        each read of which gives whole events with their secrets redacted.
        """


class StreamTimeouts(msgspec.Struct, frozen=True, kw_only=True):
    """How long a reply of server-sent events may take, once its headers have come."""

    idle_ms: int
    total_ms: int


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
    #: If it is set, a success of server-sent events may be returned as a `Reply.stream`.
    stream: StreamTimeouts | None = None

    def __repr__(self) -> str:
        return f"<HttpRequest {self.method} {self.unsigned.url}>"


#: One HTTP exchange, which follows no redirect and never sends twice. An `EngineError` from it
#: is passed on; any other exception counts as a connection lost after sending.
Fetch: TypeAlias = Callable[[HttpRequest], Awaitable[Reply]]


def stream_timeouts(unit: LinkedUnit, slack_ms: int = 0) -> StreamTimeouts | None:
    """Return the limits for a unit's streams, or None if it declares no stream."""
    stream = unit.doc.usage.stream if isinstance(unit.doc, EndpointDoc) else None
    if stream is None:
        return None
    return StreamTimeouts(
        idle_ms=stream.idle_timeout_ms + slack_ms, total_ms=stream.timeout_ms + slack_ms
    )


def opener(transport: Transport) -> Callable[[LinkedUnit, RequestParts], Awaitable[Reply]]:
    """Return a `StreamingTransport`'s `open`, or any other transport's `execute`."""
    return getattr(transport, "open", transport.execute)


def divert(stream: ByteStream, take: ChunkHandler) -> None:
    """Have a stream offer `take` what arrives while a `read` waits, if it is able to.

    That saves waking the reader's task for each small event.
    """
    if method := getattr(stream, "divert", None):
        method(take)
