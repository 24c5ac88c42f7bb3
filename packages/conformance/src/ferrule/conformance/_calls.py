"""Whether every call that worked still works, and gives no more than it gave."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from ._manifest import Param, Signature
from ._subtyping import Hierarchy
from ._variables import solved

_BY_POSITION = ("positional", "either")
_BY_NAME = ("either", "keyword")


class Finding(NamedTuple):
    breaks: bool
    message: str


def taken(what: str, old: str | None, new: str | None, types: Hierarchy) -> Iterator[Finding]:
    """A type that users supply may only widen."""
    return _retyped(what, old, new, types, may="widened")


def given(what: str, old: str | None, new: str | None, types: Hierarchy) -> Iterator[Finding]:
    """A type that users receive may only narrow."""
    return _retyped(what, old, new, types, may="narrowed")


def _retyped(
    what: str, old: str | None, new: str | None, types: Hierarchy, may: str
) -> Iterator[Finding]:
    before, after = old or "Any", new or "Any"
    widened, narrowed = types.fits(before, after), types.fits(after, before)
    if widened and narrowed:
        return
    if old is None or new is None:
        # An annotation that comes or goes says nothing of what the code does.
        yield Finding(
            False, f"{what} is now annotated as {new}" if new else f"{what} is no longer annotated"
        )
        return
    how = "widened" if widened else "narrowed" if narrowed else "changed"
    yield Finding(how != may, f"{what} {how} from {old} to {new}")


def compare_calls(old: list[Signature], new: list[Signature], types: Hierarchy) -> list[Finding]:
    if old == new:
        return []
    if not old or not new:
        return [Finding(bool(old), "can no longer be called" if old else "can now be called")]
    found = [finding for one in old for finding in _served(one, new, types)]
    if not found and any(_breaks(_served(one, old, types)) for one in new):
        found.append(Finding(False, "has a new overload" if len(new) > 1 else "is more generic"))
    return list(dict.fromkeys(found))


def _breaks(findings: list[Finding]) -> int:
    return sum(finding.breaks for finding in findings)


def _served(old: Signature, new: list[Signature], types: Hierarchy, room: int = 2) -> list[Finding]:
    """What changes for the callers of one signature, under the overload that suits them best."""
    alike = sorted(new, key=lambda one: abs(len(one.params) - len(old.params)))
    best = min(
        (list(_compare(old, one, types)) for one in alike), key=lambda f: (_breaks(f), len(f))
    )
    if _breaks(best) and len(new) > 1 and room:
        # Several overloads may share what one union took.
        for index, param in enumerate(old.params):
            arms = _arms(param.type or "")
            cases = [_with_type(old, index, arm) for arm in arms] if len(arms) > 1 else []
            if cases and not any(_breaks(_served(case, new, types, room - 1)) for case in cases):
                return [Finding(False, f"is now overloaded on {param.name!r}")]
    return best


def _arms(union: str) -> list[str]:
    arms: list[str] = []
    for piece in union.split(" | "):
        if arms and arms[-1].count("[") > arms[-1].count("]"):
            arms[-1] += f" | {piece}"
        else:
            arms.append(piece)
    return arms


def _with_type(signature: Signature, index: int, arm: str) -> Signature:
    params = list(signature.params)
    params[index] = msgspec.structs.replace(params[index], type=arm)
    return msgspec.structs.replace(signature, params=tuple(params))


def _compare(old: Signature, new: Signature, types: Hierarchy) -> Iterator[Finding]:
    old, new = solved(old, new, types)
    yield from _parameters(old.params, new.params, types)
    if old.yields != new.yields and not (old.returns and new.returns):
        yield Finding(True, "now yields" if new.yields else "no longer yields")
        return
    if old.is_async == new.is_async:
        yield from given("the return type", old.returns, new.returns, types)
        return
    plain = old if new.is_async else new
    if (plain.returns or "").startswith(("Awaitable", "Coroutine")):
        yield from given("the return type", _awaitable(old), _awaitable(new), types)
    else:
        yield Finding(True, "is now async" if new.is_async else "is no longer async")


def _awaitable(one: Signature) -> str | None:
    return f"Coroutine[Any, Any, {one.returns or 'Any'}]" if one.is_async else one.returns


def _parameters(
    old: tuple[Param, ...], new: tuple[Param, ...], types: Hierarchy
) -> Iterator[Finding]:
    places = [param for param in new if param.kind in _BY_POSITION]
    named = {param.name: param for param in new if param.kind in _BY_NAME}
    rest = {param.kind: param for param in new if param.kind in ("args", "kwargs")}
    old_names = {param.name for param in old if param.kind in _BY_NAME}
    had_rest = {param.kind for param in old} & {"args", "kwargs"}
    matched = set()
    for index, was in enumerate(old):
        label = _label(was)
        at_place = places[index] if was.kind in _BY_POSITION and index < len(places) else None
        if was.kind in ("args", "kwargs"):
            now = rest.get(was.kind)
        elif was.kind == "positional":
            now = at_place or rest.get("args")
        else:
            now = named.get(was.name)
        if now is None and at_place and at_place.name not in old_names - {was.name}:
            matched.add(at_place)
            how = "is now positional-only" if at_place.name == was.name else ""
            yield Finding(True, f"{label} {how or f'was renamed to {at_place.name!r}'}")
            continue
        if now is None:
            # Catch-alls that came with the removal may be passing it on. Older ones hide its loss.
            needs = {"kwargs"} if was.kind == "keyword" else {"args", "kwargs"}
            passed_on = was.kind in _BY_NAME and needs <= rest.keys() - had_rest and not at_place
            yield Finding(not passed_on, f"{label} was removed")
            continue
        matched.add(now)
        if was.kind == "either" and now is not at_place:
            moved = f"moved to position {places.index(now) + 1}" if now in places else ""
            yield Finding(True, f"{label} {moved or 'is now keyword-only'}")
        elif was.kind != now.kind:
            how = "by name" if was.kind == "positional" else "by position"
            yield Finding(False, f"{label} can now be passed {how}")
        yield from _default(label, was, now)
        yield from taken(label, was.type, now.type, types)
    for now in new:
        if now in matched:
            continue
        if now.default is None and now.kind not in rest:
            yield Finding(True, f"{_label(now)} is new and required")
        elif now.kind in _BY_POSITION and "args" in had_rest:
            yield Finding(True, f"{_label(now)} is new, and takes the place of a variadic argument")
        else:
            yield Finding(False, f"{_label(now)} is new and optional")


def _default(label: str, was: Param, now: Param) -> Iterator[Finding]:
    before, after = ((param.default or "").removesuffix(".0") for param in (was, now))
    if before == after or now.kind == "args":
        return
    if was.default is None or now.default is None:
        lost = now.default is None
        yield Finding(lost, f"{label} is now {'required' if lost else 'optional'}")
    else:
        known = not {"...", "<callable>"} & {was.default, now.default}
        yield Finding(known, f"the default of {label} changed from {was.default} to {now.default}")


def _label(param: Param) -> str:
    stars = {"args": "*", "kwargs": "**"}.get(param.kind, "")
    return f"parameter '{stars}{param.name}'"
