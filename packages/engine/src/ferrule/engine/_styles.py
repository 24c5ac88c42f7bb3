"""Writing a value in one of OpenAPI's styles. A caller's text never becomes a delimiter."""

from collections.abc import Iterator
from typing import TypeAlias
from urllib.parse import quote

from ferrule.core import Json, Style, jsonvalue

from ._input import invalid

#: A name and its text, or several texts that commas join. None of it is percent-encoded yet.
Pair: TypeAlias = tuple[str, str | tuple[str, ...]]

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}
# What `allow_reserved` lets through. The rest of the reserved set would end or split the query.
_RESERVED = ":/?@!$'()*,;"


def text(place: str, value: Json) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict | list | tuple):
        raise invalid(f"{place} must be a string, a number or a boolean.")
    # JSON Schema counts 10.0 as an integer; a vendor's parser may not.
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return jsonvalue.encode(int(value) if whole else value).decode()


def _members(place: str, value: Json, style: Style) -> list[tuple[str | None, str]]:
    """An object's keys and texts, or texts with no key. Nulls are left out."""
    if style.style == "json":
        return [(None, jsonvalue.encode(value).decode())]
    if isinstance(value, dict):
        return [(k, text(f"{place}.{k}", v)) for k, v in value.items() if v is not None]
    items = value if isinstance(value, list | tuple) else [value]
    return [(None, text(f"each of {place}", item)) for item in items if item is not None]


def _flat(members: list[tuple[str | None, str]]) -> list[str]:
    return [part for member in members for part in member if part is not None]


def _apart(place: str, parts: list[str], delimiters: str) -> list[str]:
    for found in (mark for mark in delimiters for part in parts if mark in part):
        raise invalid(f"{place} cannot hold {found!r}, which the vendor would read as a separator.")
    return parts


def pairs(place: str, name: str, value: Json, style: Style | None) -> Iterator[Pair]:
    """For a query, a form or cookies. With no `style`, an array repeats its name."""
    if value is None:
        return
    if style is None:
        for item in value if isinstance(value, list | tuple) else (value,):
            if item is not None:
                yield name, text(place, item)
    elif style.style == "deepObject":
        yield from _nested(place, name, value)
    elif not (members := _members(place, value, style)):
        return
    elif style.explodes or not isinstance(value, dict | list | tuple) or style.style == "json":
        yield from ((name if key is None else key, item) for key, item in members)
    elif delimiter := _DELIMITERS.get(style.style):
        yield name, delimiter.join(_apart(place, _flat(members), delimiter))
    else:
        yield name, tuple(_flat(members))


def _nested(place: str, name: str, value: Json) -> Iterator[Pair]:
    if isinstance(value, dict):
        for key in _apart(f"a key in {place}", list(value), "[]"):
            if not key:
                raise invalid(
                    f"a key in {place} is empty, which the vendor would read as an array."
                )
            yield from _nested(place, f"{name}[{key}]", value[key])
    elif isinstance(value, list | tuple):
        for index, item in enumerate(item for item in value if item is not None):
            yield from _nested(place, f"{name}[{index}]", item)
    elif value is not None:
        yield name, text(place, value)


def encoded(pair: Pair, *, allow_reserved: bool = False) -> str:
    name, value = pair
    if isinstance(value, str):
        return f"{quote(name, safe='')}={quote(value, safe=_RESERVED * allow_reserved)}"
    safe = _RESERVED.replace(",", "") * allow_reserved
    return f"{quote(name, safe='')}={','.join(quote(item, safe=safe) for item in value)}"


def segment(name: str, value: Json, style: Style | None) -> str:
    place = f"pathParams.{name}"
    if value is None:
        raise invalid(f"{place} is required: a string or a number.")
    if style is None:
        written = quote(text(place, value), safe="")
    else:
        members = [
            (key and quote(key, safe=""), quote(item, safe=""))
            for key, item in _members(place, value, style)
        ]
        parts = _joined(members, style.explodes)
        if style.style == "label":
            is_list = style.explodes and isinstance(value, dict | list | tuple)
            written = "." + ".".join(_apart(place, parts, "." * is_list))
        elif style.style == "matrix":
            label, is_named = quote(name, safe=""), style.explodes and isinstance(value, dict)
            named = parts if is_named else [f"{label}={p}".removesuffix("=") for p in parts]
            written = ";" + ";".join(named or [label])
        else:
            written = ",".join(parts)
    if written in ("", ".", ".."):  # each would name another path, however it were escaped
        raise invalid(f'{place} must not be empty, "." or "..".')
    return written


def _joined(members: list[tuple[str | None, str]], explodes: bool) -> list[str]:
    if explodes:
        return [item if key is None else f"{key}={item}" for key, item in members]
    return [",".join(_flat(members))]


def header(name: str, value: Json, style: Style) -> str:
    """Nothing in a header can be escaped."""
    members = _members(place := f"headers.{name}", value, style)
    if isinstance(value, dict | list | tuple) and style.style != "json":
        _apart(place, _flat(members), ",")
        _apart(f"a key in {place}", [key for key, _ in members if key], "=" * style.explodes)
    return ",".join(_joined(members, style.explodes))


def cookie(name: str, value: Json, style: Style) -> Iterator[str]:
    """The `cookie` style escapes nothing, and the others percent-encode."""
    for pair in pairs(place := f"headers.Cookie.{name}", name, value, style):
        if style.style == "cookie":
            texts = [pair[1]] if isinstance(pair[1], str) else _apart(place, list(pair[1]), ",")
            key = _apart(f"a key in {place}", [pair[0]], ";= ")[0]
            yield f"{key}={','.join(_apart(place, texts, ';'))}"
        else:
            yield encoded(pair)
