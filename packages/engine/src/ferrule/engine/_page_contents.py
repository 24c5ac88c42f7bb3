"""Reads one page: its items, and all that the vendor says in it about further pages."""

import difflib
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec

from ferrule.core import Json, Money, Paging, jsonpath, paging_names
from ferrule.core.paging_names import normalize

from ._result import RunCompleted

_LINK = re.compile(r'<([^>]*)>((?:[^<"]|"[^"]*")*)')
_LINK_PARAMETER = re.compile(r';\s*([^\s=;,]+)\s*=\s*(?:"([^"]*)"|([^\s;,]*))')
_COUNT = re.compile(r"([0-9]{1,18})(\.0*)?")
# As in `items 0-24/319`. A range of bytes says nothing of a list.
_ITEM_RANGE = re.compile(r"(?!bytes)(?:\w+[ =])?(?:[0-9]+-[0-9]+|\*)/([0-9]{1,18})")
_MAX_SECTION_DEPTH = 4


class Page(msgspec.Struct, frozen=True, kw_only=True):
    """The vendor's answer for one page, and what it cost."""

    status: int
    output: Json
    headers: Mapping[str, str]
    cost: Money
    #: Whether it is a vendor's error. That can come with a status of 200.
    is_error: bool = False
    #: Whether its usage has no price, so that `cost` says nothing.
    is_unpriced: bool = False

    @classmethod
    def from_result(cls, result: RunCompleted, cost: Money) -> "Page":
        """Return the page that an engine's result holds."""
        return cls(
            status=result.http_status,
            output=result.output,
            headers=result.headers,
            cost=cost,
            is_error=result.is_provider_error,
        )

    def read(self, place: str | None) -> Json:
        """Return the value at a path into the output, or that of a header. None if it is absent."""
        if place is None:
            return None
        if place.startswith("$"):
            return value_at(self.output, jsonpath.steps(place))
        return self.headers.get(place.lower())

    def has(self, place: str) -> bool:
        """Whether the page has this place, even if its value is null."""
        if not place.startswith("$"):
            return place.lower() in self.headers
        value = self.output
        for step in jsonpath.steps(place):
            if isinstance(value, dict) and step not in value:
                return False
            value = value_at(value, (step,))
        return True


def value_at(value: Json, steps: jsonpath.Steps) -> Json:
    """Return the value at the end of some steps, or None if there is none."""
    for step in steps:
        if isinstance(step, str):
            value = value.get(step) if isinstance(value, dict) else None
        else:
            value = value[step] if isinstance(value, list) and step < len(value) else None
    return value


def is_blank(pointer: Json) -> bool:
    """Whether a cursor or a URL says that there is no next page. -1 does, and 0 does not."""
    return pointer is None or pointer is False or pointer in ("", {}, -1, "-1")


def is_pointer_name(name: str) -> bool:
    """Whether a name is one that vendors give to the cursor or the URL of a next page."""
    name = normalize(name)
    return name in paging_names.POSSIBLE_POINTERS or bool(paging_names.NEXT_POINTER.fullmatch(name))


def as_count(value: Json) -> int | None:
    """Return a whole number, which may have come as text, or None for anything else."""
    match = _COUNT.fullmatch(str(value).strip())
    return int(match[1]) if match else None


def next_link(header: str | None) -> str | None:
    """Return the address that a `Link` header gives for the next page."""
    for target, rest in _LINK.findall(header or ""):
        parameters = {
            name.lower(): (quoted or bare).lower()
            for name, quoted, bare in reversed(_LINK_PARAMETER.findall(rest))
        }
        # Some vendors always link to a next page, and say there whether it has results.
        if "next" in parameters.get("rel", "").split() and parameters.get("results") != "false":
            return str(target)
    return None


def item_arrays(output: Json) -> dict[jsonpath.Steps, list[Json]]:
    """Return the arrays that may be a reply's items: at its top, or else one level down."""
    if isinstance(output, list):
        return {(): output}
    if not isinstance(output, dict):
        return {}
    top_level = _arrays_in(output, ())
    if top_level:
        return top_level
    nested: dict[jsonpath.Steps, list[Json]] = {}
    for name, member in output.items():
        if isinstance(member, dict) and (
            name == "result" or not paging_names.is_paging_section(name)
        ):
            nested |= _arrays_in(member, (name,))
    return nested


def _arrays_in(holder: dict[str, Json], path: jsonpath.Steps) -> dict[jsonpath.Steps, list[Json]]:
    names = [name for name, member in holder.items() if isinstance(member, list)]
    return {(*path, name): holder[name] for name in paging_names.item_arrays(names)}


class Signal(NamedTuple):
    """A field or a header that says something about further pages."""

    place: str
    #: Its name, normalised.
    name: str
    value: Json


class Signals:
    """What a page says about further pages, wherever the connector looks.

    It goes by the names that vendors commonly use, in the headers, at the top of the output, in
    the objects that hold the items, and in sections such as `meta` and `pagination`.
    """

    def __init__(self, page: Page, paging: Paging, items_path: jsonpath.Steps) -> None:
        ignored = {jsonpath.steps(p) if p.startswith("$") else p.lower() for p in paging.ignore}
        self._output = page.output
        self._ignored = ignored
        self._signals = [
            Signal(jsonpath.format_path(path), normalize(str(path[-1])), value)
            for path, value in _envelope(page.output, (), items_path)
            if path not in ignored
        ]
        self._signals += [
            Signal(f"the header {name}", normalize(name), value)
            for name, value in page.headers.items()
            if name not in ignored
        ]
        #: The address of the next page in the `Link` header.
        self.link = None if "link" in ignored else next_link(page.headers.get("link"))

    def named(self, names: tuple[str, ...]) -> Iterator[Signal]:
        """Yield the signals that have one of these names, in the order of `names`."""
        return (signal for name in names for signal in self._signals if signal.name == name)

    def more_flag(self) -> Signal | None:
        """Return a flag such as `has_more` or `is_last`. Its value is whether there is more."""
        for signal in self.named(paging_names.MORE_FLAGS + paging_names.LAST_FLAGS):
            text = str(signal.value).lower()
            if text in ("true", "false"):
                is_inverted = signal.name in paging_names.LAST_FLAGS
                return signal._replace(value=(text == "true") != is_inverted)
        return None

    def total_items(self) -> Signal | None:
        """Return the count of all items."""
        names = paging_names.TOTAL_ITEMS
        if any(self.named(("previous",))):  # elsewhere, `count` is the size of one page
            names += ("count",)
        return self._count(names) or self._range_total()

    def total_pages(self) -> Signal | None:
        """Return the count of all pages."""
        return self._count(paging_names.TOTAL_PAGES)

    def pointers(self) -> list[Signal]:
        """Return the cursors and addresses that plainly name a next page."""
        pointers = [
            signal
            for signal in self._signals
            if paging_names.NEXT_POINTER.fullmatch(signal.name) and _points_onward(signal.value)
        ]
        if self.link:
            pointers.append(Signal("the header link", "link", self.link))
        return pointers

    def possible_pointers(self, expected_names: list[str]) -> list[Signal]:
        """Return what may be a cursor: by a usual name, or by one close to an expected one."""
        expected = [normalize(name) for name in expected_names]
        return [
            signal
            for signal in self._signals
            if _points_onward(signal.value)
            and not signal.name.startswith("prev")
            and (
                signal.name in paging_names.POSSIBLE_POINTERS
                or difflib.get_close_matches(signal.name, expected, cutoff=0.85)
            )
        ]

    def misplaced_pointers(self, name: str) -> list[Signal]:
        """Return the fields of this name that point onward, in any object outside an array."""
        if not is_pointer_name(name):
            return []  # a name such as `href` is in many objects
        return [
            Signal(jsonpath.format_path(path), normalize(name), value)
            for path, value in _members(self._output, ())
            if path[-1] == name and path not in self._ignored and _points_onward(value)
        ]

    def _range_total(self) -> Signal | None:
        for signal in self.named(("contentrange",)):
            match = _ITEM_RANGE.fullmatch(str(signal.value))
            if match:
                return signal._replace(value=int(match[1]))
        return None

    def _count(self, names: tuple[str, ...]) -> Signal | None:
        for signal in self.named(names):
            count = as_count(signal.value)
            if count is not None:
                return signal._replace(value=count)
        return None


def _points_onward(value: Json) -> bool:
    if isinstance(value, dict):
        return any(isinstance(member, str | dict) and member for member in value.values())
    return isinstance(value, str | int) and value not in ("", "0", 0, "-1", -1)


def _members(value: Json, path: jsonpath.Steps) -> Iterator[tuple[jsonpath.Steps, Json]]:
    """Yield the members of an object, and those of the objects in it."""
    if isinstance(value, dict) and len(path) <= _MAX_SECTION_DEPTH:
        for name, member in value.items():
            yield (*path, name), member
            yield from _members(member, (*path, name))


def _envelope(
    value: Json, path: jsonpath.Steps, items_path: jsonpath.Steps
) -> Iterator[tuple[jsonpath.Steps, Json]]:
    """Yield the members of an output that describe the page, and not its items."""
    if not isinstance(value, dict) or len(path) > _MAX_SECTION_DEPTH:
        return
    for name, member in value.items():
        member_path = (*path, name)
        if isinstance(member, list):
            if normalize(name) == "links" and member_path != items_path:
                yield from _next_in_links(member, member_path)
            continue
        yield member_path, member
        if member_path == items_path[: len(member_path)] or paging_names.is_paging_section(name):
            yield from _envelope(member, member_path, items_path)


def _next_in_links(
    links: list[Json], path: jsonpath.Steps
) -> Iterator[tuple[jsonpath.Steps, Json]]:
    """Yield the next page's address from a list such as `[{"rel": "next", "href": ...}]`."""
    for link in links:
        if isinstance(link, dict) and "next" in (link.get("rel"), link.get("relation")):
            yield (*path, "next"), link.get("href") or link.get("url") or link.get("uri")
