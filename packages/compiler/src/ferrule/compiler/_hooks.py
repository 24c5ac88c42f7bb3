"""Compiles hooks: checks that each is closed, links its helpers, and stores it by hash."""

import ast
import contextlib
import inspect
import re
from types import FunctionType
from typing import NamedTuple

from ferrule.core import (
    FN_ABI_SINCE,
    AppliedPreset,
    FnEntry,
    FnRef,
    FnUse,
    Site,
    is_helper,
    jsonvalue,
)
from ferrule.core.closed import ENTRY, HOOK_GLOBALS, Function, free_names, violations
from ferrule.core.source_map import SourceRange

from ._hook_results import EXPECTED_RESULTS, wrong_results
from ._normal_form import print_functions, strip
from ._problems import Problems
from ._source_index import SourceIndex
from ._source_maps import HookOrigin, map_function

_RESERVED = re.compile(rf"{ENTRY}|_helper[0-9]+")
_MISSING = object()


class _Linked(NamedTuple):
    """A hook's stored source, and where each part of it that the author wrote came from."""

    src: str
    ranges: list[tuple[SourceRange, Site]]


class HookCompiler:
    """Compiles hooks into `table`, and reports those that it cannot."""

    def __init__(self, sources: SourceIndex, problems: Problems) -> None:
        self.table: dict[str, FnEntry] = {}
        self._sources = sources
        self._problems = problems
        self._linked: dict[FunctionType, _Linked | None] = {}
        # By identity, since equal uses may come from different files. Each use is kept alive here.
        self._origins: dict[int, tuple[FnUse, HookOrigin]] = {}

    def origin(self, use: FnUse) -> HookOrigin:
        """Return where a use that `compile` made was written."""
        return self._origins[id(use)][1]

    def compile(self, hook: object, slot: str, site: Site, is_async: bool = False) -> FnRef | None:
        """Compile the hook in `slot`. If it is faulty, report that and return None."""
        applied = hook if isinstance(hook, AppliedPreset) else None
        function = applied.factory if applied else hook
        if not isinstance(function, FunctionType):
            self._problems.add(
                site,
                f"`{slot}` is a {type(function).__name__}, not a hook",
                "Give a plain function of (data, utils), or a preset.",
            )
            return None
        hook_function = self._apply(applied, slot, site) if applied else function
        if hook_function is _MISSING or not self._check_signature(
            hook_function, slot, site, is_async
        ):
            return None
        if isinstance(hook_function, FunctionType) and slot in EXPECTED_RESULTS:
            self._check_results(hook_function, slot)
        if function not in self._linked:
            self._linked[function] = self._link(function)
        linked = self._linked[function]
        if linked is None:
            return None
        key = jsonvalue.digest(linked.src.encode())
        entry = FnEntry(linked.src, FN_ABI_SINCE, "factory" if applied else "fn")
        self.table[key] = entry
        use = FnUse(key)
        if applied:
            use = FnUse.with_arguments(
                key, jsonvalue.copy(applied.args), jsonvalue.copy(applied.kwargs)
            )
        definition = site if _is_built_in(function) else _site(function)
        self._origins[id(use)] = (use, HookOrigin(key, definition, linked.ranges))
        return FnRef(use)

    def _check_signature(self, function: object, slot: str, site: Site, is_async: bool) -> bool:
        if (
            isinstance(function, FunctionType)
            and function.__code__.co_argcount == 2
            and not function.__code__.co_kwonlyargcount
            and inspect.iscoroutinefunction(function) == is_async
            and not inspect.isasyncgenfunction(function)
            and not inspect.isgeneratorfunction(function)
        ):
            return True
        kind = "an async" if is_async else "a plain"
        keyword = "async def" if is_async else "def"
        self._problems.add(
            site,
            f"`{slot}` must be {kind} function of (data, utils)",
            f"Use `{keyword}` with no `yield`. A preset is called: `name(...)`.",
        )
        return False

    def _check_results(self, function: FunctionType, slot: str) -> None:
        expected = EXPECTED_RESULTS[slot]
        tree = self._sources.function(function)
        if tree is None:  # linking reports that
            return
        for line, type_name in wrong_results(tree, expected):
            self._problems.add(
                Site(function.__code__.co_filename, line),
                f"`{slot}` must return a {expected.type_name}, not a {type_name}",
                f"Return `{expected.example}`.",
            )

    def _apply(self, applied: AppliedPreset, slot: str, site: Site) -> object:
        """Call a preset's factory and return its hook, or `_MISSING` after a problem."""
        try:
            for argument in (applied.args, applied.kwargs):
                jsonvalue.check(argument)
                jsonvalue.canonical(argument)
            arguments = [*applied.args, applied.kwargs]
            if jsonvalue.copy(arguments) != arguments and not _is_built_in(applied.factory):
                raise ValueError("a tuple would come back as a list")
        except ValueError as error:
            self._problems.add(
                site,
                f"the arguments of the preset in `{slot}` are stored as JSON, but {error}",
                "Pass only strings, numbers, booleans, None, lists and dicts.",
            )
            return _MISSING
        try:
            return applied.factory(*applied.args, **applied.kwargs)
        except Exception as error:
            message = f"the preset in `{slot}` raised {type(error).__name__}: {error}"
            self._problems.add(site, message, "Check its arguments.")
            return _MISSING

    def _link(self, entry: FunctionType) -> _Linked | None:
        """Return one source for a hook: its helpers in order of first use, then itself."""
        problem_count = len(self._problems)
        reached = [entry]
        trees = []
        for function in reached:  # `_close` appends the helpers that it finds
            trees.append(self._close(function, reached))
        if len(self._problems) > problem_count:
            return None
        closed = [(function, tree) for function, tree in zip(reached, trees, strict=True) if tree]
        closed = [*closed[1:], closed[0]]
        try:
            src = print_functions([tree for _, tree in closed])
        except SyntaxError as error:
            self._problems.add(
                _site(entry),
                f"`{entry.__name__}` cannot be stored: {error.msg}",
                "Write it so that it stands alone, in syntax that Python 3.11 reads.",
            )
            return None
        ranges: list[tuple[SourceRange, Site]] = []
        for stored, (function, tree) in zip(ast.parse(src).body, closed, strict=True):
            if not _is_built_in(function):
                ranges += map_function(stored, tree, function.__code__.co_filename)
        return _Linked(src, ranges)

    def _close(self, function: FunctionType, reached: list[FunctionType]) -> Function | None:
        """Return a function's normalised tree, and report any name that a hook may not use."""
        file = function.__code__.co_filename
        label = function.__name__
        tree = self._sources.function(function)
        if tree is None:
            self._problems.add(
                _site(function),
                f"the source of `{label}` cannot be found",
                "Define it in a file, with `def` or `lambda`.",
            )
            return None
        tree = strip(tree)
        for line, construct in violations(tree):
            self._problems.add(
                Site(file, line),
                f"`{label}` uses {construct}, which a hook may not",
                "Use only `data`, `utils`, local variables and @helper functions.",
            )
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and _RESERVED.fullmatch(node.id):
                message = f"the name `{node.id}` is reserved for linking"
                self._problems.add(Site(file, node.lineno), message, "Rename it.")
        for name in free_names(tree):
            value = _value_of(name.id, function)
            if isinstance(value, FunctionType) and is_helper(value):
                if value not in reached:
                    reached.append(value)
                name.id = _linked_name(reached.index(value))
            elif name.id not in HOOK_GLOBALS or value is not HOOK_GLOBALS[name.id]:
                self._problems.add(
                    Site(file, name.lineno),
                    f"`{label}` is not closed: it uses `{name.id}`, which is defined outside it",
                    _remedy(name.id, value),
                )
        tree.name = _linked_name(reached.index(function))
        return tree


def _is_built_in(function: object) -> bool:
    return str(function.__module__).startswith("ferrule.core.")


def _linked_name(position: int) -> str:
    return f"_helper{position}" if position else ENTRY


def _site(function: FunctionType) -> Site:
    return Site(function.__code__.co_filename, function.__code__.co_firstlineno)


def _value_of(name: str, function: FunctionType) -> object:
    """Return what `name` refers to where the author wrote `function`."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    if name in cells:
        with contextlib.suppress(ValueError):
            return cells[name].cell_contents
        return _MISSING
    return function.__globals__.get(name, HOOK_GLOBALS.get(name, _MISSING))


def _remedy(name: str, value: object) -> str:
    for own_name, allowed in HOOK_GLOBALS.items():
        if value is allowed:
            return f"Import it under its own name, `{own_name}`."
    if isinstance(value, FunctionType):
        return f"If `{name}` is yours, mark it with @helper. Otherwise use `utils`."
    if value is _MISSING or inspect.ismodule(value) or callable(value):
        return "A hook has only `utils`, pure builtins, `math`, `Decimal` and the result types."
    return "Write the value inside the function, or pass it as an argument of a @preset."
