"""Telling query planners that a generation is large. Left to guess, they make quadratic plans."""

from collections.abc import Iterable

import sqlalchemy as sa

from ._bulk import execute


def state_sizes(connection: sa.Connection, metadata: sa.MetaData) -> None:
    """SQLite gets fixed figures, so that a plan never depends on what a store once held.

    A table's `info["sizes"]` has, by index, its rows and then how many share each longer prefix.
    """
    if connection.dialect.name != "sqlite":
        return
    stated = [
        (table.name, index, " ".join(map(str, sizes)))
        for table in metadata.sorted_tables
        for index, sizes in table.info.get("sizes", {}).items()
    ]
    if not stated:
        return
    execute(connection, "ANALYZE sqlite_master")  # makes the table of figures
    for table, index, sizes in stated:
        execute(connection, "DELETE FROM sqlite_stat1 WHERE idx = ?", [index])
        execute(connection, "INSERT INTO sqlite_stat1 VALUES (?, ?, ?)", [table, index, sizes])
    execute(connection, "ANALYZE sqlite_master")  # and reads it


def note_growth(connection: sa.Connection, tables: Iterable[str]) -> None:
    """PostgreSQL takes a generation that it has not sampled for empty."""
    if connection.dialect.name != "sqlite":
        names = map(connection.dialect.identifier_preparer.quote, tables)
        execute(connection, f"ANALYZE {', '.join(names)}")
