"""The `utils` that hooks are given. Their contracts are the protocols in `ferrule.core`."""

import base64
import functools
import hashlib
import re
import urllib.parse
import uuid
from decimal import Decimal
from typing import Final

import msgspec

from ferrule.core import (
    ErrorCode,
    Json,
    JsonUtil,
    Money,
    MoneyUtil,
    ResourceWindow,
    TextUtil,
    Url,
    UrlUtil,
    jsonvalue,
)

from ._errors import EngineError
from ._json_util import JsonReader

# What stands before a colon may also be a host (`example.com:80`) or a user (`me:pw@example.com`).
_SCHEME = re.compile(r"\s*https?:|[^.:/]+://", re.IGNORECASE)


class _Money:
    # A vendor reports the same few amounts again and again.
    _convert = staticmethod(functools.lru_cache(maxsize=1024, typed=True)(Money.from_dollars))

    def from_dollars(self, dollars: int | Decimal | str) -> Money:
        return self._convert(dollars)


class _Text:
    def to_base64(self, text: str) -> str:
        return base64.b64encode(text.encode()).decode()

    def from_base64(self, encoded: str) -> str:
        return base64.b64decode(encoded, validate=True).decode()

    def quote(self, text: str) -> str:
        return urllib.parse.quote(text, safe="")

    def unquote(self, text: str) -> str:
        return urllib.parse.unquote(text)

    def parse_json(self, text: str) -> Json:
        content = text.encode()
        value = jsonvalue.decode(content)
        jsonvalue.require_unique_keys(content)
        return value

    def print_json(self, value: Json) -> str:
        jsonvalue.check(value)
        return jsonvalue.encode(value).decode()

    def uuid(self, name: str) -> str:
        return str(uuid.UUID(bytes=hashlib.sha256(name.encode()).digest()[:16], version=4))


class _Url:
    def parse(self, text: str) -> Url | None:
        import ada_url  # few hooks need it, so a worker does not pay for it at start-up

        try:
            url = ada_url.URL(text if _SCHEME.match(text) else f"http://{text.lstrip()}")
        except ValueError:
            return None
        pairs = urllib.parse.parse_qsl(url.search[1:], keep_blank_values=True)
        return Url(
            scheme=url.protocol.removesuffix(":"),
            host=url.hostname.lower().removesuffix("."),
            port=int(url.port) if url.port else None,
            path=url.pathname,
            query=dict(reversed(pairs)),
        )


class _Utils(msgspec.Struct, frozen=True):
    json: JsonUtil
    money: MoneyUtil
    text: TextUtil
    url: UrlUtil

    @property
    def resources(self) -> ResourceWindow:
        message = "utils.resources is only for the async hooks of an endpoint that binds resources"
        raise EngineError(ErrorCode.RESOURCES_UNDECLARED, message)


UTILS: Final = _Utils(JsonReader(), _Money(), _Text(), _Url())
