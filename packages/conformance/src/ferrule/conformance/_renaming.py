"""Gives the classes of an old manifest the names that they have in a new one.

A class has one name in types, though it may have many doors. That name changes when the class
gains a shorter door, or is renamed and keeps its old name as an alias, or was private.
"""

import re
from typing import Any

import msgspec

from ._changes import CLASSES
from ._manifest import Door, Manifest


def members_of(manifest: Manifest) -> dict[str, dict[str, Door]]:
    found: dict[str, dict[str, Door]] = {}
    for door in manifest.doors:
        owner, _, member = door.name.rpartition(".")
        found.setdefault(owner, {})[member] = door
    return found


def renamed(old: Manifest, new: Manifest) -> Manifest:
    before = {door.name: door.type for door in old.doors if door.kind in CLASSES and door.type}
    after = {door.name: door.type for door in new.doors if door.kind in CLASSES and door.type}
    moves = {name: _successor(name, before, after, old, new) for name in before if name[:2] == "_."}
    names = {before[name]: after[name] for name in before if name in after}
    names |= {before[name]: after[moved] for name, moved in moves.items() if moved}
    # A class whose own door is still there keeps it, whatever its other doors now lead to.
    own = {name: kind for name, kind in before.items() if kind == f"{old.module}.{name}"}
    names |= {kind: after[name] for name, kind in own.items() if name in after}
    names = {was: now for was, now in names.items() if was != now}
    if old.module != new.module and old.module and new.module:
        names[old.module] = new.module
    if not names:
        return old
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w.'\"])(?:{longest_first})\b")

    def rename(text: str) -> str:
        return pattern.sub(lambda found: names[found[0]], text)

    def walk(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {inner: walk(item, inner) for inner, item in value.items()}
        if isinstance(value, list | tuple):
            return [walk(item, key) for item in value]
        spelled = key in ("accepts", "bases", "default", "python", "raises", "returns", "type")
        return rename(value) if spelled and isinstance(value, str) else value

    plain = walk(msgspec.to_builtins(old))
    plain["lineage"] = {rename(k): list(map(rename, bases)) for k, bases in old.lineage.items()}
    for door in plain["doors"]:
        owner, dot, member = door["name"].rpartition(".")
        if moved := moves.get(door["name"]):
            door["name"] = moved
        elif moved := moves.get(owner):
            door["name"] = moved + dot + member
    return msgspec.convert(plain, Manifest)


def _successor(
    name: str, before: dict[str, str], after: dict[str, str], old: Manifest, new: Manifest
) -> str | None:
    """The new door of a private class: one with its name, or the only one with its members."""
    if name in after:
        return None
    fresh = [other for other in after if other not in before]
    word = name.rpartition(".")[2].lstrip("_")
    found = [other for other in fresh if other.rpartition(".")[2].lstrip("_") == word]
    if not found:
        had, has = members_of(old).get(name, {}), members_of(new)
        found = [other for other in fresh if had.keys() <= has.get(other, {}).keys()]
        found = found if len(found) == 1 else [other for other in found if other[:2] == "_."][:1]
    return found[0] if found else None
