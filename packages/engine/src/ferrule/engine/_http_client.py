"""HTTP requests on aiohttp's connection pool, header writer and parser.

aiohttp's `ClientSession` is left out. It resends some requests by itself, which a vendor may bill
twice, and its redirects, cookies and tracing cost a third of a call even when they are off.
"""

import asyncio
import contextlib
from collections.abc import Mapping

import aiohttp
from aiohttp import hdrs
from aiohttp.connector import Connection
from aiohttp.http import RawResponseMessage, StreamWriter
from yarl import URL

from ._version import ENGINE_VERSION

_DEFAULT_HEADERS = {hdrs.ACCEPT_ENCODING: "gzip", hdrs.USER_AGENT: f"ferrule/{ENGINE_VERSION}"}
# aiohttp's own limits, 8,190 bytes and 128 headers, refuse good replies that were paid for.
_MAX_HEADER_BYTES = 128 * 1024
_MAX_HEADERS = 256
_MAX_BYTES_IN_ONE_WRITE = 1 << 20
#: Another reply follows one of these. After a 101, no more HTTP does.
_INTERIM_STATUSES = frozenset(range(100, 200)) - {101}


class HttpResponse:
    """A reply whose headers have come. Its connection is let go when all its body has."""

    __slots__ = ("_upload", "connection", "content", "headers", "status")

    def __init__(
        self,
        message: RawResponseMessage,
        content: aiohttp.StreamReader,
        connection: Connection,
        upload: asyncio.Task[None] | None,
    ) -> None:
        self.status = message.code
        self.headers = message.headers
        self.content = content
        #: Once it has been let go, it has no transport.
        self.connection = connection
        self._upload = upload
        content.on_eof(self.close)

    def close(self) -> None:
        """Let go of the connection. It is used again only if the request and the reply ended."""
        _let_go(self.connection, self._upload, is_reusable=self.content.is_eof())


class OriginClient:
    """Sends requests to the origin of `url`, each at most once."""

    def __init__(self, connector: aiohttp.BaseConnector, url: URL, proxy: URL | None) -> None:
        self._connector = connector
        self._loop = asyncio.get_running_loop()
        # The pool finds connections by it, and it has the headers that all requests share.
        self._template = aiohttp.ClientRequest(
            hdrs.METH_GET, url.with_path(""), headers=_DEFAULT_HEADERS, proxy=proxy, loop=self._loop
        )
        # Without TLS there is no tunnel, so a proxy reads the origin from each request.
        self._target_prefix = str(url.origin()) if proxy and url.scheme == "http" else ""

    async def request(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes | None,
        connect_timeout: aiohttp.ClientTimeout,
    ) -> HttpResponse:
        """Send a request for `target`, which is a path and its query, and wait for the headers."""
        try:
            connection = await self._connector.connect(self._template, [], connect_timeout)
        except TimeoutError as error:
            raise aiohttp.ConnectionTimeoutError from error
        upload = None
        try:
            protocol = connection.protocol
            assert protocol is not None
            protocol.set_response_params(
                skip_payload=method == hdrs.METH_HEAD,
                read_until_eof=True,
                auto_decompress=False,
                max_field_size=_MAX_HEADER_BYTES,
                max_headers=_MAX_HEADERS,
            )
            all_headers = self._template.headers.copy()
            all_headers.update(headers)
            if body or method not in aiohttp.ClientRequest.GET_METHODS:
                all_headers[hdrs.CONTENT_LENGTH] = str(len(body or b""))
            writer = StreamWriter(protocol, self._loop)
            await writer.write_headers(
                f"{method} {self._target_prefix}{target} HTTP/1.1", all_headers
            )
            if body and len(body) > _MAX_BYTES_IN_ONE_WRITE:
                upload = asyncio.create_task(_write_in_pieces(writer, body))
            else:
                await writer.write(body or b"", drain=False)
            message, content = await protocol.read()
            while message.code in _INTERIM_STATUSES:
                message, content = await protocol.read()
        except BaseException:
            _let_go(connection, upload, is_reusable=False)
            raise
        return HttpResponse(message, content, connection, upload)


async def _write_in_pieces(writer: StreamWriter, body: bytes) -> None:
    """Write a large body while the reply is awaited, since a refusal may come before its end."""
    with contextlib.suppress(OSError):  # whoever awaits the reply learns of it too
        for start in range(0, len(body), _MAX_BYTES_IN_ONE_WRITE):
            await writer.write(body[start : start + _MAX_BYTES_IN_ONE_WRITE])


def _let_go(
    connection: Connection, upload: asyncio.Task[None] | None, *, is_reusable: bool
) -> None:
    transport = connection.transport
    is_upload_cut = upload is not None and upload.cancel()
    if transport is not None and transport.get_write_buffer_size():
        transport.abort()  # `close` would wait for a vendor that may never read
        is_upload_cut = True
    if is_reusable and not is_upload_cut:
        connection.release()
    else:
        connection.close()
