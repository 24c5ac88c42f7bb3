"""How a callable may be called: from its stub if it has one, else from its overloads or itself."""

import ast
import functools
import inspect
import typing
from collections.abc import Iterator
from inspect import Parameter
from typing import Any

from ._fields import NO_DEFAULT, fields_of
from ._names import Names, is_standard
from ._scopes import Function, Scope, Written, scope_of
from ._types import Speller, show
from ._values import record, spell
from ._written import as_written

Json = dict[str, Any]

_KINDS = {
    Parameter.POSITIONAL_ONLY: "positional",
    Parameter.POSITIONAL_OR_KEYWORD: "either",
    Parameter.VAR_POSITIONAL: "args",
    Parameter.KEYWORD_ONLY: "keyword",
    Parameter.VAR_KEYWORD: "kwargs",
}
# Standard classes that bring no constructor.
_BLANK = ("abc", "collections.abc", "contextlib", "typing")
_MANAGERS = {
    "contextmanager.<locals>.helper": "contextlib.AbstractContextManager",
    "asynccontextmanager.<locals>.helper": "contextlib.AbstractAsyncContextManager",
}
_WARNINGS = ("DeprecationWarning", "FutureWarning")
_UNKNOWN: Json = {
    "params": [{"name": "args", "kind": "args"}, {"name": "kwargs", "kind": "kwargs"}]
}


def layers(function: Any) -> Iterator[Any]:
    """A function, and each that it wraps."""
    for _ in range(20):
        yield function
        if isinstance(function, functools.partial | functools.partialmethod):
            function = function.func
        elif not callable(function := getattr(function, "__wrapped__", None)):
            return


def is_deprecated(value: Any) -> bool:
    if isinstance(value, type):
        return "__deprecated__" in vars(value) or is_deprecated(vars(value).get("__init__"))
    return any(
        hasattr(layer, "__deprecated__")
        or any(name.endswith(_WARNINGS) for name in _code(layer, "co_names", ()))
        for layer in layers(value)
    )


def behind_wrapper(function: Any, source: Written | None) -> Written | None:
    """The definition of a function whose decorator takes anything and hides what it wraps."""
    shape = _inspect(function) if "<locals>" in getattr(function, "__qualname__", "") else None
    kinds = {_KINDS[param.kind] for param in shape.parameters.values()} if shape else set()
    hidden = source and {"args", "kwargs"} <= kinds and isinstance(source.nodes[-1], Function)
    return source if hidden else None


def _code(function: Any, name: str, default: Any) -> Any:
    return getattr(getattr(function, "__code__", None), name, default)


def signatures(
    function: Any, stub: Written | None, names: Names, owner: type | None = None, skip: int = 0
) -> list[Json]:
    """`skip` is 1 for a method, whose first parameter is not the caller's."""
    *_, inmost = wrapped = list(layers(function))
    scope = scope_of(getattr(inmost, "__module__", None))
    built = _inspect(function)
    defaults = _defaults(built, inmost, scope, names)
    nodes = [node for node in (stub.nodes if stub else ()) if isinstance(node, Function)]
    if stub and nodes:
        forms = [(_from_node(n), isinstance(n, ast.AsyncFunctionDef)) for n in nodes]
        scope = stub.scope
    else:
        overloads = typing.get_overloads(inmost) if inspect.isfunction(inmost) else []
        is_async = any(inspect.iscoroutinefunction(layer) for layer in wrapped)
        shapes = [_inspect(getattr(f, "__func__", f)) for f in overloads] or [built]
        forms = [(shape, is_async) for shape in shapes if shape]
    found: list[Json] = []
    for shape, is_async in forms:
        speller = Speller(names, owner)
        speller.bind(inmost)
        params = list(shape.parameters.values())
        if skip and params and params[0].kind is not Parameter.VAR_POSITIONAL:
            speller.take_for_self(params.pop(0).annotation, scope)
        one: Json = {"params": [_param(p, defaults, speller, scope) for p in params]}
        if shape.return_annotation is not Parameter.empty:
            one["returns"] = speller.text(shape.return_annotation, scope)
        elif inspect.isasyncgenfunction(inmost):
            one["returns"] = "AsyncIterator"
        elif inspect.isgeneratorfunction(inmost):
            one["returns"] = "Iterator"
        for layer in wrapped if not nodes else ():
            if manager := _MANAGERS.get(_code(layer, "co_qualname", "")):
                one["returns"] = manager + _yielded(one.get("returns", ""))
        one["async"] = is_async
        one["yields"] = inspect.isgeneratorfunction(inmost) or inspect.isasyncgenfunction(inmost)
        if one not in found:
            found.append(one)
    return found or [_UNKNOWN]


def constructor(cls: type, stubs: dict[str, Written], names: Names) -> list[Json]:
    """`stubs` has what a stub says of `__init__` and `__new__`."""
    fields = fields_of(cls)
    for base in cls.__mro__:
        if base is object or (base is not cls and base.__module__ in _BLANK):
            continue
        if is_standard(base) and base is not cls and not fields:
            is_error = issubclass(base, BaseException) and base.__module__ == "builtins"
            return [{"params": _UNKNOWN["params"][:1]} if is_error else _UNKNOWN]
        for name in ("__init__", "__new__"):
            function = inspect.unwrap(getattr(base, name)) if name in vars(base) else None
            if function is not None and getattr(function, "__module__", "") == "typing":
                continue  # a Protocol's placeholder
            if function is getattr(object, name):
                continue
            generated = _code(function, "co_filename", "<").startswith("<")
            if (fields or hasattr(cls, "__dataclass_fields__")) and (
                generated or hasattr(cls, "__pydantic_fields__")
            ):
                if function or hasattr(cls, "__struct_fields__"):
                    return [_from_fields(cls, names)]
            elif function and base.__module__.partition(".")[0] not in own_roots(cls, names):
                return [_UNKNOWN]
            elif function or (name in stubs and base is cls):
                target, skip = (function, 1) if not generated or name in stubs else (cls, 0)
                found = signatures(target, stubs.get(name), names, cls, skip)
                return [{"params": one["params"]} for one in found]
    return [{"params": []}]


def own_roots(cls: type, names: Names) -> set[str]:
    """What another project's base brings is that project's contract. The lineage names the base."""
    return {module.partition(".")[0] for module in (names.package, cls.__module__)}


def declared(cls: type, name: str) -> tuple[Any, Scope] | None:
    """The annotation of a class's attribute, and the scope in which it was written."""
    for base in cls.__mro__:
        if name in (hints := inspect.get_annotations(base)):
            return hints[name], scope_of(base.__module__)
    return None


def _from_fields(cls: type, names: Names) -> Json:
    fields = {field.name: field for field in fields_of(cls)}
    speller, params = Speller(names, cls), []
    shape = _inspect(cls)
    for param in shape.parameters.values() if shape else ():
        field = fields.get(param.name) or fields.get(f"_{param.name}")
        name = field.name if field else param.name
        hint, scope = declared(cls, name) or (param.annotation, scope_of(cls.__module__))
        default = field.default if field and field.default is not NO_DEFAULT else param.default
        node = _assignment(scope, f"{cls.__qualname__}.{name}")
        defaults = {param.name: spell(as_written(default, node, scope, names))}
        params.append(_param(param.replace(annotation=hint), defaults, speller, scope))
    return {"params": params}


def _assignment(scope: Scope, qualname: str) -> ast.expr | None:
    found = scope.written(qualname)
    return getattr(found.nodes[0], "value", None) if found else None


def _inspect(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):  # compiled code need not tell
        return None


def _defaults(built: inspect.Signature | None, inmost: Any, scope: Scope, names: Names) -> Json:
    given = [p for p in built.parameters.values() if p.default is not p.empty] if built else []
    values = {param.name: param.default for param in given}
    found = {name: spell(record(value, names)) for name, value in values.items()}
    source = scope.written(getattr(inmost, "__qualname__", "")) if found else None
    if source and isinstance(node := source.nodes[-1], Function):
        for name, param in _from_node(node).parameters.items():
            if isinstance(param.default, ast.expr) and name in values:
                value = values[name]
                found[name] = spell(as_written(value, param.default, source.scope, names))
                if found[name] == "<callable>" and getattr(value, "__name__", "_")[0].isalpha():
                    found[name] = value.__name__
    return found


def _from_node(node: Function) -> inspect.Signature:
    args, empty = node.args, Parameter.empty
    leading = [*args.posonlyargs, *args.args]
    defaults = [None] * (len(leading) - len(args.defaults)) + args.defaults
    rows: list[tuple[ast.arg | None, Any, ast.expr | None]] = [
        (arg, Parameter.POSITIONAL_OR_KEYWORD if arg in args.args else Parameter.POSITIONAL_ONLY, d)
        for arg, d in zip(leading, defaults, strict=True)
    ]
    rows.append((args.vararg, Parameter.VAR_POSITIONAL, None))
    keywords = zip(args.kwonlyargs, args.kw_defaults, strict=True)
    rows += [(arg, Parameter.KEYWORD_ONLY, default) for arg, default in keywords]
    rows.append((args.kwarg, Parameter.VAR_KEYWORD, None))
    params = [
        Parameter(arg.arg, kind, default=default or empty, annotation=arg.annotation or empty)
        for arg, kind, default in rows
        if arg
    ]
    return inspect.Signature(params, return_annotation=node.returns or empty)


def _param(param: Parameter, defaults: Json, speller: Speller, scope: Scope) -> Json:
    found: Json = {"name": param.name, "kind": _KINDS[param.kind]}
    if found["kind"] == "either" and param.name.startswith("__"):  # the older way to write `/`
        found["kind"] = "positional"
    if param.default is not param.empty:
        written = param.default.value if isinstance(param.default, ast.Constant) else ...
        found["default"] = defaults.get(param.name, spell(record(written, speller.names)))
    if param.annotation is not param.empty:
        arms = speller.arms(param.annotation, scope)
        found["type"] = show(arms | {"None"} if param.default is None else arms)
    return found


def _yielded(returns: str) -> str:
    if "[" not in returns or not isinstance(tree := ast.parse(returns).body[0], ast.Expr):
        return ""
    given = getattr(tree.value, "slice", tree.value)
    return f"[{ast.get_source_segment(returns, getattr(given, 'elts', [given])[0])}]"
