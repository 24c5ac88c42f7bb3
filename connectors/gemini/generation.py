"""The `generateContent` protocol. Each preset takes a `PriceFile.table`.

Google takes each field in camelCase or in snake_case, and one object in place of a list.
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

from .._llm import schemas
from .._llm.tokens import (
    Model,
    Units,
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

_CAP = schemas.optional_count(
    "The most tokens in each answer. The default is the model's own, or what the budget can pay."
)
_CANDIDATES = schemas.optional_count("How many answers to give.") | {"maximum": 8}
_CONFIG = schemas.OPTIONAL_OBJECT | {
    "properties": {
        "maxOutputTokens": _CAP,
        "max_output_tokens": _CAP,
        "candidateCount": _CANDIDATES,
        "candidate_count": _CANDIDATES,
    }
}

BODY = schemas.open_object(
    ["contents"],
    contents={"type": ["array", "object"], "description": "Each has a `role` and its `parts`."},
    generationConfig=_CONFIG,
    generation_config=_CONFIG,
    tools={"type": ["array", "object", "null"]},
    serviceTier=schemas.OPTIONAL_TEXT,
    service_tier=schemas.OPTIONAL_TEXT,
)


@helper
def camel_case(name: str) -> str:
    """Return a snake_case name in camelCase."""
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


@helper
def fields(holder: Json) -> dict[str, Json]:
    """Return an object's fields that are not null, by their names in camelCase."""
    return {camel_case(key): value for key, value in (holder or {}).items() if value is not None}


@helper
def tool_names(request: Json) -> set[str]:
    """Return the kinds of tool that a request declares."""
    return {name for tool in objects_in(request.get("tools")) for name in fields(tool)}


@helper
def cap_place(body: Json) -> list[str]:
    """Return the keys under which the cap goes, as the caller has spelled them."""
    outer = "generation_config" if "generation_config" in body else "generationConfig"
    is_snake_case = "max_output_tokens" in (body.get(outer) or {})
    return [outer, "max_output_tokens" if is_snake_case else "maxOutputTokens"]


def check(data: Call, utils: Utils) -> str | None:
    """Refuse a request whose cost cannot be bounded or metered."""
    body = data.input.body
    request = fields(body)
    for holder in (body, request.get("generationConfig") or {}):
        if len({camel_case(key) for key in holder}) < len(holder):
            return "A field is given twice, in camelCase and in snake_case."
    if request.get("cacheControl"):
        return "cacheControl has no known price."
    known = {"functionDeclarations", "computerUse", "codeExecution", "urlContext", "fileSearch"}
    unknown = tool_names(request) - known - {"googleSearch", "googleSearchRetrieval"}
    if unknown:
        return f"The tool {min(unknown)} has no known price."
    return None


@preset
def to_request(table: str) -> ToRequestHook:
    """Send the cap on the answer."""

    def hook(data: Call, utils: Utils) -> RunInput:
        body = data.input.body
        outer, inner = cap_place(body)
        config = body.get(outer) or {}
        cap = config.get(inner) or find_model(table, data.input.path_params["model"])["max_output"]
        return RunInput(
            body=body | {outer: config | {inner: cap}},
            path_params=data.input.path_params,
            query_params=data.input.query_params,
        )

    return hook


@helper
def tier_prefix(service_tier: Json) -> str:
    """Return what a service tier adds to a unit's name."""
    name = str(service_tier or "standard").lower().removeprefix("service_tier_")
    return "" if name in ("standard", "unspecified") else f"{name}-"


@helper
def is_stored_file(uri: str, utils: Utils) -> bool:
    """Whether a file's address is the account's, and not one on the open web."""
    url = utils.url.parse(uri) if uri.lower().startswith(("https://", "http://")) else None
    return url is None or url.host.endswith("generativelanguage.googleapis.com")


@preset
def estimate(table: str) -> EstimateHook:
    """Make the hook that bounds a generation, for the models in `table`."""

    def hook(data: Estimate, utils: Utils) -> Usage:
        body = data.input.body
        request = fields(body)
        config = fields(request.get("generationConfig"))
        model = find_model(table, data.input.path_params["model"])
        contents = objects_in(request["contents"]) + objects_in(request.get("systemInstruction"))
        parts = nested(contents, ["parts", "functionResponse", "function_response"])
        files = [fields(file) for file in nested(parts, ["fileData", "file_data"])]
        media = [fields(blob) for blob in nested(parts, ["inlineData", "inline_data"])] + files
        images = [blob for blob in media if str(blob.get("mimeType")).startswith("image/")]
        # Text and audio that are in the request have fewer tokens than bytes.
        sized = [
            blob
            for blob in media
            if "data" in blob and str(blob.get("mimeType")).startswith(("text/", "audio/"))
        ]
        has_history = bool(request.get("cachedContent") or request.get("continuationToken"))
        is_unseen = has_history or len(media) > len(images) + len(sized)
        inline_bytes = sum(len(str(image.get("data", ""))) for image in images)
        prompt = max(utils.json.size(body) - inline_bytes, 0) + 500 + 6000 * len(images)
        prompt = within_window(model, prompt, is_unseen=is_unseen)

        # What follows is an allowance. Google takes no cap on the uses of its tools.
        hosted = tool_names(request) - {"functionDeclarations"}
        if hosted:
            prompt = 3 * prompt + 50_000
        kinds = ["cached-input-token", "image-output-token", "audio-output-token"]
        if media or has_history or hosted:
            kinds = model["kinds"]
        answer = int(config.get("maxOutputTokens") or model["max_output"])
        tier = tier_prefix(request.get("serviceTier"))
        tiers = ["", tier] if tier == "flex-" else [tier, ""]
        output = answer * int(config.get("candidateCount") or 1)
        units = held_units(model, tiers, prompt, output, [*kinds, "video-output-token"])
        if hosted & {"googleSearch", "googleSearchRetrieval"}:
            units = units | {f"{model['id']}/web-search": billed_searches(model, 10)}

        searches = nested(objects_in(request.get("tools")), ["fileSearch", "file_search"])
        stores = [fields(search).get("fileSearchStoreNames") for search in searches]
        uris = [str(file.get("fileUri")) for file in files]
        names = [
            ("cachedContent", request.get("cachedContent")),
            *[("fileUri", uri) for uri in uris if is_stored_file(uri, utils)],
            *[("fileSearchStoreNames", store) for store in stores],
        ]
        cap = None if config.get("maxOutputTokens") else output_cap(model, *cap_place(body))
        return hold(units, names, cap)

    return hook


@helper
def billed_searches(model: Model, queries: int) -> int:
    """Before Gemini 3, a prompt that was grounded counts once, however many queries it took."""
    return min(queries, 1) if model["id"].startswith(("gemini-1", "gemini-2")) else queries


@helper
def modality_count(details: Json, *modalities: str) -> int:
    """Return how many tokens are of these modalities."""
    entries = objects_in(details)
    return sum(
        count(entry, "tokenCount") for entry in entries if entry.get("modality") in modalities
    )


@helper
def tokens_by_kind(used: Json) -> Units:
    """Split the counts. Thoughts and tools' prompts are extra, and the cache is in the prompt."""
    read = objects_in(used.get("promptTokensDetails"))
    read = read + objects_in(used.get("toolUsePromptTokensDetails"))
    prompt = count(used, "promptTokenCount") + count(used, "toolUsePromptTokenCount")
    output = count(used, "candidatesTokenCount") + count(used, "thoughtsTokenCount")
    modalities = {"audio": ["AUDIO"], "image": ["IMAGE", "DOCUMENT"], "video": ["VIDEO"]}
    cached = {
        f"cached-{name}-input-token": modality_count(used.get("cacheTokensDetails"), *labels)
        for name, labels in modalities.items()
    }
    fresh = {
        f"{name}-input-token": max(
            modality_count(read, *labels) - cached[f"cached-{name}-input-token"], 0
        )
        for name, labels in modalities.items()
    }
    made = {
        f"{name}-output-token": modality_count(used.get("candidatesTokensDetails"), *labels)
        for name, labels in modalities.items()
    }
    all_cached = count(used, "cachedContentTokenCount")
    text = {
        "input-token": max(prompt - all_cached - sum(fresh.values()), 0),
        "cached-input-token": max(all_cached - sum(cached.values()), 0),
        "output-token": max(output - sum(made.values()), 0),
    }
    return text | cached | fresh | made


@helper
def with_chunk(state: Json, chunk: Json) -> Json:
    """Add a stream's chunk to those before. Keep the latest counts, endings and grounding."""
    earlier = state or {"candidates": []}
    candidates = [
        {key: value for key, value in candidate.items() if key != "content"}
        for candidate in objects_in(chunk.get("candidates"))
        if "finishReason" in candidate or candidate.get("groundingMetadata")
    ]
    has_counts = "totalTokenCount" in (chunk.get("usageMetadata") or {})
    counts = {"usageMetadata": chunk["usageMetadata"]} if has_counts else {}
    return earlier | counts | {"candidates": earlier["candidates"] + candidates}


def fold(data: StreamEvent, utils: Utils) -> Folded:
    """Add a stream's chunk to the reply so far, and say whether it was the last."""
    if not isinstance(data.payload, dict):
        return Folded(data.state)
    state = with_chunk(data.state, data.payload)
    ended = {each.get("index", 0) for each in state["candidates"] if "finishReason" in each}
    if not ended:
        return Folded(state, final="blockReason" in (data.payload.get("promptFeedback") or {}))
    config = fields(fields(data.input.body).get("generationConfig"))
    return Folded(state, final=len(ended) >= config.get("candidateCount", 1))


STREAM = Stream(fold=fold)


@preset
def consolidate(table: str) -> ConsolidateHook:
    """Make the hook that reads a generation's usage, for the models in `table`."""

    def hook(data: Envelope, utils: Utils) -> Settled:
        reply = data.output
        if isinstance(data.output, list):  # without `alt=sse`, a stream's chunks come as one array
            reply = None
            for chunk in data.output:
                reply = with_chunk(reply, chunk)
        model = find_model(table, data.input.path_params["model"])
        used = utils.json.get(reply, "$.usageMetadata")
        utils.json.num(used, "$.totalTokenCount")  # a reply without it cannot be metered
        tier = tier_prefix(used.get("serviceTier") or fields(data.input.body).get("serviceTier"))
        units = used_units(model, tier, tokens_by_kind(used))
        queries = {
            (key, query)
            for grounding in nested(objects_in(reply.get("candidates")), ["groundingMetadata"])
            for key in ("webSearchQueries", "imageSearchQueries")
            for query in grounding.get(key) or ()
            if query
        }
        if queries:
            units = units | {f"{model['id']}/web-search": billed_searches(model, len(queries))}
        if isinstance(data.output, list):
            return Settled(Usage(units))
        return Settled(Usage(units), utils.json.omit(reply, ["usageMetadata"]))

    return hook
