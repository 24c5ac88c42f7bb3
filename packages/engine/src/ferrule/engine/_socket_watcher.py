"""Tells of a connection's events in the socket's own callback, without waking a task."""

import asyncio
from collections.abc import Callable

from aiohttp.connector import Connection


class SocketWatcher(asyncio.Protocol):
    """Stands between a transport and aiohttp's protocol, until the connection is let go.

    `on_data` is called after aiohttp has parsed some bytes, and `on_lost` after the socket closes.
    """

    def __init__(
        self, connection: Connection, on_data: Callable[[], None], on_lost: Callable[[], None]
    ) -> None:
        assert connection.transport is not None
        assert connection.protocol is not None
        self._transport = connection.transport
        self._protocol = connection.protocol
        self._on_data = on_data
        self._on_lost = on_lost
        self._transport.set_protocol(self)
        connection.add_callback(self._step_aside)

    def data_received(self, data: bytes) -> None:
        self._protocol.data_received(data)
        self._on_data()

    def connection_lost(self, exc: Exception | None) -> None:
        self._protocol.connection_lost(exc)
        self._on_lost()

    def pause_writing(self) -> None:
        self._protocol.pause_writing()

    def resume_writing(self) -> None:
        self._protocol.resume_writing()

    def _step_aside(self) -> None:
        if not self._transport.is_closing():
            self._transport.set_protocol(self._protocol)
