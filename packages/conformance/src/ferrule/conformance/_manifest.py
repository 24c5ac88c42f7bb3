"""The manifest: what a package offers, as it is written to a file."""

import json
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import msgspec

from ferrule.core import ErrorCode, FerruleError
from ferrule.core.jsonvalue import MAX_BYTES, check, encode

_T = TypeVar("_T")
_FORMAT = 1


class _Part(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class Param(_Part, frozen=True):
    """`default` is its spelling, or None if the parameter is required."""

    name: str
    kind: Literal["positional", "either", "keyword", "args", "kwargs"] = "either"
    type: str | None = None
    default: str | None = None


class Signature(_Part, frozen=True):
    params: tuple[Param, ...] = ()
    returns: str | None = None
    is_async: bool = msgspec.field(default=False, name="async")
    #: It is written with `yield`.
    yields: bool = False


class Door(_Part, frozen=True):
    """One name that a user can reach, relative to the package."""

    name: str
    kind: str = ""
    #: What reading it gives, or what an alias stands for. For a class, its name in other types.
    type: str | None = None
    #: What may be assigned to it.
    accepts: str | None = None
    value: Any = msgspec.UNSET
    #: One for each overload. A class's are its constructor's.
    signatures: list[Signature] = []
    #: What it can be: hashable, assigned, and so on.
    can: list[str] = []
    #: Its encoded name, its tag, or the order of its fields.
    layout: dict[str, Any] = {}
    #: It refuses unknown fields when it is decoded.
    strict: bool = False
    #: Others implement it.
    abstract: bool = False
    deprecated: bool = False
    #: A subclass may not override it.
    final: bool = False
    #: A class's type variables, each with its bound as its type.
    variables: tuple[Param, ...] = ()
    #: The bases to which a class gives type arguments.
    bases: list[str] = []


class Probe(_Part, frozen=True):
    """What one executed case answered, or the error with which it was refused."""

    name: str
    answer: Any = None
    raises: str | None = None
    code: Any = None


class Manifest(_Part, frozen=True, kw_only=True):
    module: str = ""
    contract: int | None = None
    doors: list[Door]
    probes: list[Probe] = []
    #: For each class that a type mentions, what else its instances are.
    lineage: dict[str, list[str]] = {}

    def to_json(self) -> bytes:
        """One door a line, so that a change to the surface is a small change to the file."""

        def line(value: object) -> bytes:
            return msgspec.json.format(encode(value), indent=0)

        def block(lines: list[bytes], ends: bytes) -> bytes:
            body = b",".join(b"\n    " + text for text in lines) + b"\n  " * bool(lines)
            return ends[:1] + body + ends[1:]

        lineage = [line(name) + b": " + line(bases) for name, bases in self.lineage.items()]
        parts = {
            b"format": line(_FORMAT),
            b"module": line(self.module),
            b"contract": line(self.contract),
            b"doors": block([line(door) for door in self.doors], b"[]"),
            b"probes": block([line(probe) for probe in self.probes], b"[]"),
            b"lineage": block(lineage, b"{}"),
        }
        return b"{\n%b\n}\n" % b",\n".join(b'  "%b": %b' % part for part in parts.items())

    @classmethod
    def from_json(cls, text: bytes | str, source: str = "the manifest") -> Self:
        if parse(text, _Versioned, source).format > _FORMAT:
            message = f"{source} is in a newer format. Upgrade ferrule-conformance."
            raise FerruleError(ErrorCode.BAD_MANIFEST, message)
        return parse(text, cls, source)


class _Versioned(msgspec.Struct):
    format: int = _FORMAT


def parse(text: bytes | str, shape: type[_T], source: str) -> _T:
    try:
        value = json.loads(text)
        check(value)
        return msgspec.convert(value, shape)
    except (ValueError, RecursionError) as error:
        raise FerruleError(ErrorCode.BAD_MANIFEST, f"{source} cannot be used: {error}") from None


def read(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise FerruleError(ErrorCode.FILE_ERROR, f"cannot read {file}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise FerruleError(ErrorCode.BAD_MANIFEST, f"{file} is larger than {MAX_BYTES >> 20} MiB")
    return content
