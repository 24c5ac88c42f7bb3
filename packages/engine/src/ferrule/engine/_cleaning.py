"""Cleaning of a vendor's reply before it leaves a transport: listed headers, and no secret."""

import codecs
import json
from collections.abc import Callable
from typing import Final

from multidict import CIMultiDict, CIMultiDictProxy

from ferrule.core.paging_names import PAGING_HEADERS

from ._errors import too_large
from ._redaction import Redactor
from ._reply import CHARSET
from ._sse import EventFramer
from ._transport import ByteStream, ChunkHandler, Reply, divert

#: The rest of a larger error is dropped, which bounds the cost of searching it.
MAX_ERROR_BYTES: Final = 1 << 20

_TAIL_BYTES = 8192
_CUT_NOTICE = b"\n[The rest of this error, past 1 MiB, is left out.]"
_PLAIN_JSON = ("application/json", "application/json; charset=utf-8")
_PAGING_HEADERS = sorted(PAGING_HEADERS)
_WIDE = ("utf-16", "utf-32")
# They are about the vendor's connection, its origin or the body's encoding, or hold a session.
_NOT_PASSED_ON = frozenset(
    {"alt-svc", "connection", "keep-alive", "strict-transport-security", "trailer", "upgrade"}
    | {"content-digest", "content-encoding", "content-length", "content-md5", "transfer-encoding"}
    | {"authentication-info", "proxy-authenticate", "set-cookie", "set-cookie2"}
)


def passable_headers(reply: Reply, listed: list[str]) -> list[str]:
    """Return the names of the `listed` headers, and of the others that are safe to pass on."""
    return [*listed, *sorted(set(map(str.lower, reply.headers)) - _NOT_PASSED_ON)]


class CleanEvents:
    """A `ByteStream` that gives whole events, so that no secret is split between two reads."""

    def __init__(self, source: ByteStream, redactor: Redactor, max_event_bytes: int) -> None:
        self._source = source
        self._redactor = redactor
        self._max_event_bytes = max_event_bytes
        self._framer = EventFramer()

    async def read(self) -> bytes:
        """Return the next events. At a clean end, an unfinished one is passed on too."""
        pending = self._framer.pending
        while len(pending) <= self._max_event_bytes:
            chunk = await self._source.read()
            if not chunk and not pending:
                return b""
            if not chunk:
                unfinished = bytes(pending)
                pending.clear()
                # It may end in the middle of a secret, which only the search of an error finds.
                unfinished = self._redactor.data(unfinished)
                return unfinished[:-_TAIL_BYTES] + self._redactor.error(unfinished[-_TAIL_BYTES:])
            if events := self._framer.feed(chunk):
                return self._redactor.data(events)
        raise too_large(self._max_event_bytes)

    def divert(self, take: ChunkHandler) -> None:
        """Offer `take` each chunk that is whole events, redacted, while a `read` waits."""

        def take_if_whole(chunk: bytes) -> bool:
            return self._framer.is_whole(chunk) and take(self._redactor.data(chunk))

        divert(self._source, take_if_whole)

    def close(self) -> None:
        """Close the stream that it reads."""
        self._source.close()


def clean_reply(reply: Reply, listed: list[str], redactor: Redactor) -> Reply:
    """Keep the `listed` headers and those that the engine reads itself, and redact.

    The engine reads `content-type`, an error's `retry-after`, and on a walk the paging headers.
    """
    received = reply.headers
    if not isinstance(received, CIMultiDictProxy):
        received = CIMultiDictProxy(CIMultiDict(received))
    body = reply.body
    is_error = reply.status >= 300
    if not received.keys().isdisjoint(_PAGING_HEADERS):
        listed = [*listed, *(name for name in _PAGING_HEADERS if name in received)]
    media_type = received.get("content-type", "")
    # UTF-16 and UTF-32 have a zero among their first bytes.
    is_plain = not is_error and (not body or (media_type in _PLAIN_JSON and 0 not in body[:4]))
    if is_plain and body and not listed:
        return Reply(reply.status, {"content-type": media_type}, redactor.data(body))

    redact = redactor.error if is_error else redactor.data
    if reply.status >= 400:
        listed = [*listed, "retry-after"]
    names = ("content-type", *listed)
    headers = {name: ", ".join(received.getall(name)) for name in names if name in received}
    together = "\n".join(headers.values())  # one search shows that most successes need no more
    if is_error or not together.isascii() or redact(together.encode()) != together.encode():
        # Bytes that are not UTF-8 arrive as lone surrogates.
        headers = {
            name: redact(value.encode(errors="surrogateescape")).decode(errors="replace")
            for name, value in headers.items()
        }
    if is_plain and headers.get("content-type", "") == media_type:
        return Reply(reply.status, headers, body and redact(body))

    is_cut = is_error and len(body) > MAX_ERROR_BYTES
    if is_cut:
        body = body[:MAX_ERROR_BYTES]
    body, is_transcoded = _redact_body(body, headers.get("content-type", ""), redact)
    if is_cut:
        body = body.decode(errors="replace").encode() + _CUT_NOTICE
    if (is_transcoded or is_cut) and "content-type" in headers:
        headers["content-type"] = CHARSET.sub("charset=utf-8", headers["content-type"])
    return Reply(reply.status, headers, body)


def _redact_body(
    body: bytes, media_type: str, redact: Callable[[bytes], bytes]
) -> tuple[bytes, bool]:
    """Return the redacted body, and whether it was turned into UTF-8 for that."""
    declared = _declared_charset(media_type)
    detected = json.detect_encoding(body)  # by a byte order mark, or by where the zeros are
    if declared.startswith(_WIDE) and 0 in body:
        charset = detected if detected.startswith(_WIDE) else declared
        return redact(body.decode(charset, errors="replace").encode()), True
    if detected.startswith(_WIDE) and (text := _redact_text(body, detected, "strict", redact)):
        return text, True
    # The bytes are searched too, since a declared charset may be wrong.
    body = redact(body)
    if declared != "utf-8" and (text := _redact_text(body, declared, "replace", redact)):
        return text, True
    return body, False


def _redact_text(
    body: bytes, charset: str, errors: str, redact: Callable[[bytes], bytes]
) -> bytes | None:
    """Return the body as redacted UTF-8, or None unless it holds a secret in `charset`."""
    try:
        text = body.decode(charset, errors).encode(errors="replace")
    except (ValueError, LookupError):
        return None
    if text == body:
        return None
    redacted = redact(text)
    return None if redacted == text else redacted


def _declared_charset(media_type: str) -> str:
    """Return Python's name for the declared charset, or `utf-8` if it knows none."""
    declared = CHARSET.search(media_type)
    try:
        return codecs.lookup(declared[1]).name if declared else "utf-8"
    except LookupError:
        return "utf-8"
