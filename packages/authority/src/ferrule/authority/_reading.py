"""Pages and counts of one pinned generation."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa

from ferrule.core import ErrorCode, FerruleError, Json, jsonvalue, where
from ferrule.core.suggest import unknown_id

from . import _gate, _health, _index, _terms
from ._coverage import DatasetPin
from ._port import MAX_PAGE_SIZE, Query
from ._principals import Grants
from ._tables import datasets, postings, rows

_EVERY_ROW = where.AllOf(())
#: Decoding and judging a row costs about as much as looking up this many postings.
_POSTINGS_A_ROW = 16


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


class _Stretch(NamedTuple):
    """Part of a result, in one order: by the terms of `field` or, with none, by key."""

    field: bytes | None
    filter: where.Filter
    holds: Callable[[Json], bool]
    #: The position after which it begins.
    after: tuple[bytes, bytes] | None


class Plan:
    """A query, checked. A position is the sort's term, if there is one, and the row's key."""

    def __init__(self, query: Query) -> None:
        self._filter, self._holds = _index.parse(query.where), where.matcher(query.where)
        #: Then its count owes nothing to a stored one, and no row need be sought past it.
        self.is_counted_exactly = not _index.takes_bare_rows(self._filter)
        self._is_descending = bool(query.sort and query.sort.startswith("-"))
        self._field = None
        if query.sort is not None:
            one = where.parse(having := {query.sort.removeprefix("-"): {"exists": True}})
            if not isinstance(one, where.Condition):
                raise FerruleError(
                    ErrorCode.INVALID_QUERY, f"{query.sort!r} is not a field to sort by"
                )
            _index.parse(having)  # it refuses a name that no row can have
            self._sorted_by, self._field = one, _terms.path_field(one.path)
            self._has_field = where.matcher(having)

    def require_serving(self, connection: sa.Connection, pin: DatasetPin, now_ms: int) -> Any:
        """Gives the generation. A read that needs no index is not refused for the index's sake."""
        uses_index = self._field is not None or any(where.conditions(self._filter))
        return _health.require_serving(connection, pin, now_ms, "index" if uses_index else "rows")

    def count(self, connection: sa.Connection, generation: Any) -> int:
        """For a first page, whose pin is of the generation as it now is."""

        def counted(parsed: where.Filter) -> int:
            return _count(connection, _index.Lookup(parsed, generation.id).keys)

        # A count that is in doubt is never given, or subtracted from.
        if _health.SUSPECT_COUNT not in generation.faults.split():
            if _is_every_row(self._filter):
                return int(generation.row_count)
            if not self.is_counted_exactly:
                parsed = self._filter
                others = parsed.part if isinstance(parsed, where.Not) else where.Not(parsed)
                return int(generation.row_count) - counted(others)
        return counted(self._filter)

    def selects(self, pin: DatasetPin) -> Iterator[sa.Select[Any, Any, Any]]:
        """Each gives a position's two parts and a body. Together they are the whole result."""
        return (self._select(pin, one) for one in self._stretches(None))

    def page(
        self, connection: sa.Connection, pin: DatasetPin, last: list[str] | None, limit: int
    ) -> list[Any]:
        """Up to `limit` rows after `last`, as `selects` gives them."""
        found: list[Any] = []
        for one in self._stretches(last):
            if len(found) < limit:
                found += self._read(connection, pin, one, limit - len(found))
        return found

    def _read(
        self, connection: sa.Connection, pin: DatasetPin, one: _Stretch, limit: int
    ) -> list[Any]:
        """A look-up reads all of its postings, so one for each page would make a walk quadratic.

        So rows are tried in order, for as long as that has cost less than the look-up would.
        """
        found: list[Any] = []
        size = limit
        while not _is_every_row(one.filter) and _is_broad(connection, pin, one.filter, size):
            in_order = self._select(pin, one._replace(filter=_EVERY_ROW)).limit(size)
            tried = 0
            with connection.execute(in_order.execution_options(yield_per=MAX_PAGE_SIZE)) as some:
                for row in some:
                    tried += 1
                    if one.holds(jsonvalue.decode(bytes(row.body), exact=True)):
                        found.append(row)
                    if len(found) == limit:
                        return found
            if tried < size:
                return found
            one, size = one._replace(after=(bytes(row[0]), bytes(row[1]))), 2 * size
        return [*found, *connection.execute(self._select(pin, one).limit(limit - len(found)))]

    def _stretches(self, last: list[str] | None) -> Iterator[_Stretch]:
        after = (bytes.fromhex(last[0]), bytes.fromhex(last[1])) if last else None
        if self._field is None:
            yield _Stretch(None, self._filter, self._holds, after)
            return
        if after is None or after[0]:
            yield _Stretch(self._field, self._filter, self._holds, after)
            after = None
        rest = where.AllOf((self._filter, where.Not(self._sorted_by)))
        yield _Stretch(None, rest, lambda row: not self._has_field(row) and self._holds(row), after)

    def _select(self, pin: DatasetPin, one: _Stretch) -> sa.Select[Any, Any, Any]:
        generation, checkpoint = pin.coverage.generation, getattr(pin.coverage, "checkpoint", None)
        tests = [rows.c.generation == generation]
        if checkpoint is not None:
            tests.append(rows.c.batch <= checkpoint)
        if not _is_every_row(one.filter):
            tests.append(rows.c.key.in_(_index.Lookup(one.filter, generation).keys.correlate(None)))
        if one.field is None:
            tests += [rows.c.key > one.after[1]] if one.after else []
            query = sa.select(sa.literal(b""), rows.c.key, rows.c.body)
            return query.where(*tests).order_by(rows.c.key)
        by, field = postings.alias("sorted"), one.field
        query = sa.select(by.c.term, rows.c.key, rows.c.body).where(
            by.c.generation == generation, by.c.key == rows.c.key, *tests
        )
        place = sa.tuple_(by.c.term, by.c.key)
        edge = one.after or (field + b"\xff" * self._is_descending, b"")
        first = sa.tuple_(*map(sa.literal, edge))
        if self._is_descending:
            return query.where(by.c.term > field, place < first).order_by(
                by.c.term.desc(), by.c.key.desc()
            )
        return query.where(by.c.term < field + b"\xff", place > first).order_by(by.c.term, by.c.key)


def _is_every_row(parsed: where.Filter) -> bool:
    return isinstance(parsed, where.AllOf) and not parsed.parts  # as a tuple, `anyOf: []` is equal


def _count(connection: sa.Connection, query: sa.Select[Any]) -> int:
    return connection.scalar(sa.select(sa.func.count()).select_from(query.subquery())) or 0


def _is_broad(connection: sa.Connection, pin: DatasetPin, parsed: where.Filter, size: int) -> bool:
    """Whether a look-up costs more than trying `size` rows."""
    reads, most = _index.Lookup(parsed, pin.coverage.generation).reads, size * _POSTINGS_A_ROW
    return _count(connection, sa.select(reads.c.key).limit(most)) == most
