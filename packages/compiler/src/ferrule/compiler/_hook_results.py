"""Finds a hook's `return` that is plainly of the wrong type, before it fails a paid call."""

import ast
from collections.abc import Iterator
from typing import Final, NamedTuple

from ferrule.core.closed import Function


class ExpectedResult(NamedTuple):
    """The type that a hook must return, and how to write one."""

    type_name: str
    example: str


#: By slot. These hooks run after the vendor has charged, so a fault in one leaves a run unresolved.
EXPECTED_RESULTS: Final = {
    "usage.consolidate": ExpectedResult("Settled", "Settled(Usage(units))"),
    "usage.stream.fold": ExpectedResult("Folded", "Folded(state)"),
}

_RESULT_TYPES = frozenset({"Folded", "Settled", "Usage", "dict"})


def wrong_results(function: Function, expected: ExpectedResult) -> Iterator[tuple[int, str]]:
    """Yield the line and the type of each returned value whose source shows another type."""
    for value in _returned_values(function):
        type_name = _evident_type(value)
        if type_name is not None and type_name != expected.type_name:
            yield value.lineno, type_name


def _returned_values(node: ast.AST) -> Iterator[ast.expr]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return) and child.value is not None:
            yield from _branches(child.value)
        elif not isinstance(child, Function):
            yield from _returned_values(child)


def _branches(value: ast.expr) -> list[ast.expr]:
    if isinstance(value, ast.IfExp):
        return _branches(value.body) + _branches(value.orelse)
    return [value]


def _evident_type(value: ast.expr) -> str | None:
    match value:
        case ast.Call(func=ast.Name(id=name)) if name in _RESULT_TYPES:
            return name
        case ast.Dict() | ast.DictComp():
            return "dict"
        case ast.Tuple():
            return "tuple"
    return None
