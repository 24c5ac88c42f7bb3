"""The implementation of `utils.json`."""

import builtins
import functools
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, TypeAlias

from ferrule.core import Json, jsonvalue
from ferrule.core.jsonpath import PathError, steps

#: Chosen parts of a value: a step leads to more steps, or to None for all that is below it.
_Selection: TypeAlias = dict[str | int, "_Selection | None"]

_ABSENT: Any = object()
_ARRAYS = (list, tuple)
_NUMBERS = (int, float, Decimal)
_KINDS = {dict: "an object", list: "an array", str: "a string", bool: "a boolean"}


@functools.lru_cache(maxsize=1024)
def _decimal(number: float) -> Decimal:
    """Convert a float by its shortest digits, which are those that the vendor wrote."""
    return Decimal(repr(number + 0.0))  # -0.0 and 0.0 are one key, so they give one answer


def _kind(value: Json) -> str:
    if type(value) in _NUMBERS:
        return "a number"
    return "null" if value is None else _KINDS.get(type(value), type(value).__name__)


def _read(value: Json, path: str, kinds: tuple[type, ...] | None, optional: bool) -> Any:
    """Return the value at `path`, which must be of one of `kinds` if any are given."""
    for step in steps(path):
        if type(value) is dict and type(step) is str:
            value = value.get(step, _ABSENT)
        elif type(value) in _ARRAYS and type(step) is int:
            value = value[step] if step < len(value) else _ABSENT
        elif value is None or value is _ABSENT:
            value = _ABSENT
        else:
            raise PathError(f"{path} looks for {step!r} in {_kind(value)}")
    if value is _ABSENT:
        if optional:
            return None
        raise PathError(f"{path} is absent")
    if kinds is None or type(value) in kinds or (optional and value is None):
        return value
    raise PathError(f"{path} is {_kind(value)}, not {_KINDS.get(kinds[0], 'a number')}")


@functools.lru_cache(maxsize=4096)
def _parse_selection(keys: tuple[str, ...]) -> _Selection:
    selection: _Selection = {}
    for key in keys:
        is_path = key.startswith(("$.", "$["))
        *parents, last = steps(key) if is_path else (key,)
        place: _Selection | None = selection
        for step in parents:
            place = None if place is None else place.setdefault(step, {})
        if place is not None:
            place[last] = None
    return selection


def _select(keys: Sequence[str]) -> _Selection:
    if isinstance(keys, str):
        raise PathError(f"give a list of keys, as in [{keys!r}]")
    return _parse_selection(tuple(keys))


def _omit(value: Json, selection: _Selection) -> Json:
    if isinstance(value, list):
        return list(_omit(dict(enumerate(value)), selection).values())
    if not isinstance(value, dict):
        return value
    kept = dict(value)
    for step, below in selection.items():
        if below is None:
            kept.pop(step, None)
        elif step in kept:
            kept[step] = _omit(kept[step], below)
    return kept


def _pick(value: Json, selection: _Selection) -> Json:
    if isinstance(value, list):
        picked = _pick(dict(enumerate(value)), selection)
        return _ABSENT if picked is _ABSENT else [picked[index] for index in sorted(picked)]
    if not isinstance(value, dict):
        return _ABSENT
    parts = (
        (step, value[step] if below is None else _pick(value[step], below))
        for step, below in selection.items()
        if step in value
    )
    return {step: part for step, part in parts if part is not _ABSENT} or _ABSENT


class JsonReader:
    """Implements `ferrule.core.JsonUtil`, which documents each method."""

    def get(self, value: Json, path: builtins.str) -> Json:
        return _read(value, path, None, optional=False)

    def optional_get(self, value: Json, path: builtins.str) -> Json:
        return _read(value, path, None, optional=True)

    def num(self, value: Json, path: builtins.str) -> int | Decimal:
        result = _read(value, path, _NUMBERS, optional=False)
        return _decimal(result) if type(result) is float else result

    def optional_num(self, value: Json, path: builtins.str) -> int | Decimal | None:
        result = _read(value, path, _NUMBERS, optional=True)
        return _decimal(result) if type(result) is float else result

    def len(self, value: Json, path: builtins.str) -> int:
        return len(_read(value, path, _ARRAYS, optional=False))

    def optional_len(self, value: Json, path: builtins.str) -> int | None:
        result = _read(value, path, _ARRAYS, optional=True)
        return None if result is None else len(result)

    def str(self, value: Json, path: builtins.str) -> builtins.str:
        result: builtins.str = _read(value, path, (str,), optional=False)
        return result

    def optional_str(self, value: Json, path: builtins.str) -> builtins.str | None:
        result: builtins.str | None = _read(value, path, (str,), optional=True)
        return result

    def size(self, value: Json) -> int:
        return len(jsonvalue.encode(value))

    def omit(self, value: Json, keys: Sequence[builtins.str]) -> Json:
        return _omit(value, _select(keys))

    def pick(self, value: Json, keys: Sequence[builtins.str]) -> Json:
        picked = _pick(value, _select(keys))
        if picked is _ABSENT:
            return {} if isinstance(value, dict) else value
        return picked

    def merge(self, value: Json, fields: Mapping[builtins.str, Json]) -> Json:
        if not isinstance(value, dict):
            return value
        merged = dict(value)
        for key, new in fields.items():
            both_objects = isinstance(new, dict) and isinstance(merged.get(key), dict)
            merged[key] = self.merge(merged[key], new) if both_objects else new
        return merged
