"""Reading EVE's static data export, in JSON Lines, from its zip file or from a folder."""

import contextlib
import io
import zipfile
import zlib
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Annotated, TypeAlias, TypeVar

import msgspec

from ferrule.core import ErrorCode, FerruleError

from ._reference import Kind, ReferenceRecord

_T = TypeVar("_T")
_Id = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_Names: TypeAlias = dict[str, str] | str | None
_LONGEST_LINE = 8 << 20
_NUMERALS = {"C": 100, "XC": 90, "L": 50, "XL": 40, "X": 10, "IX": 9, "V": 5, "IV": 4, "I": 1}


_FIELDS = {
    "id": "_key",
    "unique_name": "uniqueName",
    "operation_name": "operationName",
    "use_operation_name": "useOperationName",
    "celestial_index": "celestialIndex",
    "orbit_index": "orbitIndex",
    "system": "solarSystemID",
    **{
        n: f"{n}ID"
        for n in ("group", "category", "region", "constellation", "orbit", "owner", "operation")
    },
}


class _Record(msgspec.Struct, rename=_FIELDS):
    """A line of any file. Each file has some of these."""

    id: _Id
    name: _Names = None
    unique_name: _Names = None
    operation_name: _Names = None
    group: _Id | None = None
    category: _Id | None = None
    region: _Id | None = None
    constellation: _Id | None = None
    system: _Id | None = None
    orbit: _Id | None = None
    owner: _Id | None = None
    operation: _Id | None = None
    use_operation_name: bool = False
    celestial_index: Annotated[int, msgspec.Meta(ge=0, le=399)] = 0
    orbit_index: int = 0

    @property
    def text(self) -> str:
        names = self.unique_name or self.name or self.operation_name or ""
        text = names if isinstance(names, str) else names.get("en") or next(iter(names.values()))
        return text.replace("\0", " ")


class _Build(msgspec.Struct, rename="camel"):
    build_number: int


def _bad(message: str) -> FerruleError:
    return FerruleError(ErrorCode.BAD_ROWS, message)


def _roman(number: int) -> str:
    text = ""
    for numeral, value in _NUMERALS.items():
        times, number = divmod(number, value)
        text += numeral * times
    return text


class StaticData:
    def __init__(self, folder: Path | zipfile.Path) -> None:
        # An archive that was packed again often has a folder around its files.
        inner = (one for one in folder.iterdir() if one.is_dir() and (one / "_sde.jsonl").exists())
        self._folder = folder if (folder / "_sde.jsonl").exists() else next(inner, folder)

    @classmethod
    @contextlib.contextmanager
    def open(cls, path: Path) -> Iterator["StaticData"]:
        try:
            if path.is_dir():
                yield cls(path)
            else:
                with zipfile.ZipFile(path) as archive:
                    yield cls(zipfile.Path(archive))
        # A RuntimeError is a password, or a compression that Python lacks.
        except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            message = f"{path} cannot be read as the static data's zip file or folder: {error}"
            raise FerruleError(ErrorCode.FILE_ERROR, message) from None

    def _lines(self, name: str, shape: type[_T]) -> Iterator[_T]:
        if not (file := self._folder / f"{name}.jsonl").exists():
            raise _bad(
                f"the static data has no {name}.jsonl. Get the export that is in JSON Lines."
            )
        decode, number = msgspec.json.Decoder(shape).decode, 0
        with io.TextIOWrapper(file.open("rb"), "utf-8-sig") as text:
            try:
                while line := text.readline(_LONGEST_LINE):
                    number += 1
                    if not line.isspace():
                        yield decode(line)
            except UnicodeError:
                raise _bad(f"{name}.jsonl is not saved as UTF-8") from None
            except (ValueError, RecursionError) as error:
                raise _bad(f"{name}.jsonl, line {number}: {error}") from None

    def _read(
        self, name: str, wanted: Container[int | None] | None = None
    ) -> dict[int | None, _Record]:
        found: dict[int | None, _Record] = {}
        for one in self._lines(name, _Record):
            if one.id in found:
                raise _bad(f"{name}.jsonl has the _key {one.id} twice")
            if wanted is None or one.id in wanted:
                one.name, one.unique_name = one.text, None  # the other languages would fill memory
                found[one.id] = one
        return found

    def build(self) -> int:
        for one in self._lines("_sde", _Build):
            return one.build_number
        raise _bad("_sde.jsonl is empty")

    def records(self) -> Iterator[tuple[Kind, list[ReferenceRecord]]]:
        def each(name: str) -> list[_Record]:
            if not (found := list(self._read(name).values())):
                raise _bad(f"{name}.jsonl is empty")
            return found

        yield "category", [ReferenceRecord(one.id, one.text) for one in each("categories")]
        groups = [ReferenceRecord(g.id, g.text, category_id=g.category) for g in each("groups")]
        yield "group", groups
        category = {one.id: one.category_id for one in groups}
        yield (
            "type",
            [
                ReferenceRecord(t.id, t.text, t.group, category.get(t.group or 0))
                for t in each("types")
            ],
        )
        yield "region", [ReferenceRecord(one.id, one.text) for one in each("mapRegions")]
        yield (
            "constellation",
            [ReferenceRecord(c.id, c.text, region_id=c.region) for c in each("mapConstellations")],
        )
        systems = [
            ReferenceRecord(s.id, s.text, constellation_id=s.constellation, region_id=s.region)
            for s in each("mapSolarSystems")
        ]
        yield "system", systems
        yield "station", list(self._stations({one.id: one for one in systems}))

    def _stations(self, systems: dict[int, ReferenceRecord]) -> Iterator[ReferenceRecord]:
        """The export does not name them. A name is made from what they orbit, and their owner."""
        stations = self._read("npcStations").values()
        moons = self._read("mapMoons", orbited := {one.orbit for one in stations})
        planets = self._read("mapPlanets", orbited | {one.orbit for one in moons.values()})
        owners, operations = self._read("npcCorporations"), self._read("stationOperations")

        def body(id: int | None, system: str) -> str:
            if moon := moons.get(id):
                planet = body(moon.orbit, system) if moon.orbit not in moons else system
                return moon.text or f"{planet} - Moon {moon.orbit_index}"
            if found := planets.get(id):
                return found.text or f"{system} {_roman(found.celestial_index)}"
            return system

        for one in stations:
            if (system := systems.get(one.system or 0)) is None or one.owner not in owners:
                raise _bad(f"the station {one.id} names a system or an owner that the data lacks")
            name = f"{body(one.orbit, system.name)} - {owners[one.owner].text}"
            if one.use_operation_name and one.operation in operations:
                name += f" {operations[one.operation].text}"
            yield msgspec.structs.replace(system, id=one.id, name=name, system_id=system.id)
