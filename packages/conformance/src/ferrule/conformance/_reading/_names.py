"""The name by which users know a class, whichever private module defines it."""

import collections.abc
import os
import sys
from typing import Any

from ._surface import Export, within

_BARE = ("builtins", "collections.abc", "typing", "typing_extensions")
_MACHINERY = {"ABC", "Generic", "Protocol", "ReprEnum", "Struct", "object"}
_SHAPES = (
    "AsyncIterable", "AsyncIterator", "Awaitable", "Callable", "Collection", "Container",
    "Iterable", "Iterator", "Mapping", "MutableMapping", "MutableSequence", "MutableSet",
    "Sequence", "Set", "Sized",
)  # fmt: skip


class Names:
    def __init__(self, package: str, exports: list[Export]) -> None:
        self.package = package
        self.public: dict[int, str] = {}
        #: Classes of the package that no module exports, but that a signature mentions.
        self.hidden: dict[str, type] = {}
        #: For each class that was mentioned, what else its instances are.
        self.lineage: dict[str, list[str]] = {}

        def rank(export: Export) -> tuple[bool, int, str]:
            renamed = export.name.rpartition(".")[2] != getattr(export.value, "__name__", "")
            return renamed, export.name.count("."), export.name

        for export in sorted((e for e in exports if is_nominal(e.value)), key=rank):
            if not is_standard(export.value):
                self.public.setdefault(id(export.value), f"{package}.{export.name}")

    def of(self, cls: Any) -> str:
        """A class of the package that nothing exports is `package._.Name`."""
        if id(cls) in self.public:
            return self.public[id(cls)]
        module, name = str(cls.__module__), cls.__qualname__.rpartition("<locals>.")[2]
        if module in _BARE:
            return str(name)
        outer, _, inner = name.partition(".")
        if owner := inner and self.public.get(id(getattr(sys.modules.get(module), outer, None))):
            return f"{owner}.{inner}"
        if within(module, self.package):
            return f"{self.package}._.{name}"
        parts = [part for part in module.lstrip("_").split(".") if not part.startswith("_")]
        for end in range(1, len(parts) + 1):
            home = ".".join(parts[:end])
            if getattr(sys.modules.get(home), "__dict__", {}).get(outer) is cls:
                return f"{home}.{name}"
        return ".".join([*parts, name])

    def mention(self, cls: Any) -> str:
        name = self.of(cls)
        if "." in name and name not in self.lineage:
            self.lineage[name] = self.ancestors(cls)
            if name.startswith(f"{self.package}._.") and isinstance(cls, type):
                self.hidden[name] = cls
        return name

    def ancestors(self, cls: Any) -> list[str]:
        if hasattr(cls, "__supertype__"):
            base = getattr(cls.__supertype__, "__origin__", cls.__supertype__)
            return sorted({self.of(base), *self.ancestors(base)}) if is_nominal(base) else []
        found = {name for name in _SHAPES if issubclass(cls, getattr(collections.abc, name))}
        if issubclass(cls, os.PathLike):
            found.add("os.PathLike")
        for base in cls.__mro__[1:]:
            name = self.of(base)
            private = "._" in f".{name}" or base.__module__ == "pathlib._abc"
            if not private and (id(base) in self.public or base.__name__ not in _MACHINERY):
                found.add(name)
        return sorted(found - {self.of(cls)})


def is_nominal(value: object) -> bool:
    return issubclass(type(value), type) or type(value).__name__ == "NewType"


def is_standard(cls: Any) -> bool:
    return str(getattr(cls, "__module__", "")).partition(".")[0] in sys.stdlib_module_names
