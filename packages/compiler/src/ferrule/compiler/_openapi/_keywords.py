"""The keywords of one schema that hold no other schema, in the spelling of draft 2020-12."""

import contextlib
import functools
from collections.abc import Callable

from ferrule.core import Json, jsonvalue
from ferrule.core.schema import Schema, SchemaError

#: Told why a constraint is dropped.
Drop = Callable[[str], None]

NOTES = frozenset(
    {"title", "description", "format", "deprecated", "readOnly", "writeOnly", "x-default"}
    | {"examples", "contentEncoding", "contentMediaType"}
)
_NUMBERS = frozenset(
    {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength"}
    | {"maxLength", "minItems", "maxItems", "minProperties", "maxProperties"}
)
_RULES = _NUMBERS | {"type", "enum", "const", "pattern", "required", "uniqueItems"}
_RULES |= {"dependentRequired"}
# They constrain nothing, and mean nothing away from the document.
_PASSED_OVER = frozenset(
    {"$anchor", "$comment", "$defs", "$dynamicAnchor", "$id", "$recursiveAnchor", "$schema", "id"}
    | {"$vocabulary", "contentSchema", "definitions", "discriminator", "externalDocs", "xml"}
)


def modernised(schema: dict[str, Json]) -> dict[str, Json]:
    """With the values of OpenAPI 3.0 and of older drafts respelled. Subschemas stay in place."""
    out = {key: value for key, value in schema.items() if key not in _PASSED_OVER}
    out = {key: value for key, value in out.items() if not key.startswith("x-")}
    if schema.get("x-nullable") is True:
        out["nullable"] = True
    if "default" in out:  # filled in and sent, it would overwrite what a PATCH leaves out
        out["x-default"] = out.pop("default")
    if (example := out.pop("example", None)) is not None:
        out.setdefault("examples", [example])
    for key in _NUMBERS & out.keys():
        if isinstance(out[key], str):
            with contextlib.suppress(ValueError):
                out[key] = jsonvalue.decode(out[key].encode())
    for bound, flag in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(out.get(flag), bool) and out.pop(flag) and bound in out:
            out[flag] = out.pop(bound)
    if out.get("type") == "file":
        out |= {"type": "string", "format": "binary"}
    if isinstance(kinds := out.get("type"), list):  # YAML reads a bare null as no value
        out["type"] = list(dict.fromkeys("null" if k is None else str(k) for k in kinds))
    if out.get("required") is False or out.get("required") == []:
        del out["required"]
    if out.get("type") == "string":  # and a bare 1 or true as no string
        for key in ("enum", "required"):
            if isinstance(out.get(key), list):
                out[key] = list(map(_as_text, out[key]))
    elif isinstance(out.get("required"), list):
        out["required"] = list(map(_as_text, out["required"]))
    return out


def _as_text(value: Json) -> Json:
    return jsonvalue.encode(value).decode() if isinstance(value, int | float) else value


def kept(keyword: str, value: Json, drop: Drop) -> dict[str, Json]:
    """The keyword, or nothing where it cannot be enforced."""
    if keyword in NOTES:
        is_wrong = keyword in ("title", "description", "format") and not isinstance(value, str)
        return {} if is_wrong or (value == "" and keyword != "x-default") else {keyword: value}
    if keyword in ("$dynamicRef", "$recursiveRef", "minContains", "maxContains"):
        drop(f"`{keyword}` cannot be enforced")
    elif keyword not in _RULES:
        drop(f"`{keyword}` is not a keyword of JSON Schema")
    elif keyword == "enum" and value == []:
        drop("`enum` is empty")
    elif reason := fault({keyword: value}):
        drop(reason)
    else:
        return {keyword: value}
    return {}


def fault(schema: Json) -> str | None:
    """Why the compiler would refuse a schema that has no references."""
    return _fault(jsonvalue.encode(schema))


@functools.lru_cache(maxsize=4096)
def _fault(text: bytes) -> str | None:
    try:
        Schema(jsonvalue.decode(text))
    except SchemaError as error:
        return error.problems[0].replace(" at # ", " ")
    return None


def or_null(schema: dict[str, Json]) -> dict[str, Json]:
    """What `nullable` is meant to say: that null passes, whatever else the schema holds."""
    if schema.keys() & {"$ref", "allOf", "oneOf", "not", "if", "const"}:
        notes = {key: value for key, value in schema.items() if key in NOTES}
        rules = {key: value for key, value in schema.items() if key not in NOTES}
        return notes | {"anyOf": [rules, {"type": "null"}]}
    out = dict(schema)
    if "type" in out:
        out["type"] = [*out["type"]] if isinstance(out["type"], list) else [out["type"]]
    for keyword, null in (("type", "null"), ("enum", None), ("anyOf", {"type": "null"})):
        if keyword in out and null not in out[keyword]:
            out[keyword] = [*out[keyword], null]
    return out
