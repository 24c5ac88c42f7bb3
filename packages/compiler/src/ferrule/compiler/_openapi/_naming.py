"""Each operation's id and folder. Once given, neither changes or passes to another."""

import keyword
import re
from collections import Counter
from collections.abc import Mapping

import msgspec

from ._operations import Operation

# Windows keeps most of these for devices.
_RESERVED = re.compile(r"con|prn|aux|nul|(com|lpt)\d|fixtures|\d.*")


class Names(msgspec.Struct, frozen=True, array_like=True):
    #: The part of the id after `#`.
    endpoint: str
    folder: str


def name_operations(operations: list[Operation], given: Mapping[str, Names]) -> dict[str, Names]:
    """By key. `given` are those of earlier imports, and stay even if their operation is gone."""
    names = dict(given)
    ids, folders = {n.endpoint for n in names.values()}, {n.folder for n in names.values()}
    sharers = Counter(_stem(one.path) for one in operations)
    # The order is not the document's, and lets a lone operation have its own path first.
    for one in sorted(operations, key=lambda one: (sharers[_stem(one.path)] > 1, one.key)):
        if one.key not in names:
            stem = _stem(one.path)
            if sharers[stem] > 1 or stem in ids:
                stem += ":" + _stem(one.method.lower())
            names[one.key] = Names(_claim(stem, "-", ids), _claim(_folder(one), "_", folders))
    return names


def _stem(path: str) -> str:
    printable = "".join(c if c.isprintable() else "-" for c in path.strip("/"))
    return re.sub(r"[\s#]+", "-", printable).strip("/") or "root"


def _folder(operation: Operation) -> str:
    name = snake_case(operation.node.text("operationId")) or snake_case(operation.key) or "call"
    if keyword.iskeyword(name) or _RESERVED.fullmatch(name):
        name = f"call_{name}"
    return name[:72].rstrip("_")


def snake_case(text: str) -> str:
    return "_".join(re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+", text)).lower()


def _claim(wanted: str, mark: str, taken: set[str]) -> str:
    name, number = wanted, 1
    while name in taken:
        name = f"{wanted}{mark}{(number := number + 1)}"
    taken.add(name)
    return name
