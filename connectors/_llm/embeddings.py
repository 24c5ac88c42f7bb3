"""OpenAI's protocol for embeddings. Each preset takes a `PriceFile.table`."""

from ferrule.core import (
    ConsolidateHook,
    Envelope,
    Estimate,
    EstimateHook,
    Settled,
    Usage,
    Utils,
    preset,
)

from . import schemas
from .tokens import find_model

_TEXT = {"type": "string", "minLength": 1}
_TOKENS = {"type": "array", "minItems": 1, "items": {"type": "integer", "minimum": 0}}
_BATCH = {"type": "array", "minItems": 1, "maxItems": 2048}

BODY = schemas.open_object(
    ["model", "input"],
    model=schemas.MODEL,
    input={
        "description": "A text or an array of tokens, or an array of either.",
        "anyOf": [_TEXT, _TOKENS, _BATCH | {"items": _TEXT}, _BATCH | {"items": _TOKENS}],
    },
    dimensions=schemas.optional_count("How many numbers each vector has."),
    encoding_format={"enum": ["float", "base64", None]},
)


@preset
def estimate(table: str) -> EstimateHook:
    """Make the hook that bounds an embedding, for the models in `table`."""

    def hook(data: Estimate, utils: Utils) -> Usage:
        body = data.input.body
        model = find_model(table, body["model"])
        return Usage({f"{model['id']}/input-token": utils.json.size(body["input"])})

    return hook


@preset
def consolidate(table: str) -> ConsolidateHook:
    """Make the hook that reads an embedding's usage, for the models in `table`."""

    def hook(data: Envelope, utils: Utils) -> Settled:
        model = find_model(table, data.input.body["model"])
        tokens = utils.json.num(data.output, "$.usage.prompt_tokens")
        usage = Usage({f"{model['id']}/input-token": tokens})
        return Settled(usage, utils.json.omit(data.output, ["usage"]))

    return hook
