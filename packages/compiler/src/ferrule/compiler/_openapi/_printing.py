"""From values to Python source that `ruff format` leaves alone.

Whatever does not fit on a line is written one member a line with a final comma, which the
formatter keeps at any width. A document's text is only ever written as a string literal.
"""

import re
import unicodedata
from typing import Any

# The formatter's default width, and the greatest at which it would join nothing of ours.
_WIDTH, _WIDEST = 88, 100


class Name(str):
    """A name in the code, as against text."""

    __slots__ = ()


class Call:
    """Keyword arguments that are None are left out."""

    def __init__(self, function: str, /, *args: Any, **kwargs: Any) -> None:
        self.function = function
        self.members = [("", arg) for arg in args]
        self.members += [(f"{key}=", value) for key, value in kwargs.items() if value is not None]


def statement(start: str, value: Any, indent: int = 0) -> str:
    """`start` is what stands before the value, such as `name = `."""
    lines: list[str] = []
    _write(value, " " * indent, start, "", lines)
    return "\n".join(lines) + "\n"


def names_in(value: Any) -> set[str]:
    """The names that it needs. Data in a dict is not searched below its own values."""
    if isinstance(value, Name):
        return {value}
    if isinstance(value, Call):
        return {value.function.partition(".")[0]}.union(*(names_in(v) for _, v in value.members))
    calls = (v for v in value.values() if isinstance(v, Call)) if isinstance(value, dict) else ()
    return set().union(*map(names_in, calls))


def importing(module: str, names: set[str]) -> str:
    ordered = sorted(names, key=lambda name: (not name.isupper(), name[0].islower(), name.lower()))
    if len(line := f"from {module} import {', '.join(ordered)}") <= _WIDTH:
        return line + "\n"
    return statement(f"from {module} import ", Call("", *map(Name, ordered)))


def literal(text: str) -> str:
    quote = "'" if text.count('"') > text.count("'") else '"'
    escaped = text.replace("\\", "\\\\").replace(quote, "\\" + quote)
    if not escaped.isprintable():
        escaped = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in escaped)
    return quote + escaped + quote


def _parts(value: Any) -> tuple[str, list[tuple[str, Any]], str] | None:
    if isinstance(value, Call):
        return f"{value.function}(", value.members, ")"
    if isinstance(value, dict):
        return "{", [(f"{literal(key)}: ", item) for key, item in value.items()], "}"
    return ("[", [("", item) for item in value], "]") if isinstance(value, list) else None


def _scalar(value: Any) -> str:
    if isinstance(value, str):
        return value if isinstance(value, Name) else literal(value)
    return repr(value).replace("e+", "e")


def _flat(value: Any, room: int) -> str | None:
    """The value on one line, if that fits. A character is never wider than its bytes."""
    if room < 0:
        return None
    if (parts := _parts(value)) is None:
        text = _scalar(value)
    else:
        text, members, end = parts
        for index, (label, item) in enumerate(members):
            text += ", " * bool(index) + label
            if (written := _flat(item, room - len(text))) is None:
                return None
            text += written
        text += end
    return text if len(text.encode()) <= room else None


def _write(value: Any, margin: str, start: str, end: str, lines: list[str]) -> None:
    head, inner = margin + start, margin + "    "
    if (flat := _flat(value, _WIDTH - len(head.encode()) - len(end))) is not None:
        lines.append(head + flat + end)
    elif (parts := _parts(value)) is not None and parts[1]:
        lines.append(head + parts[0])
        for label, item in parts[1]:
            _write(item, inner, label, ",", lines)
        lines.append(margin + parts[2] + end)
    elif parts is not None:
        lines.append(head + parts[0] + parts[2] + end)
    elif type(value) is str and " " in value and _width(head + value) + 2 > _WIDEST:
        is_one = _width(inner + value) + 2 <= _WIDEST
        pieces = [value] if is_one else _wrapped(value, max(_WIDTH - len(inner) - 4, 40))
        lines += [f"{head}(", *(inner + literal(piece) for piece in pieces), f"{margin}){end}"]
    else:
        lines.append(head + _scalar(value) + end)


def _width(text: str) -> int:
    """At least how wide it is."""
    if text.isascii():
        return len(text)
    return sum(unicodedata.category(c)[0] != "M" for c in text)


def _wrapped(text: str, width: int) -> list[str]:
    pieces = [""]
    for word in re.findall(r"[^ \n]+[ \n]*|[ \n]+", text):
        if pieces[-1] and (len(pieces[-1]) + len(word) > width or pieces[-1].endswith("\n")):
            pieces.append("")
        pieces[-1] += word
    return pieces
