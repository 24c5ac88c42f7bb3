"""From a package's exports to its manifest."""

import functools
import inspect
import re
import typing
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from ._classes import class_doors
from ._names import Names, is_nominal, is_standard
from ._probing import probes
from ._scopes import scope_of
from ._signatures import Json, behind_wrapper, is_deprecated, signatures
from ._surface import Export, UnreadableError, exports, load
from ._types import Speller
from ._values import VARIES
from ._written import steady

_RELEASE = re.compile(r"\d+\.\d+\.\d+\S*")


def describe(module: str, exclude: list[str]) -> Json:
    root = load(module)
    found = exports(root, exclude)
    if not found and not vars(root).get("__file__"):
        raise UnreadableError(f"{module} is a folder with no Python modules in it")
    names = Names(module, found)
    version = vars(root).get("__version__")
    doors: dict[str, Json] = {}
    for export in found:
        try:
            doors |= {door["name"]: door for door in _doors(export, names, version)}
        except Exception as error:  # looking at an object can run any code
            cause = f"{type(error).__name__}: {error}"
            remedy = f"Pass --exclude {export.name} to leave it out."
            raise UnreadableError(f"cannot describe {export.name}: {cause}. {remedy}") from None
        if export.deprecated and export.name in doors:
            doors[export.name]["deprecated"] = True
    while waiting := sorted(n for n in names.hidden if n[len(module) + 1 :] not in doors):
        for name in waiting:
            for door in class_doors(name[len(module) + 1 :], names.hidden[name], None, names):
                doors[door["name"]] = door
    answers = list(probes(root, names))
    contract = vars(root).get("__contract__")
    if contract is not None and type(contract) is not int:
        raise UnreadableError(f"{module}.__contract__ must be an integer, not {contract!r}")
    return {
        "module": module,
        "contract": contract,
        "doors": [doors[name] for name in sorted(doors)],
        "probes": answers,
        "lineage": {name: bases for name, bases in sorted(names.lineage.items()) if bases},
    }


def _doors(export: Export, names: Names, version: object) -> Iterator[Json]:
    name, value = export.name, export.value
    last = name.rpartition(".")[2]
    if isinstance(value, ModuleType):
        yield {"name": name, "kind": "module"}
        return
    stub = scope_of(export.module, True).written(last)
    source = scope_of(export.module).written(last)
    written = stub or source
    scope = written.scope if written else scope_of(export.module)
    hint = getattr(written.nodes[0], "annotation", None) if written else None
    if _is_alias(value) or (hint and Speller(names).text(hint, scope) == "TypeAlias"):
        yield {"name": name, "kind": "alias", "type": Speller(names).text(value, scope)}
    elif isinstance(value, type):
        yield from class_doors(name, value, stub, names)
    elif _is_function(value):
        home = scope_of(getattr(value, "__module__", None), True)
        stub = stub or home.written(getattr(value, "__qualname__", last))
        shapes = signatures(value, stub or behind_wrapper(value, source), names)
        deprecated = is_deprecated(value)
        yield {"name": name, "kind": "function", "signatures": shapes, "deprecated": deprecated}
    elif not (last.lower() in ("version", "version_info") and _is_release(value, version, True)):
        # ENGINE_VERSION in a package named engine is its release. API_VERSION is contract.
        own = last.lower().removesuffix("_version") in ("package", *names.package.split("."))
        release = "version" in last.lower() and _is_release(value, version, own)
        kept = VARIES if release else steady(value, source, names)
        door = {"name": name, "kind": "constant", "value": kept}
        if not is_standard(type(value)):
            door["type"] = names.mention(type(value))
        yield door


def _is_alias(value: Any) -> bool:
    if is_nominal(value):
        own = isinstance(value, type) and not is_standard(value)
        # A class made by a call may claim the module of its maker.
        made = isinstance(value, type) and value.__module__ in ("abc", "types", "enum")
        return not (own or (made and not hasattr(__import__(value.__module__), value.__name__)))
    return typing.get_origin(value) is not None or type(value).__name__ == "TypeAliasType"


def _is_function(value: Any) -> bool:
    wrapper = isinstance(value, functools.partial) or "__wrapped__" in getattr(
        value, "__dict__", ()
    )
    return callable(value) and (wrapper or inspect.isroutine(value))


def _is_release(value: object, version: object, by_shape: bool) -> bool:
    text = ".".join(map(str, value)) if isinstance(value, tuple) else value
    return isinstance(text, str) and (text == version or (by_shape and bool(_RELEASE.match(text))))
