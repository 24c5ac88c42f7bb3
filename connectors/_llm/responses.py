"""OpenAI's Responses protocol. Each preset takes a `PriceFile.table`."""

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

BODY = schemas.open_object(
    ["model"],
    model=schemas.MODEL,
    input={"type": ["string", "array"], "description": "A text, or a list of messages and items."},
    instructions={"type": ["string", "null"]},
    max_output_tokens=schemas.optional_count(
        "The most tokens in the answer. The default is the model's own, or what the budget can pay."
    ),
    tools=schemas.optional_objects("Functions, and the vendor's own tools."),
    max_tool_calls=schemas.optional_count(
        "The most uses of the vendor's tools. The default is 10."
    ),
    previous_response_id=schemas.OPTIONAL_TEXT,
    reasoning=schemas.OPTIONAL_OBJECT,
    service_tier=schemas.OPTIONAL_TEXT,
    prompt_cache_options=schemas.OPTIONAL_OBJECT,
    access_programs=schemas.OPTIONAL_OBJECT,
    stream=schemas.OPTIONAL_FLAG,
)


@helper
def all_tools(body: Json) -> list[dict[str, Json]]:
    """Return the request's tools, with those that its input adds and those in namespaces."""
    holders = [body, *objects_in(body.get("input"))]
    return nested(holders, ["tools", "add", "replace", "definition"])


@helper
def hosted_tool(tool: Json) -> str | None:
    """Return which of the vendor's tools this is, "" if the caller runs it, or None if unknown."""
    kind = str(tool.get("type") or "function")
    if kind == "shell":
        is_hosted = any(part.get("type") != "local" for part in objects_in(tool.get("environment")))
        return "container" if is_hosted else ""
    if kind.startswith("web_search"):
        return "web-search"
    own = ("function", "custom", "namespace", "apply_patch", "local_shell", "computer")
    if kind in own or kind == "computer_use_preview" or tool.get("execution") == "client":
        return ""
    return {
        "code_interpreter": "container",
        "file_search": "file-search",
        "mcp": "mcp",
        "programmatic_tool_calling": "program",
        "tool_search": "tool-search",
    }.get(kind)


@helper
def most_tool_calls(body: Json, hosted: set[str | None]) -> int:
    """Return the cap on the uses of the tools that cost money or fetch text, or 0 with none."""
    if hosted.isdisjoint(["container", "file-search", "mcp", "web-search"]):
        return 0
    return int(body.get("max_tool_calls") or 10)


@helper
def container_unit(tools: list[dict[str, Json]]) -> str:
    """Return the unit of a container, whose price depends on its memory."""
    limits = [part.get("memory_limit") for part in nested(tools, ["container", "environment"])]
    larger = [limit for limit in limits if limit not in (None, "1g")]
    return f"container-session-{larger[0]}" if larger else "container-session"


def check(data: Call, utils: Utils) -> str | None:
    """Refuse a request whose cost cannot be bounded or metered."""
    body = data.input.body
    if body.get("background") and not body.get("stream"):
        return "background needs stream: otherwise the reply has no usage to meter."
    if body.get("background_options"):
        return "background_options has no known price."
    if any(level != "standard" for level in (body.get("access_programs") or {}).values()):
        return "access_programs has no known price, other than `standard`."
    for tool in all_tools(body):
        if tool.get("type") == "image_generation":
            return "The tool image_generation cannot be metered: replies may leave its usage out."
        if hosted_tool(tool) is None:
            return f"A tool of the type {tool['type']!r} has no known price."
    return None


@preset
def to_request(table: str) -> ToRequestHook:
    """Send the caps on the answer and on the vendor's tools."""

    def hook(data: Call, utils: Utils) -> RunInput:
        body = data.input.body
        cap = body.get("max_output_tokens") or find_model(table, body["model"])["max_output"]
        uses = most_tool_calls(body, {hosted_tool(tool) for tool in all_tools(body)})
        caps = {"max_output_tokens": cap} | ({"max_tool_calls": uses} if uses else {})
        return RunInput(body=body | caps)

    return hook


@helper
def is_loaded_by_id(item: Json) -> bool:
    """Whether the vendor fills an input item in from what it has stored."""
    kind = item.get("type")
    if kind in ("reasoning", "compaction"):
        return not item.get("encrypted_content")
    if kind is None:
        return "role" not in item
    return kind in (
        "item_reference",
        "web_search_call",
        "file_search_call",
        "image_generation_call",
    )


@helper
def named_objects(body: Json, tools: list[Json], parts: list[Json]) -> list[tuple[str, Json]]:
    """Return each stored object that a request names, after its field."""
    items = objects_in(body.get("input"))
    conversation = body.get("conversation")
    settings = tools + nested(tools, ["container", "environment", "skills"])
    holders = items + parts + settings + nested(items, ["environment"])
    single = ("file_id", "container_id", "tunnel_id", "skill_id", "approval_request_id")
    return [
        *account_objects(body),
        ("previous_response_id", body.get("previous_response_id")),
        (
            "conversation",
            conversation.get("id") if isinstance(conversation, dict) else conversation,
        ),
        *[("prompt.id", prompt.get("id")) for prompt in objects_in(body.get("prompt"))],
        *[("input.id", item.get("id")) for item in items if is_loaded_by_id(item)],
        *[(key, holder[key]) for key in single for holder in holders if key in holder],
        *[("container", t["container"]) for t in tools if isinstance(t.get("container"), str)],
        *[
            (key, name)
            for key in ("vector_store_ids", "file_ids")
            for holder in settings
            for name in (holder[key] if isinstance(holder.get(key), list) else [holder.get(key)])
        ],
    ]


@preset
def estimate(table: str) -> EstimateHook:
    """Make the hook that bounds a response, for the models in `table`."""

    def hook(data: Estimate, utils: Utils) -> Usage:
        body = data.input.body
        model = openai_model(table, body["model"])
        tools = all_tools(body)
        hosted = {hosted_tool(tool) for tool in tools}
        parts = nested(objects_in(body.get("input")), ["content", "output"])
        names = named_objects(body, tools, parts)

        images = [p for p in parts if p.get("type") in ("input_image", "computer_screenshot")]
        # The vendor adds instructions of its own, above all for its tools.
        prompt = utils.json.size(body) + 500 + 1500 * len({str(t.get("type")) for t in tools})
        if images:
            prompt = prompt - utils.json.size(images) + 50_000 * len(images)
        loads = any(name for field, name in names if field != "model")
        is_unseen = (loads and data.stored_tokens is None) or any(
            part.get("type") in ("input_file", "input_video") for part in parts
        )
        prompt = within_window(model, prompt + (data.stored_tokens or 0), is_unseen=is_unseen)

        # What follows is an allowance. Nothing bounds what a tool brings in.
        uses = most_tool_calls(body, hosted)
        if (body.get("reasoning") or {}).get("mode") not in (None, "standard"):
            prompt = 4 * (prompt + 500)  # several attempts read it
        elif hosted - {""} or body.get("context_management"):
            prompt = 2 * prompt
        prompt = prompt + 15_000 * uses

        answer = int(body.get("max_output_tokens") or model["max_output"])
        kinds = possible_kinds(body)
        if any(part.get("type") == "input_audio" for part in parts):
            kinds = [*kinds, "audio-input-token"]
        units = held_units(model, possible_tiers(body.get("service_tier")), prompt, answer, kinds)
        searches = [kind for kind in ("web-search", "file-search") if kind in hosted]
        units = units | {f"{model['id']}/{kind}": uses for kind in searches}
        if "container" in hosted:
            units = units | {container_unit(tools): 1}
        cap = None if body.get("max_output_tokens") else output_cap(model, "max_output_tokens")
        return hold(units, names, cap)

    return hook


@helper
def tool_units(model: Model, body: Json, reply: Json) -> Units:
    """Count the uses of the vendor's tools, which are no part of `usage`."""
    items = objects_in(reply.get("output"))
    meter = (reply.get("tool_usage") or {}).get("web_search")
    actions = [item.get("action") or {} for item in items if item.get("type") == "web_search_call"]
    searches = sum(1 for action in actions if action.get("type", "search") == "search")
    holders = items + nested(items, ["environment"])
    containers = {holder["container_id"] for holder in holders if holder.get("container_id")}
    # One that the request goes on with has been paid for.
    earlier = [*objects_in(body.get("input")), *nested(all_tools(body), ["environment"])]
    reused = [holder.get("container_id") for holder in earlier]
    reused = reused + [tool.get("container") for tool in all_tools(body)]
    units = {
        f"{model['id']}/web-search": count(meter, "num_requests") if meter else searches,
        f"{model['id']}/file-search": sum(1 for i in items if i.get("type") == "file_search_call"),
        container_unit(all_tools(body)): sum(1 for name in containers if name not in reused),
    }
    return {unit: uses for unit, uses in units.items() if uses}


@helper
def stored_objects(body: Json, reply: Json, prompt: int, output: int) -> dict[str, int]:
    """Return what a later request may name, each with the most tokens that it would add."""
    items = objects_in(reply.get("output"))
    is_stored = body.get("store") is not False
    kept = [item for item in items if is_stored or is_loaded_by_id(item)]
    holders = items + nested(items, ["environment"])
    # A tool's result is counted in the prompt, and the model's own items in the output.
    sizes = {
        item["id"]: output if item.get("type") in ("message", "reasoning") else prompt + output
        for item in kept
        if item.get("id")
    }
    sizes = sizes | {holder["container_id"]: 0 for holder in holders if holder.get("container_id")}
    return sizes | ({reply["id"]: prompt + output} if is_stored and reply.get("id") else {})


@preset
def consolidate(table: str) -> ConsolidateHook:
    """Make the hook that reads a response's usage, for the models in `table`."""

    def hook(data: Envelope, utils: Utils) -> Settled:
        body = data.input.body
        reply = data.output
        model = openai_model(table, body["model"])
        used = utils.json.get(reply, "$.usage")
        prompt = int(utils.json.num(used, "$.input_tokens"))
        output = int(utils.json.num(used, "$.output_tokens"))
        tokens = tokens_by_kind(
            prompt, used.get("input_tokens_details"), output, used.get("output_tokens_details")
        )
        units = used_units(model, billed_tier(model, body, reply), tokens)
        units = units | tool_units(model, body, reply)
        stored = stored_objects(body, reply, prompt, output)
        usage = Usage(units, evidence={"storesObjects": stored} if stored else None)
        return Settled(usage, utils.json.omit(reply, ["usage", "tool_usage"]))

    return hook


def fold(data: StreamEvent, utils: Utils) -> Folded:
    """Keep the response of the closing event, which alone has the usage and the true tier."""
    event = data.payload if isinstance(data.payload, dict) else {}
    closing = ("response.completed", "response.incomplete", "response.failed")
    if event.get("type") in closing and event["response"].get("usage"):
        return Folded(event["response"], final=True)
    return Folded(data.state)


STREAM = Stream(fold=fold, contains=['"input_tokens"'])
