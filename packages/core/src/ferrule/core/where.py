"""The `where` language: one parser for every back end, and the reference matcher.

A back end serves a parsed filter as `matches` would, or refuses an operator by name.
"""

import functools
import math
import operator
import re
from collections.abc import Callable, Container, Iterator
from decimal import Decimal
from typing import Final, Literal, NamedTuple, TypeAlias

from ._errors import ErrorCode, FerruleError
from .jsonvalue import Json, NotJsonError, check

#: Each token, and the operator that it spells.
OPERATORS: Final = {
    **dict.fromkeys(("eq", "equals"), "eq"),
    **dict.fromkeys(("ne", "notEquals"), "ne"),
    **dict.fromkeys(("gt", "greaterThan"), "gt"),
    **dict.fromkeys(("gte", "greaterThanOrEqual"), "gte"),
    **dict.fromkeys(("lt", "lessThan"), "lt"),
    **dict.fromkeys(("lte", "lessThanOrEqual"), "lte"),
    **dict.fromkeys(("oneOf", "in"), "oneOf"),
    **{name: name for name in ("between", "noneOf", "contains", "excludes", "hasAll", "length")},
    **{name: name for name in ("exists", "missing", "matches", "startsWith", "endsWith")},
}
#: An index cannot serve these without reading every row.
UNINDEXED: Final = frozenset({"endsWith", "length", "matches", "startsWith"})
#: Keys that join filters. Any other key names a field.
COMBINATORS: Final = frozenset({"allOf", "anyOf", "not"})
#: In a field's name, it walks into an object.
FIELD_SEPARATOR: Final = "."

MAX_DEPTH: Final = 20
MAX_CONDITIONS: Final = 200
MAX_VALUES: Final = 10_000

Operator: TypeAlias = Literal[
    "between", "contains", "endsWith", "exists", "gt", "gte", "hasAll", "length", "lt", "lte",
    "matches", "oneOf", "startsWith",
]  # fmt: skip


class Condition(NamedTuple):
    """It is false of a row that lacks the field. `eq` is a `oneOf` of one value."""

    path: tuple[str, ...]
    operator: Operator
    operand: Json


class AllOf(NamedTuple):
    parts: tuple["Filter", ...]


class AnyOf(NamedTuple):
    parts: tuple["Filter", ...]


class Not(NamedTuple):
    """The exact complement, over all rows."""

    part: "Filter"


Filter: TypeAlias = Condition | AllOf | AnyOf | Not

_COMPLEMENTS = {"ne": "eq", "noneOf": "oneOf", "excludes": "contains", "missing": "exists"}
_RANGES = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}


def _invalid(message: str) -> FerruleError:
    return FerruleError(ErrorCode.INVALID_QUERY, message)


def parse(
    where: Json, *, refuse: Container[str] = (), because: str = "is not served here"
) -> Filter:
    """Check all of a filter. Any fault, or an operator among `refuse`, is `INVALID_QUERY`."""
    try:
        check(where)
    except NotJsonError as error:
        raise _invalid(f"a filter must be JSON: {error}") from None
    conditions = values = 0

    def condition(field: str, token: str, operand: Json) -> Filter:
        nonlocal conditions, values
        if token not in OPERATORS:
            known = ", ".join(sorted(OPERATORS))
            raise _invalid(f"{token!r} on {field!r} is not an operator. Valid operators: {known}")
        if token in refuse:
            raise _invalid(f"{token!r} on {field!r} {because}")
        conditions += len(operand) if token == "hasAll" and isinstance(operand, list) else 1
        values += len(operand) if isinstance(operand, list) else 1
        return _condition(field, token, operand)

    def walk(part: Json, room: int) -> Filter:
        if not isinstance(part, dict):
            raise _invalid(f"a filter must be an object, not {_kind(part)}")
        if not room:
            raise _invalid(f"the filter is nested more than {MAX_DEPTH} levels deep")
        found: list[Filter] = []
        for key, value in part.items():
            if key == "not":
                found.append(Not(walk(value, room - 1)))
            elif key in COMBINATORS:
                if not isinstance(value, list | tuple) or len(value) > MAX_CONDITIONS:
                    raise _invalid(f"{key!r} takes an array of at most {MAX_CONDITIONS} filters")
                parts = tuple(walk(one, room - 1) for one in value)
                found.append(AllOf(parts) if key == "allOf" else AnyOf(parts))
            elif value == {}:
                raise _invalid(
                    f'{key!r} has no operator. For an empty object, write {{"eq": {{}}}}'
                )
            else:
                tests = value.items() if isinstance(value, dict) else [("eq", value)]
                found += (condition(key, *test) for test in tests)
            if conditions > MAX_CONDITIONS or values > MAX_VALUES:
                raise _invalid(
                    f"a filter has at most {MAX_CONDITIONS} conditions and {MAX_VALUES} values"
                )
        return found[0] if len(found) == 1 else AllOf(tuple(found))

    return walk(where, MAX_DEPTH)


def _condition(field: str, token: str, operand: Json) -> Filter:
    path, name = tuple(field.split(FIELD_SEPARATOR)), OPERATORS[token]
    if not all(path):
        raise _invalid(f"{field!r} is not a field: write a name, or names joined by dots")
    is_complement, name = name in _COMPLEMENTS, _COMPLEMENTS.get(name, name)
    if wanted := _fault(name, operand):
        raise _invalid(f"{token!r} on {field!r} takes {wanted}")
    if name == "eq":
        name, operand = "oneOf", [operand]
    elif name == "exists":
        is_complement, operand = is_complement == operand, None
    found = Condition(path, name, operand)  # type: ignore[arg-type]
    return Not(found) if is_complement else found


def _fault(name: str, operand: Json) -> str | None:
    """What the operand should have been."""
    kind = _kind(operand)
    match name:
        case "gt" | "gte" | "lt" | "lte" if kind not in ("a number", "a string"):
            return "a number or a string"
        case "between" if kind != "an array" or list(map(_kind, operand)) not in (
            ["a number"] * 2,
            ["a string"] * 2,
        ):
            return "an array of two numbers, or of two strings"
        case "oneOf" | "hasAll" if kind != "an array":
            return "an array"
        case "exists" if kind != "a boolean":
            return "true or false"
        case "length" if kind != "a number" or operand < 0 or operand != math.floor(operand):
            return "a whole number from 0 up"
        case "matches" | "startsWith" | "endsWith" if kind != "a string":
            return "a string"
        case "matches":
            try:
                _pattern(operand)
            except ValueError as error:
                return f"a regular expression: {error}"
    return None


def _pattern(text: str) -> re.Pattern[str]:
    from .schema._patterns import translate

    return translate(text)


def _kind(value: Json) -> str:
    if isinstance(value, bool):
        return "a boolean"
    if isinstance(value, int | float | Decimal):
        return "a number"
    if isinstance(value, list | tuple):
        return "an array"
    return "null" if value is None else "a string" if isinstance(value, str) else "an object"


def comparable(value: Json) -> tuple[str, Json]:
    """Equal, and ordered within a kind, exactly where the language says that values are."""
    kind = _kind(value)
    if isinstance(value, float):  # by the digits that JSON has for it
        return kind, Decimal(repr(value))
    if kind == "an array":
        return kind, tuple(map(comparable, value))
    if kind == "an object":
        return kind, frozenset((key, comparable(member)) for key, member in value.items())
    return kind, value


def conditions(parsed: Filter) -> Iterator[Condition]:
    if isinstance(parsed, Condition):
        yield parsed
    else:
        for part in (parsed.part,) if isinstance(parsed, Not) else parsed.parts:
            yield from conditions(part)


def matcher(where: Json, *, from_network: bool = False) -> Callable[[Json], bool]:
    """Parse once, for many rows. A stranger's regular expression could run for ever."""
    refuse = ("matches",) * from_network
    return _compile(parse(where, refuse=refuse, because="is not taken over the network"))


def matches(filter: Json, row: Json) -> bool:
    """Whether `row` satisfies `filter`. A faulty filter is `INVALID_QUERY`, whatever the row."""
    return matcher(filter)(row)


def _compile(parsed: Filter) -> Callable[[Json], bool]:
    if isinstance(parsed, Not):
        inner = _compile(parsed.part)
        return lambda row: not inner(row)
    if not isinstance(parsed, Condition):
        parts, join = list(map(_compile, parsed.parts)), all if type(parsed) is AllOf else any
        return lambda row: join(part(row) for part in parts)
    holds = _test(parsed.operator, parsed.operand)

    def of_row(value: Json) -> bool:
        for step in parsed.path:
            if not isinstance(value, dict) or step not in value:
                return False
            value = value[step]
        return holds(value)

    return of_row


def _in_range(bounds: list[tuple[str, tuple[str, Json]]], value: Json) -> bool:
    if _kind(value) != bounds[0][1][0] or value != value:  # NaN is in no range
        return False
    return all(_RANGES[name](comparable(value)[1], bound) for name, (_, bound) in bounds)


def _test(name: Operator, operand: Json) -> Callable[[Json], bool]:
    match name:
        case "exists":
            return lambda value: True
        case "oneOf":
            wanted = set(map(comparable, operand))
            return lambda value: comparable(value) in wanted
        case "contains" | "hasAll":
            wanted = set(map(comparable, operand if name == "hasAll" else [operand]))
            return lambda value: (
                not wanted
                or (_kind(value) == "an array" and wanted.issubset(map(comparable, value)))
            )
        case "length":
            return lambda value: _kind(value) == "an array" and len(value) == operand
        case "matches":
            return lambda value: isinstance(value, str) and bool(_pattern(operand).search(value))
        case "startsWith":
            return lambda value: isinstance(value, str) and value.startswith(operand)
        case "endsWith":
            return lambda value: isinstance(value, str) and value.endswith(operand)
    bounds = zip(("gte", "lte"), operand, strict=True) if name == "between" else [(name, operand)]
    return functools.partial(_in_range, [(test, comparable(bound)) for test, bound in bounds])
