"""Passing a vendor's reply on to the client that asked for it."""

import asyncio
import contextlib
import functools
from collections.abc import Callable
from typing import Final

import msgspec
from aiohttp import HttpVersion11, web

from ferrule.core import Json, jsonvalue
from ferrule.engine import EngineError, StreamedReply

from .._catalog.priced_endpoint import PricedEndpoint
from .._ledger.pricing import DOLLAR_UNIT
from .._runs.order import SentCall
from .._runs.vendor_costs import usage_without_costs, without_costs

#: A client that takes no bytes for this long has hung up.
STALL_SECONDS: Final = 60

# Below this a transport never asks its writer to wait.
_UNBLOCKED_BYTES: Final = 16_384
# Others may name the operator's account, or send a client elsewhere with its key.
_USEFUL_HEADERS: Final = frozenset(
    {"content-disposition", "content-language", "content-range", "content-type"}
    | {"deprecation", "etag", "last-modified", "sunset", "x-should-retry"}
)
_USEFUL_WORDS: Final = ("processing-ms", "rate-limit", "ratelimit", "request-id", "retry-after")
# They describe the vendor's body, which may since have been decompressed or redacted.
_FRAMING_HEADERS: Final = frozenset({"content-encoding", "content-length", "transfer-encoding"})
_INERT_TYPES: Final = ("application/json", "text/event-stream")


@functools.lru_cache(maxsize=1024)
def _is_useful(header: str) -> bool:
    return header in _USEFUL_HEADERS or any(word in header for word in _USEFUL_WORDS)


class ProxyClient:
    """The `ReplyReceiver` of one request. Events are sent at once, and a whole reply is kept."""

    def __init__(self, request: web.Request, *, keeps_output: bool) -> None:
        self._request = request
        self._keeps_output = keeps_output
        #: The reply: a `web.Response` that is yet to be sent, or a stream that has begun.
        self.response: web.StreamResponse | None = None
        #: Whether all of the reply that the client will get is in `response`.
        self.is_complete = False
        #: Whether the vendor cut its stream short.
        self.is_cut = False

    @property
    def is_connected(self) -> bool:
        """Whether the client is still there."""
        transport = self._request.transport
        return transport is not None and not transport.is_closing()

    async def receive(self, reply: StreamedReply, call: SentCall) -> Json:
        """Take the reply, and return the output to keep for a repeat of the request."""
        try:
            headers = _headers_for(reply, call)
            if reply.body is None:
                await self._relay(reply, headers, hides_costs=call.priced.price_list.is_resale)
                return None
            body = _without_vendor_cost(reply, reply.body, call.priced)
            if body is not None:
                self.response = web.Response(status=reply.status, headers=headers, body=body)
            return _as_json(body) if body and self._keeps_output else None
        finally:
            self.is_complete = True

    async def _relay(
        self, reply: StreamedReply, headers: dict[str, str], *, hides_costs: bool
    ) -> None:
        headers |= {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        response = self.response = web.StreamResponse(status=reply.status, headers=headers)
        is_chunked = self._request.version >= HttpVersion11
        if not is_chunked:
            response.force_close()  # nothing else can mark the end of the body
        try:
            await response.prepare(self._request)
            transport = self._request.transport
            if transport is not None and is_chunked:
                reply.divert(_chunk_writer(transport, hides_costs=hides_costs))
            async for received in reply:
                events = without_costs(received) if hides_costs else received
                if (
                    transport is None
                    or transport.get_write_buffer_size() + len(events) < _UNBLOCKED_BYTES
                ):
                    await response.write(events)  # this cannot wait, so it needs no timer
                    continue
                async with asyncio.timeout(STALL_SECONDS):
                    await response.write(events)
        except EngineError:
            self.is_cut = True
        except (ConnectionError, TimeoutError):  # the engine reads on, for the sake of the usage
            if self._request.transport is not None:
                self._request.transport.abort()


def _chunk_writer(transport: asyncio.Transport, *, hides_costs: bool) -> Callable[[bytes], bool]:
    """Return a function that sends events as an HTTP chunk, if the client is keeping up."""

    def write(events: bytes) -> bool:
        if transport.is_closing() or transport.get_write_buffer_size():
            return False
        if hides_costs:
            events = without_costs(events)
        transport.write(b"%x\r\n%b\r\n" % (len(events), events))
        return True

    return write


def _headers_for(reply: StreamedReply, call: SentCall) -> dict[str, str]:
    priced = call.priced
    listed = priced.doc.output.headers
    headers = {
        name: text for name, text in reply.headers.items() if _is_useful(name) or name in listed
    }
    if listed:
        hidden = priced.meter_headers if priced.price_list.is_resale else frozenset()
        if priced.doc.request.method != "HEAD":
            hidden |= _FRAMING_HEADERS
        headers = {name: text for name, text in headers.items() if name not in hidden}
        if 300 <= reply.status < 400:
            headers.pop("location", None)
    if not headers.get("content-type", "").startswith(_INERT_TYPES):  # a page must not run as ours
        headers |= {"Content-Security-Policy": "sandbox", "X-Content-Type-Options": "nosniff"}
    headers["Ferrule-Run-Id"] = call.run_id
    if call.output_cap is not None:
        headers["Ferrule-Output-Cap"] = str(call.output_cap)
    return headers


def _without_vendor_cost(reply: StreamedReply, body: bytes, priced: PricedEndpoint) -> bytes | None:
    """Return a whole reply as a tenant may see it, or None if that cannot be worked out.

    Where the tenant pays another price, a reply that states dollars gives way to the output of
    `consolidate`, which has no billing fields.
    """
    if not priced.price_list.is_resale:
        return body
    try:
        result = reply.result()
    except EngineError:
        return None
    states_dollars = result.usage.cost is not None or DOLLAR_UNIT in result.usage.units
    if states_dollars and isinstance(result.output, dict | list):
        output = result.output
        if priced.doc.usage.stream and isinstance(output, dict) and "usage" not in output:
            usage = usage_without_costs(body)  # a model's SDK reads its counts of tokens there
            output = output if usage is None else output | {"usage": usage}
        return jsonvalue.encode(output)
    return body


def _as_json(body: bytes) -> Json:
    with contextlib.suppress(ValueError, RecursionError):
        return msgspec.json.decode(body, type=msgspec.Raw)
    return None
