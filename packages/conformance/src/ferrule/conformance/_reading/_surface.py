"""Which modules and names of a package are public."""

import ast
import fnmatch
import importlib
import pkgutil
import sys
import traceback
import warnings
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

from ._scopes import Scope, scope_of

_NEVER = frozenset({"conftest", "test", "tests"})
_NO_DOORS = frozenset({"Logger", "RootLogger", "ParamSpec", "TypeVar", "TypeVarTuple", "_Feature"})


class UnreadableError(Exception):
    """The package cannot be described. The message says why."""


class Export(NamedTuple):
    name: str
    value: Any
    module: str
    deprecated: bool = False


def load(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except BaseException as error:
        frames = traceback.extract_tb(error.__traceback__)[1:]
        own = [frame for frame in frames if "importlib" not in frame.filename]
        place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
        cause = f"{type(error).__name__}: {error}{place}"
        raise UnreadableError(f"cannot import {name}: {cause}") from None


def within(module: object, package: str) -> bool:
    return f"{module}.".startswith(f"{package}.")


def exports(root: ModuleType, exclude: list[str]) -> list[Export]:
    """Every public name, relative to `root`."""
    package = root.__name__
    found: dict[str, Export] = {}
    failed: dict[str, str] = {}

    def wanted(name: str) -> bool:
        spellings = (name, f"{package}.{name}")
        return not any(fnmatch.fnmatchcase(s, pattern) for s in spellings for pattern in exclude)

    def walk(module: ModuleType, prefix: str, above: tuple[ModuleType, ...]) -> None:
        inner: dict[str, ModuleType] = {}
        for name in sorted(_names(module, package)):
            if wanted(prefix + name) and (export := _fetch(module, name, prefix)):
                found[export.name] = export
                if isinstance(export.value, ModuleType) and within(export.value.__name__, package):
                    inner[name] = export.value
        for name in _submodules(module):
            if wanted(prefix + name):
                path = f"{module.__name__}.{name}"
                try:
                    inner[name] = load(path)
                except UnreadableError as error:
                    failed[path] = str(error)
                    continue
                found.setdefault(prefix + name, Export(prefix + name, inner[name], path))
        for name, child in inner.items():
            if child not in (*above, module):
                walk(child, f"{prefix}{name}.", (*above, module))

    walk(root, "", ())
    if failed:  # to skip them would make the manifest depend on what is installed
        options = " ".join(f"--exclude {path}" for path in failed)
        remedy = f"Install what is missing, or pass {options}"
        raise UnreadableError("\n".join([*failed.values(), remedy]))
    return list(found.values())


def _submodules(module: ModuleType) -> list[str]:
    names = {found.name for found in pkgutil.iter_modules(vars(module).get("__path__", []))}
    hidden = ("_", "test_")
    return sorted(n for n in names - _NEVER if n.isidentifier() and not n.startswith(hidden))


def _fetch(module: ModuleType, name: str, prefix: str) -> Export | None:
    listed = name in vars(module).get("__all__", ())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            value = getattr(module, name)
        except Exception as error:
            if not listed or isinstance(error, AttributeError):
                return None
            cause = f"{type(error).__name__}: {error}"
            message = f"{module.__name__}.__all__ lists {name!r}, which cannot be read: {cause}"
            raise UnreadableError(message) from None
    if not listed and type(value).__name__ in _NO_DOORS:
        return None
    warned = any(
        issubclass(w.category, DeprecationWarning) and name in str(w.message) for w in caught
    )
    return Export(prefix + name, value, module.__name__, warned)


def _names(module: ModuleType, package: str) -> set[str]:
    if "__all__" in vars(module):
        return {name for name in module.__all__ if not name.startswith("__")}
    scope = scope_of(module.__name__)
    names = {*dir(module), *scope.bound}
    own = {name for name in names if name.isidentifier() and _is_own(scope, name, package)}
    return {name for name in own | set(_lazy_names(scope)) if not name.startswith("_")}


def _lazy_names(scope: Scope) -> Iterator[str]:
    """Candidates: the words in a module's `__getattr__`, and in the tables that it reads."""
    for function in scope.bound.get("__getattr__", []):
        read = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
        tables = [n for name in read for n in scope.bound.get(name, []) if hasattr(n, "value")]
        for node in (node for tree in (function, *tables) for node in ast.walk(tree)):
            word = node.value if isinstance(node, ast.Constant) else None
            if isinstance(word, str) and word.isidentifier() and word not in scope.globals:
                yield word


def _is_own(scope: Scope, name: str, package: str) -> bool:
    value = scope.globals.get(name)
    if origin := scope.origin(name):
        source, there = origin
        if source.partition(".")[0] in sys.stdlib_module_names:
            return False
        aliases = getattr(scope.bound[name][0], "names", [])
        if any(alias.asname == alias.name == name for alias in aliases):
            return True
        if not there or isinstance(value, ModuleType):
            return False
        private = any(part.startswith("_") for part in source.split("."))
        if "__path__" in scope.globals or scope.name == package:
            return within(source, package) or source.startswith("_")
        # A submodule imports for its own use. What it never uses, it passes on.
        return private and within(source, package) and name not in _used(scope)
    if isinstance(value, ModuleType):
        return False
    if name in scope.bound:
        return True
    for source in scope.stars():
        if source.partition(".")[0] not in sys.stdlib_module_names and source != scope.name:
            other = sys.modules.get(source)
            if other and name in vars(other) and name in _starred(other):
                return True
    # It was made by code, or the module has no source.
    return name not in scope.globals or (
        within(getattr(value, "__module__", scope.name), package)
        and (callable(value) or not scope.tree.body)
    )


def _starred(module: ModuleType) -> set[str]:
    if module not in _STARRED:
        _STARRED[module] = set()  # two modules may star each other
        _STARRED[module] = _names(module, module.__name__.partition(".")[0])
    return _STARRED[module]


def _used(scope: Scope) -> set[str]:
    if scope not in _USED:
        _USED[scope] = {node.id for node in ast.walk(scope.tree) if isinstance(node, ast.Name)}
    return _USED[scope]


_STARRED: dict[ModuleType, set[str]] = {}
_USED: dict[Scope, set[str]] = {}
