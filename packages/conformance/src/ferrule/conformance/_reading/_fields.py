"""The fields of dataclasses, attrs classes, Structs, named tuples and pydantic models."""

import dataclasses
import sys
from typing import Any, NamedTuple

NO_DEFAULT: Any = object()
#: Stands for a default that a factory makes.
MADE: Any = ...


class Field(NamedTuple):
    name: str
    default: Any
    #: Its name on the wire.
    encoded: str | None = None


def fields_of(cls: Any) -> list[Field]:
    if hasattr(cls, "__dataclass_fields__"):
        return [
            Field(f.name, _default(f.default, f.default_factory, dataclasses.MISSING))
            for f in dataclasses.fields(cls)
        ]
    if isinstance(getattr(cls, "__attrs_attrs__", None), tuple):
        nothing = sys.modules["attr"].NOTHING
        return [Field(f.name, _wrapped(f.default, nothing)) for f in cls.__attrs_attrs__]
    if isinstance(names := getattr(cls, "__struct_fields__", None), tuple):
        nothing = sys.modules["msgspec"].NODEFAULT
        defaults = [nothing] * (len(names) - len(cls.__struct_defaults__))
        defaults += cls.__struct_defaults__
        parts = zip(names, defaults, cls.__struct_encode_fields__, strict=True)
        return [Field(name, _wrapped(default, nothing), wire) for name, default, wire in parts]
    if tuple in cls.__mro__ and hasattr(cls, "_field_defaults"):
        return [Field(name, cls._field_defaults.get(name, NO_DEFAULT)) for name in cls._fields]
    if isinstance(model := getattr(cls, "__pydantic_fields__", None), dict):
        nothing = sys.modules["pydantic_core"].PydanticUndefined
        return [
            Field(name, _default(f.default, f.default_factory or nothing, nothing), f.alias)
            for name, f in model.items()
        ]
    return []


def is_frozen(cls: Any) -> bool:
    return bool(
        issubclass(cls, tuple)
        or getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
        or getattr(getattr(cls, "__struct_config__", None), "frozen", False)
        or getattr(cls.__setattr__, "__name__", "") == "_frozen_setattrs"
        or (hasattr(cls, "__pydantic_fields__") and cls.model_config.get("frozen"))
    )


def _wrapped(default: Any, nothing: Any) -> Any:
    if type(default).__name__ == "Factory":
        return _default(nothing, default.factory, nothing)
    return _default(default, nothing, nothing)


def _default(value: Any, factory: Any, nothing: Any) -> Any:
    if factory is nothing:
        return NO_DEFAULT if value is nothing else value
    # Only a factory that names nothing is sure to give the same value each time.
    code = getattr(factory, "__code__", None)
    pure = code and not (code.co_names or code.co_freevars or code.co_argcount)
    return factory() if pure or factory in (dict, frozenset, list, set, tuple) else MADE
