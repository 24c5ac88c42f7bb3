"""HTTP requests on aiohttp's connection pool, header writer and parser.

aiohttp's `ClientSession` is left out. It resends some requests by itself, which a vendor may bill
twice, and its redirects, cookies and tracing cost time even when they are off.
"""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import cast

import aiohttp
from aiohttp import hdrs
from aiohttp.connector import Connection
from aiohttp.http import StreamWriter
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from ._http_errors import HTTP_FAILURES, describe_connect_failure
from ._http_protocol import Connector, ReplyProtocol, Watcher
from ._version import ENGINE_VERSION

_DEFAULT_HEADERS = {hdrs.ACCEPT_ENCODING: "gzip", hdrs.USER_AGENT: f"ferrule/{ENGINE_VERSION}"}
# aiohttp's own limits, 8,190 bytes and 128 headers, refuse good replies that were paid for.
_MAX_HEADER_BYTES = 128 * 1024
_MAX_HEADERS = 256
_MAX_BYTES_IN_ONE_WRITE = 1 << 20
#: A vendor that refuses a larger body may not have read all of it.
_SMALL_BODY_BYTES = 16 * 1024
#: Another reply follows one of these. After a 101, no more HTTP does.
_INTERIM_STATUSES = frozenset(range(100, 200)) - {101}


class Exchange:
    """One request and its reply. It has its connection until the body has all come, or `close`."""

    #: These three are set by `send`.
    status: int
    headers: CIMultiDictProxy[str]
    content: aiohttp.StreamReader

    def __init__(self, connection: Connection, *, may_reuse: bool) -> None:
        self._connection = connection
        self._protocol = cast(ReplyProtocol, connection.protocol)
        self._protocol.is_idle = False
        self._may_reuse = may_reuse
        self._upload: asyncio.Task[None] | None = None

    async def send(self, method: str, target: str, headers: CIMultiDict[str], body: bytes) -> None:
        """Write the request, and wait for the reply's headers."""
        protocol = self._protocol
        protocol.set_response_params(
            skip_payload=method == hdrs.METH_HEAD,
            read_until_eof=True,
            auto_decompress=False,
            max_field_size=_MAX_HEADER_BYTES,
            max_headers=_MAX_HEADERS,
        )
        writer = StreamWriter(protocol, asyncio.get_running_loop())
        await writer.write_headers(f"{method} {target} HTTP/1.1", headers)
        if len(body) > _MAX_BYTES_IN_ONE_WRITE:
            self._upload = asyncio.create_task(_write_in_pieces(writer, body))
        else:
            await writer.write(body, drain=False)
        message, self.content = await protocol.read()
        while message.code in _INTERIM_STATUSES:
            message, self.content = await protocol.read()
        self.status = message.code
        self.headers = message.headers
        if self.status >= 300 and len(body) > _SMALL_BODY_BYTES:
            self._may_reuse = False
        self.content.on_eof(self._finish)

    def watch(self, watcher: Watcher) -> None:
        """Tell `watcher` of the rest of the body."""
        if not self._protocol.connected:
            watcher.on_lost()
        elif not self.content.is_eof():
            self._protocol.watcher = watcher

    def close(self) -> None:
        """Hang up, unless the connection has already been let go."""
        if self._upload is not None:
            self._upload.cancel()
        if self._connection.protocol is not None:
            self._protocol.watcher = None
            self._protocol.abort()  # closing would wait for a vendor that may never read
            self._connection.close()

    def _finish(self) -> None:
        """Give the connection back to the pool, if the request too has all gone."""
        if self._may_reuse and (self._upload is None or self._upload.done()):
            self._protocol.watcher = None
            self._protocol.is_idle = True
            self._connection.release()
        else:
            self.close()


class OriginClient:
    """Sends requests to the origin of `url`, each at most once."""

    def __init__(self, connector: Connector, url: URL, proxy: URL | None) -> None:
        self._connector = connector
        self._origin = url.origin()
        # The pool finds connections by it, and it has the headers that all requests share.
        self._template = aiohttp.ClientRequest(
            hdrs.METH_GET, url.with_path(""), headers=_DEFAULT_HEADERS, proxy=proxy
        )
        # Without TLS there is no tunnel, so a proxy reads the origin from each request. Some
        # proxies then close after each reply, and do not say so.
        self._is_forwarded = proxy is not None and url.scheme == "http"

    async def request(
        self,
        method: str,
        path_and_query: str,
        headers: Mapping[str, str],
        body: bytes,
        connect_timeout: aiohttp.ClientTimeout,
    ) -> Exchange:
        """Send a request, and wait for the reply's headers."""
        if not method.isalpha():
            raise ValueError(f"{method!r} is not an HTTP method")
        method = method.upper()
        try:
            connection = await self._connector.connect(self._template, [], connect_timeout)
        except HTTP_FAILURES as error:
            raise describe_connect_failure(error, self._origin) from None
        exchange = Exchange(connection, may_reuse=not self._is_forwarded)
        try:
            all_headers = self._template.headers.copy()  # connecting may have added the proxy's
            all_headers.update(headers)
            if body or method not in aiohttp.ClientRequest.GET_METHODS:
                all_headers[hdrs.CONTENT_LENGTH] = str(len(body))
            target = f"{self._origin}{path_and_query}" if self._is_forwarded else path_and_query
            await exchange.send(method, target, all_headers, body)
        except BaseException:
            exchange.close()
            raise
        return exchange


async def _write_in_pieces(writer: StreamWriter, body: bytes) -> None:
    """Write a large body while the reply is awaited, since a refusal may come before its end."""
    with contextlib.suppress(OSError):  # whoever awaits the reply learns of it too
        for start in range(0, len(body), _MAX_BYTES_IN_ONE_WRITE):
            await writer.write(body[start : start + _MAX_BYTES_IN_ONE_WRITE])
