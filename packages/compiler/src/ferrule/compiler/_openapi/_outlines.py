"""What a converted schema says of a value, seen through its references and its unions."""

import functools
import itertools
from collections.abc import Mapping

from ferrule.core import Json, jsonvalue

_ANY = frozenset({"null", "boolean", "object", "array", "number", "string"})
_KINDS = {bool: "boolean", dict: "object", list: "array", str: "string", type(None): "null"}


class Outline:
    """Of a value that fits any of `schemas`. With no schemas, it is false."""

    def __init__(self, schemas: list[Json], shared: Mapping[str, Json]) -> None:
        self.schemas = schemas
        self._shared = shared

    def __bool__(self) -> bool:
        return bool(self.schemas)

    def _through(self, *keywords: str) -> list[dict[str, Json]]:
        found, pending = {}, list(self.schemas)
        for part in pending:  # it grows as it is read
            if isinstance(part, dict) and id(part) not in found:
                found[id(part)] = part
                if "$ref" in part:
                    pending.append(self._shared.get(part["$ref"].removeprefix("#/$defs/")))
                pending += (arm for keyword in keywords for arm in part.get(keyword, ()))
        return list(found.values())

    @functools.cached_property
    def parts(self) -> list[dict[str, Json]]:
        """The schemas that may apply."""
        return self._through("allOf", "anyOf", "oneOf")

    @functools.cached_property
    def always(self) -> list[dict[str, Json]]:
        """Those that do apply, where this is the outline of a single schema."""
        return self._through("allOf")

    def _of(self, schemas: list[Json]) -> "Outline":
        return Outline(schemas, self._shared)

    def stated(self, keyword: str) -> Json:
        return next((part[keyword] for part in self.parts if keyword in part), None)

    @functools.cached_property
    def types(self) -> set[str]:
        """Those that it names or implies, apart from null."""
        found = {kind for part in self.parts for kind in _types(part)}
        for keyword, kind in (("properties", "object"), ("items", "array")):
            if any(keyword in part and "type" not in part for part in self.parts):
                found.add(kind)
        return found - {"null"}

    @functools.cached_property
    def fields(self) -> dict[str, "Outline"]:
        found: dict[str, list[Json]] = {}
        for part in self.parts:
            for name, schema in part.get("properties", {}).items():
                found.setdefault(name, []).append(schema)
        return {name: self._of(schemas) for name, schemas in found.items()}

    @property
    def items(self) -> "Outline":
        return self._of([part["items"] for part in self.parts if "items" in part])

    @functools.cached_property
    def required(self) -> set[str]:
        return {name for part in self.always for name in part.get("required", ())}

    @functools.cached_property
    def values(self) -> list[Json] | None:
        """All that it can be, if it lists them."""
        for part in self.always:
            if "const" in part or "enum" in part:
                return [part["const"]] if "const" in part else list(part["enum"])
        return None

    def are_disjoint(self) -> bool:
        """Whether types or tags show that no value fits two of the schemas."""
        marks = [self._of([schema])._marks() for schema in self.schemas]
        return all(
            kinds.isdisjoint(other_kinds)
            or any(
                tags[name].isdisjoint(other_tags[name])
                for name in tags.keys() & other_tags.keys()
                if name is None or name in required | other_required
            )
            for (kinds, tags, required), (other_kinds, other_tags, other_required) in (
                itertools.combinations(marks, 2)
            )
        )

    def _marks(self) -> tuple[frozenset[str], dict[str | None, set[bytes]], set[str]]:
        """Its possible types, its own values and its fields', and its required fields."""
        kinds = _ANY
        listed: dict[str | None, Outline] = {None: self}
        for part in self.always:
            if "type" in part:
                kinds &= {"number" if kind == "integer" else kind for kind in _types(part)}
            listed |= {name: self._of([one]) for name, one in part.get("properties", {}).items()}
        if self.values is not None:
            kinds &= {_KINDS.get(type(value), "number") for value in self.values}
        tags = {
            n: set(map(jsonvalue.encode, one.values)) for n, one in listed.items() if one.values
        }
        return kinds, tags, self.required


def _types(part: dict[str, Json]) -> list[str]:
    kinds = part.get("type", [])
    return [kinds] if isinstance(kinds, str) else list(kinds)
