"""A class and its members, inherited ones too, as doors."""

import ast
import contextlib
import enum
import functools
import inspect
import types
import typing
from collections.abc import Iterator
from typing import Any

from ._fields import fields_of, is_frozen
from ._names import Names, is_standard
from ._scopes import Function, Scope, Written, bindings, member_of, scope_of
from ._signatures import (
    Json,
    behind_wrapper,
    constructor,
    declared,
    is_deprecated,
    own_roots,
    signatures,
)
from ._types import Arms, Speller, show
from ._values import record
from ._written import steady

_OPERATORS = "add and floordiv lshift matmul mod mul or pow rshift sub truediv xor"
_PROTOCOLS = (
    "abs aenter aexit aiter anext await bool bytes call contains delitem enter exit float fspath "
    "get getattr getitem index int invert iter len neg next pos reversed set setitem"
)
_SPECIAL = {f"__{name}__" for name in _PROTOCOLS.split()} | {
    f"__{side}{name}__" for name in _OPERATORS.split() for side in ("", "r", "i")
}
_CODES = ("code", "errno", "error_code", "exit_code", "status", "status_code")


def class_doors(name: str, cls: type, stub: Written | None, names: Names) -> Iterator[Json]:
    reader = _Class(cls, stub, names)
    yield reader.door(name)
    for member in reader.members():
        value = inspect.getattr_static(cls, member, None)
        if isinstance(value, type) and value.__qualname__.endswith(f"{cls.__name__}.{member}"):
            yield from class_doors(f"{name}.{member}", value, member_of(stub, member), names)
        else:
            yield {"name": f"{name}.{member}", **reader.member(member)}


class _Class:
    def __init__(self, cls: Any, stub: Written | None, names: Names) -> None:
        self.cls = cls
        self.names = names
        self.fields = {field.name: field for field in fields_of(cls)}
        self.is_protocol = bool(vars(cls).get("_is_protocol"))
        self.is_keys = hasattr(cls, "__required_keys__")
        roots = own_roots(cls, names)
        self.bases = [
            base
            for base in cls.__mro__
            if base.__module__.partition(".")[0] in roots and (base is cls or not is_standard(base))
        ]
        self.stubs = {b: scope_of(b.__module__, True).written(b.__qualname__) for b in self.bases}
        self.stubs[cls] = stub or self.stubs.get(cls)
        self.set_on_self = {k: v for b in reversed(self.bases) for k, v in _set_on_self(b).items()}
        self.codes = _codes(cls) if issubclass(cls, BaseException) else {}

    def door(self, name: str) -> Json:
        cls = self.cls
        config = getattr(cls, "__struct_config__", None)
        config = config if hasattr(config, "frozen") else None  # `Struct` itself has none
        abilities = {
            "subclassable": not vars(cls).get("__final__") and bool(cls.__flags__ & 1 << 10),
            "hashable": cls.__hash__ is not None and (not config or config.frozen or not config.eq),
            "generic": bool(vars(cls).get("__parameters__")),
            "comparable": config.eq if config else cls.__eq__ is not object.__eq__,
            "ordered": config.order if config else self._defines("__lt__", "__gt__"),
            "ordered by <=": config.order if config else self._defines("__le__", "__ge__"),
            "runtime-checkable": self.is_protocol and getattr(cls, "_is_runtime_protocol", False),
        }
        door: Json = {"name": name, "kind": self._kind(), "deprecated": is_deprecated(cls)}
        door["can"] = sorted(ability for ability, has in abilities.items() if has)
        door["type"] = self.names.mention(cls)
        if door["kind"] not in ("enum", "protocol", "keys") and not name.startswith("_."):
            stubs = {n: s for n in ("__init__", "__new__") if (s := member_of(self.stubs[cls], n))}
            door["signatures"] = constructor(cls, stubs, self.names)
        wire = {}
        if issubclass(cls, tuple) or getattr(config, "array_like", False):
            wire["order"] = list(self.fields)
        if config and config.tag is not None:
            wire |= {"tagField": config.tag_field, "tag": config.tag}
        door["layout"] = {key: value for key, value in wire.items() if value != []}
        door["strict"] = bool(config and config.forbid_unknown_fields)
        return door | self._generics()

    def _defines(self, *methods: str) -> bool:
        owners = {next(base for base in self.cls.__mro__ if m in vars(base)) for m in methods}
        return not owners <= {object, dict}

    def _generics(self) -> Json:
        speller, variables = Speller(self.names, self.cls), []
        given = vars(self.cls).get("__parameters__")
        for number, one in enumerate(given if isinstance(given, tuple) else (), 1):
            limits = getattr(one, "__constraints__", ()) or [getattr(one, "__bound__", None) or Any]
            arms = [speller.arms(limit, scope_of(self.cls.__module__)) for limit in limits]
            variables.append(
                {"name": f"T{number}", "kind": "positional", "type": show(Arms().union(*arms))}
                | ({"default": "..."} if _has_default(one, self.cls) else {})
            )
        bases = {speller.text(base, scope) for base, scope in self._given_arguments(self.cls)}
        return {"variables": variables, "bases": sorted(base for base in bases if "[" in base)}

    def _given_arguments(self, cls: type) -> Iterator[tuple[Any, Scope]]:
        for base in vars(cls).get("__orig_bases__", cls.__bases__):
            origin: Any = typing.get_origin(base)
            if origin and origin.__name__ not in ("Generic", "Protocol"):
                yield base, scope_of(cls.__module__)
            elif base in self.bases:
                yield from self._given_arguments(base)

    def _kind(self) -> str:
        if issubclass(self.cls, enum.Enum):
            return "enum"
        if issubclass(self.cls, BaseException):
            return "error"
        return "protocol" if self.is_protocol else "keys" if self.is_keys else "class"

    def members(self) -> list[str]:
        found = {*self.fields, *self.set_on_self, *self.codes}
        for base in self.bases:
            found |= {*vars(base), *inspect.get_annotations(base)}
            if (stub := self.stubs[base]) and isinstance(stub.nodes[0], ast.ClassDef):
                found |= set(bindings(stub.nodes[0].body)) - _SPECIAL
        if issubclass(self.cls, enum.Enum):
            found |= set(self.cls.__members__)
        if hasattr(self.cls, "__pydantic_fields__"):
            found -= {"model_config", "model_post_init"}
        if issubclass(self.cls, BaseException):
            found.discard("args")
        public = {name for name in found if not name.startswith("_") or name in _SPECIAL}
        public -= {name for name in public if self._is_init_only(name)}
        return sorted(public | set(getattr(self.cls, "__abstractmethods__", ())))

    def _is_init_only(self, name: str) -> bool:
        field = getattr(self.cls, "__dataclass_fields__", {}).get(name)
        return field is not None and field._field_type.name == "_FIELD_INITVAR"

    def member(self, name: str) -> Json:
        cls = self.cls
        if issubclass(cls, enum.Enum) and name in cls.__members__:
            return {"kind": "member", "value": record(cls[name].value, self.names)}
        owner = next((b for b in cls.__mro__ if name in vars(b) and not self.is_keys), None)
        value = vars(owner)[name] if owner and name not in self.fields else None
        stubs = [member_of(self.stubs[base], name) for base in self.stubs]
        stub = next(filter(None, stubs), None)
        function = getattr(value, "__func__", value)
        if isinstance(value, functools.singledispatchmethod):
            function = value.func
        if isinstance(value, property | functools.cached_property | types.DynamicClassAttribute):
            door = self._property(value, stub)
        elif not isinstance(value, type) and (callable(function) or hasattr(value, "keywords")):
            source = owner and scope_of(owner.__module__).written(f"{owner.__qualname__}.{name}")
            door = self._method(name, value, function, stub or behind_wrapper(function, source))
            door["final"] = getattr(function, "__final__", False) is True
        else:
            door = self._attribute(name, owner, value, stub)
        if name in self.codes and "value" not in door:
            door["value"] = record(self.codes[name], self.names, answer=True)
        door["abstract"] = self.is_protocol or name in getattr(cls, "__abstractmethods__", ())
        return door

    def _method(self, name: str, value: Any, function: Any, stub: Written | None) -> Json:
        unbound = isinstance(value, staticmethod) or not hasattr(value, "__get__")
        on_class = unbound or isinstance(value, classmethod | types.ClassMethodDescriptorType)
        found = signatures(function, stub, self.names, self.cls, skip=int(not unbound))
        if name in _SPECIAL and name != "__call__":  # Python passes these by position
            for param in (param for one in found for param in one["params"]):
                param["kind"] = param["kind"].replace("either", "positional")
        can = ["called on the class"] if on_class else []
        deprecated = is_deprecated(function)
        return {"kind": "method", "signatures": found, "can": can, "deprecated": deprecated}

    def _property(self, value: Any, stub: Written | None) -> Json:
        cached = isinstance(value, functools.cached_property)
        getter = value.func if cached else value.fget
        first = Written(stub.nodes[:1], stub.scope) if stub else None
        read = signatures(getter, first, self.names, self.cls, skip=1)[0]
        door: Json = {"kind": "attribute", "type": read.get("returns")}
        if read.get("async"):
            door["type"] = f"Awaitable[{door['type'] or 'Any'}]"
            door["layout"] = {"async": True}
        if not cached and value.fset:
            params = signatures(value.fset, None, self.names, self.cls, skip=1)[0]["params"]
            door["accepts"] = (params and params[0].get("type")) or door["type"]
            door["can"] = ["assigned"]
        return door | {"deprecated": is_deprecated(getter)}

    def _attribute(self, name: str, owner: type | None, value: Any, stub: Written | None) -> Json:
        cls, door = self.cls, dict[str, Any](kind="attribute")
        speller = Speller(self.names, cls)
        hint = declared(cls, name) or self.set_on_self.get(name)
        node = vars(stub.nodes[0]) if stub else {}
        if stub and (written := node.get("annotation") or node.get("returns")):
            hint = written, stub.scope
        if hint:
            door["type"] = speller.text(*hint)
        if owner and name not in self.fields and not hasattr(type(value), "__get__"):
            source = scope_of(owner.__module__).written(f"{owner.__qualname__}.{name}")
            plain = value.value if name in _CODES and isinstance(value, enum.Enum) else value
            door["value"] = steady(plain, source, self.names)
        fixed = speller.wrappers & {"ClassVar", "Final", "ReadOnly"} or is_frozen(cls)
        per_instance = "value" not in door or name in self.set_on_self
        if per_instance and not fixed and not isinstance(value, types.GetSetDescriptorType):
            door |= {"can": ["assigned"], "accepts": door.get("type")}
        if name in self.fields and self.fields[name].encoded not in (None, name):
            door["layout"] = {"encodedAs": self.fields[name].encoded}
        if self.is_keys:
            # `__required_keys__` cannot see inside a quoted annotation.
            required = name in cls.__required_keys__ or "Required" in speller.wrappers
            door["kind"] = (
                "key" if required and "NotRequired" not in speller.wrappers else "optional key"
            )
        return door


def _has_default(variable: Any, cls: type) -> bool:
    """The source counts too, as a package may give the default only to a Python that takes it."""
    source = scope_of(cls.__module__).written(variable.__name__)
    written = (node for line in (source.nodes if source else ()) for node in ast.walk(line))
    in_source = any(isinstance(node, ast.keyword) and node.arg == "default" for node in written)
    return in_source or getattr(variable, "has_default", bool)()


@functools.cache
def _set_on_self(cls: type) -> dict[str, Any]:
    """The attributes that a class's constructor sets, each with its annotation if it has one."""
    found: dict[str, Any] = {}
    methods = ["__init__", "__new__", "__post_init__", "__attrs_post_init__"]
    for name in methods:  # those that they call on `self` join them
        source = name in vars(cls) and scope_of(cls.__module__).written(
            f"{cls.__qualname__}.{name}"
        )
        if not source or not isinstance(function := source.nodes[-1], Function):
            continue
        own = {"self", *(arg.arg for arg in (function.args.posonlyargs + function.args.args)[:1])}
        for node in ast.walk(function):
            match node:
                case ast.Call(ast.Attribute(ast.Name(whose), called)) if whose in own:
                    methods += [called] * (called not in methods)
            target = node.target if isinstance(node, ast.AnnAssign) else node
            stored = isinstance(target, ast.Attribute) and isinstance(target.ctx, ast.Store)
            if (
                stored
                and isinstance(target, ast.Attribute)
                and getattr(target.value, "id", "") in own
            ):
                hint = (node.annotation, source.scope) if isinstance(node, ast.AnnAssign) else None
                found[target.attr] = found.get(target.attr) or hint
    return found


def _codes(cls: Any) -> dict[str, Any]:
    """The codes that an error gives itself, found by making one from placeholders."""
    for mark in ("\0", 104729):
        with contextlib.suppress(Exception):  # it may want real arguments
            params = list(inspect.signature(cls.__init__).parameters.values())[1:]
            needed = [p for p in params if p.default is p.empty and "VAR" not in p.kind.name]
            keywords = {p.name: mark for p in needed if p.kind is p.KEYWORD_ONLY}
            error = cls(*[mark] * (len(needed) - len(keywords)), **keywords)
            found = {name: getattr(error, name, None) for name in _CODES}
            plain = {k: v for k, v in found.items() if isinstance(v, str | int | enum.Enum)}
            return {name: code for name, code in plain.items() if str(mark) not in str(code)}
    source = scope_of(cls.__module__).written(f"{cls.__qualname__}.__init__")
    return {
        target.attr: node.value.value
        for node in (ast.walk(source.nodes[-1]) if source else ())
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)
        for target in node.targets
        if isinstance(target, ast.Attribute) and target.attr in _CODES
    }
