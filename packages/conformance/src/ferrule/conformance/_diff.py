"""Compares two manifests, and says which release the difference calls for."""

import re
from collections.abc import Callable, Iterator
from typing import Literal

import msgspec

from ferrule.core import ErrorCode, FerruleError
from ferrule.core.suggest import nearest

from ._calls import Finding
from ._changes import CLASSES, compare_doors, compare_probes
from ._manifest import Door, Manifest
from ._renaming import members_of, renamed
from ._required import Requirements, marks_of
from ._subtyping import Hierarchy, standard_class


class Change(msgspec.Struct, frozen=True):
    """`door` is a door's name, `probe:NAME`, or `__contract__`."""

    door: str
    bump: Literal["major", "minor"]
    message: str


class Verdict(msgspec.Struct, frozen=True):
    """The breaking changes come first."""

    bump: Literal["major", "minor", "none"]
    changes: list[Change]


def diff(
    old: Manifest,
    new: Manifest,
    required: Requirements | None = None,
    old_required: Requirements | None = None,
) -> Verdict:
    """Without requirements every door is required. With both, a changed promise is major too."""
    comparison = _Comparison(renamed(old, new), new)
    comparison.refuse_unknown(required)
    promised = comparison.promises(old_required or required)
    changes = []
    for name, (breaks, message) in comparison.findings():
        if breaks and not promised(name):
            changes.append(Change(name, "minor", f"{message} (the door is optional)"))
        else:
            changes.append(Change(name, "major" if breaks else "minor", message))
    if old_required:
        promises = comparison.promises(required)
        listed = comparison.marks(old_required) | comparison.marks(required or Requirements.of(new))
        for name in listed:
            if promised(name) != promises(name):
                how = "was promoted to required" if promises(name) else "is no longer required"
                changes.append(Change(name, "major", how))
    # A class that comes or goes speaks for its members.
    whole = {(c.door, c.bump, c.message) for c in changes if c.message.startswith(_WHOLE)}
    changes = [c for c in changes if (c.door.rpartition(".")[0], c.bump, c.message) not in whole]
    # And a class with several names is reported once.
    said = set(changes)
    changes = [c for c in changes if comparison.under_own_name(c) not in said]
    changes.sort(key=lambda change: (change.bump, change.door))
    return Verdict(changes[0].bump if changes else "none", changes)


_WHOLE = ("was removed", "was added", "was promoted", "is no longer required")


def _mentioned(door: Door) -> list[str]:
    """The names in the types that a door takes and gives."""
    texts = [door.type, door.accepts, *(one.returns for one in door.signatures)]
    texts += [param.type for one in door.signatures for param in one.params]
    return re.findall(r"[\w.]+", " ".join(filter(None, texts)))


class _Comparison:
    def __init__(self, old: Manifest, new: Manifest) -> None:
        self.old, self.new = old, new
        self.before = {door.name: door for door in old.doors}
        self.after = {door.name: door for door in new.doors}
        self.doors = self.before | self.after
        members = members_of(old) | members_of(new)
        classes = [door for door in self.doors.values() if door.kind in CLASSES]
        self.types = Hierarchy(
            old.lineage | new.lineage,
            {door.type or "": door for door in classes},
            {door.type or "": members.get(door.name, {}) for door in classes},
        )
        outputs = [one.returns for door in old.doors for one in door.signatures]
        outputs += [door.type for door in old.doors if door.kind not in (*CLASSES, "alias")]
        self.handed_out = set(re.findall(r"[\w.]+", " ".join(filter(None, outputs))))

    def under_own_name(self, change: Change) -> Change | None:
        """The same change to the class of which this door's class is another name."""
        for name in (change.door, change.door.rpartition(".")[0]):
            door = self.after.get(name)
            if door and door.kind in CLASSES and door.type:
                own = door.type.removeprefix(f"{self.new.module}.")
                if own != name:
                    return msgspec.structs.replace(change, door=own + change.door[len(name) :])
        return None

    def marks(self, required: Requirements) -> dict[str, bool]:
        return marks_of(required, self.new.module, set(self.doors))

    def refuse_unknown(self, required: Requirements | None) -> None:
        """A mistyped name would leave the real door unlisted, and so free to break."""
        known = {*self.doors, *(f"probe:{p.name}" for p in self.old.probes + self.new.probes)}
        for name, is_required in self.marks(required).items() if required else ():
            if is_required and name not in known:
                message = f"{name!r} is required, but neither manifest has it."
                raise FerruleError(ErrorCode.MISSING_DOOR, message + nearest(name, known))

    def promises(self, required: Requirements | None) -> Callable[[str], bool]:
        """An unlisted door is optional, unless a required one has it as a member or a type."""
        marks = self.marks(required) if required else {}

        def promised(name: str) -> bool:
            if name in marks:
                return marks[name]
            if not required or name.startswith(("_.", "probe:", "__contract__")):
                return True
            owner = self.doors.get(name.rpartition(".")[0])
            return owner is not None and owner.kind in CLASSES and promised(owner.name)

        classes: dict[str, list[str]] = {}
        for door in self.old.doors:
            if door.kind in CLASSES:
                classes.setdefault(door.type or "", []).append(door.name)
        members = members_of(self.old)
        reached = [door for door in self.old.doors if marks.get(door.name)]
        seen = {door.name for door in reached}
        for door in reached:  # it grows as it is read
            found = [name for kind in _mentioned(door) for name in classes.get(kind, ())]
            own = [name for name in found if self.before[name].type == f"{self.old.module}.{name}"]
            marks |= {name: True for name in own if name not in marks}
            inner = members.get(door.name, {}).values() if door.kind in CLASSES else ()
            for one in (*inner, *(self.before[name] for name in own)):
                if one.name not in seen and promised(one.name):
                    seen.add(one.name)
                    reached.append(one)
        return promised

    def findings(self) -> Iterator[tuple[str, Finding]]:
        was, now = self.old.contract, self.new.contract
        if was != now:
            yield "__contract__", Finding(was is not None, f"changed from {was} to {now}")
        for name in self.doors:
            yield from ((name, finding) for finding in self._door(name))
        before = {probe.name: probe for probe in self.old.probes}
        after = {probe.name: probe for probe in self.new.probes}
        for name in before | after:
            if name in before and name in after:
                found = list(compare_probes(before[name], after[name], self.types))
            else:
                found = [Finding(name in before, "was removed" if name in before else "was added")]
            yield from ((f"probe:{name}", finding) for finding in found)

    def _door(self, name: str) -> Iterator[Finding]:
        old, new = self.before.get(name), self.after.get(name)
        parent, _, member = name.rpartition(".")
        owner = self.after.get(parent) if parent in self.before else None
        if old and new:
            if old != new:
                handed_out = owner is not None and owner.type in self.handed_out
                variables = self.before[parent].variables if owner else ()
                types = self.types._replace(fixed=len(variables))
                yield from compare_doors(old, new, types, handed_out=handed_out)
            if old.kind in CLASSES and new.kind in CLASSES:
                yield from self._bases(old, new)
        elif name.startswith("_.") and owner is None:
            return  # the doors that mention a private class tell of its coming and going
        elif new and owner and (new.abstract or new.kind == "key"):
            who = "implementers" if new.abstract else "those who build the dict"
            yield Finding(True, f"is new, and {who} must supply it")
        elif not (owner and self._inherits(owner, member)):
            yield Finding(old is not None, "was removed" if old else "was added")

    def _inherits(self, owner: Door, member: str) -> bool:
        """Whether a standard base has the member, so that overriding it or not is no change."""
        name = owner.type or ""
        bases = set(self.old.lineage.get(name, ())) & set(self.new.lineage.get(name, ()))
        found = [getattr(standard_class(base) or object, member, None) for base in bases]
        return any(one and not getattr(one, "__isabstractmethod__", False) for one in found)

    def _bases(self, old: Door, new: Door) -> Iterator[Finding]:
        before = {old.type or "", *self.old.lineage.get(old.type or "", ())}
        after = {new.type or "", *self.new.lineage.get(new.type or "", ())}
        if lost := sorted(base for base in before - after if "._." not in base):
            yield Finding(True, f"is no longer a subclass of {', '.join(lost)}")
        if gained := sorted(base for base in after - before if "._." not in base):
            yield Finding(False, f"is now a subclass of {', '.join(gained)}")
