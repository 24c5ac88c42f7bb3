"""The index path: a filter as look-ups in the postings. It never reads a row to judge it.

All the postings that a filter names are sorted by key, once, and each key is judged by which of
them it has. A subquery for each condition would fill a tree in random order on SQLite, and on
PostgreSQL, under a `not` or an `anyOf`, be read again for every row.
"""

from typing import Any

import sqlalchemy as sa

from ferrule.core import ErrorCode, FerruleError, Json, where

from . import _terms
from ._tables import postings, rows

_BECAUSE = "cannot be served from an index without reading every row"
_BITS_A_COLUMN = 30


def parse(filter: Json) -> where.Filter:
    """Raises `INVALID_QUERY`, before anything is read."""
    parsed = where.parse(filter, refuse=where.UNINDEXED, because=_BECAUSE)
    if sum(len(_checked_tests(one)) for one in where.conditions(parsed)) > where.MAX_CONDITIONS:
        message = f"a filter has at most {where.MAX_CONDITIONS} conditions"
        raise FerruleError(ErrorCode.INVALID_QUERY, message)
    return parsed


def has_field(source: sa.FromClause, field: bytes) -> sa.ColumnElement[bool]:
    return (source.c.term > field) & (source.c.term < field + b"\xff")


def takes_bare_rows(parsed: where.Filter) -> bool:
    """Whether a row with no postings matches."""
    if isinstance(parsed, where.Condition):
        return False
    if isinstance(parsed, where.Not):
        return not takes_bare_rows(parsed.part)
    return (all if isinstance(parsed, where.AllOf) else any)(map(takes_bare_rows, parsed.parts))


class Lookup:
    """`keys` are those of the rows that match, each once. `reads` is all that is read for them."""

    def __init__(self, parsed: where.Filter, generation: int) -> None:
        self._generation = generation
        # None gives a key twice, so a sum of their bits says which of them gave it.
        self._sources: list[sa.Select[Any]] = []
        verdict = self._verdict(parsed)
        if takes_bare_rows(parsed) or not self._sources:
            self._sources.append(sa.select(rows.c.key).where(rows.c.generation == generation))
        if len(self._sources) == 1 and isinstance(parsed, where.Condition):
            self.keys = self._sources[0]
            self.reads = self.keys.subquery()
        else:
            self.reads = sa.union_all(*map(self._marked, range(len(self._sources)))).subquery()
            self.keys = sa.select(self.reads.c.key).group_by(self.reads.c.key).having(verdict)

    def _marked(self, number: int) -> sa.Select[Any]:
        own, bit = divmod(number, _BITS_A_COLUMN)
        columns = range(len(self._sources) // _BITS_A_COLUMN + 1)
        marks = (
            sa.literal_column(str((n == own) << bit), sa.Integer).label(f"bits{n}") for n in columns
        )
        return self._sources[number].add_columns(*marks)

    def _verdict(self, parsed: where.Filter) -> sa.ColumnElement[bool]:
        if isinstance(parsed, where.Not):
            return sa.not_(self._verdict(parsed.part))
        if isinstance(parsed, where.AllOf):
            return sa.and_(sa.true(), *map(self._verdict, parsed.parts))
        if isinstance(parsed, where.AnyOf):
            return sa.or_(sa.false(), *map(self._verdict, parsed.parts))
        return sa.and_(*map(self._has_posting, _checked_tests(parsed)))

    def _has_posting(self, test: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
        own, bit = divmod(len(self._sources), _BITS_A_COLUMN)
        its = postings.c.generation == self._generation
        self._sources.append(sa.select(postings.c.key).where(its, test))
        return sa.literal_column(f"(sum(bits{own}) & {1 << bit})") != sa.literal_column("0")


def _checked_tests(one: where.Condition) -> list[sa.ColumnElement[bool]]:
    try:
        return _tests(one)
    except (OverflowError, UnicodeError):
        message = f"the operand for {'.'.join(one.path)!r} is not a value that a row can have"
        raise FerruleError(ErrorCode.INVALID_QUERY, message) from None


def _tests(one: where.Condition) -> list[sa.ColumnElement[bool]]:
    """A row matches if it has a posting for each."""
    field, term, name = _terms.path_field(one.path), postings.c.term, one.operator
    if name == "oneOf":
        return [term.in_([field + _terms.term(value) for value in one.operand])]
    if name in ("contains", "hasAll", "exists"):
        wanted = [one.operand] if name == "contains" else one.operand or ()
        inside = _terms.elements(field)
        return [term == inside + _terms.term(value) for value in wanted] or [
            has_field(postings, field)
        ]
    bounds = list(map(_terms.term, one.operand if name == "between" else [one.operand]))
    if any(bound[:1] == _terms.TEXT and len(bound) > 1 + _terms.LONGEST_TEXT for bound in bounds):
        limit = f"a string of at most {_terms.LONGEST_TEXT} bytes"
        message = f"{name!r} on {'.'.join(one.path)!r} takes {limit}"
        raise FerruleError(ErrorCode.INVALID_QUERY, message)
    first, beyond = field + bounds[0][:1], field + bytes([bounds[0][0] + 1])
    low, high = field + bounds[0], field + bounds[-1]
    above = {"gt": term > low, "gte": term >= low, "between": term >= low}.get(name, term >= first)
    below = {"lt": term < high, "lte": term <= high, "between": term <= high}.get(
        name, term < beyond
    )
    return [above & below]
