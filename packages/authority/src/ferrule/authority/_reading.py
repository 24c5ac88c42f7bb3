"""Pages and counts of one pinned generation."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from ferrule.core import ErrorCode, FerruleError, where
from ferrule.core.suggest import unknown_id

from . import _gate, _health, _index, _terms
from ._coverage import DatasetPin
from ._port import Query
from ._principals import Grants
from ._tables import datasets, postings, rows

_EVERY_ROW = where.AllOf(())


def find_pin(connection: sa.Connection, user: str, query: Query) -> DatasetPin:
    """The user's own dataset of that name, or else the public one."""
    grants = Grants(connection)
    mine = [grants.resolve(user, None, query.connection)] if query.connection else grants.of(user)
    owners = [*(one.id for one in mine), *[_gate.PUBLIC] * (query.connection is None)]
    named = sa.select(datasets.c.principal, datasets.c.name).where(datasets.c.principal.in_(owners))
    known = connection.execute(named).all()
    having = [one for one in mine if (one.id, query.dataset) in known]
    having = [one for one in having if one.status == "active"] or having[:1]
    if len(having) > 1:
        choices = ", ".join(one.external_id or one.id for one in having)
        message = f"several of your connections have {query.dataset}: name one of {choices}"
        raise FerruleError(ErrorCode.INVALID_QUERY, message)
    if not having and (_gate.PUBLIC, query.dataset) not in known:
        raise unknown_id("dataset", query.dataset, {name for _, name in known})
    if (found := _gate.pin(connection, having[0] if having else None, query.dataset)) is None:
        raise FerruleError(
            ErrorCode.UNKNOWN_ID, f"{query.dataset} has not yet been synced to its end"
        )
    return found


class Plan:
    """A query, checked. A position is the sort's term, if there is one, and the row's key."""

    def __init__(self, query: Query) -> None:
        self._filter = _index.parse(query.where)
        self._is_descending = bool(query.sort and query.sort.startswith("-"))
        self._field = None
        if query.sort is not None:
            one = where.parse({query.sort.removeprefix("-"): {"exists": True}})
            if not isinstance(one, where.Condition):
                raise FerruleError(
                    ErrorCode.INVALID_QUERY, f"{query.sort!r} is not a field to sort by"
                )
            self._sorted_by, self._field = one, _terms.path_field(one.path)

    def require_serving(self, connection: sa.Connection, pin: DatasetPin, now_ms: int) -> Any:
        """Gives the generation. A read that needs no index is not refused for the index's sake."""
        uses_index = self._field is not None or any(where.conditions(self._filter))
        return _health.require_serving(connection, pin, now_ms, "index" if uses_index else "rows")

    def _matching(self, pin: DatasetPin, parsed: where.Filter) -> list[sa.ColumnElement[bool]]:
        generation, checkpoint = pin.coverage.generation, getattr(pin.coverage, "checkpoint", None)
        as_of = [] if checkpoint is None else [rows.c.batch <= checkpoint]
        return [rows.c.generation == generation, *as_of, _index.condition(parsed, generation)]

    def count(self, connection: sa.Connection, pin: DatasetPin, generation: Any) -> int:
        """For a first page, whose pin is of the generation as it now is."""

        def counted(parsed: where.Filter) -> int:
            return (
                connection.scalar(
                    sa.select(sa.func.count()).select_from(rows).where(*self._matching(pin, parsed))
                )
                or 0
            )

        # A count that is in doubt is never given, or subtracted from.
        if _health.SUSPECT_COUNT not in generation.faults.split():
            if self._filter == _EVERY_ROW:
                return int(generation.row_count)
            if isinstance(self._filter, where.Not):
                return int(generation.row_count) - counted(self._filter.part)
        return counted(self._filter)

    def selects(
        self, pin: DatasetPin, last: list[str] | None
    ) -> Iterator[sa.Select[Any, Any, Any]]:
        """Each gives a position's two parts and a body. Together they are all after `last`."""
        term, key = map(bytes.fromhex, last) if last else (None, None)
        parsed = self._filter
        if self._field is not None:
            if term != b"":
                yield self._sorted(pin, self._field, term, key)
                key = None
            parsed = where.AllOf((parsed, where.Not(self._sorted_by)))
        rest = sa.select(sa.literal(b""), rows.c.key, rows.c.body).where(
            *self._matching(pin, parsed)
        )
        yield (rest if key is None else rest.where(rows.c.key > key)).order_by(rows.c.key)

    def _sorted(
        self, pin: DatasetPin, field: bytes, term: bytes | None, key: bytes | None
    ) -> sa.Select[Any, Any, Any]:
        by = postings.alias("sorted")
        query = sa.select(by.c.term, rows.c.key, rows.c.body).where(
            by.c.generation == pin.coverage.generation,
            by.c.key == rows.c.key,
            *self._matching(pin, self._filter),
        )
        place = sa.tuple_(by.c.term, by.c.key)
        first = sa.tuple_(
            sa.literal(term or field + b"\xff" * self._is_descending), sa.literal(key or b"")
        )
        if self._is_descending:
            return query.where(by.c.term > field, place < first).order_by(
                by.c.term.desc(), by.c.key.desc()
            )
        return query.where(by.c.term < field + b"\xff", place > first).order_by(by.c.term, by.c.key)
