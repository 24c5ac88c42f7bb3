"""The default `fetch`, on aiohttp."""

import asyncio
import contextlib
import functools
import io
import urllib.request
from typing import NamedTuple

import aiohttp
from aiohttp import hdrs
from yarl import URL

from ferrule.core import ErrorCode

from ._byte_budget import CURRENT_BUDGET, UNBUDGETED_BYTES
from ._compression import decompress, decompressed_size
from ._deadlines import Clock, Deadline
from ._errors import EngineError, too_large
from ._http_client import Exchange, OriginClient
from ._http_errors import HTTP_FAILURES, describe_failure
from ._http_protocol import Connector
from ._offloading import offload
from ._response_stream import DecompressedStream, ResponseStream
from ._sse import is_event_stream
from ._transport import HttpRequest, Reply

_MAX_CONNECT_SECONDS = 10
_MAX_DECOMPRESSED_ON_THE_LOOP = 1 << 20


class _Origin(NamedTuple):
    """What requests to one origin have in common."""

    client: OriginClient
    #: Calls queue here and not in aiohttp, so the wait uses none of a timeout.
    connections: asyncio.Semaphore


class Session:
    """One event loop's connections: at most `max_connections` to each origin."""

    def __init__(self, max_connections: int) -> None:
        self._max_connections = max_connections
        # Origins come from docs and never from callers, so there are only so many.
        self._origins: dict[tuple[str, str], _Origin] = {}
        self._clock = Clock()
        self._connector = Connector()

    async def close(self) -> None:
        """Close every connection."""
        self._clock.close()
        await self._connector.close()

    async def fetch(self, request: HttpRequest) -> Reply:
        """Make one HTTP exchange."""
        url = URL(request.url, encoded=True)
        origin = self._origins.get((url.scheme, url.raw_authority)) or self._add_origin(url)
        limit = request.max_reply_bytes
        stream = None
        await origin.connections.acquire()
        try:
            with Deadline(self._clock, request.timeout_ms / 1000) as deadline:
                response = await origin.client.request(
                    request.method,
                    url.raw_path_qs,
                    request.headers,
                    request.body or b"",
                    _connect_timeout(request.timeout_ms),
                )
                if request.stream and is_event_stream(response.status, response.headers):
                    stream = ResponseStream(
                        response,
                        origin=url.origin(),
                        timeouts=request.stream,
                        clock=self._clock,
                        on_end=origin.connections.release,
                    )
                    events = DecompressedStream(stream) if _is_compressed(response) else stream
                    return Reply(response.status, response.headers, stream=events)
                if response.content.is_eof():  # it came whole, and its connection is free again
                    body = response.content.read_nowait()
                    if len(body) > UNBUDGETED_BYTES:
                        await _reserve(len(body), deadline)
                else:
                    with contextlib.closing(response):
                        body = await _read_body(response, limit, deadline)
            if len(body) > limit:
                raise too_large(limit)
            if _is_compressed(response):
                body = await _decompress_body(body, limit)
        except HTTP_FAILURES as error:
            raise describe_failure(error, url.origin(), request.timeout_ms) from None
        finally:
            if stream is None:
                origin.connections.release()
        return Reply(response.status, response.headers, body)

    def _add_origin(self, url: URL) -> _Origin:
        if url.scheme not in ("http", "https") or not url.raw_host:
            raise EngineError(ErrorCode.CONNECT_FAILED, "a URL must be http:// or https://")
        client = OriginClient(self._connector, url, _proxy_for(url.scheme, url.raw_authority))
        origin = _Origin(client, asyncio.Semaphore(self._max_connections))
        self._origins[url.scheme, url.raw_authority] = origin
        return origin


@functools.lru_cache(maxsize=256)
def _connect_timeout(timeout_ms: int) -> aiohttp.ClientTimeout:
    """Return the timeout for connecting. It passes first, which shows that nothing was sent."""
    seconds = min(timeout_ms / 1000 / 2, _MAX_CONNECT_SECONDS)
    return aiohttp.ClientTimeout(total=None, connect=seconds)


def _proxy_for(scheme: str, authority: str) -> URL | None:
    """Return the proxy that the environment names for an origin, if any.

    aiohttp's `trust_env` would do this on a thread for each call, and also send ~/.netrc.
    """
    proxies = urllib.request.getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(authority):
        return None
    try:
        url = URL(proxy if "://" in proxy else f"http://{proxy}")
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https"):
        message = f"the proxy for {scheme} must be an http:// or https:// URL"
        raise EngineError(ErrorCode.CONNECT_FAILED, message, retriable=True)
    return url


def _is_compressed(response: Exchange) -> bool:
    encoding = response.headers.get(hdrs.CONTENT_ENCODING)
    return encoding is not None and encoding.lower() in ("gzip", "x-gzip", "deflate")


async def _reserve(size: int, deadline: Deadline) -> None:
    """Wait for the byte budget, if there is one, without using up the vendor's time."""
    if (budget := CURRENT_BUDGET.get()) is not None:
        deadline.pause()
        await budget.reserve(size)
        deadline.resume()


async def _read_body(response: Exchange, limit: int, deadline: Deadline) -> bytes:
    stated_size = int(response.headers.get(hdrs.CONTENT_LENGTH, 0))
    if stated_size > limit:
        raise too_large(limit)
    reserved = 0
    if stated_size > UNBUDGETED_BYTES:
        await _reserve(stated_size, deadline)
        reserved = stated_size
    body = io.BytesIO()  # its value is not a copy, where joining chunks would double the memory
    while chunk := await response.content.readany():
        size = body.tell() + len(chunk)
        if size > limit:
            raise too_large(limit)
        if size > max(reserved, UNBUDGETED_BYTES):
            await _reserve(size - reserved, deadline)
            reserved = size
        body.write(chunk)
    return body.getvalue()


async def _decompress_body(compressed: bytes, limit: int) -> bytes:
    """Decompress a reply. A large one is measured first, so that a bomb never fills memory."""
    body = decompress(compressed, min(limit, _MAX_DECOMPRESSED_ON_THE_LOOP))
    size = await offload(decompressed_size, compressed, limit) if body is None else len(body)
    if size > limit:
        raise too_large(limit)
    budget = CURRENT_BUDGET.get()
    if budget is not None and size > UNBUDGETED_BYTES:
        await budget.reserve(size)
    if body is None:
        body = await offload(decompress, compressed, size)
        assert body is not None
    return body
