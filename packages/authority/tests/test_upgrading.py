"""What release 0.1.0 stored goes on working."""

import contextlib
import sqlite3
from pathlib import Path

import sqlalchemy as sa
import zstandard

from ferrule.authority import Database, Datasets, DatasetSpec, Query, SystemJob


def test_old_cursors_into_an_append_keep_their_place_and_their_rows(tmp_path):
    dump = Path(__file__).with_name("cursors-0.1.0.sql").read_text(encoding="utf-8")
    with contextlib.closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript(dump)
    store = Datasets(Database(tmp_path / "old.db", lambda: 1_800_000_001_000))
    job = store.begin(SystemJob(), None, DatasetSpec(name="log", kind="append"))
    store.stage(job, [{"id": n, "v": -n} for n in range(10, 20)])
    assert store.publish(job).checkpoint == 3
    store.prune()

    def ids(cursor, **query):
        page = store.query("ann", Query(dataset="log", **query), 100, cursor)
        return [row["id"] for row in page.rows]

    plain, sorted_and_filtered, complement = dump.splitlines()[1].split()[1:]
    assert ids(plain) == [4, 6, 8, 10]
    assert ids(sorted_and_filtered, where={"v": {"lt": 1}}, sort="v") == [6, 4, 2, 0]
    assert ids(complement, where={"id": {"ne": 4}}) == [6, 8, 10]
    assert ids(None) == list(range(20))


def undo_compression(database):
    """Put a store back as migration 0003 left it."""
    with database.writing() as connection:
        for table in ("ferrule_dataset_index", "ferrule_dataset_staged"):
            update = sa.text(f"UPDATE {table} SET content = :plain WHERE content = :packed")
            for packed in connection.scalars(sa.text(f"SELECT content FROM {table}")).all():
                plain = zstandard.decompress(packed)
                connection.execute(update, {"plain": plain, "packed": packed})
        connection.exec_driver_sql("UPDATE ferrule_authority_version SET version_num = '0003'")


def test_an_index_and_staged_rows_from_before_compression_are_whole(db):
    store = Datasets(Database(db))
    rows = [{"id": n} | {f"field{k}": n % 7 for k in range(70)} for n in range(70)]
    job = store.begin(SystemJob(), None, DatasetSpec(name="published", identity="$.id"))
    store.stage(job, rows)
    store.publish(job)
    job = store.begin(SystemJob(), None, DatasetSpec(name="staged", identity="$.id"))
    for row in rows:
        store.stage(job, [row])
    undo_compression(Database(db))

    store = Datasets(Database(db))
    store.publish(job)
    for name in ("published", "staged"):
        for field in rows[0]:
            query = Query(dataset=name, where={field: {"eq": 3}})
            assert list(store.rows("ann", query)) == [row for row in rows if row[field] == 3]
