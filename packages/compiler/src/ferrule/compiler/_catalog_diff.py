"""What changed between two catalogs, for those who call them and those who pay."""

from collections.abc import Iterator, Mapping
from typing import Literal, TypeAlias

import msgspec

from ferrule.core import EndpointDoc, Json, Price, ResourceDoc, SealableDoc, jsonvalue
from ferrule.core.http import split_url
from ferrule.core.schema import Schema, narrowings

Kind: TypeAlias = Literal["breaking", "price", "added", "changed"]
_Found: TypeAlias = Iterator[tuple[Kind, str]]

_ORDER: list[Kind] = ["breaking", "price", "added", "changed"]
_NO_INPUT = {"type": "object", "additionalProperties": False}


class CatalogChange(msgspec.Struct, frozen=True):
    kind: Kind
    id: str
    detail: str


def diff_catalogs(
    old: Mapping[str, SealableDoc], new: Mapping[str, SealableDoc]
) -> list[CatalogChange]:
    """Both are sealed docs by id. What breaks callers comes first, and then prices."""
    changes = [CatalogChange("breaking", name, "it is gone") for name in old.keys() - new.keys()]
    changes += (CatalogChange("added", name, "it is new") for name in new.keys() - old.keys())
    for name in old.keys() & new.keys():
        if old[name].hash != new[name].hash:
            found = list(_compare(old[name], new[name])) or [("changed", "its wording or settings")]
            changes += (CatalogChange(kind, name, detail) for kind, detail in found)
    return sorted(changes, key=lambda change: (_ORDER.index(change.kind), change.id))


def _compare(old: SealableDoc, new: SealableDoc) -> _Found:
    needed = [{f.name for f in doc.auth.credentials if not f.optional} for doc in (old, new)]
    for field in sorted(needed[1] - needed[0]):
        yield "breaking", f"it needs the credential {field}"
    before, after = (split_url(doc.request.url)[0] for doc in (old, new))
    if before != after:
        yield "breaking", f"its credentials go to {after}, not {before}"
    if old.min_engine_version != new.min_engine_version:
        is_later = _number(new.min_engine_version) > _number(old.min_engine_version)
        yield "breaking" if is_later else "changed", f"it needs engine {new.min_engine_version}"
    for header in sorted(set(old.output.headers) - set(new.output.headers)):
        yield "breaking", f"its result no longer has the header {header}"
    hooks = old.hooks(), new.hooks()
    for place in sorted(hooks[0].keys() | hooks[1].keys()):
        if hooks[0].get(place) != hooks[1].get(place):
            is_metering = place in ("usage.consolidate", "usage.estimate")
            yield "price" if is_metering else "changed", f"the hook {place} is another"
    if isinstance(old, EndpointDoc) and isinstance(new, EndpointDoc):
        yield from _endpoint(old, new)
        yield from _prices(old.usage.prices, new.usage.prices)
    elif isinstance(old, ResourceDoc) and isinstance(new, ResourceDoc):
        yield from _prices(old.prices, new.prices)
        if old.usage != new.usage:
            yield "price", f"its rate card is {_text(new.usage)}, not {_text(old.usage)}"
        for view in sorted(old.views.keys() - new.views.keys()):
            yield "breaking", f"the view {view} is gone"
        for fault in narrowings(old.data, new.data, "data"):
            yield "breaking", fault


def _endpoint(old: EndpointDoc, new: EndpointDoc) -> _Found:
    before, after = old.input.parts(), new.input.parts()
    for part in before | after:
        was, now = before.get(part, _NO_INPUT), after.get(part, _NO_INPUT)
        for fault in narrowings(was, now, part):
            yield "breaking", fault
        if narrowings(now, was, part):
            yield "changed", f"{part} accepts more"
        defaults = _defaults(was), _defaults(now)
        for name in Schema(was).fields().keys() & Schema(now).fields().keys():
            if defaults[0].get(name) != defaults[1].get(name):
                values = [_text(one[name]) if name in one else "nothing" for one in defaults]
                yield "breaking", f"{part}.{name} defaults to {values[1]}, not {values[0]}"
    if old.output.schema is not None:
        for fault in narrowings(new.output.schema or {}, old.output.schema, "output"):
            yield "breaking", f"it is no longer promised that {fault}"
    for is_lost, detail in [
        (old.paging and not new.paging, "it has no pages"),
        (new.account_wide and not old.account_wide, "tenants need a grant for it"),
        (new.webhook_only and not old.webhook_only, "only a webhook can start it"),
        (old.usage.estimate and not new.usage.estimate, "it has no estimate, so budgets refuse it"),
        (_polls(new) and not _polls(old), "it is a long run"),
        (_gates(new) - _gates(old), "it works only on what the caller owns"),
    ]:
        if is_lost:
            yield "breaking", detail


def _polls(doc: EndpointDoc) -> bool:
    return bool(doc.lifecycle and doc.lifecycle.poll)


def _gates(doc: EndpointDoc) -> set[str]:
    return (
        {one.key for one in doc.resources.gated().values() if one.key} if doc.resources else set()
    )


def _defaults(schema: Json) -> dict[str, Json]:
    filled: dict[str, Json] = {}
    Schema(schema).fill_defaults(filled)
    return filled


def _prices(old: Mapping[str, Price], new: Mapping[str, Price]) -> _Found:
    for unit in sorted(old.keys() | new.keys()):
        was, now = old.get(unit), new.get(unit)
        if not (was and now and was.of(1) == now.of(1) and was.every == now.every):
            yield "price", f"{unit}: {_price(was)} -> {_price(now)}"


def _price(price: Price | None) -> str:
    if price is None:
        return "no price"
    blocks = f" for each started {price.every}" if price.every else ""
    return f"${price.dollars}{f' per {price.per}' if price.per else blocks}"


def _number(version: str) -> list[int]:
    return list(map(int, version.split(".")))


def _text(value: object) -> str:
    return jsonvalue.encode(value).decode()
