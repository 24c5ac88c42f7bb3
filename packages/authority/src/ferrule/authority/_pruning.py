"""Deleting generations. Nothing that is served, or that a valid pin names, ever is."""

from typing import Final

import sqlalchemy as sa

from ferrule.core import FerruleError

from . import _gate
from ._indexing import delete_in_steps
from ._pins import read_pinned
from ._principals import Grants
from ._tables import conflicts, datasets, generations, pins, postings, rows
from .sql import Database

#: A job that has staged nothing for this long is taken for dead.
ABANDONED_MS: Final = 3_600_000

_g = generations.c


def discard(database: Database, generation_id: int) -> None:
    """For a generation that is marked `dropped`, which no reader or job can reach any more."""
    with database.reading() as connection:
        names = connection.scalar(sa.select(_g.projections).where(_g.id == generation_id)) or ""
        others = [sa.Table(name, sa.MetaData(), autoload_with=connection) for name in names.split()]
    for table in (*others, conflicts, postings, rows):
        for _ in delete_in_steps(database, table, generation_id):
            pass
    with database.writing() as connection:
        connection.execute(generations.delete().where(_g.id == generation_id))


def prune(database: Database, *, unauthorized: bool) -> int:
    now = database.now_ms()
    with database.writing() as connection:
        connection.execute(pins.delete().where(pins.c.expires_at_ms <= now))
        spared = _pinned(connection) | _served(connection, unauthorized)
        is_live = (_g.state == "staging") & (_g.touched_at_ms > now - ABANDONED_MS)
        doomed = set(connection.scalars(sa.select(_g.id).where(~is_live))) - spared
        for one in doomed:
            connection.execute(generations.update().where(_g.id == one).values(state="dropped"))
            headless = {"head": None, "version": datasets.c.version + 1}
            connection.execute(datasets.update().where(datasets.c.head == one).values(headless))
    for one in doomed:
        discard(database, one)
    return len(doomed)


def _pinned(connection: sa.Connection) -> set[int]:
    """A pin whose grant has changed can never be valid again, so it goes too."""
    found: set[int] = set()
    invalid = []
    for row in connection.execute(pins.select()):
        named = read_pinned(row.pin).datasets()
        try:
            _gate.revalidate(connection, row.user_id, named)
            found.update(one.coverage.generation for one in named)
        except FerruleError:
            invalid.append(row.digest)
    for digest in invalid:
        connection.execute(pins.delete().where(pins.c.digest == digest))
    return found


def _served(connection: sa.Connection, unauthorized: bool) -> set[int]:
    heads = sa.select(datasets.c.principal, _g.id, _g.authorization_epoch).where(
        _g.id == datasets.c.head
    )
    return {
        row.id
        for row in connection.execute(heads).all()
        if not (unauthorized and row.principal)
        or (now := Grants(connection).get(row.principal)).status == "quarantined"
        or now.authorization_epoch == row.authorization_epoch
    }
