"""Whether every value of one type, as a manifest spells it, is a value of another."""

import ast
import builtins
import collections.abc
import functools
import operator
import re
import typing
from typing import Any, NamedTuple

from ._manifest import Door

_PROMOTED: dict[str, tuple[str, ...]] = dict.fromkeys(
    ("bool", "float", "int"), ("complex", "float", "numbers.Number")
)
_PROMOTED |= dict.fromkeys(("bytearray", "bytes", "memoryview"), ("Buffer",))
_ITEMS = {"str": "str", "bytes": "int", "bytearray": "int", "range": "int"}
# What type checkers know of standard classes, and the classes themselves do not say.
_ALSO = {"BinaryIO": "IO[bytes]", "TextIO": "IO[str]", "collections.Counter": "dict[T1, int]"}
_ALSO |= dict.fromkeys(("io.BufferedReader", "io.BufferedWriter", "io.BytesIO"), "BinaryIO")
_ALSO |= dict.fromkeys(("io.StringIO", "io.TextIOWrapper"), "TextIO")
_TIGHTER = dict.fromkeys(("ge", "gt", "min_length"), operator.ge)
_TIGHTER |= dict.fromkeys(("le", "lt", "max_length"), operator.le)
VARIABLE = re.compile(r"\bT\d+\b")


class Type(NamedTuple):
    """`head` is a name, or `|` for a union, `[]` for a list of types, `=` for a literal."""

    head: str
    args: tuple["Type", ...] = ()
    value: Any = None


_ANY = Type("Any")


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> Type:
    try:
        return _type(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return Type(text)  # equal to itself, and to nothing else


def _type(node: ast.expr) -> Type:
    if isinstance(node, ast.BinOp):
        return Type("|", (_type(node.left), _type(node.right)))
    if isinstance(node, ast.List):
        return Type("[]", tuple(map(_type, node.elts)))
    if not isinstance(node, ast.Subscript):
        return Type(ast.unparse(node))
    head = ast.unparse(node.value)
    given = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    if head == "Literal":
        return Type("|", tuple(map(_literal, given)))
    if head == "Annotated":
        return Type(head, (_type(given[0]),), dict(ast.literal_eval(given[-1])))
    return Type(head, tuple(map(_type, given)))


def _literal(node: ast.expr) -> Type:
    if isinstance(node, ast.Attribute):
        return Type("=", (_type(node.value),), node.attr)
    value = ast.literal_eval(node)
    return Type("=", (Type(type(value).__name__),), value)


def _applied(generic: Type, arguments: tuple[Type, ...]) -> Type:
    if VARIABLE.fullmatch(generic.head):
        return dict(enumerate(arguments, 1)).get(int(generic.head[1:]), _ANY)
    return generic._replace(args=tuple(_applied(part, arguments) for part in generic.args))


def standard_class(name: str) -> type | None:
    found = vars(builtins).get(name) or vars(collections.abc).get(name)
    found = vars(typing).get(name) if name.startswith("Supports") else found
    return found if isinstance(found, type) else None


class Hierarchy(NamedTuple):
    """What two manifests know of their classes."""

    lineage: dict[str, list[str]]
    #: These two are by a class's name in types.
    classes: dict[str, Door]
    members: dict[str, dict[str, Door]]
    #: How many type variables belong to the class whose member is being compared.
    fixed: int = 0
    #: The questions that are being answered. One that is met inside itself is taken to hold.
    asking: frozenset[tuple[str, str]] = frozenset()

    def fits(self, narrow: str, wide: str) -> bool:
        return narrow == wide or self._fits(parse(narrow), parse(wide))

    def is_a(self, name: str, base: str) -> bool:
        line = [name, *self.lineage.get(name, ())]
        if base in line or any(base in _PROMOTED.get(one, ()) for one in line):
            return True
        known = [cls for one in line if (cls := standard_class(one))]
        if base in self.classes and self.classes[base].kind == "protocol":
            has = set(self.members.get(name, ())).union(*map(dir, known))
            return self.members[base].keys() <= has and self._members_fit(name, base)
        if base == "Hashable":
            return name != "Any" and all(
                cls.__hash__ for cls in known if cls.__module__ == "builtins"
            )
        wide = standard_class(base)
        return wide is not None and any(issubclass(cls, wide) for cls in known)

    def _members_fit(self, name: str, protocol: str) -> bool:
        if (name, protocol) in self.asking:
            return True
        inner, has = self._replace(asking=self.asking | {(name, protocol)}), self.members.get(name)
        for member, wanted in self.members[protocol].items():
            if has and member in has:
                gives, needed = _result(has[member]), _result(wanted)
                if not gives or not needed or VARIABLE.search(f"{gives} {needed}"):
                    continue
                if not inner.fits(gives, needed):
                    return False
        return True

    def _seen_as(self, a: Type, b: Type) -> list[Type]:
        """`a` as its class's definition gives it type arguments, in forms that are a `b`."""
        if not (door := self.classes.get(a.head)):
            return []
        members, views = self.members[a.head], list(map(parse, door.bases))
        fields = {name: parse(member.type or "Any") for name, member in members.items()}
        if door.kind == "keys":
            views = [Type("dict", (Type("str"), Type("|", tuple(fields.values()))))]
        elif "order" in door.layout and self.is_a(a.head, "tuple"):
            views = [Type("tuple", tuple(fields.get(n, _ANY) for n in door.layout["order"]))]
        views = [view for view in views if self.is_a(view.head, b.head)]
        if not views and "__iter__" in members and self.is_a(b.head, "Iterable"):
            items = parse(_result(members["__iter__"]) or "Any").args[:1]
            views = [Type(b.head, items + b.args[1:])] if items else []
        return [_applied(view, a.args) for view in views]

    def _fits(self, a: Type, b: Type) -> bool:
        if a == b or b.head == "Any" or b.head == "object" or a.head == "Never":
            return True
        if a.head == "|":
            return all(self._fits(arm, b) for arm in a.args)
        if b.head == "|" and any(self._fits(a, arm) for arm in b.args):
            return True
        if VARIABLE.fullmatch(b.head):  # it is the caller who chooses what a variable is
            return a.head == b.head
        if b.head == "Annotated":
            limits = a.value if a.head == "Annotated" else {}
            kept = all(_holds(name, limits.get(name), limit) for name, limit in b.value.items())
            return kept and self._fits(a, b.args[0])
        if a.head in ("=", "Annotated") or VARIABLE.fullmatch(a.head):
            return bool(a.args) and self._fits(a.args[0], b)
        if a.head in _ALSO and self._fits(_applied(parse(_ALSO[a.head]), a.args), b):
            return True
        return self.is_a(a.head, b.head) and self._arguments_fit(a, b)

    def _arguments_fit(self, a: Type, b: Type) -> bool:
        """Containers count as covariant: the question is what a running program can be given."""
        if not b.args:
            return True
        given = a.args
        if b.head == "Callable":
            return a.head == "Callable" and self._callable_fits(given, b.args)
        if a.head == "tuple" and given:
            items = tuple(item for item in given if item.head != "...")
            if b.head != "tuple" or b.args[-1].head == "...":
                return self._fits(Type("|", items), b.args[0])
            return items == given and self._each_fits(given, b.args)
        if a.head != b.head:
            if (a.head, b.head) not in self.asking and (views := self._seen_as(a, b)):
                inner = self._replace(asking=self.asking | {(a.head, b.head)})
                return any(inner._fits(view, b) for view in views)
            if a.head in _ITEMS:
                given = (Type(_ITEMS[a.head]),)
            elif not given and a.head in self.lineage:
                return True  # nothing says what it holds
            given = given[-1:] if a.head == "Coroutine" else given[: len(b.args)]
        return self._each_fits(given or (_ANY,) * len(b.args), b.args)

    def _callable_fits(self, a: tuple[Type, ...], b: tuple[Type, ...]) -> bool:
        takes, gives = (a[0], a[-1]) if a else (Type("..."), _ANY)
        both_listed = takes.head == b[0].head == "[]"
        accepts = self._each_fits(b[0].args, takes.args) if both_listed else takes == b[0]
        return (accepts or b[0].head == "...") and self._fits(gives, b[-1])

    def _each_fits(self, a: tuple[Type, ...], b: tuple[Type, ...]) -> bool:
        return len(a) == len(b) and all(map(self._fits, a, b))


def _result(member: Door) -> str | None:
    """What reading or calling a member gives, where that is one known type."""
    if len(member.signatures) != 1:
        return member.type
    [one] = member.signatures
    return f"Coroutine[Any, Any, {one.returns or 'Any'}]" if one.is_async else one.returns


def _holds(name: str, has: Any, wanted: Any) -> bool:
    numbers = isinstance(has, int | float) and isinstance(wanted, int | float)
    return bool(_TIGHTER.get(name, operator.eq)(has, wanted) if numbers else has == wanted)
