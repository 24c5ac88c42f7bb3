"""The health gate: which of a dataset's reads are served, and how its index is made whole again.

A dataset has two families. `rows` lists it, and `index` filters or sorts it.
"""

from collections.abc import Iterator
from typing import Any, Final, Literal, TypeAlias

import sqlalchemy as sa

from ferrule.core import jsonvalue
from ferrule.core.health import Finding, Health, Rebuild

from . import _terms
from ._coverage import DatasetPin
from ._staging import add_postings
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


def require_serving(connection: sa.Connection, pin: DatasetPin, now_ms: int, family: Family) -> Any:
    generation = load(connection, pin.coverage.generation)
    assess(pin.dataset, generation, now_ms, family).require_serving()
    return generation


def _batches(
    connection: sa.Connection, generation_id: int, after: bytes = b""
) -> Iterator[list[tuple[int, bytes, bytes]]]:
    """The postings that the rows call for."""
    while found := _rows_after(connection, generation_id, after):
        after = found[-1].key
        yield _postings_of(generation_id, found)


def _rows_after(connection: sa.Connection, generation_id: int, key: bytes) -> list[Any]:
    following = rows.select().where(rows.c.generation == generation_id, rows.c.key > key)
    return list(connection.execute(following.order_by(rows.c.key).limit(_BATCH)))


def _postings_of(generation_id: int, found: list[Any]) -> list[tuple[int, bytes, bytes]]:
    decoded = ((bytes(row.key), jsonvalue.decode(bytes(row.body), exact=True)) for row in found)
    return [(generation_id, term, key) for key, row in decoded for term in _terms.row_terms(row)]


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
            wanted = sum(
                hash(one) for batch in _batches(connection, generation_id) for one in batch
            )
            if wanted != sum(
                hash((one[0], bytes(one[1]), bytes(one[2]))) for one in connection.execute(stored)
            ):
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
    for _ in delete_in_steps(database, postings, generation_id):
        with database.writing() as connection:
            change(connection)
    after, done = b"", 0
    while True:
        with database.writing() as connection:
            if not (found := _rows_after(connection, generation_id, after)):
                # Rows that are missing stay so. All else is now as it was just counted.
                kept = {"manifest-residency"} & set(load(connection, generation_id).faults.split())
                counts = {"row_count": done, "indexed_count": done}
                return change(connection, rebuild_until_ms=None, faults=" ".join(kept), **counts)
            after, done = found[-1].key, done + len(found)
            add_postings(connection, _postings_of(generation_id, found))
            change(connection, indexed_count=done)
        yield done


def delete_in_steps(database: Database, table: sa.Table, generation_id: int) -> Iterator[None]:
    """Others need the write lock too, so no transaction takes more than some thousands of rows."""
    of = table.c.generation == generation_id
    key = [column for column in table.primary_key if column.name != "generation"]
    edge = sa.select(*key).where(of).order_by(*key).offset(10 * _BATCH).limit(1)
    while True:
        with database.writing() as connection:
            found = connection.execute(edge).first()
            before = [] if found is None else [sa.tuple_(*key) < sa.tuple_(*map(sa.literal, found))]
            connection.execute(table.delete().where(of, *before))
        yield
        if found is None:
            return
