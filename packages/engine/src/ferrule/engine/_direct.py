"""The transport that holds the secrets itself and calls the vendor."""

import re
from collections.abc import Mapping
from urllib.parse import quote

from msgspec import UNSET
from multidict import CIMultiDict, CIMultiDictProxy

from ferrule.core import ErrorCode, RequestParts, jsonvalue
from ferrule.core.http import parse_origin, split_url

from ._credentials import Credentials, environment_credentials
from ._errors import EngineError, Sent
from ._linking import LinkedUnit
from ._pooled import Pooled
from ._redaction import Redactor
from ._signing import Signer
from ._transport import Fetch, HttpRequest, Reply

_PLAIN_JSON = ("application/json", "application/json; charset=utf-8")
_WIDE_CHARSET = re.compile(r"utf-?(16|32)(-?[lb]e)?", re.IGNORECASE)


class DirectTransport(Pooled):
    """Sends requests over pooled connections. Use it in `async with`, or `close` it.

    `origins` points an origin elsewhere, for a self-hosted vendor or a test. `fetch` replaces
    the network. It follows no redirect, keeps no cookie and never sends a request twice.
    """

    def __init__(
        self,
        *,
        origins: Mapping[str, str] | None = None,
        credentials: Credentials = environment_credentials,
        fetch: Fetch | None = None,
        max_reply_bytes: int = jsonvalue.MAX_BYTES,
        max_connections: int = 256,
    ) -> None:
        self._origins = {parse_origin(a): parse_origin(b) for a, b in (origins or {}).items()}
        self._credentials = credentials
        self._fetch = fetch
        super().__init__(max_connections)
        self._max_reply_bytes = max_reply_bytes
        self._signer = Signer()

    def with_credentials(self, credentials: Credentials) -> "DirectTransport":
        """Another account's transport on this one's connections. Only this one needs closing."""
        return DirectTransport(
            origins=self._origins,
            credentials=credentials,
            fetch=self._fetch or (lambda request: self._pooled()(request)),
            max_reply_bytes=self._max_reply_bytes,
        )

    async def execute(self, unit: LinkedUnit, request: RequestParts) -> Reply:
        doc = unit.doc
        params: Mapping[str, str] = {}
        if fields := doc.auth.credentials:
            params = await self._credentials(doc.provider, fields)
        fetch, redactor = self._fetch or self._pooled(), None
        try:
            signed, redactor = self._signer.sign(unit, request, params)
            reply = await fetch(self._encode(unit, request, signed))
        except EngineError as error:
            failure = error
        except Exception as error:
            message = f"the request to {unit.origin} failed: {type(error).__name__}: {error}"
            failure = EngineError(ErrorCode.CONNECTION_LOST, message, sent=Sent.UNKNOWN)
        else:
            return _cleaned(reply, doc.output.headers, redactor)
        # A new error, because the old one's causes and frames hold the signed request.
        raise EngineError(
            failure.code,
            (redactor or Redactor(params.values())).text(failure.message),
            sent=failure.sent,
            retriable=failure.retriable,
        )

    def _encode(self, unit: LinkedUnit, request: RequestParts, signed: RequestParts) -> HttpRequest:
        url = signed.url
        if unit.origin in self._origins:
            path = url[len(unit.origin) :] if url == request.url else split_url(url)[1]
            url = self._origins[unit.origin] + path
        if signed.query:
            url += "?" + "&".join(
                f"{quote(k, safe='')}={quote(v, safe='')}" for k, v in signed.query
            )
        return HttpRequest(
            method=signed.method,
            url=url,
            headers=signed.headers,
            body=None if signed.body is UNSET else jsonvalue.encode(signed.body),
            timeout_ms=unit.doc.request.timeout_ms,
            max_reply_bytes=self._max_reply_bytes,
            unsigned=request,
        )


def _cleaned(reply: Reply, listed: list[str], redactor: Redactor) -> Reply:
    found = reply.headers
    if not isinstance(found, CIMultiDictProxy):
        found = CIMultiDictProxy(CIMultiDict(found))
    if not listed and (media_type := found.get("content-type")) in _PLAIN_JSON:
        return Reply(reply.status, {"content-type": media_type}, redactor.body(reply.body))
    headers = {}
    for name in ("content-type", *listed):
        if name in found:
            value = ", ".join(found.getall(name))
            if not value.isascii():  # bytes that are not UTF-8 arrive as lone surrogates
                value = value.encode(errors="surrogateescape").decode(errors="replace")
            headers[name] = redactor.text(value)
    body = reply.body
    if wide := _WIDE_CHARSET.search(headers.get("content-type", "")):
        # A secret in such a text would not be found.
        body = body.decode(f"utf-{wide[1]}{(wide[2] or '').strip('-')}", errors="replace").encode()
        headers["content-type"] = headers["content-type"].replace(wide[0], "utf-8")
    return Reply(reply.status, headers, redactor.body(body))
