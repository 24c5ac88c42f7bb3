"""From a body's JSON to the bytes of its media type."""

import base64
import mimetypes
import os
import re
from collections.abc import Iterator, Mapping

from ferrule.core import Json, Style, jsonvalue
from ferrule.core.http import body_kind

from . import _styles
from ._input import invalid

_NESTED, _JSON = Style("deepObject"), Style("json")
_BYTES = "application/octet-stream"
_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+( *;[ -~]*)?", re.ASCII)


def encode_body(body: Json, media_type: str, styles: Mapping[str, Style]) -> tuple[bytes, str]:
    """The bytes, and the `Content-Type` to send with them."""
    if (kind := body_kind(media_type)) == "json":
        return jsonvalue.encode(body), media_type
    if kind == "raw":
        content, stated, _ = _file("body", body)
        return content, (stated or _BYTES) if "*" in media_type else media_type
    if not isinstance(body, dict):
        raise invalid("body must be an object, since it is sent as a form.")
    if kind == "form":
        fields = (
            pair
            for name, value in body.items()
            for pair in _fields(body, name, styles.get(f"body.{name}") or _nested_if_need_be(value))
        )
        return "&".join(map(_styles.encoded, fields)).encode(), media_type
    boundary = os.urandom(16).hex()
    parts = (part for name in body for part in _parts(body, name, styles.get(f"body.{name}")))
    pieces = [piece for part in parts for piece in (f"--{boundary}\r\n".encode(), *part, b"\r\n")]
    return b"".join([*pieces, f"--{boundary}--\r\n".encode()]), f"{media_type}; boundary={boundary}"


def _is_nested(value: Json) -> bool:
    items = value if isinstance(value, list | tuple) else ()
    return isinstance(value, dict) or any(isinstance(item, dict | list | tuple) for item in items)


def _nested_if_need_be(value: Json) -> Style | None:
    return _NESTED if _is_nested(value) else None


def _as_json(value: Json) -> Json:
    return jsonvalue.encode(value).decode() if isinstance(value, dict | list | tuple) else value


def _fields(body: dict[str, Json], name: str, style: Style | None) -> Iterator[_styles.Pair]:
    value = body[name]
    if style and style.style == "form" and body_kind(style.content_type or "") == "json":
        value = list(map(_as_json, value if isinstance(value, list | tuple) else [value]))
    for pair in _styles.pairs(f"body.{name}", name, value, style):
        if pair[0] != name and pair[0] in body:
            raise invalid(f"body.{name} would be sent as {pair[0]!r}, which is another field.")
        yield pair


def _file(place: str, value: Json) -> tuple[bytes, str | None, str | None]:
    """Its bytes, and any media type and name."""
    if isinstance(value, str):
        return value.encode(), None, None
    if isinstance(value, dict) and "base64" in value and set(map(type, value.values())) == {str}:
        if not _MEDIA_TYPE.fullmatch(value.get("mediaType", _BYTES)):
            raise invalid(f"{place}.mediaType must be a media type, such as image/png.")
        try:
            content = base64.b64decode("".join(value["base64"].split()), validate=True)
        except ValueError:
            raise invalid(f"{place}.base64 is not base64.") from None
        return content, value.get("mediaType"), value.get("filename")
    raise invalid(f'{place} must be text, or {{"base64": ..., "mediaType": ..., "filename": ...}}.')


def _parts(body: dict[str, Json], name: str, style: Style | None) -> Iterator[tuple[bytes, bytes]]:
    value = body[name]
    items = [v for v in (value if isinstance(value, list | tuple) else [value]) if v is not None]
    stated = style.content_type if style else None
    if style is None and any(isinstance(item, dict) for item in items):
        for item in items:
            yield _head(name, "application/json"), jsonvalue.encode(item)
    elif style and style.style == "file":
        for item in items:
            content, media_type, filename = _file(f"body.{name}", item)
            guessed = mimetypes.guess_type(filename)[0] if filename else None
            yield _head(name, media_type or stated or guessed or _BYTES, filename or name), content
    else:
        if (style := style or (_JSON if _is_nested(value) else None)) and style.style == "json":
            stated = stated or "application/json"
        for key, text in _fields(body, name, style):
            yield _head(key, stated), (text if isinstance(text, str) else ",".join(text)).encode()


def _head(name: str, media_type: str | None, filename: str | None = None) -> bytes:
    def quoted(text: str) -> str:  # as browsers escape it, and the backslash that parsers unescape
        return re.sub(r'["\\\x00-\x1f]', lambda found: f"%{ord(found[0]):02X}", text)

    head = f'Content-Disposition: form-data; name="{quoted(name)}"'
    head += "" if filename is None else f'; filename="{quoted(filename)}"'
    return (head + (f"\r\nContent-Type: {media_type}" if media_type else "") + "\r\n\r\n").encode()
