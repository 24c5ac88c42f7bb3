"""aiohttp's side of one connection, changed so that no reply is lost or given to the wrong call."""

import asyncio
import functools
from typing import Any, Protocol

import aiohttp
from aiohttp.client_proto import ResponseHandler


class Watcher(Protocol):
    """Hears of a body's progress in the socket's own callbacks."""

    def on_data(self) -> None:
        """More of the body has been parsed."""

    def on_lost(self) -> None:
        """The socket has closed."""


class ReplyProtocol(ResponseHandler):
    """Parses the replies on one connection."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(loop)
        self.watcher: Watcher | None = None
        #: Whether the connection is in the pool, where no reply is due.
        self.is_idle = False
        self._is_transport_paused = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        """Set a TLS transport to read no further ahead than it must."""
        super().connection_made(transport)
        # At the socket's end, uvloop drops the TLS records that came while reading was paused.
        # With these limits it does not look at the socket again until they have been read.
        if set_limits := getattr(transport, "set_read_buffer_limits", None):
            set_limits(high=1, low=0)

    def data_received(self, data: bytes) -> None:
        """Parse some bytes and tell the watcher, or hang up if no reply was due."""
        was_idle = self.is_idle
        super().data_received(data)
        if self.watcher is not None:
            self.watcher.on_data()
        elif was_idle or (self.is_idle and self.should_close):
            self.abort()  # the next call would take this for its own reply

    def connection_lost(self, exc: BaseException | None) -> None:
        """Tell the watcher that the socket has closed."""
        super().connection_lost(exc)
        if self.watcher is not None:
            self.watcher.on_lost()

    def set_exception(self, exc: BaseException, *cause: Any) -> None:
        """Fail the body too. After a corrupt chunk, aiohttp would leave its reader waiting."""
        super().set_exception(exc, *cause)
        if self._payload is not None and not self._payload.is_eof():
            self._payload.set_exception(aiohttp.ClientPayloadError())

    def pause_reading(self) -> None:
        """Pause the socket alone. A paused parser loses what it holds if the socket closes."""
        if self.transport and self.is_connected():
            self._is_transport_paused = True
            self.transport.pause_reading()

    def resume_reading(self, resume_parser: bool = True) -> None:
        """Resume the socket, if it was paused."""
        if self._is_transport_paused and self.transport and self.is_connected():
            self._is_transport_paused = False
            self.transport.resume_reading()

    def abort(self) -> None:
        """Close the socket at once, unless it is already closing."""
        if self.is_connected():  # asyncio's TLS transport fails if it has been closed twice
            super().abort()


class Connector(aiohttp.TCPConnector):
    """A pool of connections that have a `ReplyProtocol`. It sets no limit on their number."""

    def __init__(self) -> None:
        super().__init__(limit=0)
        protocol: type[ResponseHandler] = ReplyProtocol
        self._factory = functools.partial(protocol, self._loop)
