"""Constants, defaults and answers as JSON that holds no address, path or hash order.

A scalar is itself and a sequence is an array. The rest are objects of one key: `set`, `dict`,
`pairs` (a dict whose order counts) and `python` (a spelling).
"""

import datetime
import decimal
import enum
import fractions
import inspect
import json
import math
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import PurePath
from typing import Any

from ._fields import NO_DEFAULT, fields_of
from ._names import Names, is_standard

#: Stands for a value that depends on the machine, the moment or the release.
VARIES = {"python": "..."}

_PRINTABLE = (
    complex, datetime.date, datetime.time, datetime.timedelta, decimal.Decimal,
    fractions.Fraction, range, uuid.UUID,
)  # fmt: skip


def record(value: Any, names: Names, *, answer: bool = False, above: tuple[int, ...] = ()) -> Any:
    """With `answer`, a dict keeps its order, and iterators and plain objects are opened."""

    def inner(item: Any) -> Any:
        return record(item, names, answer=answer, above=(*above, id(value)))

    if value is ... or id(value) in above or len(above) > 40:
        return VARIES
    if isinstance(value, enum.Enum):
        if answer and isinstance(value, str | int):
            return inner(value.value)
        return {"python": f"{names.of(type(value))}.{value.name or value.value}"}
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"python": repr(value)}
    if isinstance(value, bytes | bytearray):
        return {"python": repr(bytes(value))}
    if isinstance(value, _PRINTABLE):
        return {"python": f"{names.of(type(value))}({str(value)!r})"}
    if isinstance(value, re.Pattern):
        return {"python": f"re.compile({value.pattern!a}, {value.flags & ~re.UNICODE.value})"}
    if isinstance(value, PurePath):
        return VARIES if value.is_absolute() else {"python": f"Path({value.as_posix()!a})"}
    if isinstance(value, type):
        return {"python": _public(names.of(value))}
    if fields := fields_of(value.__class__):
        # Defaults are left out, so that a new optional field changes no value.
        given = [(f, inner(getattr(value, f.name, None))) for f in fields if f.name[0] != "_"]
        set_ = [(f.name, v) for f, v in given if f.default is NO_DEFAULT or v != inner(f.default)]
        return call(names.of(type(value)), set_)
    if isinstance(value, Mapping):
        if answer:
            return {"pairs": [[inner(key), inner(item)] for key, item in value.items()]}
        keyed = {spell(inner(key)): inner(item) for key, item in value.items()}
        return {"dict": dict(sorted(keyed.items()))}
    if isinstance(value, Set):
        return {"set": sorted(map(inner, value), key=spell)}
    if isinstance(value, Sequence) or (answer and isinstance(value, Iterator)):
        return [inner(item) for item in value]
    if answer and not callable(value):
        slots = [name for cls in type(value).__mro__ for name in vars(cls).get("__slots__", ())]
        public = sorted(n for n in {*getattr(value, "__dict__", ()), *slots} if n[0] != "_")
        state = [(name, inner(getattr(value, name, None))) for name in public]
        if not state and any("__repr__" in vars(cls) for cls in type(value).__mro__[:-1]):
            return {"python": re.sub(r" at 0x[0-9a-fA-F]+", "", ascii(value))}
        return call(names.of(type(value)), state)
    if inspect.isroutine(value) and is_standard(value) and not value.__name__.startswith("_"):
        return {"python": value.__name__}
    return {"python": "<callable>" if callable(value) else f"<{_public(names.of(type(value)))}>"}


def _public(name: str) -> str:
    return "object" if "._" in f".{name}" else name


def call(name: str, arguments: list[tuple[str, Any]]) -> dict[str, str]:
    return {"python": f"{_public(name)}({', '.join(f'{k}={spell(v)}' for k, v in arguments)})"}


def spell(recorded: Any) -> str:
    """A recorded value on one line, much as Python would write it."""
    match recorded:
        case list():
            return f"[{', '.join(map(spell, recorded))}]"
        case {"python": str(text)}:
            return text
        case {"set": list(items)}:
            return f"{{{', '.join(map(spell, items))}}}" if items else "set()"
        case {"dict": dict(items)}:
            return f"{{{', '.join(f'{key}: {spell(item)}' for key, item in items.items())}}}"
        case {"pairs": list(pairs)}:
            return f"{{{', '.join(': '.join(map(spell, pair)) for pair in pairs)}}}"
        case dict():
            return json.dumps(recorded)
    return ascii(recorded)
