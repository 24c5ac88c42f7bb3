"""Valid inputs for an OpenAPI document's operations, made without any of the importer's code."""

import functools
import json
import random
import re
import string
from urllib.parse import unquote

import hypothesis
import yaml12
from openapi_schema_validator import OAS30WriteValidator, OAS31Validator

METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "query")
WORDS = ("plain", "a&b=c", "50%+1", "caf\u00e9", "x;y")
FORMATS = {
    "date": "2024-02-29",
    "date-time": "2024-02-29T10:00:00Z",
    "duration": "P1D",
    "uuid": "0b0c8a39-6f43-4d0c-9c7e-0c1f6f0e8a11",
    "email": "someone@acme.example",
    "uri": "https://acme.example/a?b=c",
    "uri-reference": "/a",
    "byte": "aGk=",
    "binary": "bytes",
}


def load(file):
    """The document as one value: other files go under `x-files`."""
    files = {}

    def read(path):
        text = path.read_text(encoding="utf-8")
        return relink(json.loads(text) if path.suffix == ".json" else yaml12.parse_yaml(text), path)

    def relink(value, path):
        if isinstance(value, list):
            return [relink(item, path) for item in value]
        if not isinstance(value, dict):
            return value
        out = {str(k): relink(v, path) for k, v in value.items() if k != "x-codeSamples"}
        for base in bases if isinstance(bases := out.pop("<<", []), list) else [bases]:
            out = base | out
        # It only annotates, but the validator takes one with no mapping to name schemas.
        if "propertyName" in out.get("discriminator", ()):
            del out["discriminator"]
        if isinstance(out.get("$ref"), str):
            address, _, pointer = out["$ref"].partition("#")
            if (target := (path.parent / address).resolve() if address else path) != file:
                key = str(target.relative_to(file.parent)).encode().hex()
                if key not in files:
                    files[key] = None
                    files[key] = read(target)
                pointer = f"/x-files/{key}{pointer}"
            out["$ref"] = f"#{pointer}"
        return out

    return read(file := file.resolve()) | {"x-files": files}


@functools.cache
def matching(pattern, least, most):
    texts = hypothesis.strategies.from_regex(
        pattern, fullmatch=True, alphabet=string.printable[:95]
    )
    settings = hypothesis.settings(phases=[hypothesis.Phase.generate], max_examples=500)
    return hypothesis.find(
        texts,
        lambda text: max(least, 1) <= len(text) <= most and not re.search(r"[/ ]|^\.", text),
        settings=settings,
        random=random.Random(0),
    )


class Sampler:
    def __init__(self, document, seed):
        self.document, self.random = document, random.Random(seed)
        is_old = document["openapi"].startswith("3.0")
        self._validator = (OAS30WriteValidator if is_old else OAS31Validator)(document)

    def follow(self, value):
        while isinstance(value, dict) and "$ref" in value:
            steps, value = unquote(value["$ref"]).split("/")[1:], self.document
            for step in steps:
                step = step.replace("~1", "/").replace("~0", "~")
                value = value[int(step) if isinstance(value, list) else step]
        return value

    def operations(self):
        """By key, each with its path's parameters among its own."""
        found = {}
        for path, item in self.document["paths"].items():
            item = self.follow(item)
            for method in (name for name in item if name in METHODS):
                operation = self.follow(item[method])
                listed = map(
                    self.follow, item.get("parameters", []) + operation.get("parameters", [])
                )
                parameters = list({(one["in"], one["name"]): one for one in listed}.values())
                found[f"{method.upper()} {path}"] = operation | {"parameters": parameters}
        return found

    def valid(self, schema, *, words=WORDS):
        """A value that the document's own schema accepts, or `LookupError`."""
        self._words = words
        for attempt in range(200):
            self._share = 0.5 / (1 + attempt % 10)
            value = self._value(schema, 0)
            if self._validator.evolve(schema=schema).is_valid(value):
                return value
        raise LookupError

    def _flat(self, schema):
        """One choice among its alternatives, with its parts merged."""
        if not isinstance(schema := self.follow(schema), dict):
            return {}
        parts = list(schema.get("allOf", ()))
        parts += (self.random.choice(schema[key]) for key in ("anyOf", "oneOf") if key in schema)
        flat = {}
        for part in (*map(self._flat, parts), schema):
            properties = flat.get("properties", {}) | part.get("properties", {})
            required = flat.get("required", []) + part.get("required", [])
            flat |= part | {"properties": properties, "required": required}
        return flat

    def _value(self, schema, depth):
        schema, pick = self._flat(schema), self.random.choice
        if "const" in schema or "enum" in schema:
            return pick(schema.get("enum") or [schema["const"]])
        kind = schema.get("type", "object" if schema.get("properties") else "string")
        match pick(kind) if isinstance(kind, list) else kind:
            case "object":
                return self._object(schema, depth)
            case "array":
                count = min(pick([1, 2]) * (depth < 6), schema.get("maxItems", 2))
                count = max(count, schema.get("minItems", 0))
                return [self._value(schema.get("items"), depth + 1) for _ in range(count)]
            case "integer" | "number":
                low = schema.get("minimum", 1)
                return min(int(low) + pick([0, 1, 7]), schema.get("maximum", 2**31))
            case "boolean":
                return pick([True, False])
            case "string":
                least, most = schema.get("minLength", 0), schema.get("maxLength", 200)
                if schema.get("format") in FORMATS:
                    return FORMATS[schema["format"]]
                if "pattern" in schema:
                    return matching(schema["pattern"], least, most)
                return pick(self._words).ljust(least, "x")[:most]
        return None

    def _object(self, schema, depth):
        properties = schema["properties"]
        names = [name for name in properties if depth < 5 and self.random.random() < self._share]
        names = dict.fromkeys(schema["required"] + (names or list(properties)[: depth < 5]))
        value = {
            name: self._value(properties.get(name), depth + 1)
            for name in names
            if not self._flat(properties.get(name)).get("readOnly")
        }
        if not properties and (rest := schema.get("additionalProperties", True)) is not False:
            value["key"] = self._value(rest, depth + 1)
        return value
