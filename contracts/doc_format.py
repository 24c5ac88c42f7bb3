"""The JSON of a sealed unit. A change to it takes a minor release of the engine."""

import json

import msgspec

from ferrule.core import DOC_FORMAT_SINCE, SealedResource, SealedUnit, SealedWebhook

_PARTS = msgspec.json.schema_components([SealedUnit, SealedResource, SealedWebhook])[1]

KEYS = {
    f"{name}.{key}{'' if key in part['required'] else '?'}": json.dumps(schema, sort_keys=True)
    for name, part in _PARTS.items()
    for key, schema in part["properties"].items()
}

__all__ = ["DOC_FORMAT_SINCE", "KEYS"]
