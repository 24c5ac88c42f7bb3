from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from ferrule.core import (
    Call,
    Endpoint,
    Envelope,
    Estimate,
    Info,
    Input,
    Json,
    Metering,
    Request,
    RunInput,
    Settled,
    Usage,
    Utils,
    helper,
)

from ...billing import CHAT_PRICES, most_tokens

Cap = Annotated[int, Meta(ge=1, description="The most tokens in each answer. The default is 4096.")]
Penalty = Annotated[float, Meta(ge=-2, le=2)]


class Text(Struct, tag="text", forbid_unknown_fields=True):
    text: str


class Address(Struct, forbid_unknown_fields=True):
    url: str
    detail: Literal["auto", "low", "high"] | UnsetType = UNSET


class Image(Struct, tag="image_url", forbid_unknown_fields=True):
    image_url: Address


class Message(Struct, forbid_unknown_fields=True):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Text | Image] | UnsetType | None = UNSET
    name: str | UnsetType = UNSET
    tool_call_id: str | UnsetType = UNSET
    # As an earlier answer has them, so that it can be sent back as it came.
    tool_calls: list[dict[str, Any]] | UnsetType | None = UNSET
    refusal: str | UnsetType | None = UNSET
    annotations: list[dict[str, Any]] | UnsetType | None = UNSET
    reasoning_content: str | UnsetType | None = UNSET


# What changes the rate (a service tier, audio, search) or names an account's object is left out.
class Body(Struct, forbid_unknown_fields=True):
    model: Annotated[str, Meta(min_length=1, max_length=200)]
    messages: Annotated[list[Message], Meta(min_length=1)]
    max_completion_tokens: Cap | UnsetType = UNSET
    max_tokens: Cap | UnsetType = UNSET
    n: Annotated[int, Meta(ge=1, le=128)] | UnsetType = UNSET
    temperature: Annotated[float, Meta(ge=0, le=2)] | UnsetType = UNSET
    top_p: Annotated[float, Meta(ge=0, le=1)] | UnsetType = UNSET
    frequency_penalty: Penalty | UnsetType = UNSET
    presence_penalty: Penalty | UnsetType = UNSET
    stop: str | list[str] | UnsetType = UNSET
    seed: int | UnsetType = UNSET
    logprobs: bool | UnsetType = UNSET
    top_logprobs: Annotated[int, Meta(ge=0, le=20)] | UnsetType = UNSET
    logit_bias: dict[str, int] | UnsetType = UNSET
    reasoning_effort: str | UnsetType = UNSET
    verbosity: Literal["low", "medium", "high"] | UnsetType = UNSET
    response_format: dict[str, Any] | UnsetType = UNSET
    tools: list[dict[str, Any]] | UnsetType = UNSET
    tool_choice: str | dict[str, Any] | UnsetType = UNSET
    parallel_tool_calls: bool | UnsetType = UNSET
    user: str | UnsetType = UNSET
    stream: bool | UnsetType = UNSET


def check(data: Call, utils: Utils) -> str | None:
    body = data.input.body
    if body.get("stream"):
        return "stream must be false: an answer is metered whole."
    if "max_tokens" in body and "max_completion_tokens" in body:
        return "Give max_completion_tokens or max_tokens, not both."
    return None


@helper
def cap(body: Json) -> int:
    return int(body.get("max_completion_tokens") or body.get("max_tokens") or 4096)


@helper
def is_openais(model: str) -> bool:
    return model.startswith(("gpt-", "chatgpt-", "o1", "o3", "o4", "ft:")) and "oss" not in model


def with_cap(data: Call, utils: Utils) -> RunInput:
    """OpenAI's newer models refuse `max_tokens`, and some compatible servers know nothing else."""
    body = data.input.body
    names = ["max_completion_tokens"] + ([] if is_openais(body["model"]) else ["max_tokens"])
    return RunInput(body=utils.json.omit(body, ["max_tokens"]) | dict.fromkeys(names, cap(body)))


def estimate(data: Estimate, utils: Utils) -> Usage:
    body = data.input.body
    contents = [message.get("content") for message in body["messages"]]
    parts = [part for content in contents if isinstance(content, list) for part in content]
    images = [part for part in parts if part["type"] == "image_url"]
    # gpt-4o-mini counts the most for an image, 48,169. The 500 is for a model's own template.
    prompt = most_tokens(body, utils) - most_tokens(images, utils) + 50_000 * len(images) + 500
    model, answers = body["model"], cap(body) * int(body.get("n", 1))
    return Usage({f"{model}/input-token": prompt, f"{model}/output-token": answers})


def settle(data: Envelope, utils: Utils) -> Settled:
    model, used = data.input.body["model"], utils.json.get(data.output, "$.usage")
    cached = utils.json.optional_num(used, "$.prompt_tokens_details.cached_tokens") or 0
    cached *= is_openais(model)  # elsewhere, two prices for a model are enough
    prompt = utils.json.num(used, "$.prompt_tokens")
    # Some compatible servers bill reasoning as output, but count it only in the total.
    rest = (utils.json.optional_num(used, "$.total_tokens") or 0) - prompt
    units = {
        f"{model}/input-token": prompt - cached,
        f"{model}/output-token": max(utils.json.num(used, "$.completion_tokens"), rest),
    }
    units |= {f"{model}/cached-input-token": cached} if cached else {}
    return Settled(Usage(units), utils.json.omit(data.output, ["usage"]))


endpoint = Endpoint(
    meta=Info(
        display_name="Chat completion",
        summary="Have a language model answer a conversation, with text, images and tools.",
        notes=["Reasoning counts as output, and against max_completion_tokens."],
    ),
    request=Request(path="/chat/completions"),
    input=Input(body=Body, check=check, to_request=with_cap),
    usage=Metering(consolidate=settle, estimate=estimate, prices=CHAT_PRICES),
)
