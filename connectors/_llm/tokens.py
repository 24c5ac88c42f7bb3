"""How every model vendor's tokens are named, counted and bounded.

A unit is `MODEL/[TIER-][long-]KIND`, as in `gpt-5.5/priority-long-input-token`.

Estimates bound a prompt's tokens by `utils.json.size`: each token is a byte or more, and JSON's
punctuation outnumbers the tokens that a vendor puts around a message.

These helpers, and the hooks that use them, change nothing in place. The engine would otherwise
copy the whole request for each hook.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from ferrule.core import Json, Usage, helper

#: `id`, `context_window`, `max_output`, `long_from`, `kinds` (dearest first) and `is_vendors`.
Model: TypeAlias = dict[str, Any]
Units: TypeAlias = dict[str, int]


@helper
def table_row(table: str, key: str) -> str:
    """Return the id and facts of the model that has `key` among its names, or nothing."""
    name_at = table.find(f"\n{key}\n")
    if name_at < 0:
        return ""
    start = table.find("\n=", name_at) + 2
    return table[start : table.find("\n", start)]


@helper
def model_row(table: str, name: str) -> str:
    """Return the row of the model that a name, a dated name or an alias stands for, or nothing."""
    if name.startswith("=") or name.split() != [name]:
        return ""
    exact = table_row(table, name)
    if exact:
        return exact
    shape = "".join("#" if letter.isdigit() else letter for letter in name)
    for suffix in ("-####-##-##", "-########", "-###"):
        dated = shape.endswith(suffix) and table_row(table, name[: -len(suffix)] + suffix)
        if dated:
            return dated
    for prefix in table[: table.find("\n")].split():
        # A speech model is named after a text model, and is much dearer.
        if name.startswith(prefix) and "-tts" not in name[len(prefix) :]:
            return table_row(table, f"{prefix}*")
    return ""


@helper
def find_model(table: str, name: str) -> Model:
    """Look a model up in a `PriceFile.table`. Another server's model has two kinds of token."""
    row = model_row(table, name.lower())
    facts = row or "? 0 4096 0 output-token input-token"
    known_id, context_window, max_output, long_from, *kinds = facts.split()
    return {
        "id": name if known_id == "?" else known_id,
        "context_window": int(context_window),
        "max_output": int(max_output),
        "long_from": int(long_from),
        "kinds": kinds,
        "is_vendors": bool(row),
    }


@helper
def billed_kind(model: Model, kind: str) -> str:
    """Return `kind` if the model has a rate for it, or else the wider kind that it is billed as."""
    if kind in model["kinds"]:
        return kind
    if kind.startswith("cached-"):
        has_rate = "cached-input-token" in model["kinds"]
        return (
            "cached-input-token" if has_rate else billed_kind(model, kind.removeprefix("cached-"))
        )
    return "output-token" if kind.endswith("output-token") else "input-token"


@helper
def added(parts: Sequence[Mapping[str, int]]) -> Units:
    """Add up several counts of units."""
    if len(parts) == 1:
        return dict(parts[0])
    units = {unit: 0 for part in parts for unit in part}
    return {unit: sum(part.get(unit, 0) for part in parts) for unit in units}


@helper
def used_units(model: Model, tier: str, tokens: Mapping[str, int]) -> Units:
    """Name one call's tokens, which are given by kind with none counted twice.

    `tier` is empty for the standard one, and otherwise ends in `-`.
    """
    used = [(billed_kind(model, kind), count) for kind, count in tokens.items() if count]
    prompt = sum(count for kind, count in used if not kind.endswith("output-token"))
    prefix = f"{model['id']}/{tier}{'long-' if 0 < model['long_from'] < prompt else ''}"
    return {prefix + kind: sum(n for other, n in used if other == kind) for kind, _ in used}


@helper
def held_units(
    model: Model, tiers: Sequence[str], prompt: int, output: int, kinds: Iterable[str]
) -> Units:
    """Bound one call: all its tokens at the first of `tiers`, and as the dearest of `kinds`.

    Every other unit that it could use is named with 0, so that it too must have a price.
    """
    possible = {"input-token", "output-token", *[billed_kind(model, kind) for kind in kinds]}
    dearest_first = [kind for kind in model["kinds"] if kind in possible]
    inputs = [kind for kind in dearest_first if not kind.endswith("output-token")]
    outputs = [kind for kind in dearest_first if kind.endswith("output-token")] or ["output-token"]
    lengths = ["long-", ""] if 0 < model["long_from"] < prompt else [""]
    prefixes = [f"{model['id']}/{tier}{length}" for tier in tiers for length in lengths]
    named = {prefix + kind: 0 for prefix in prefixes for kind in dearest_first}
    return named | {prefixes[0] + inputs[0]: prompt, prefixes[0] + outputs[0]: output}


@helper
def within_window(model: Model, tokens: int, *, is_unseen: bool = False) -> int:
    """Bound one prompt by the model's context window, which is published in round figures.

    `is_unseen` is for a prompt with a part whose tokens its size does not bound, such as a PDF.
    """
    window = int(model["context_window"]) * 21 // 20
    if not window:  # it is not known, for another server's model
        return tokens + 1_050_000 if is_unseen else tokens
    return window if is_unseen else min(tokens, window)


@helper
def objects_in(value: Json) -> list[dict[str, Json]]:
    """Return the objects in a list, or an object alone in a list. Anything else has none."""
    if isinstance(value, list):
        return [item for item in value if isinstance(item, dict)]
    return [value] if isinstance(value, dict) else []


@helper
def nested(parents: list[dict[str, Json]], keys: Sequence[str]) -> list[dict[str, Json]]:
    """Return the objects under any of `keys`, at every depth."""
    children = [
        child
        for key in keys
        for parent in parents
        if key in parent and not isinstance(parent[key], str)
        for child in objects_in(parent[key])
    ]
    return children + nested(children, keys) if children else []


@helper
def count(holder: Json, key: str) -> int:
    """Read a count that a vendor may leave out, or send as null."""
    value = holder.get(key) if holder else None
    if value is None:
        return 0
    if isinstance(value, bool) or int(value) != value or value < 0:
        raise ValueError(f"{key} is not a count: {value!r}")
    return int(value)


@helper
def hold(units: Units, names: Sequence[tuple[str, Json]], cap: Json = None) -> Usage:
    """Return an estimate, with what a host needs beside the units.

    `names` has each stored object that the request names, after its field. `cap` is an
    `output_cap`, if the caller gave none.
    """
    named = {str(name): field for field, name in names if name}
    evidence = ({"namesObjects": named} if named else {}) | ({"outputCap": cap} if cap else {})
    return Usage(units, evidence=evidence or None)


@helper
def output_cap(model: Model, *keys: str) -> Json:
    """Describe the cap that is sent for a caller who gave none, and where in the body it goes."""
    return {"at": list(keys), "tokens": model["max_output"]}
