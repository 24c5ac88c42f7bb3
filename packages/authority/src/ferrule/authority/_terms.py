"""Values as bytes that are equal, and sort, exactly as the `where` language has them.

Bytes compare alike in every database, whatever its collation and its largest number.
"""

import functools
import hashlib
from decimal import Decimal
from typing import Final

from ferrule.core import Json

#: A longer string is known by this many of its bytes and a digest.
LONGEST_TEXT: Final = 200

NUMBER: Final = b"3"
TEXT: Final = b"4"
_CONSTANTS = {None: b"0", False: b"1", True: b"2"}
_INVERTED = bytes(range(255, -1, -1))
_POSITIVE = [b"3\x02" + (2**31 + places - 1).to_bytes(4) for places in range(64)]


def _digest(content: bytes, size: int = 16) -> bytes:
    return hashlib.blake2b(content, digest_size=size).digest()


@functools.lru_cache(maxsize=4096)
def field(parent: bytes, name: str) -> bytes:
    """What the terms of a field begin with. At the top, `parent` is empty."""
    return _digest(parent + b"." + name.encode(), 8)


def path_field(path: tuple[str, ...]) -> bytes:
    return functools.reduce(field, path, b"")


def elements(of: bytes) -> bytes:
    """The field under which an array's elements are found."""
    return field(of + b"[]", "")


def _number(value: int | float | Decimal) -> bytes:
    """The sign, where the point stands, and the digits. Raises `OverflowError`."""
    exact = Decimal(repr(value) if isinstance(value, float) else value)
    if not exact:
        return b"3\x01"
    digits = "".join(map(str, exact.as_tuple().digits)).rstrip("0").encode()
    size = (2**31 + exact.adjusted()).to_bytes(4) + digits
    return b"3\x02" + size if exact > 0 else b"3\x00" + size.translate(_INVERTED) + b"\xff"


def term(value: Json, at: bytes | None = None, into: list[bytes] | None = None) -> bytes:
    """The value's term. With `at`, its field, the terms of all that is in it go `into` a list."""
    kind = type(value)
    if kind is int and 0 < value < 10**60:
        digits = b"%d" % value
        return _POSITIVE[len(digits)] + digits.rstrip(b"0")
    if kind is str:
        text: bytes = value.encode()
        return TEXT + (text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + _digest(text))
    if value is None or kind is bool:
        return _CONSTANTS[value]
    if isinstance(value, dict):
        members = []
        for name, member in value.items():
            inner = field(at or b"", name)
            members.append(inner + term(member, None if at is None else inner, into))
        if at is not None and into is not None:
            into += members
        # Its own term must be the same wherever it stands, so there the names are not its fields'.
        parts = sorted(field(b"", name) + one[8:] for name, one in zip(value, members, strict=True))
        return b"6" + _digest(b"".join(b"%d:%b" % (len(part), part) for part in parts))
    if isinstance(value, list | tuple):
        items = [term(item) for item in value]
        if at is not None and into is not None:
            into += [elements(at) + item for item in set(items)]
        return b"5" + _digest(b"".join(b"%d:%b" % (len(item), item) for item in items))
    return _number(value)


def row_terms(row: Json) -> list[bytes]:
    """Each field of a row, at any depth, with its value."""
    found: list[bytes] = []
    for name, value in row.items() if isinstance(row, dict) else ():
        found.append((at := field(b"", name)) + term(value, at, found))
    return found
