"""From one file of JSON or YAML 1.2 to plain JSON, or to a message with the place of the fault."""

import json
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml12

from ferrule.core import Json, jsonvalue

from ._report import failure

# Source that is nested much deeper than this is more than Python can parse.
_MAX_DEPTH = 120
_MAX_ALIASED = 500_000

_ANCHOR_OR_ALIAS = re.compile(
    r"""(?<![^\s\[{,:])(?:!\S*[ ]+)?([&*])([^\s,\[\]{}"'\\]+)(?:[ ]+![\w!:./-]*(?=\s))?"""
)
# Digits that the parser does not give back: a leading or trailing zero, or more than 64 bits.
_LOSSY_NUMBER = re.compile(r"(?<=[\s\[,])(?:-?\d{19,}|0\d+|\d+\.\d+0)(?=[\s,\]}]|\Z)", re.ASCII)
_PATH_KEY = re.compile(r"""\n[ \t]*+["']?(/[^\s"']*?)(?=["']? *:\s)""")
_SURROGATE = re.compile("[\ud800-\udfff]")


def read(file: Path, shown: str) -> Json:
    """`shown` is what messages call the file."""
    try:
        if file.stat().st_size > jsonvalue.MAX_BYTES:
            raise failure(f"{shown} is larger than {jsonvalue.MAX_BYTES >> 20} MiB")
        text = file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise failure(f"cannot read {shown}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode()
        raise failure(f"{_after(before, shown)}: this is not UTF-8. Save it as UTF-8.") from None
    if "\0" in text:  # the YAML parser would take it for the end
        place = _after(text[: text.index("\0")], shown)
        raise failure(f"{place}: this is a null character. Save the file as UTF-8.")
    suffix = file.suffix.lower()
    is_json = suffix == ".json" or (suffix not in (".yaml", ".yml") and text.lstrip()[:1] == "{")

    def parse(source: str) -> Json:
        return _plain(json.loads(source) if is_json else _yaml(source, shown), _MAX_DEPTH)

    try:
        value = parse(text)
        _require_paths_once(text, shown, parse)
        return value
    except json.JSONDecodeError as error:
        raise failure(f"{shown}:{error.lineno}:{error.colno}: not JSON: {error.msg}") from None
    except RecursionError:
        raise failure(f"{shown} is nested more than {_MAX_DEPTH} levels deep") from None
    except ValueError as error:
        if found := re.search(r"error: (.*) at byte \d+ line (\d+) column (\d+)", str(error)):
            hint = _no_break_space(text, shown)
            raise failure(f"{shown}:{found[2]}:{found[3]}: not YAML: {found[1]}{hint}") from None
        raise failure(f"{shown}: {error}") from None


def _after(text: str, shown: str) -> str:
    lines = text.split("\n")
    return f"{shown}:{len(lines)}:{len(lines[-1]) + 1}"


def _no_break_space(text: str, shown: str) -> str:
    """Text from a web page has these where YAML wants a space, and the fault shows further on."""
    found = re.search(r"(?:^ *-?|:)\xa0", text, re.MULTILINE)
    return f". {_after(text[: found.end() - 1], shown)} is a no-break space." if found else ""


def _require_paths_once(text: str, shown: str, parse: Callable[[str], Json]) -> None:
    """The last of two equal keys wins, so the first one's operations would go unreported."""
    paths = _PATH_KEY.findall(text)
    if len(set(paths)) == len(paths):
        return
    # They may be keys of different objects. In this twin, each carries its place.
    twin = parse(_PATH_KEY.sub(lambda found: f"{found[0]}~{found.start(1)}", text))
    keys = twin.get("paths") if isinstance(twin, dict) else None
    seen = set()
    for key in keys if isinstance(keys, dict) else ():
        path, _, start = key.rpartition("~")
        if path in seen and start.isdecimal():
            place = _after(text[: int(start)], shown)
            raise failure(f"{place}: {path} is given twice. Put its methods under one key.")
        seen.add(path)


def _yaml(text: str, shown: str) -> Any:
    if re.search(rf"^ *(?:[-?:] +){{{_MAX_DEPTH}}}", text, re.MULTILINE):
        raise RecursionError  # the parser would overflow its own stack
    _measure_aliases(text, shown)
    parsed = yaml12.parse_yaml(text, multi=True)
    if (marked := _LOSSY_NUMBER.sub(r"n\g<0>", text)) != text:
        parsed = _respelled(parsed, yaml12.parse_yaml(marked, multi=True))
    documents = [one for one in parsed if one is not None]
    if documents[1:]:
        raise failure(f"{shown} holds several YAML documents. Keep only the API's.")
    return documents[0] if documents else None


def _respelled(value: Any, twin: Any, is_text: bool = False) -> Any:
    """`twin` is the same value, read with an `n` before each number whose digits are lost.

    Large integers become exact, and a string's `enum: [08, 1.10]` stays as it was typed.
    """
    if type(value) in (int, float) and isinstance(twin, str):
        return twin[1:] if is_text else value if "." in twin else int(twin[1:])
    if isinstance(value, list):
        return [_respelled(*pair, is_text) for pair in zip(value, twin, strict=True)]
    if isinstance(value, dict) and len(value) == len(twin):
        texts = ("enum", "const", "default", "example") if value.get("type") == "string" else ()
        pairs = zip(value.items(), twin.values(), strict=True)
        return {key: _respelled(one, other, key in texts) for (key, one), other in pairs}
    return value


def _measure_aliases(text: str, shown: str) -> None:
    """The parser copies what an alias names, so a few lines can ask for gigabytes.

    This parses a text in which anchors and aliases are mere tags, and adds up the copies.
    """
    marks = set(_ANCHOR_OR_ALIAS.findall(text)) if "&" in text else set()
    numbers = {name: n for n, (mark, name) in enumerate(marks) if mark == "*"}
    numbers = {name: n for name, n in numbers.items() if ("&", name) in marks}
    if not numbers:
        return
    sizes: dict[str, float] = {}
    copied = 0.0

    def disarm(found: re.Match[str]) -> str:
        if found[2] not in numbers:
            return found[0]
        return f"{'!anchor' if found[1] == '&' else '=alias'}{numbers[found[2]]}"

    def size(value: Any) -> float:
        nonlocal copied
        if isinstance(value, yaml12.Yaml):
            name = (value.tag or "").replace("!anchor", "=alias")
            sizes[name] = math.inf  # for an alias inside its own anchor
            sizes[name] = size(value.value)
            return sizes[name]
        if isinstance(value, dict | list):
            parts = [*value, *value.values()] if isinstance(value, dict) else value
            return 1 + sum(map(size, parts))
        if isinstance(value, str) and value.startswith("=alias") and value in sizes:
            if (copied := copied + sizes[value]) > _MAX_ALIASED:
                name = next(name for name, n in numbers.items() if value == f"=alias{n}")
                limit = f"more than {_MAX_ALIASED:,} values"
                raise failure(f"{shown}: at *{name}, its aliases expand to {limit}. Use $ref.")
            return sizes[value]
        return 1 + (len(value) // 100 if isinstance(value, str) else 0)

    size(yaml12.parse_yaml(_ANCHOR_OR_ALIAS.sub(disarm, text), multi=True))


def _plain(value: Any, room: int) -> Json:
    """Keys become text, merge keys are applied, and tags are passed over."""
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if isinstance(value, yaml12.Yaml):
        return _plain(value.value, room)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if not isinstance(value, dict | list):
        return value
    if not room:
        raise RecursionError
    if isinstance(value, list):
        return [_plain(item, room - 1) for item in value]
    members = {_key(key): _plain(item, room - 1) for key, item in value.items()}
    merged = members.get("<<")
    bases: list[Json] = merged if isinstance(merged, list) else [merged]
    if all(isinstance(base, dict) for base in bases):
        members.pop("<<")
        for base in bases:
            members = base | members
    return members


def _key(key: Any) -> str:
    plain = _plain(key, _MAX_DEPTH)
    return plain if isinstance(plain, str) else json.dumps(plain)
