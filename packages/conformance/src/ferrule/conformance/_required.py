"""Which doors are promised. That is a commitment, so it is kept apart from the surface."""

from typing import Any, Literal, Self

import msgspec

from ferrule.core.jsonvalue import encode

from ._manifest import Door, Manifest, parse


class Requirement(msgspec.Struct, frozen=True):
    name: str
    requirement: Literal["required", "optional"]


class Requirements(msgspec.Struct, frozen=True, rename="camel"):
    """A divergence is any JSON value. It is reported, and excuses nothing."""

    doors: list[Requirement]
    known_divergences: list[Any] = []

    def __post_init__(self) -> None:
        seen: dict[str, str] = {}
        for door in self.doors:
            if seen.setdefault(door.name, door.requirement) != door.requirement:
                raise ValueError(f"{door.name!r} is listed as both required and optional")

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        """Every door that a user can import is required."""
        names = [door.name for door in manifest.doors if not door.name.startswith("_.")]
        return cls([Requirement(name, "required") for name in names])

    def to_json(self) -> bytes:
        doors = [b"\n    " + msgspec.json.format(encode(door), indent=0) for door in self.doors]
        parts = b",".join(doors), encode(self.known_divergences)
        return b'{\n  "doors": [%b\n  ],\n  "knownDivergences": %b\n}\n' % parts

    @classmethod
    def from_json(cls, text: bytes | str, source: str = "the requirements file") -> Self:
        return parse(text, cls, source)


class Verification(msgspec.Struct, frozen=True, rename="camel"):
    #: Required doors that the manifest lacks. It conforms if there are none.
    missing: list[str]
    missing_optional: list[str]
    known_divergences: list[Any]


def verify(manifest: Manifest, required: Requirements) -> Verification:
    present = {door.name for door in manifest.doors} | {f"probe:{p.name}" for p in manifest.probes}
    marks = marks_of(required, manifest.module, present)
    absent = sorted(marks.keys() - present)
    missing = [name for name in absent if marks[name]]
    optional = [name for name in absent if not marks[name]]
    return Verification(missing, optional, required.known_divergences)


def marks_of(required: Requirements, module: str, known: set[str]) -> dict[str, bool]:
    """Whether each listed door is required. A name may be written with the module before it."""
    return {
        door.name if door.name in known else door.name.removeprefix(f"{module}."): (
            door.requirement == "required"
        )
        for door in required.doors
    }


class _Named(msgspec.Struct):
    name: str


class _Foreign(msgspec.Struct):
    doors: list[_Named]
    module: Any = ""
    probes: Any = None


def names_only(text: bytes, source: str) -> Manifest:
    """Read a manifest from any emitter, of which only `doors[].name` is relied on."""
    found = parse(text, _Foreign, source)
    probes = found.probes if isinstance(found.probes, list) else []
    names = [f"probe:{probe.get('name')}" for probe in probes if isinstance(probe, dict)]
    names += [door.name for door in found.doors]
    return Manifest(module=str(found.module), doors=[Door(name) for name in names])
