"""One spelling for each type, whether it is an object, a string or a line of a stub."""

import ast
import collections.abc
import contextlib
import enum
import re
import sys
import types
import typing
from collections.abc import Callable, Iterator
from typing import Any

from ._names import Names, is_nominal
from ._scopes import Scope, Unknown, Written, assigned, attribute, scope_of
from ._surface import within

#: The arms of a union.
Arms = frozenset[str]

_ANY = frozenset({"Any"})
_WRAPPERS = {"ClassVar", "Final", "InitVar", "NotRequired", "ReadOnly", "Required"}
_VARIABLES = {"ParamSpec", "TypeVar", "TypeVarTuple"}
_SYNONYMS = {"LiteralString": "str", "NoReturn": "Never", "NoneType": "None"}
_MANAGERS = (contextlib.AbstractContextManager, contextlib.AbstractAsyncContextManager)
_LIMITS = ("ge", "gt", "le", "lt", "max_length", "min_length", "multiple_of", "pattern", "tz")


def show(arms: Arms) -> str:
    if "Any" in arms:
        return "Any"
    if {"Literal[True]", "Literal[False]"} <= arms:
        arms = arms - {"Literal[True]", "Literal[False]"} | {"bool"}
    tokens = sorted(arm[8:-1] for arm in arms if arm.startswith("Literal["))
    others = sorted(arm for arm in arms if not arm.startswith("Literal[") and arm != "None")
    literal = [f"Literal[{', '.join(tokens)}]"] if tokens else []
    return " | ".join(others + literal + ["None"] * ("None" in arms))


class Speller:
    """Spells the types of one signature, whose type variables it numbers as they appear."""

    def __init__(self, names: Names, owner: type | None = None) -> None:
        self.names = names
        self.owner = owner
        given = getattr(owner, "__parameters__", ())
        self.variables = [v.__name__ for v in given] if isinstance(given, tuple) else []
        #: Names that the function or its class binds.
        self.local: dict[str, Any] = {}
        #: `ClassVar`, `Required` and the like, as they are met.
        self.wrappers: set[str] = set()
        self._selves: list[str] = []
        self._open: list[int] = []
        self._arguments: tuple[dict[str, Arms], Iterator[Arms]] | None = None
        self.bind(owner)

    def bind(self, generic: object) -> None:
        given = getattr(generic, "__type_params__", ())
        self.local |= {v.__name__: v for v in given} if isinstance(given, tuple) else {}

    def take_for_self(self, hint: Any, scope: Scope) -> None:
        """A variable that annotates `self` or `cls` is the older way to write `Self`."""
        if isinstance(hint, type) or not self.owner:
            return
        known = len(self.variables)
        if re.match(r"(type\[)?T\d", self.text(hint, scope)):
            self._selves = self.variables[known : known + 1]
        del self.variables[known:]

    def text(self, hint: Any, scope: Scope) -> str:
        return show(self.arms(hint, scope))

    def arms(self, hint: Any, scope: Scope) -> Arms:
        key = id(hint.nodes if isinstance(hint, Written) else hint)
        if key in self._open:  # a recursive alias
            return frozenset({"Recursive"})
        self._open.append(key)
        try:
            return (
                self._node(hint, scope) if isinstance(hint, ast.AST) else self._object(hint, scope)
            )
        finally:
            self._open.pop()

    def _object(self, hint: Any, scope: Scope) -> Arms:
        kind = type(hint).__name__
        if hint is None or hint is ...:
            return frozenset({"None" if hint is None else "..."})
        if isinstance(hint, str):
            try:
                return self.arms(ast.parse(f"({hint}\n)", mode="eval").body, scope)
            except (SyntaxError, ValueError):
                return _ANY
        if isinstance(hint, Unknown):
            name = hint.name.removeprefix("typing_extensions.")
            return frozenset({name.rpartition(".")[2] if "._" in f".{name}" else name})
        if isinstance(hint, Written):
            return self._written(hint)
        if kind == "ForwardRef":
            return self.arms(hint.__forward_arg__, scope)
        if kind == "TypeAliasType":
            return self.arms(hint.__value__, scope_of(hint.__module__))
        if kind == "InitVar":
            return self._apply(type(hint), [hint.type], scope)
        if kind in _VARIABLES:
            limits = getattr(hint, "__constraints__", ()) or [getattr(hint, "__bound__", None)]
            bounds = limits if kind == "TypeVar" else []
            return self._variable(hint.__name__, bounds, scope_of(hint.__module__))
        if kind in ("ParamSpecArgs", "ParamSpecKwargs"):
            return _ANY
        if isinstance(hint, list | tuple):
            return frozenset({f"[{', '.join(self.text(item, scope) for item in hint)}]"})
        if origin := typing.get_origin(hint):
            return self._apply(origin, list(typing.get_args(hint)), scope)
        name = self.names.mention(hint) if is_nominal(hint) else _form(hint) or "Any"
        if name == "Self" and self.owner:
            name = self.names.mention(self.owner)
        if name in _WRAPPERS:
            self.wrappers.add(name)
            return _ANY
        return frozenset({_SYNONYMS.get(name, name)})

    def _written(self, found: Written) -> Arms:
        value = assigned(found)
        if isinstance(value, ast.Call):
            name = str(getattr(value.args[0], "value", "Any")) if value.args else "Any"
            if _form(self._resolve(value.func, found.scope)) not in _VARIABLES:
                return frozenset({name})
            bound = [keyword.value for keyword in value.keywords if keyword.arg == "bound"]
            return self._variable(name, value.args[1:] or bound, found.scope)
        return self.arms(value, found.scope) if value else _ANY

    def _variable(self, name: str, limits: Any, scope: Scope) -> Arms:
        if self._arguments:
            given, rest = self._arguments
            return given[name] if name in given else given.setdefault(name, next(rest, _ANY))
        if name in self._selves:
            return frozenset({self.names.mention(self.owner)})
        if name in self.variables:
            return frozenset({f"T{self.variables.index(name) + 1}"})
        self.variables.append(name)
        number = len(self.variables)
        bound = show(Arms().union(*(self.arms(limit, scope) for limit in limits if limit)))
        return frozenset({f"T{number}[{bound}]" if bound else f"T{number}"})

    def _resolve(self, node: ast.AST, scope: Scope) -> Any:
        if isinstance(node, ast.Attribute):
            return attribute(self._resolve(node.value, scope), node.attr, stub=scope.stub)
        if not isinstance(node, ast.Name):
            return Any
        found = self.local[node.id] if node.id in self.local else scope.lookup(node.id)
        if isinstance(found, Unknown) and node.id not in scope.bound:
            if isinstance(nested := getattr(self.owner, node.id, None), type):
                return nested
            # An alias does not remember the module in which its quoted names were written.
            root = self.names.package.partition(".")[0]
            for module in sorted(name for name in sys.modules if within(name, root)):
                if node.id in scope_of(module).bound:
                    return scope_of(module).lookup(node.id)
        return found

    def _node(self, node: ast.AST, scope: Scope) -> Arms:
        if isinstance(node, ast.Constant):
            return self._object(node.value, scope)
        if isinstance(node, ast.BinOp):
            return self.arms(node.left, scope) | self.arms(node.right, scope)
        if isinstance(node, ast.List | ast.Tuple):
            return self._object(node.elts, scope)
        if isinstance(node, ast.Subscript):
            given = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            return self._apply(self._resolve(node.value, scope), list(given), scope)
        return self.arms(self._resolve(node, scope), scope)

    def _apply(self, head: Any, given: list[Any], scope: Scope) -> Arms:
        form = _form(head)
        if form in ("Union", "Optional") or head is types.UnionType:
            arms = Arms().union(*(self.arms(part, scope) for part in given))
            return arms | {"None"} if form == "Optional" else arms
        if form == "Literal":
            return Arms().union(*(self._token(part, scope) for part in given))
        if form in _WRAPPERS:
            self.wrappers.add(form)
            return self.arms(given[0], scope)
        if form == "Annotated":
            arms = self.arms(given[0], scope)
            limits = _limits([_evaluate(part, scope) for part in given[1:]])
            return frozenset({f"Annotated[{show(arms)}, {limits!a}]"}) if limits else arms
        arguments = [self.arms(part, scope) for part in given]
        if isinstance(head, Written) or typing.get_args(head) or hasattr(head, "__value__"):
            return self._substituted(arguments, lambda: self.arms(head, scope))
        head = typing.get_origin(head) or head
        name, texts = self.text(head, scope), [show(part) for part in arguments]
        if texts and head in (collections.abc.Generator, collections.abc.AsyncGenerator):
            texts += ["None"] * ((3 if name == "Generator" else 2) - len(texts))
        if head in _MANAGERS and texts[1:] == ["bool | None"]:
            del texts[1:]  # the default, which `typing` fills in from Python 3.13
        says_nothing = set(texts) <= {"Any", "..."} and (name != "tuple" or "..." in texts)
        if says_nothing or not texts:
            return frozenset({name})
        return frozenset({f"{name}[{', '.join(texts)}]"})

    def _substituted(self, arguments: list[Arms], spell: Callable[[], Arms]) -> Arms:
        outer, self._arguments = self._arguments, ({}, iter(arguments))
        try:
            return spell()
        finally:
            self._arguments = outer

    def _token(self, part: Any, scope: Scope) -> Arms:
        value = _evaluate(part, scope)
        if isinstance(value, enum.Enum):
            return frozenset({f"Literal[{self.names.mention(type(value))}.{value.name}]"})
        if isinstance(value, str | bytes | int):
            return frozenset({f"Literal[{value!a}]"})
        return self.arms(part, scope)


def _form(value: object) -> str:
    """The name of one of typing's special forms."""
    if getattr(value, "__module__", "") in ("typing", "typing_extensions", "dataclasses"):
        return "" if typing.get_args(value) else str(getattr(value, "__name__", ""))
    return ""


def _evaluate(part: Any, scope: Scope) -> Any:
    if not isinstance(part, ast.expr):
        return part
    try:
        return eval(compile(ast.Expression(part), "<annotation>", "eval"), dict(scope.globals))
    except Exception:  # it names something that only a type checker sees
        return None


def _limits(metadata: list[Any]) -> dict[str, Any]:
    """The constraints of msgspec, pydantic and annotated-types. Descriptions are not contract."""
    items = [inner for item in metadata for inner in (item, *getattr(item, "metadata", ()))]
    pairs = [(name, getattr(item, name, None)) for name in _LIMITS for item in items]
    return {name: value for name, value in pairs if isinstance(value, int | float | str)}
