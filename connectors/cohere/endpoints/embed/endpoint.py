from ferrule.core import (
    ConsolidateHook,
    Endpoint,
    Envelope,
    Estimate,
    EstimateHook,
    Info,
    Input,
    Metering,
    Request,
    Settled,
    Usage,
    Utils,
    preset,
)

from ...._llm import schemas
from ...._llm.tokens import find_model
from ...._shared.schemas import TEXT, TEXTS, WHOLE, choice, closed, list_of, whole
from ...billing import EMBEDDING

MODELS = EMBEDDING.table()
BODY = closed(
    ["model", "input_type", "texts"],
    model=schemas.MODEL,
    texts=list_of(TEXT, 96),
    input_type=choice("search_document", "search_query", "classification", "clustering"),
    embedding_types=TEXTS,
    output_dimension=whole(1),
    max_tokens=whole(1),
    truncate=choice("NONE", "START", "END"),
    priority=WHOLE,
)


@preset
def estimate(table: str) -> EstimateHook:
    """Make the estimate, from the size of the texts."""

    def hook(data: Estimate, utils: Utils) -> Usage:
        body = data.input.body
        model = find_model(table, body["model"])
        return Usage({f"{model['id']}/input-token": utils.json.size(body["texts"])})

    return hook


@preset
def consolidate(table: str) -> ConsolidateHook:
    """Make the meter, which reads the tokens that Cohere billed."""

    def hook(data: Envelope, utils: Utils) -> Settled:
        reply = data.output
        model = find_model(table, data.input.body["model"])
        tokens = utils.json.num(reply, "$.meta.billed_units.input_tokens")
        return Settled(Usage({f"{model['id']}/input-token": tokens}))

    return hook


endpoint = Endpoint(
    effect="read",
    meta=Info(
        display_name="Cohere embeddings",
        summary="Turn texts in many languages into vectors, for search by meaning.",
        notes=[
            "Images are refused, because they have a rate of their own.",
        ],
    ),
    request=Request(path="/embed", timeout_ms=60_000),
    input=Input(body=BODY),
    usage=Metering(
        consolidate=consolidate(MODELS), estimate=estimate(MODELS), prices=EMBEDDING.prices()
    ),
)
