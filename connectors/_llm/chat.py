"""The chat completions protocol, which OpenAI defined and many vendors speak.

Each preset takes a `PriceFile.table`.
"""

from ferrule.core import (
    Call,
    ConsolidateHook,
    Envelope,
    Estimate,
    EstimateHook,
    Folded,
    Json,
    RunInput,
    Settled,
    Stream,
    StreamEvent,
    ToRequestHook,
    Usage,
    Utils,
    helper,
    preset,
)

from . import schemas
from .openai_usage import (
    account_objects,
    billed_tier,
    openai_model,
    possible_kinds,
    possible_tiers,
    tokens_by_kind,
)
from .tokens import (
    Model,
    count,
    find_model,
    held_units,
    hold,
    nested,
    objects_in,
    output_cap,
    used_units,
    within_window,
)

_CAP = "The most tokens in each answer. The default is the model's own, or what the budget can pay."

BODY = schemas.open_object(
    ["model", "messages"],
    model=schemas.MODEL,
    messages={
        "type": "array",
        "minItems": 1,
        "items": {"type": "object"},
        "description": "Each has a `role` and a `content`, which is text or a list of parts.",
    },
    max_completion_tokens=schemas.optional_count(_CAP),
    max_tokens=schemas.optional_count("An older name for max_completion_tokens."),
    n=schemas.optional_count("How many answers to give.") | {"maximum": 128},
    tools=schemas.optional_objects("The functions that the model may call."),
    modalities={"type": ["array", "null"]},
    service_tier=schemas.OPTIONAL_TEXT,
    prompt_cache_options=schemas.OPTIONAL_OBJECT,
    store=schemas.OPTIONAL_FLAG | {"description": "Let the vendor keep the exchange."},
    stream=schemas.OPTIONAL_FLAG,
    stream_options=schemas.OPTIONAL_OBJECT,
)


@helper
def refusal(body: Json) -> str | None:
    """Say why a request cannot be bounded, if it cannot."""
    if body.get("max_tokens") and body.get("max_completion_tokens"):
        return "Give max_completion_tokens or max_tokens, not both."
    if "n_predict" in body or "best_of" in body:  # on llama.cpp and vLLM they override the cap
        return "n_predict and best_of cannot be bounded: use max_tokens and n."
    for tool in body.get("tools") or ():
        if tool.get("type") not in (None, "function", "custom"):
            return f"A tool of the type {tool['type']!r} has no known price."
    return None


def check(data: Call, utils: Utils) -> str | None:
    """Refuse a request whose cost cannot be bounded or metered."""
    return refusal(data.input.body)


@helper
def given_cap(body: Json) -> int:
    """Return the caller's cap on output tokens, or 0 if there is none."""
    return int(body.get("max_completion_tokens") or body.get("max_tokens") or 0)


@helper
def searches(model: Model, body: Json) -> bool:
    """Whether the vendor charges for a search, as its search models always do."""
    is_search_model = model["is_vendors"] and "-search-" in body["model"]
    return is_search_model or body.get("web_search_options") is not None


@helper
def prompt_size(body: Json, parts: list[Json], utils: Utils) -> int:
    """Bound the tokens of a request's text, and of the images among its messages' `parts`."""
    images = [part for part in parts if part.get("type") == "image_url"]
    # gpt-4o-mini counts the most for an image, 48,169. The 500 is for a model's own template.
    size = utils.json.size(body) + 500
    return size - utils.json.size(images) + 50_000 * len(images) if images else size


@preset
def to_request(table: str) -> ToRequestHook:
    """Send the cap, ask for a stream's usage, and opt out of logging every tenant's prompts.

    OpenAI's newer models refuse `max_tokens`. Some compatible servers know no other cap, and
    refuse `store`.
    """

    def hook(data: Call, utils: Utils) -> RunInput:
        body = data.input.body
        model = find_model(table, body["model"])
        cap = given_cap(body) or model["max_output"]
        if body.get("stream"):
            options = (body.get("stream_options") or {}) | {"include_usage": True}
            body = body | {"stream_options": options}
        if not model["is_vendors"] or model["id"].startswith("gpt-oss"):
            return RunInput(body=body | {"max_completion_tokens": cap, "max_tokens": cap})
        fields = {"max_completion_tokens": cap, "store": bool(body.get("store"))}
        # OpenAI refuses a cap that does not fit beside the prompt. With none, it stops at its own.
        window = model["context_window"]
        if not given_cap(body) and window <= 200_000:  # a larger window has room for both
            prompt = prompt_size(body, nested(body["messages"], ["content"]), utils)
            fields = fields if prompt + cap <= window else {"store": fields["store"]}
        return RunInput(body={key: body[key] for key in body if key != "max_tokens"} | fields)

    return hook


@preset
def estimate(table: str) -> EstimateHook:
    """Make the hook that bounds a chat completion, for the models in `table`."""

    def hook(data: Estimate, utils: Utils) -> Usage:
        body = data.input.body
        model = openai_model(table, body["model"])
        parts = nested(body["messages"], ["content"])
        files = nested(parts, ["file"])
        earlier_audio = nested(body["messages"], ["audio"])
        prompt = prompt_size(body, parts, utils)
        is_unseen = bool(files) or (bool(earlier_audio) and data.stored_tokens is None)
        prompt = within_window(model, prompt + (data.stored_tokens or 0), is_unseen=is_unseen)

        answer = given_cap(body) or model["max_output"]
        if body.get("prediction"):  # what is predicted wrongly is billed as output too
            answer = answer + utils.json.size(body["prediction"])
        kinds = possible_kinds(body)
        if earlier_audio or any(part.get("type") == "input_audio" for part in parts):
            kinds = [*kinds, "audio-input-token"]
        if "audio" in (body.get("modalities") or ()):
            kinds = [*kinds, "audio-output-token"]
        tiers = possible_tiers(body.get("service_tier"))
        units = held_units(model, tiers, prompt, answer * int(body.get("n") or 1), kinds)
        if searches(model, body):
            units = units | {f"{model['id']}/search-call": 1}

        names = [
            *account_objects(body),
            *[("file_id", file.get("file_id")) for file in files],
            *[("audio.id", audio.get("id")) for audio in earlier_audio],
        ]
        cap = None if given_cap(body) else output_cap(model, "max_completion_tokens")
        return hold(units, names, cap)

    return hook


@preset
def consolidate(table: str) -> ConsolidateHook:
    """Make the hook that reads a chat completion's usage, for the models in `table`."""

    def hook(data: Envelope, utils: Utils) -> Settled:
        body = data.input.body
        reply = data.output
        model = openai_model(table, body["model"])
        used = utils.json.get(reply, "$.usage")
        prompt = int(utils.json.num(used, "$.prompt_tokens"))
        # Some compatible servers bill reasoning as output, but count it only in the total.
        output = int(utils.json.num(used, "$.completion_tokens"))
        output = max(output, count(used, "total_tokens") - prompt)
        tokens = tokens_by_kind(
            prompt, used.get("prompt_tokens_details"), output, used.get("completion_tokens_details")
        )
        units = used_units(model, billed_tier(model, body, reply), tokens)
        if searches(model, body):
            units = units | {f"{model['id']}/search-call": 1}
        evidence = None
        if tokens["audio-output-token"]:
            parts = nested(objects_in(reply.get("choices")), ["message", "audio"])
            evidence = {"storesObjects": {part["id"]: output for part in parts if "id" in part}}
        return Settled(Usage(units, evidence=evidence), utils.json.omit(reply, ["usage"]))

    return hook


def fold(data: StreamEvent, utils: Utils) -> Folded:
    """Keep the last chunk with usage. Some servers send a running count with every chunk."""
    chunk = data.payload
    if not isinstance(chunk, dict) or not chunk.get("usage"):
        return Folded(data.state, final=chunk == "[DONE]" and data.state is not None)
    is_usage_alone = not chunk.get("choices")
    was_asked_for = (data.input.body.get("stream_options") or {}).get("include_usage")
    return Folded(chunk, final=is_usage_alone, hide=is_usage_alone and not was_asked_for)


STREAM = Stream(fold=fold, contains=['"prompt_tokens"', "[DONE]"])
