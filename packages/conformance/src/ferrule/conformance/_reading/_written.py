"""A constant or a default, with what only its source tells of it."""

import ast
import contextlib
import copy
import inspect
from typing import Any

from ._names import Names
from ._scopes import Scope, Written, assigned
from ._values import VARIES, call, record, spell

_READS = ("os.environ.get", "os.getenv", "environ.get", "getenv")
# A name from one of these is recorded as that name, whatever this machine gives it.
_MODULES = (("os", ""), ("socket", ""), ("sys", ""))
_CONVERSIONS = {"__builtins__": {kind.__name__: kind for kind in (bool, float, int, str)}}


def steady(value: Any, source: Written | None, names: Names) -> Any:
    """A recorded constant, less the parts that its source computes from the machine."""
    if source is None:
        return record(value, names)
    # Which branch of an `if` or a `try` assigns it depends on where the package runs.
    depths = [node.col_offset for node in source.nodes if getattr(node, "value", None)]
    if len(depths) > 1 and min(depths) > 0 and source.nodes[0] not in source.scope.tree.body:
        return VARIES
    return as_written(value, assigned(source), source.scope, names)


def as_written(value: Any, node: ast.expr | None, scope: Scope, names: Names) -> Any:
    for _ in range(5):
        found = scope.written(node.id) if isinstance(node, ast.Name) else None
        if not found or len(found.nodes) > 1 or not assigned(found):
            break
        node, scope = assigned(found), found.scope
    recorded = record(value, names)
    if node and scope.varies(node):
        return _masked(recorded, node, scope, names)
    if isinstance(node, ast.Call) and spell(recorded).startswith("<"):
        return _made(type(value), node, scope, names) or recorded
    return recorded


def _made(cls: type, node: ast.Call, scope: Scope, names: Names) -> Any:
    """A plain object is known by the arguments that it was made with."""
    parts = [node.func, *node.args, *(keyword.value for keyword in node.keywords)]
    if any(isinstance(inner, ast.Call) for part in parts for inner in ast.walk(part)):
        return None
    with contextlib.suppress(Exception):  # its names need not be the module's
        maker, *values = (_evaluate(part, dict(scope.globals)) for part in parts)
        keywords = zip(node.keywords, values[len(node.args) :], strict=True)
        shape = inspect.signature(cls)
        bound = shape.bind(*values[: len(node.args)], **{k.arg or "": v for k, v in keywords})
        given = [(name, record(item, names)) for name, item in bound.arguments.items()]
        set_ = [(n, v) for n, v in given if v != record(shape.parameters[n].default, names)]
        if maker is cls and set_ and "._" not in names.of(cls):
            return call(names.of(cls), set_)
    return None


def _masked(recorded: Any, node: ast.expr, scope: Scope, names: Names) -> Any:
    if not scope.varies(node):
        return recorded
    match node, recorded:
        case ast.List(parts) | ast.Tuple(parts), list() if len(parts) == len(recorded):
            return [_masked(*both, scope, names) for both in zip(recorded, parts, strict=True)]
        case ast.Dict(keys, parts), {"dict": dict(items)}:
            pairs = zip(keys, parts, strict=True)
            written = {ascii(k.value): part for k, part in pairs if isinstance(k, ast.Constant)}
            if written.keys() == items.keys():
                return {"dict": {k: _masked(v, written[k], scope, names) for k, v in items.items()}}
        case ast.Attribute(ast.Name(module), name), _ if scope.origin(module) in _MODULES:
            return {"python": f"{(scope.origin(module) or [module])[0]}.{name}"}
        case ast.Name(name), _ if (origin := scope.origin(name)) and (origin[0], "") in _MODULES:
            return {"python": ".".join(origin).rstrip(".")}
    with contextlib.suppress(Exception):  # it reads more than the environment
        return record(_evaluate(_Unset().visit(copy.deepcopy(node)), dict(_CONVERSIONS)), names)
    return VARIES


class _Unset(ast.NodeTransformer):
    """An expression as it is where no environment variable is set."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if ast.unparse(node.func) not in _READS:
            return self.generic_visit(node)
        fallback = [*node.args[1:], *(keyword.value for keyword in node.keywords)]
        found: ast.AST = self.visit(fallback[0]) if fallback else ast.Constant(None)
        return found


def _evaluate(node: ast.expr, known: dict[str, Any]) -> Any:
    tree = ast.fix_missing_locations(ast.Expression(node))
    return eval(compile(tree, "<default>", "eval"), known)
