"""Statements over many rows, for busy paths. SQLite and PostgreSQL spell them alike.

They go straight to the driver, with all their rows in one statement. Binding through SQLAlchemy
costs several times the work itself, and `executemany` gives up the GIL for every row.
"""

import functools
import itertools
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

_ROWS_AT_ONCE = 64


def _marks(count: int) -> str:
    return f"({', '.join('?' * count)})"


def execute(connection: sa.Connection, sql: str, values: Sequence[object] = ()) -> list[Any]:
    cursor = connection.connection.cursor()
    cursor.execute(sql, values)
    return list(cursor.fetchall()) if cursor.description else []


class Insert:
    """A row with the same key has the columns `replace` replaced, or those of `add` added to."""

    def __init__(
        self,
        table: sa.Table,
        names: Sequence[str],
        *,
        replace: Sequence[str] = (),
        add: Sequence[str] = (),
    ) -> None:
        changes = [f"{name} = excluded.{name}" for name in replace]
        changes += [f"{name} = {table.name}.{name} + excluded.{name}" for name in add]
        key = ", ".join(table.primary_key.columns.keys())
        end = f" ON CONFLICT ({key}) DO UPDATE SET {', '.join(changes)}" * bool(changes)
        start = f"INSERT INTO {table.name} ({', '.join(names)}) VALUES "
        self._sql = functools.cache(lambda n: start + ", ".join([_marks(len(names))] * n) + end)

    def __call__(self, connection: sa.Connection, rows: Sequence[Sequence[object]]) -> None:
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[first : first + _ROWS_AT_ONCE]
            execute(connection, self._sql(len(some)), list(itertools.chain.from_iterable(some)))


class Select:
    """The rows that have one of the given values in each column of `where`."""

    def __init__(self, table: sa.Table, names: Sequence[str], *where: str) -> None:
        def sql(*counts: int) -> str:
            tests = (f"{name} IN {_marks(n)}" for name, n in zip(where, counts, strict=True))
            return f"SELECT {', '.join(names)} FROM {table.name} WHERE {' AND '.join(tests)}"

        self._sql = functools.lru_cache(maxsize=256)(sql)

    def __call__(self, connection: sa.Connection, *values: Collection[object]) -> list[Any]:
        if not all(values):
            return []
        return execute(connection, self._sql(*map(len, values)), list(itertools.chain(*values)))
