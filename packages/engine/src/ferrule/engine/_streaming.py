"""A vendor's own reply, passed on as it arrives and metered on the way."""

import asyncio
import contextlib
import io
from collections.abc import Callable, Mapping
from typing import Self

from msgspec.structs import replace

from ferrule.core import Envelope, ErrorCode, Usage

from ._byte_budget import CURRENT_BUDGET, UNBUDGETED_BYTES
from ._errors import EngineError, Sent, too_large
from ._folding import EventFolder
from ._offloading import is_large_text, offload
from ._result import RunCompleted
from ._settling import FinalAnswer, Settler
from ._tracing import CURRENT_TRACE
from ._transport import ChunkHandler, Reply, divert


class StreamedReply:
    """The vendor's status, headers and body, with secrets redacted. See `LoadedEndpoint.stream`.

    Iterate over it for the body. Server-sent events come as they arrive, one or more whole events
    at a time. Any other body comes in one piece. If the vendor cuts a stream or falls silent,
    iterating raises the `EngineError` that `result` raises too.
    """

    def __init__(self, reply: Reply, source: "EventReader | WholeBody") -> None:
        self.status = reply.status
        #: By lower-case name. Cookies, and those about the connection or encoding, are left out.
        self.headers: Mapping[str, str] = reply.headers
        #: The whole body, which is already metered, or None for events.
        self.body = reply.body if isinstance(source, WholeBody) else None
        self._source = source

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if chunk := await self._source.read():
            return chunk
        raise StopAsyncIteration

    def divert(self, take: Callable[[bytes], bool]) -> None:
        """Offer events to `take` as they arrive, which costs less than iterating over them.

        It returns whether it took them, and must not block. Iterate as usual: events are offered
        only while the iteration waits, and all that are not taken come through it, in order.
        """
        if isinstance(self._source, EventReader):
            self._source.divert(take)

    def result(self) -> RunCompleted:
        """Return the call's usage, or raise an `EngineError` that says what is known of it.

        Call it after the `with` block, or at any time for a whole `body`. The result's output is
        that of `consolidate`, with no presentation hook or output schema applied.
        """
        return _unwrap(self._source.outcome)

    def abort(self) -> None:
        """Hang up on the vendor without reading on, which leaves the cost unknown."""
        self._source.close()


class _Buffered:
    """A `ByteStream` of bytes that have all arrived."""

    def __init__(self, body: bytes) -> None:
        self._unread = body

    async def read(self) -> bytes:
        body = self._unread
        self._unread = b""
        return body

    def close(self) -> None:
        self._unread = b""


class WholeBody(_Buffered):
    """A body that has arrived and been metered."""

    def __init__(self, body: bytes, outcome: RunCompleted | EngineError) -> None:
        super().__init__(body)
        self.outcome = outcome

    async def finish(self) -> None:
        """Do nothing: there is no more to read."""


class EventReader:
    """Reads a stream through its folder, and meters it when it ends.

    A cancelled `read` loses nothing that is needed for the usage.
    """

    def __init__(
        self, reply: Reply, folder: EventFolder, settler: Settler, envelope: Envelope
    ) -> None:
        self._stream = reply.stream or _Buffered(reply.body)
        self._folder = folder
        self._settler = settler
        #: What `consolidate` is given, but for the output.
        self._envelope = envelope
        self._is_live = reply.stream is not None
        self._folding: asyncio.Future[bytes] | None = None
        self.outcome: RunCompleted | EngineError | None = None

    async def read(self) -> bytes:
        """Return the next events for the caller, or none at the end."""
        while self.outcome is None:
            if self._folding is not None:
                events = await asyncio.shield(self._folding)
                self._folding = None
            else:
                try:
                    events = self._fold(await self._stream.read())
                except EngineError as error:
                    if self.outcome is None:
                        self._end(error)
                    raise
            if events:
                return events
        return b""

    def divert(self, take: ChunkHandler) -> None:
        """Offer `take` the events that need no folding, while a `read` waits."""
        if CURRENT_TRACE.get() is None:  # a trace records events as they are read
            can_skip = self._folder.can_skip
            divert(self._stream, lambda events: can_skip(events) and take(events))

    async def collect(self, limit: int) -> RunCompleted:
        """Read to the end, and return the result with the text of the events as its output.

        A stream of more than `limit` bytes is still read to its end, so its error has the usage.
        """
        budget = CURRENT_BUDGET.get() if self._is_live else None
        text = io.BytesIO()
        size = 0
        try:
            while events := await self.read():
                size += len(events)
                if size <= limit:
                    if budget is not None and size > UNBUDGETED_BYTES:
                        await budget.reserve(len(events))
                    text.write(events)
        finally:
            self.close()
        result = _unwrap(self.outcome)
        if size > limit:
            error = too_large(limit)
            error.usage = result.usage
            raise error
        return replace(result, output=text.getvalue().decode(errors="replace"))

    async def finish(self) -> None:
        """Read on to the end for the sake of the usage, and let go of the connection."""
        if self.outcome is not None:
            return
        self.divert(lambda events: True)  # the caller has left, so discard them
        try:
            with contextlib.suppress(EngineError):  # it is the outcome
                while await self.read():
                    pass
        finally:
            self.close()

    def close(self) -> None:
        """Stop reading, and meter what has been read."""
        if self.outcome is None:
            message = "the stream was closed before its end"
            self._end(EngineError(ErrorCode.RUN_STOPPED, message, sent=Sent.ANSWERED))

    def _fold(self, events: bytes) -> bytes:
        """Return the events to pass on now. Large ones are left to `_folding`."""
        if not events:
            self._end(None)
            return b""
        if trace := CURRENT_TRACE.get():
            trace.events(events)
        if is_large_text(events):
            self._folding = asyncio.ensure_future(offload(self._folder.feed, events))
            return b""
        return self._folder.feed(events)

    def _end(self, interruption: EngineError | None) -> None:
        self._stream.close()
        folder = self._folder
        if interruption is None and folder.failure is None and folder.is_final:
            try:
                self.outcome = self._meter()
            except EngineError as error:
                error.sent = Sent.ANSWERED
                self.outcome = error
            return
        failure = interruption or folder.failure or _ended_early()
        if folder.is_final and folder.failure is None:
            failure.usage = self._usage_so_far()
        else:
            failure.partial_usage = self._usage_so_far()
        self.outcome = failure

    def _meter(self) -> RunCompleted:
        envelope = replace(self._envelope, output=self._folder.state())
        return self._settler.meter(FinalAnswer(envelope, is_error=False))

    def _usage_so_far(self) -> Usage | None:
        try:
            return self._meter().usage if self._folder.has_state else None
        except EngineError as error:
            return error.usage


def _unwrap(outcome: RunCompleted | EngineError | None) -> RunCompleted:
    if outcome is None:
        raise RuntimeError("this stream has not ended: leave its `with` block first")
    if isinstance(outcome, EngineError):
        raise outcome
    return outcome


def _ended_early() -> EngineError:
    message = "the stream ended before it gave its final usage, so what it cost is not known"
    return EngineError(ErrorCode.CONNECTION_LOST, message, sent=Sent.ANSWERED)
