"""Making a generation's postings from its rows.

They are sorted in a temporary file and written in order. In the rows' order, each would touch
another page of the index, and writing would take several times as long.
"""

import contextlib
import sqlite3
from collections.abc import Callable, Iterator
from itertools import chain

import sqlalchemy as sa

from ferrule.core import ErrorCode, FerruleError, jsonvalue

from . import _terms
from ._tables import postings, rows
from .sql import Database, Insert

_ROWS_AT_ONCE = 2000
# Others need the write lock too, so no transaction is larger.
_WRITTEN_AT_ONCE = 20_000
_SPOOLED_AT_ONCE = 250
_add = Insert(postings, postings.c.keys())


def wanted(
    connection: sa.Connection, generation_id: int
) -> Iterator[tuple[int, list[tuple[bytes, bytes]]]]:
    """For each batch of rows: how many they are, and their terms with their keys."""
    its = sa.select(rows.c.key, rows.c.body).where(rows.c.generation == generation_id)
    with connection.execute(its.execution_options(yield_per=_ROWS_AT_ONCE)) as found:
        for some in found.partitions():
            decoded = ((key, jsonvalue.decode(body, exact=True)) for key, body in some)
            yield len(some), [(term, key) for key, row in decoded for term in _terms.row_terms(row)]


def build(
    database: Database, generation_id: int, step: Callable[[sa.Connection, int], object]
) -> Iterator[int]:
    """Replace the postings, and give the progress in rows. The last figure is how many there are.

    `step` gets that too, inside each transaction, and can end the work by raising.
    """
    for _ in delete_in_steps(database, postings, generation_id):
        with database.writing() as connection:
            step(connection, 0)
    count = total = 0
    try:
        with contextlib.closing(sqlite3.connect("", check_same_thread=False)) as spool:
            spool.execute("CREATE TABLE spooled (term, key)")
            with database.snapshot() as reader:
                for size, pairs in wanted(reader, generation_id):
                    count, total = count + size, total + len(pairs)
                    for start in range(0, len(pairs), _SPOOLED_AT_ONCE):
                        some = pairs[start : start + _SPOOLED_AT_ONCE]
                        marks = ", ".join(["(?, ?)"] * len(some))
                        spool.execute(f"INSERT INTO spooled VALUES {marks}", list(chain(*some)))
                    if not count % (10 * _ROWS_AT_ONCE):
                        with database.writing() as connection:
                            step(connection, 0)
            in_order = spool.execute("SELECT ?, * FROM spooled ORDER BY term, key", [generation_id])
            for written in range(0, total, _WRITTEN_AT_ONCE):
                some = in_order.fetchmany(_WRITTEN_AT_ONCE)
                with database.writing() as connection:
                    step(connection, done := count * written // total)
                    _add(connection, some)
                yield done
    except sqlite3.Error as error:
        raise database.error(ErrorCode.STORE_FAILED, f"a temporary file: {error}") from None
    except (OverflowError, jsonvalue.NotJsonError) as error:
        raise FerruleError(ErrorCode.BAD_ROWS, f"a row cannot be indexed: {error}") from None
    yield count


def delete_in_steps(database: Database, table: sa.Table, generation_id: int) -> Iterator[None]:
    """It yields between transactions."""
    of = table.c.generation == generation_id
    key = [column for column in table.primary_key if column.name != "generation"]
    edge = sa.select(*key).where(of).order_by(*key).offset(_WRITTEN_AT_ONCE).limit(1)
    while True:
        with database.writing() as connection:
            found = connection.execute(edge).first()
            before = [] if found is None else [sa.tuple_(*key) < sa.tuple_(*map(sa.literal, found))]
            connection.execute(table.delete().where(of, *before))
        if found is None:
            return
        yield
