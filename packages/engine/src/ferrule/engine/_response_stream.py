"""A reply's body as it arrives over aiohttp."""

import asyncio
import time
import zlib
from collections.abc import Callable, Iterator

from yarl import URL

from ferrule.core import ErrorCode

from ._compression import Decompressor
from ._deadlines import Clock, ticks_in
from ._errors import EngineError, Sent
from ._http_client import Exchange
from ._transport import ChunkHandler, StreamTimeouts

# With this much unread, it is the reader that holds a stream back, and not the vendor.
_BACKLOG_BYTES = 64 * 1024


class ResponseStream:
    """A `ByteStream` with back-pressure: the vendor is read only a little ahead of the reader.

    `on_end` is called once, when the connection is no longer in use.
    """

    def __init__(
        self,
        response: Exchange,
        *,
        origin: URL,
        timeouts: StreamTimeouts,
        clock: Clock,
        on_end: Callable[[], object],
    ) -> None:
        self._response = response
        self._content = response.content
        self._origin = origin
        self._timeouts = timeouts
        self._clock = clock
        self._on_end: Callable[[], object] | None = on_end
        self._take: ChunkHandler | None = None
        #: Bytes that were offered and not taken, which the next read returns.
        self._declined = b""
        self._waiter: asyncio.Future[None] | None = None
        self._bytes_read = 0
        self._last_read_at = time.monotonic()
        self._clock_started_at = self._last_read_at
        self._give_up_at = self._last_read_at + timeouts.total_ms / 1000
        self._is_closed = False
        self._failure: EngineError | None = None
        self._content.on_eof(self._end)
        response.watch(self)

    async def read(self) -> bytes:
        """Return all that has arrived since the last read, waiting if there is nothing."""
        self._check_total_time()
        while not self._is_closed:
            arrived = self._declined + self._drain()
            if self._failure is not None or self._content.exception() is not None:
                self._failure = self._failure or self.cut_short()
                self.close()
            self._declined = b""
            if arrived:
                return arrived
            if self._is_closed or self._content.at_eof():
                break
            await self._wait()
        if self._failure is not None:
            raise self._failure
        return b""

    def divert(self, take: ChunkHandler) -> None:
        """Offer `take` the bytes that arrive while a `read` waits."""
        self._take = take

    def close(self) -> None:
        """Stop reading. A connection that is in mid-reply is closed."""
        if self._failure is None and (self._declined or not self._content.at_eof()):
            self._failure = self.cut_short()
        self._is_closed = True
        self._take = None
        self._response.close()
        self._end()

    def expire(self) -> None:
        """Fail with a timeout, unless the stream has all arrived or is still moving."""
        if self._content.is_eof() or self._failure is not None:
            return
        now = time.monotonic()
        if now < self._give_up_at and self._last_read_at > self._clock_started_at:
            self._start_clock(silent_seconds=now - self._last_read_at)
            return
        problem = f"was silent for {self._timeouts.idle_ms} ms"
        if now >= self._give_up_at:
            problem = f"did not end within {self._timeouts.total_ms} ms"
        self._failure = self._error(ErrorCode.TIMEOUT, problem)
        self._wake()

    def on_data(self) -> None:
        """Divert what has arrived, or else wake the reader."""
        waiter = self._waiter
        if waiter is None or waiter.done():
            return
        if self._take is None or not self._offer(self._take, waiter) or self._content.exception():
            self._wake()

    def on_lost(self) -> None:
        """Fail, unless the stream has all arrived."""
        if self._failure is None and not self._content.is_eof():
            self._failure = self.cut_short()
        self._wake()

    def cut_short(self) -> EngineError:
        """Return the error for a stream that broke off."""
        return self._error(ErrorCode.CONNECTION_LOST, "was cut short")

    def _check_total_time(self) -> None:
        now = time.monotonic()
        if self._content.total_bytes - self._bytes_read >= _BACKLOG_BYTES:
            self._give_up_at += now - self._last_read_at
        if now >= self._give_up_at:
            self.expire()

    async def _wait(self) -> None:
        self._waiter = asyncio.get_running_loop().create_future()
        self._start_clock(silent_seconds=0)
        try:
            await self._waiter
        finally:
            self._waiter = None
            self._clock.stop(self)

    def _start_clock(self, silent_seconds: float) -> None:
        now = self._clock_started_at = time.monotonic()
        seconds = min(self._timeouts.idle_ms / 1000 - silent_seconds, self._give_up_at - now)
        self._clock.start(self, ticks_in(max(seconds, 0)))

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    def _offer(self, take: ChunkHandler, waiter: asyncio.Future[None]) -> bool:
        """Offer what has arrived, and return whether that leaves nothing for the reader."""
        arrived = self._drain()
        try:
            if not arrived or take(arrived):
                return True
        except Exception as error:  # raising it here would close the socket, and lose the usage
            waiter.set_exception(error)
        self._declined = arrived
        return False

    def _drain(self) -> bytes:
        """Return the bytes that aiohttp holds, even after a failure: they may have the usage."""
        content = self._content
        unread = content.total_bytes - self._bytes_read
        if not unread:
            return b""
        self._bytes_read += unread
        self._last_read_at = time.monotonic()
        # aiohttp gives nothing after a failure, and takes long to give a burst's many pieces.
        pieces = content._buffer
        arrived = b"".join(pieces)
        pieces.clear()
        if content.exception() is None:
            pieces.append(arrived)
            content.read_nowait()  # this resumes a paused socket
        return arrived

    def _end(self) -> None:
        if self._on_end is not None:
            self._on_end()
            self._on_end = None
        self._wake()

    def _error(self, code: ErrorCode, problem: str) -> EngineError:
        return EngineError(code, f"the stream from {self._origin} {problem}", sent=Sent.ANSWERED)


class DecompressedStream:
    """A `ByteStream` that undoes another's gzip or deflate, in pieces of a bounded size."""

    def __init__(self, source: ResponseStream) -> None:
        self._source = source
        self._decompressor = Decompressor()
        self._pieces: Iterator[bytes] = iter(())
        self._is_corrupt = False

    async def read(self) -> bytes:
        """Return the next bytes, or none at the end."""
        while not self._is_corrupt:
            try:
                if piece := next(self._pieces, b""):
                    return piece
                compressed = await self._source.read()
                if not compressed:
                    self._decompressor.finish()
                    return b""
                self._pieces = filter(None, self._decompressor.feed(compressed))
            except zlib.error:
                self._is_corrupt = True
                self.close()
        raise self._source.cut_short()

    def close(self) -> None:
        """Close the stream that it reads."""
        self._source.close()
