"""The format of server-sent events. Bytes are cut and read here, and never rewritten."""

import re
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from typing import NamedTuple

import stringzilla

from ._errors import too_large
from ._transport import ByteStream

# A line ends in LF, CR or CRLF, so a blank line shows as one of these pairs, and perhaps an LF.
_BLANK_LINE_PAIRS = (b"\n\n", b"\n\r", b"\r\r")
_BLANK_LINE = re.compile(rb"\n\n|[\n\r]\r\n?")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class Event(NamedTuple):
    """The fields of one event."""

    name: str
    #: None for an event that has no `data:` line, such as a comment.
    data: bytes | None


def is_event_stream(status: int, headers: Mapping[str, str]) -> bool:
    """Whether a reply is a success that is made of server-sent events."""
    media_type = headers.get("content-type", "").partition(";")[0]
    return 200 <= status < 300 and media_type.strip().lower() == "text/event-stream"


class EventFramer:
    """Regroups the chunks of a stream so that each ends where an event does."""

    def __init__(self) -> None:
        #: The start of an event whose end has not come.
        self.pending = bytearray()

    def is_whole(self, chunk: bytes) -> bool:
        """Whether `chunk` begins and ends with an event, so that it needs no regrouping."""
        return not self.pending and chunk.endswith((b"\n\n", b"\n\r\n"))

    def feed(self, chunk: bytes) -> bytes:
        """Return the events that `chunk` completes, which may be none."""
        if self.is_whole(chunk):
            return chunk
        searched = max(len(self.pending) - 2, 0)
        self.pending += chunk
        # A last CR may be half of a CRLF, so it waits for the next byte.
        stop = len(self.pending) - 1 if self.pending.endswith(b"\r") else len(self.pending)
        end = _last_event_end(self.pending, searched, stop)
        if end == searched:
            return b""
        events = bytes(self.pending[:end])
        del self.pending[:end]
        return events


def find_events(events: bytes, texts: Sequence[bytes]) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each event that holds one of `texts`, or of all if there are none.

    The other events are only searched, at the speed of memory.
    """
    places = {text: stringzilla.find(events, text) for text in texts}
    end = 0
    while end < len(events):
        place = end
        if texts:
            for text in texts:
                if 0 <= places[text] < end:
                    places[text] = stringzilla.find(events, text, end)
            place = min((place for place in places.values() if place >= 0), default=-1)
            if place < 0:
                return
        start = _last_event_end(events, end, place)
        blank_line = _BLANK_LINE.search(events, place)
        end = blank_line.end() if blank_line else len(events)
        yield start, end


def parse_event(event: bytes) -> Event:
    """Read the fields of one event."""
    name = b""
    data = []
    for line in event.removeprefix(_BYTE_ORDER_MARK).splitlines():
        field, _, value = line.partition(b":")
        if field == b"data":
            data.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.removeprefix(b" ")
    return Event(name.decode(errors="replace") or "message", b"\n".join(data) if data else None)


async def read_events(stream: ByteStream, max_bytes: int) -> AsyncGenerator[bytes, None]:
    """Yield the data of each event, and close the stream. Past `max_bytes` in all, this raises."""
    framer = EventFramer()
    size = 0
    try:
        while chunk := await stream.read():
            size += len(chunk)
            if size > max_bytes:
                raise too_large(max_bytes)
            events = framer.feed(chunk)
            for start, end in find_events(events, ()):
                if data := parse_event(events[start:end]).data:
                    yield data
        if data := parse_event(bytes(framer.pending)).data:
            yield data
    finally:
        stream.close()


def is_terminated(event: bytes) -> bool:
    """Whether an event ends with its blank line."""
    return _BLANK_LINE.search(event[-3:]) is not None


def _last_event_end(text: bytes | bytearray, start: int, stop: int) -> int:
    """Return the place after the last blank line between `start` and `stop`, or else `start`."""
    pair = -1
    for ending in _BLANK_LINE_PAIRS:  # most streams have only one kind, so look no further back
        pair = max(pair, text.rfind(ending, max(start, pair), stop))
    if pair < 0:
        return start
    return pair + 3 if text[pair + 1 : pair + 3] == b"\r\n" else pair + 2
