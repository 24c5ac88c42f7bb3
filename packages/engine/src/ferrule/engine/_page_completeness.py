"""Checks the end of a walk against all that the vendor has said about its list."""

from typing import NamedTuple, NoReturn

from ferrule.core import (
    CursorPages,
    EndpointDoc,
    ErrorCode,
    Json,
    NextUrlPages,
    NumberedPages,
    OffsetPages,
    Paging,
    jsonpath,
    jsonvalue,
    paging_names,
)
from ferrule.core.schema import Schema
from ferrule.core.terminal import counted

from ._errors import EngineError
from ._page_contents import Page, Signal, Signals, as_count, is_pointer_name, item_arrays
from ._page_repeats import item_id


def paging_parameters(doc: EndpointDoc) -> list[str]:
    """Return the names of an endpoint's parameters that choose a page, or a page's size."""
    names: list[str] = []
    for part, schema in doc.input.parts().items():
        if part != "pathParams":
            names += filter(paging_names.is_paging_parameter, Schema(schema).fields())
    return names


class Tally(NamedTuple):
    """What a `CompletenessCheck` has counted so far."""

    pages: int
    items: int
    total: Signal | None
    has_seen_pointer: bool


class CompletenessCheck:
    """Follows the totals that a walk's pages give, and judges its last page.

    `from_start` is false if the caller chose the first page. Totals then prove nothing.
    """

    def __init__(self, doc: EndpointDoc, paging: Paging, *, from_start: bool) -> None:
        self._doc = doc
        self._paging = paging
        self._from_start = from_start
        self._is_positional = isinstance(paging, NumberedPages | OffsetPages)
        self._pages = 0
        self._items = 0
        self._total: Signal | None = None
        self._has_seen_pointer = False

    @property
    def total_items(self) -> int | None:
        """How many items the walk must give, if the vendor has said."""
        return self._total.value if self._from_start and self._total else None

    @property
    def has_all_items(self) -> bool:
        """Whether the vendor has given a total, and that many items have come."""
        return self.total_items is not None and self._items >= self.total_items

    @property
    def lacks_items(self) -> bool:
        """Whether the vendor has given a total, and fewer items have come."""
        return self.total_items is not None and self._items < self.total_items

    def tally(self) -> Tally:
        """Return what has been counted."""
        return Tally(self._pages, self._items, self._total, self._has_seen_pointer)

    def restore(self, tally: Tally) -> None:
        """Go on from an earlier `tally`."""
        self._pages, self._items, self._total, self._has_seen_pointer = tally

    def add_page(self, page: Page, signals: Signals, item_count: int) -> None:
        """Count a page's new items, and note its total."""
        total = self._total_of(page, signals)
        if self._doc.paging is None and self._pages == 0 and isinstance(page.output, dict):
            item_count = max(map(len, item_arrays(page.output).values()), default=0)
            if not item_count or item_id(page.output) is not None:
                total = None  # it is one object, such as an invoice with its own `total`
        if total is not None and (item_count or self._total is None):
            # A list that shrinks moves items past an offset unread. A cursor keeps its place.
            choose = max if self._is_positional else min
            self._total = choose(total, self._total or total, key=lambda signal: signal.value)
        self._pages += 1
        self._items += item_count
        place = self._pointer_place()
        self._has_seen_pointer |= place is not None and page.has(place)

    def require_end(
        self, page: Page, signals: Signals, *, is_empty: bool, sent: Json, single_page: bool
    ) -> None:
        """Raise `INCOMPLETE_READ` unless the vendor agrees that `page` is the last.

        `sent` is the cursor that asked for the page. `single_page` is the user's word that an
        endpoint without paging has one page.
        """
        flag = signals.more_flag()
        # Some vendors key their items by id, so a page need not have an array.
        is_keyed_page = flag and flag.value and item_id(page.output) is None
        if self._doc.paging is None and not (item_arrays(page.output) or is_keyed_page):
            return
        if page.read(self._paging.has_more) is not None:
            flag = Signal(str(self._paging.has_more), "", read_flag(page, self._paging))
        if flag and flag.value:
            self._refuse(f"{flag.place} says that there is more")
        if self._total and self.lacks_items:
            self._refuse(f"{self._total.place} says that there are {self._total.value:,}")
        is_counted = self.has_all_items and (
            self._pages > 1 or self._has_seen_pointer or self._is_positional
        )
        if flag or is_counted:
            return
        self._check_page_count(page, signals)
        for pointer in self._pointers(signals, is_empty):
            if str(pointer.value) != str(sent):
                self._refuse(f"{pointer.place} names a next page: {excerpt(pointer.value, 60)}")
        if (
            self._doc.paging is None
            and self._pages == 1
            and not (single_page or self.has_all_items)
        ):
            self._check_parameters()

    def _total_of(self, page: Page, signals: Signals) -> Signal | None:
        place = getattr(self._paging, "total_items", None)
        count = as_count(page.read(place))
        if count is None:
            return signals.total_items()
        return None if place in self._paging.ignore else Signal(str(place), "", count)

    def _pointer_place(self) -> str | None:
        if isinstance(self._paging, CursorPages):
            return self._paging.cursor
        return self._paging.url if isinstance(self._paging, NextUrlPages) else None

    def _pointers(self, signals: Signals, is_empty: bool) -> list[Signal]:
        """Return what names a next page, apart from what vendors send after the end too."""
        place = self._pointer_place()
        if place is not None and not self._has_seen_pointer:
            # No page has had the place at all, so it may be mistyped.
            paths = (place, getattr(self._paging, "param", place))
            names = list(map(_pointer_name, paths))
            similar = signals.possible_pointers(names) + signals.misplaced_pointers(names[0])
            return signals.pointers() + similar
        if self._doc.paging is None and self._pages == 1:
            return signals.pointers() + signals.possible_pointers([])
        return [] if is_empty else signals.pointers()

    def _check_page_count(self, page: Page, signals: Signals) -> None:
        total = signals.total_pages()
        if total is None or not self._from_start or self.has_all_items:
            return
        if self._doc.paging is None and item_id(page.output) is not None:
            return  # it is one object, such as a book with its own `pages`
        if total.value > self._pages and total.value != self._items:
            self._refuse(f"{total.place} says that there are {total.value:,} pages")

    def _check_parameters(self) -> None:
        parameters = paging_parameters(self._doc)
        if parameters:
            raise EngineError(
                ErrorCode.INCOMPLETE_READ,
                f"{self._doc.id} takes {', '.join(parameters)} but has no paging, so the "
                f"{counted(self._items, 'item')} may be only the first page. "
                "Give its endpoint `paging=`, "
                "or import it again with --paging. If one page is all, pass --single-page.",
            )

    def _refuse(self, evidence: str) -> NoReturn:
        remedy = "Correct its `paging=`"
        if self._doc.paging is None:
            remedy = "Give its endpoint `paging=`"
        elif self._is_positional:
            remedy = "If the list changed meanwhile, try again. Otherwise correct its `paging=`"
        raise EngineError(
            ErrorCode.INCOMPLETE_READ,
            f"{self._doc.id} ended after {counted(self._items, 'item')} on page {self._pages}, "
            f"but {evidence}. {remedy}, "
            "and list in `ignore` any place that means something else.",
        )


def _pointer_name(place: str) -> str:
    """Return the part of a place that says what it is: `next` of `$.links.next.href`."""
    if not place.startswith("$."):
        return place
    names = [str(step) for step in jsonpath.steps(place)]
    return next((name for name in reversed(names) if is_pointer_name(name)), names[-1])


def read_flag(page: Page, paging: Paging) -> bool | None:
    """Return the page's declared `has_more`, or None if it has none."""
    flag = page.read(paging.has_more)
    return None if flag is None else str(flag).lower() not in ("false", "0", "")


def excerpt(value: Json, length: int) -> str:
    """Return the start of a value's JSON, for a message."""
    return jsonvalue.encode(value)[:length].decode(errors="replace")
