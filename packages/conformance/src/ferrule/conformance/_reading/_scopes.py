"""What only source text knows: stubs, `TYPE_CHECKING` imports, and where a name came from."""

import ast
import builtins
import functools
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef
Bindings = dict[str, list[ast.stmt]]

# What these compute differs by machine, by moment or by release.
_VOLATILE = frozenset(
    {"getpass", "importlib", "locale", "os", "platform", "random", "secrets", "shutil", "socket"}
    | {"sys", "sysconfig", "tempfile", "time"}
)
_VOLATILE_NAMES = frozenset(
    {"__file__", "__version__", "cwd", "home", "now", "today", "utcnow"}
    | {"getnode", "uuid1", "uuid4", "uuid6", "uuid7", "uuid8"}
)


class Unknown(NamedTuple):
    """A name that has no object at run time."""

    name: str


class Written(NamedTuple):
    """The statements that bind a name in a stub or for type checkers alone."""

    nodes: list[ast.stmt]
    scope: "Scope"


def statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for node in body:
        if isinstance(node, ast.If | ast.Try):
            rescue = [line for part in getattr(node, "handlers", ()) for line in part.body]
            yield from statements(node.body + node.orelse + rescue)
        elif isinstance(node, ast.With):
            yield from statements(node.body)
        else:
            yield node


def bindings(body: list[ast.stmt]) -> Bindings:
    found: Bindings = {}
    for node in statements(body):
        names = []
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [alias.asname or alias.name.partition(".")[0] for alias in node.names]
        elif isinstance(node, Function | ast.ClassDef):
            names = [node.name]
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            flat = [part for target in targets for part in getattr(target, "elts", [target])]
            names = [part.id for part in flat if isinstance(part, ast.Name)]
        elif type(node).__name__ == "TypeAlias":
            names = [vars(node)["name"].id]
        for name in names:
            found.setdefault(name, []).append(node)
    return found


class Scope:
    """The names of one module, as its source or its stub has them."""

    def __init__(self, name: str, *, stub: bool) -> None:
        self.name = name
        self.stub = stub
        self.module = sys.modules.get(name)
        self.globals: dict[str, Any] = getattr(self.module, "__dict__", {})

    @functools.cached_property
    def tree(self) -> ast.Module:
        file = Path(self.globals.get("__file__") or "none")
        file = file.with_name(file.name.partition(".")[0] + (".pyi" if self.stub else ".py"))
        try:
            return ast.parse(file.read_bytes())
        except (OSError, SyntaxError, ValueError):
            return ast.Module([], [])

    @functools.cached_property
    def bound(self) -> Bindings:
        return bindings(self.tree.body)

    def source_of(self, node: ast.ImportFrom) -> str:
        relative = "." * node.level + (node.module or "")
        return importlib.util.resolve_name(relative, self.globals.get("__package__"))

    def origin(self, name: str) -> tuple[str, str] | None:
        """The module that `name` is imported from, and its name there ("" for the module)."""
        node = self.bound.get(name, [None])[0]
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                if name == (alias.asname or alias.name.partition(".")[0]):
                    if isinstance(node, ast.ImportFrom):
                        return self.source_of(node), alias.name
                    return (alias.name if alias.asname else name), ""
        return None

    def stars(self) -> list[str]:
        nodes = self.bound.get("*", [])
        return [self.source_of(node) for node in nodes if isinstance(node, ast.ImportFrom)]

    def written(self, qualname: str, hops: int = 10) -> Written | None:
        """The statements that define a name, found by following imports."""
        name, *inner = qualname.split(".")
        origin = self.origin(name)
        if origin or name not in self.bound:
            for module, there in [origin] if origin else [(star, name) for star in self.stars()]:
                if hops and there and module.partition(".")[0] not in sys.stdlib_module_names:
                    path = ".".join([there, *inner])
                    if found := scope_of(module, self.stub).written(path, hops - 1):
                        return found
            return None
        found = Written(self.bound[name], self)
        for part in inner:
            found = found and member_of(found, part)
        return found

    def lookup(self, name: str) -> Any:
        if not self.stub and name in self.globals:
            return self.globals[name]
        if origin := self.origin(name):
            return _imported(*origin, stub=self.stub)
        if nodes := self.bound.get(name):
            if isinstance(nodes[0], ast.ClassDef):
                return self.globals.get(name, Unknown(name))
            return Written(nodes, self)
        return self.globals.get(name, vars(builtins).get(name, Unknown(name)))

    def varies(self, node: ast.AST | None, hops: int = 5) -> bool:
        """Whether an expression reads the machine, the clock or the package's version."""
        for part in ast.walk(node) if node and hops else ():
            if getattr(part, "attr", getattr(part, "id", "")) in _VOLATILE_NAMES:
                return True
            if isinstance(part, ast.Call) and isinstance(part.func, ast.Name):
                called = self.written(part.func.id)
                body = called.nodes[-1] if called and hops > 3 else None
                if called and isinstance(body, Function) and called.scope.varies(body, hops - 1):
                    return True
            if isinstance(part, ast.Name):
                if (self.origin(part.id) or [""])[0].partition(".")[0] in _VOLATILE:
                    return True
                found = self.written(part.id)
                if found and found.scope.varies(assigned(found), hops - 1):
                    return True
        return False


def member_of(owner: Written | None, name: str) -> Written | None:
    if owner and isinstance(owner.nodes[0], ast.ClassDef):
        nodes = _members(owner.nodes[0]).get(name)
        return Written(nodes, owner.scope) if nodes else None
    return None


def assigned(found: Written) -> ast.expr | None:
    return getattr(found.nodes[0], "value", None)


@functools.cache
def _members(node: ast.ClassDef) -> Bindings:
    return bindings(node.body)


@functools.cache
def _scope(name: str, stub: bool, loaded: bool) -> Scope:
    return Scope(name, stub=stub)


def scope_of(module: str | None, stub: bool = False) -> Scope:
    return _scope(module or "", stub, module in sys.modules)


def attribute(owner: Any, name: str, *, stub: bool) -> Any:
    if isinstance(owner, Unknown):
        return Unknown(f"{owner.name}.{name}")
    if isinstance(owner, type(sys)):
        return _imported(owner.__name__, name, stub=stub)
    return getattr(owner, name, Unknown(name))


@functools.cache
def _imported(module: str, name: str, *, stub: bool) -> Any:
    if module == "typing_extensions" and hasattr(sys.modules["typing"], name):
        module = "typing"
    try:
        found = importlib.import_module(module)
        if not name:
            return found
        if (
            stub
            and name in scope_of(module, True).bound
            and not scope_of(module, True).origin(name)
        ):
            return scope_of(module, True).lookup(name)
        if hasattr(found, name):
            return getattr(found, name)
        if name in scope_of(module).bound and scope_of(module).origin(name) != (module, name):
            return scope_of(module).lookup(name)
        return importlib.import_module(f"{module}.{name}")
    except Exception:  # an import for type checkers need not work at run time
        return Unknown(f"{module}.{name}".rstrip("."))
