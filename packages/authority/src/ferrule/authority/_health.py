"""The health gate: which of a dataset's reads are served, and how its index is made whole again.

A dataset has two families. `rows` lists it, and `index` filters or sorts it.
"""

from collections.abc import Iterator
from typing import Any, Final, Literal, TypeAlias

import sqlalchemy as sa

from ferrule.core import jsonvalue
from ferrule.core.health import Finding, Health, Rebuild

from . import _indexing
from ._coverage import DatasetPin
from ._tables import generations, postings, rows
from .sql import Database

Family: TypeAlias = Literal["rows", "index"]

SUSPECT_COUNT: Final = "count-exact"
_REBUILD_LEASE_MS = 30_000
_BATCH = 2000
# What a deep check has found stays in the generation's `faults` until it is repaired.
_LATCHED = {
    "manifest-residency": "some of its rows are missing: sync it again",
    "strand-latch": "its index and its rows differ: run `ferrule doctor --repair`",
    SUSPECT_COUNT: "its stored count is in doubt, so its rows are counted each time",
}
_g = generations.c
_GENERATION = sa.select(
    generations, sa.exists().where(rows.c.generation == _g.id).label("has_rows")
).where(_g.id == sa.bindparam("id"))


def load(connection: sa.Connection, generation_id: int) -> Any:
    return connection.execute(_GENERATION, {"id": generation_id}).first()


def assess(name: str, generation: Any, now_ms: int, family: Family) -> Health:
    """This takes no time, so every read does it."""
    latched = set(generation.faults.split()) if generation else set()
    if generation is None or (generation.row_count and not generation.has_rows):
        latched.add("manifest-residency")
    found = {invariant: _LATCHED[invariant] for invariant in sorted(latched)}
    rebuild = None
    if family == "rows":
        found.pop("strand-latch", None)
    elif generation is not None:
        if generation.indexed_count != generation.row_count or generation.rebuild_until_ms:
            found["index-initialized"] = (
                "its index does not cover its rows: run `ferrule doctor --repair`"
            )
        if (generation.rebuild_until_ms or 0) > now_ms:
            rebuild = Rebuild(generation.indexed_count, generation.row_count)
        elif generation.rebuild_until_ms:
            found["replay-clean"] = "a rebuild of its index was cut short"
    findings = [Finding(*pair) for pair in found.items()]
    return Health(
        f"{name} ({family})", all(one.verdict != "fail" for one in findings), findings, rebuild
    )


def has_its_rows(connection: sa.Connection, generation_id: int) -> bool:
    return assess("", load(connection, generation_id), 0, "rows").serving


def require_serving(connection: sa.Connection, pin: DatasetPin, now_ms: int, family: Family) -> Any:
    generation = load(connection, pin.coverage.generation)
    assess(pin.dataset, generation, now_ms, family).require_serving()
    return generation


def examine(database: Database, generation_id: int) -> None:
    """Read every row and posting, and latch whatever is wrong."""
    with database.snapshot() as connection:
        if (generation := load(connection, generation_id)) is None or generation.rebuild_until_ms:
            return
        count = (
            connection.scalar(sa.select(sa.func.count()).where(rows.c.generation == generation_id))
            or 0
        )
        faults = {SUSPECT_COUNT} if count != generation.row_count else set()
        faults |= {"manifest-residency"} if count < generation.row_count else set()
        stored = (
            postings.select()
            .where(postings.c.generation == generation_id)
            .execution_options(yield_per=_BATCH)
        )
        try:
            # A sum of hashes needs neither order nor memory.
            batches = _indexing.wanted(connection, generation_id)
            wanted = sum(sum(map(hash, pairs)) for _, pairs in batches)
            if wanted != sum(hash((term, key)) for _, term, key in connection.execute(stored)):
                faults.add("strand-latch")
        except jsonvalue.NotJsonError:
            faults.add("manifest-residency")
    if faults:
        with database.writing() as connection:
            text = " ".join(sorted(faults | set(generation.faults.split())))
            connection.execute(
                generations.update().where(_g.id == generation_id).values(faults=text)
            )


def rebuild(database: Database, generation_id: int) -> Iterator[int]:
    """Build the index anew in short transactions, giving its progress after each."""

    def change(connection: sa.Connection, **values: object) -> None:
        lease = {"rebuild_until_ms": database.now_ms() + _REBUILD_LEASE_MS}
        connection.execute(
            generations.update().where(_g.id == generation_id).values(lease | values)
        )

    with database.writing() as connection:
        if (load(connection, generation_id).rebuild_until_ms or 0) > database.now_ms():
            return
        change(connection, indexed_count=0)
    for done in _indexing.build(database, generation_id, lambda c, n: change(c, indexed_count=n)):
        yield done
    with database.writing() as connection:
        # Rows that are missing stay so. All else is now as it was just counted.
        kept = {"manifest-residency"} & set(load(connection, generation_id).faults.split())
        counts = {"row_count": done, "indexed_count": done}
        change(connection, rebuild_until_ms=None, faults=" ".join(kept), **counts)
