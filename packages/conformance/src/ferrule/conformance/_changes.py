"""What changed in one door or one probe, and whether that breaks anyone."""

from collections.abc import Iterator
from typing import Any

from msgspec import UNSET

from ._calls import Finding, compare_calls, given, taken
from ._manifest import Door, Probe, Signature
from ._reading._values import VARIES, spell
from ._subtyping import Hierarchy

CLASSES = frozenset({"class", "enum", "error", "keys", "protocol"})
# What could be done with the first kind can be done with the second.
_GROWN = {("function", "class"), ("class", "error")}


def compare_doors(old: Door, new: Door, types: Hierarchy, *, handed_out: bool) -> list[Finding]:
    """`handed_out` says that users also receive instances of the door's class."""
    found = []
    if old.kind != new.kind:
        grown = (old.kind, new.kind) in _GROWN
        found.append(Finding(not grown, f"was {_a(old.kind)} and is now {_a(new.kind)}"))
        if not grown:
            return found
    shape = list(_shape(old, new, types))
    if old.abstract and new.abstract:
        # Its implementers stand where the package stands for any other door.
        if any(finding.breaks for finding in _shape(new, old, types)):
            what = "; ".join(finding.message for finding in shape) or "changed"
            shape = [Finding(True, f"{what}, which breaks its implementers")]
        elif not handed_out:
            shape = [Finding(False, finding.message) for finding in shape]
    elif old.abstract != new.abstract:
        found.append(Finding(new.abstract, f"is {'now' if new.abstract else 'no longer'} abstract"))
    found += shape
    found += _generics(old, new, types)
    if old.final != new.final:
        found.append(Finding(new.final, f"is {'now' if new.final else 'no longer'} final"))
    found += _values("its value", old.value, new.value)
    for key in sorted(old.layout.keys() | new.layout.keys()):
        plain = old.name.rpartition(".")[2] if key == "encodedAs" else None
        before, after = old.layout.get(key, plain), new.layout.get(key, plain)
        if before != after:
            found.append(Finding(True, f"{key} changed from {spell(before)} to {spell(after)}"))
    if old.strict != new.strict:
        found.append(
            Finding(new.strict, f"now {'refuses' if new.strict else 'ignores'} unknown fields")
        )
    if old.deprecated != new.deprecated:
        found.append(
            Finding(False, f"{'now' if new.deprecated else 'no longer'} warns of a deprecation")
        )
    return found


def _generics(old: Door, new: Door, types: Hierarchy) -> Iterator[Finding]:
    if old.variables and new.variables:  # otherwise it has only become generic, or ceased to be
        for one in compare_calls([Signature(old.variables)], [Signature(new.variables)], types):
            yield Finding(one.breaks, f"type {one.message}")
    before, after = ({base.partition("[")[0]: base for base in d.bases} for d in (old, new))
    name = new.type or ""
    for head in sorted(after.keys() - before.keys()):
        yield Finding(False, f"is now a {after[head]}")
    for head, was in before.items():
        if now := after.get(head):
            if not (types.fits(was, now) and types.fits(now, was)):
                yield Finding(True, f"its base changed from {was} to {now}")
        elif not old.variables and types.is_a(name, head) and not types.fits(name, was):
            yield Finding(True, f"is no longer a {was}")


def _a(kind: str) -> str:
    kind = {"keys": "TypedDict", "key": "required key", "": "door"}.get(kind, kind)
    return f"{'an' if kind[0] in 'aeiou' else 'a'} {kind}"


def _shape(old: Door, new: Door, types: Hierarchy) -> Iterator[Finding]:
    yield from compare_calls(old.signatures, new.signatures, types)
    be = "be" if old.kind in CLASSES else ""
    for ability in sorted(set(old.can) ^ set(new.can)):
        lost = ability in old.can
        how = (
            ("is no longer" if lost else "is now")
            if be
            else f"can {'no longer' if lost else 'now'} be"
        )
        yield Finding(lost, f"{how} {ability}")
    if old.kind == "alias":
        yield from taken("it", old.type, new.type, types)
    elif old.kind not in CLASSES and new.kind not in CLASSES:
        read = list(given("its type", old.type, new.type, types))
        both = "assigned" in old.can and "assigned" in new.can
        written = list(taken("what it accepts", old.accepts, new.accepts, types)) if both else []
        if read and (old.accepts, new.accepts) == (old.type, new.type):
            yield Finding(any(finding.breaks for finding in read + written), read[0].message)
        else:
            yield from read + written


def _values(what: str, old: Any, new: Any) -> Iterator[Finding]:
    """A vocabulary may gain tokens. It may not lose, change or reorder them."""
    if old is UNSET or new is UNSET:
        if old is not new and old is not None and new is not None:
            yield Finding(new is UNSET, f"{what} is {'no longer' if new is UNSET else 'now'} fixed")
        return
    if spell(old) == spell(new) or VARIES in (old, new):
        return
    match old, new:
        case {"dict": dict(before)}, {"dict": dict(after)}:
            yield from _tokens(what, list(before), list(after))
            for key in before:
                if key in after:
                    yield from _values(f"{what} at {key}", before[key], after[key])
        case {"set": list(before)}, {"set": list(after)}:
            yield from _tokens(what, list(map(spell, before)), list(map(spell, after)))
        case list(), list():
            was, now = list(map(spell, old)), list(map(spell, new))
            remaining = iter(now)
            in_order = all(token in remaining for token in was)
            if not in_order and set(was) <= set(now):
                yield Finding(True, f"{what} changed order, from {_short(old)} to {_short(new)}")
            yield from _tokens(what, was, now)
            if in_order and set(was) == set(now):
                yield Finding(True, f"{what} changed from {_short(old)} to {_short(new)}")
        case _:
            same = type(old) in (int, float) and type(new) in (int, float) and old == new
            yield Finding(not same, f"{what} changed from {_short(old)} to {_short(new)}")


def _tokens(what: str, old: list[str], new: list[str]) -> Iterator[Finding]:
    if lost := sorted(set(old) - set(new)):
        yield Finding(True, f"{what} lost {', '.join(lost)}")
    if gained := sorted(set(new) - set(old)):
        yield Finding(False, f"{what} gained {', '.join(gained)}")


def _short(value: Any) -> str:
    text = spell(value)
    return text if len(text) <= 200 else f"{text[:200]}..."


def compare_probes(old: Probe, new: Probe, types: Hierarchy) -> Iterator[Finding]:
    if _outcome(old, spell) != _outcome(new, spell):
        # Whoever caught the old error catches its subclass too.
        caught = bool(old.raises and new.raises and types.fits(new.raises, old.raises))
        kept = caught and (old.code is None or spell(old.code) == spell(new.code))
        yield Finding(not kept, f"{_outcome(old, _short)}; now it {_outcome(new, _short)}")


def _outcome(probe: Probe, show: Any) -> str:
    if probe.raises is None:
        return f"answered {show(probe.answer)}"
    return f"raised {probe.raises}" + (
        "" if probe.code is None else f" with code {show(probe.code)}"
    )
