"""The Messages protocol. Each preset takes a `PriceFile.table`."""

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
    added,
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
    ["model", "messages"],
    model=schemas.MODEL,
    messages={
        "type": "array",
        "items": {"type": "object"},
        "description": "Each has a `role` and a `content`, which is text or a list of blocks.",
    },
    max_tokens=schemas.optional_count(
        "The most tokens to write. The default is the model's own, or what the budget can pay.",
        least=0,
    ),
    system={"type": ["string", "array", "null"]},
    tools=schemas.optional_objects(
        "The caller's tools, and the vendor's own.",
        type=schemas.OPTIONAL_TEXT,
        model=schemas.MODEL,
        max_uses=schemas.optional_count("The most uses of a vendor's tool. The default is 5."),
        max_tokens=schemas.optional_count("The most tokens in each answer of an advisor."),
    ),
    cache_control=schemas.OPTIONAL_OBJECT,
    speed=schemas.OPTIONAL_TEXT,
    inference_geo=schemas.OPTIONAL_TEXT,
    billing_policy=schemas.OPTIONAL_OBJECT,
    stream=schemas.OPTIONAL_FLAG,
)


@helper
def tool_family(tool: Json) -> str:
    """Return a tool's type without its date, such as `web_search`."""
    return str(tool.get("type") or "custom").rstrip("0123456789").removesuffix("_")


@helper
def runs_at_caller(family: str) -> bool:
    """Return whether the caller runs a family of tools, so that Anthropic does not."""
    toolsets = ("browser_toolset", "computer_toolset")
    return family in ("custom", "bash", "computer", "memory", "text_editor", *toolsets)


@helper
def most_uses(tool: Json) -> int:
    """Return the cap on the uses of a vendor's tool, or 0 for a tool that takes none."""
    if tool_family(tool) not in ("advisor", "web_fetch", "web_search"):
        return 0
    return int(tool.get("max_uses") or 5)


def check(data: Call, utils: Utils) -> str | None:
    """Refuse a request whose cost cannot be bounded or metered."""
    body = data.input.body
    if body.get("fallbacks"):
        return "fallbacks cannot be metered: the price of an attempt that declines is not known."
    if (body.get("billing_policy") or {}).get("bill_to") not in (None, "self"):
        return "billing_policy cannot bill another organization."
    uncapped = ("code_execution", "mcp_toolset", "tool_search_tool_bm25", "tool_search_tool_regex")
    for tool in body.get("tools") or ():
        family = tool_family(tool)
        is_known = runs_at_caller(family) or most_uses(tool) or family in uncapped
        if not is_known and tool["type"] not in uncapped:
            return f"A tool of the type {tool['type']!r} has no known price."
        if family == "advisor" and "model" not in tool:
            return "An advisor needs a model."
    additions = nested(nested(body["messages"], ["content"]), ["tool"])
    for tool in nested(additions, ["definition"]):
        if not runs_at_caller(tool_family(tool)):
            return f"A tool_addition cannot define {tool['type']!r}: list it in tools."
    return None


@preset
def to_request(table: str) -> ToRequestHook:
    """Send the caps on the answer and on the vendor's tools."""

    def hook(data: Call, utils: Utils) -> RunInput:
        body = data.input.body
        if body.get("max_tokens") is None:
            body = body | {"max_tokens": find_model(table, body["model"])["max_output"]}
        if any("type" in tool and most_uses(tool) for tool in body.get("tools") or ()):
            tools = [t | {"max_uses": most_uses(t)} if most_uses(t) else t for t in body["tools"]]
            body = body | {"tools": tools}
        return RunInput(body=body, query_params=data.input.query_params, headers=data.input.headers)

    return hook


@helper
def named_objects(body: Json, blocks: list[Json]) -> list[tuple[str, Json]]:
    """Return each stored object that a request names, after its field."""
    container = body.get("container")
    skills = nested(objects_in(container), ["skills"])
    return [
        ("container", container.get("id") if isinstance(container, dict) else container),
        *[("skill_id", s.get("skill_id")) for s in skills if s.get("type") != "anthropic"],
        *[("file_id", block["file_id"]) for block in blocks if "file_id" in block],
        *[
            (f"{key}.previous_message_id", holder.get("previous_message_id"))
            for key in ("thread", "diagnostics")
            for holder in objects_in(body.get(key))
        ],
    ]


@helper
def content_blocks(body: Json) -> list[dict[str, Json]]:
    """Return every block of the prompt, and every block's source."""
    return nested([body, *body["messages"]], ["system", "content", "source"])


@helper
def tier_prefix(geography: Json, speed: Json, service_tier: Json = None) -> str:
    """Return what the place, the speed and the tier of a call add to its units' names."""
    standard = (None, "", "standard", "global", "not_available")
    return "".join(f"{name}-" for name in (geography, speed, service_tier) if name not in standard)


@helper
def prompt_bound(model: Model, data: Estimate, blocks: list[Json], utils: Utils) -> int:
    """Bound the tokens of the prompt, for one reading of it."""
    body = data.input.body
    # The vendor adds instructions for tools: the most for those whose schemas it supplies.
    families = [tool_family(tool) for tool in body.get("tools") or ()]
    supplied = sum(10_000 if "toolset" in name else 3000 for name in families if name != "custom")
    tokens = utils.json.size(body) + 1000 + supplied + (data.stored_tokens or 0)
    images = [block for block in blocks if block.get("type") == "image"]
    if images:
        tokens = tokens - utils.json.size(images) + 6000 * len(images)
    sources = nested([block for block in blocks if block.get("type") == "document"], ["source"])
    continues = any(part.get("previous_message_id") for part in objects_in(body.get("thread")))
    is_unseen = (continues and data.stored_tokens is None) or any(
        source.get("type") not in ("text", "content") for source in sources
    )
    if "context-1m" in data.input.headers.get("anthropic-beta", ""):
        model = model | {"context_window": 1_000_000}
    return within_window(model, tokens, is_unseen=is_unseen)


@preset
def estimate(table: str) -> EstimateHook:
    """Make the hook that bounds a message, for the models in `table`."""

    def hook(data: Estimate, utils: Utils) -> Usage:
        body = data.input.body
        model = find_model(table, body["model"])
        blocks = content_blocks(body)
        tools = body.get("tools") or []
        hosted = [
            tool for tool in tools if "type" in tool and not runs_at_caller(tool_family(tool))
        ]
        marks = nested([body, *blocks, *tools], ["cache_control", "caching"])
        kinds = ["cached-input-token"]
        if marks or body.get("thread"):
            kinds = [*kinds, "cache-write-token"]
        if any(mark.get("ttl") not in (None, "5m") for mark in marks):
            kinds = [*kinds, "cache-write-1h-token"]
        # A fast call may be served at the standard speed.
        place = body.get("inference_geo")
        tiers = [tier_prefix(place, body.get("speed")), tier_prefix(place, None)]

        prompt = prompt_bound(model, data, blocks, utils)
        answer = int(model["max_output"] if body.get("max_tokens") is None else body["max_tokens"])
        total_input = prompt
        total_output = answer
        edits = nested(objects_in(body.get("context_management")), ["edits"])
        if any(str(edit.get("type")).startswith("compact") for edit in edits):
            total_input = 2 * prompt + 20_000  # the summary is a call of its own, and is then read
            total_output = answer + 20_000
        if hosted or body.get("mcp_servers"):
            # An allowance: each use has the prompt read again, and nothing bounds what it brings.
            uses = sum(most_uses(tool) or 3 for tool in hosted) or 3
            searches = sum(most_uses(t) for t in hosted if tool_family(t).startswith("web_"))
            total_input = total_input + uses * (prompt + 5000) + searches * 35_000
            total_output = total_output + answer
        parts = [held_units(model, tiers, total_input, total_output, kinds)]

        for tool in hosted:
            family = tool_family(tool)
            if family == "web_search":
                parts = [*parts, {f"{model['id']}/web-search": most_uses(tool)}]
            elif family == "code_execution":
                parts = [*parts, {"code-execution": 1}]
            elif family == "advisor":
                advisor = find_model(table, tool["model"])
                advice = most_uses(tool) * int(tool.get("max_tokens") or advisor["max_output"])
                reading = most_uses(tool) * (prompt + answer)
                parts = [*parts, held_units(advisor, tiers[1:], reading, advice, kinds)]
        cap = output_cap(model, "max_tokens") if body.get("max_tokens") is None else None
        return hold(added(parts), named_objects(body, blocks), cap)

    return hook


def estimate_count(data: Estimate, utils: Utils) -> Usage:
    """Counting is free, but it too can name stored objects."""
    body = data.input.body
    return hold({"call": 1}, named_objects(body, content_blocks(body)))


@helper
def tokens_by_kind(used: Json) -> Units:
    """Read one set of counts. `input_tokens` leaves out what the cache read or wrote."""
    written = count(used, "cache_creation_input_tokens")
    kept_long = min(count(used.get("cache_creation"), "ephemeral_1h_input_tokens"), written)
    return {
        "input-token": count(used, "input_tokens"),
        "cached-input-token": count(used, "cache_read_input_tokens"),
        "cache-write-token": written - kept_long,
        "cache-write-1h-token": kept_long,
        "output-token": count(used, "output_tokens"),
    }


@preset
def consolidate(table: str) -> ConsolidateHook:
    """Make the hook that reads a message's usage, for the models in `table`."""

    def hook(data: Envelope, utils: Utils) -> Settled:
        body = data.input.body
        reply = data.output
        model = find_model(table, body["model"])
        used = utils.json.get(reply, "$.usage")
        utils.json.num(used, "$.input_tokens")  # a reply without these two cannot be metered
        utils.json.num(used, "$.output_tokens")
        place = used.get("inference_geo") or body.get("inference_geo")
        tier = tier_prefix(place, used.get("speed") or body.get("speed"), used.get("service_tier"))
        tokens = tokens_by_kind(used)

        # The totals are the sum of the iterations of the type `message`, and leave out the rest.
        iterations = objects_in(used.get("iterations"))
        messages = [tokens_by_kind(step) for step in iterations if step.get("type") == "message"]
        is_itemised = bool(messages) and added(messages) == tokens  # then each has its own length
        parts = [used_units(model, tier, step) for step in (messages if is_itemised else [tokens])]
        for step in iterations:
            if step.get("type") == "advisor_message":
                advisor = find_model(table, step["model"])
                parts = [
                    *parts,
                    used_units(advisor, tier_prefix(place, None), tokens_by_kind(step)),
                ]
            elif step.get("type") != "message":
                parts = [*parts, used_units(model, tier, tokens_by_kind(step))]

        searches = count(used.get("server_tool_use"), "web_search_requests")
        if searches:
            parts = [*parts, {f"{model['id']}/web-search": searches}]
        containers = [container["id"] for container in objects_in(reply.get("container"))]
        if containers and any(tool_family(t) == "code_execution" for t in body.get("tools") or ()):
            parts = [*parts, {"code-execution": 1}]
        stored = dict.fromkeys(containers, 0)
        if reply.get("id") and (body.get("thread") or "diagnostics" in body):
            stored = stored | {reply["id"]: sum(tokens.values()) if body.get("thread") else 0}
        usage = Usage(added(parts), evidence={"storesObjects": stored} if stored else None)
        return Settled(usage, utils.json.omit(reply, ["usage"]))

    return hook


def fold(data: StreamEvent, utils: Utils) -> Folded:
    """Keep the message's usage. Each delta has totals, which replace the earlier ones."""
    event = data.payload if isinstance(data.payload, dict) else {}
    if event.get("type") == "message_start":
        return Folded(event["message"])
    if event.get("type") != "message_delta":
        return Folded(data.state)
    totals = {key: value for key, value in event["usage"].items() if value is not None}
    changes = {key: value for key, value in event["delta"].items() if value is not None}
    message = data.state | changes | {"usage": data.state["usage"] | totals}
    return Folded(message, final="stop_reason" in changes)


STREAM = Stream(fold=fold, contains=['"usage"'], idle_timeout_ms=600_000)
