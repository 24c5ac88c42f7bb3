"""The index path: a filter as look-ups in the postings. It never reads a row to judge it."""

import sqlalchemy as sa

from ferrule.core import ErrorCode, FerruleError, Json, where

from . import _terms
from ._tables import postings, rows

_BECAUSE = "cannot be served from an index without reading every row"


def parse(filter: Json) -> where.Filter:
    """Raises `INVALID_QUERY`, before anything is read."""
    parsed = where.parse(filter, refuse=where.UNINDEXED, because=_BECAUSE)
    condition(parsed, 0)
    return parsed


def has_field(source: sa.FromClause, field: bytes) -> sa.ColumnElement[bool]:
    return (source.c.term > field) & (source.c.term < field + b"\xff")


def condition(parsed: where.Filter, generation: int) -> sa.ColumnElement[bool]:
    """Whether a row of `rows` matches."""
    if isinstance(parsed, where.Not):
        return sa.not_(condition(parsed.part, generation))
    if isinstance(parsed, where.AllOf):
        return sa.and_(sa.true(), *(condition(part, generation) for part in parsed.parts))
    if isinstance(parsed, where.AnyOf):
        return sa.or_(sa.false(), *(condition(part, generation) for part in parsed.parts))
    try:
        tests = _tests(parsed)
    except (OverflowError, UnicodeError):
        message = f"the operand for {'.'.join(parsed.path)!r} is not a value that a row can have"
        raise FerruleError(ErrorCode.INVALID_QUERY, message) from None
    found = sa.select(postings.c.key).where(postings.c.generation == generation)
    return sa.and_(*(rows.c.key.in_(found.where(test)) for test in tests))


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
