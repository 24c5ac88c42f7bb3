"""The paging loop, which walks and syncs share. Its caller sends the requests."""

import hashlib
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from typing import Final, TypeAlias
from urllib.parse import parse_qsl

import msgspec

from ferrule.core import (
    CursorPages,
    EndpointDoc,
    ErrorCode,
    Json,
    LinkPages,
    Money,
    NextUrlPages,
    NumberedPages,
    OffsetPages,
    RunInput,
    jsonpath,
    jsonvalue,
)
from ferrule.core.terminal import counted

from ._errors import EngineError
from ._page_completeness import CompletenessCheck, Tally, excerpt, paging_parameters, read_flag
from ._page_contents import Page, Signals, as_count, is_blank, item_arrays, next_link, value_at
from ._page_failures import has_items, is_failure
from ._page_position import Position
from ._page_repeats import RepeatDetector, item_id, item_key

MAX_PAGES: Final = 1000

#: Gets one page, given its input and, if the vendor named one, its URL.
FetchPage: TypeAlias = Callable[[RunInput, str | None], Awaitable[Page]]

# The statuses of the errors with which vendors refuse a page that the list does not have.
_NO_SUCH_PAGE = (400, 404, 416, 422)


class PageFailedError(EngineError):
    """The vendor answered a page with an error."""

    def __init__(self, page: Page, number: int, advice: str = "") -> None:
        message = f"the vendor answered {page.status} for page {number}: "
        super().__init__(ErrorCode.PAGE_FAILED, message + excerpt(page.output, 300) + advice)
        self.status = page.status


class _Checkpoint(msgspec.Struct, frozen=True, kw_only=True):
    """Where a walk stood between two pages."""

    value: Json
    url: str | None
    is_over: bool
    pages: int
    item_count: int
    tally: Tally
    constants: dict[str, Json]
    items_path: jsonpath.Steps | None
    first_number: int | None
    last_item: Json
    #: If the next page has been read before, the digest that it must still have.
    next_digest: str | None = None


class Walk:
    """One pass through an endpoint's pages. It gives each item once, or raises.

    An endpoint with no paging is read as if it had `LinkPages`. `single_page` is the user's word
    that it has one page despite its parameters, and is held against what the vendor says too.
    `allow_repeats` is for a caller that tells items apart itself.
    """

    def __init__(
        self,
        doc: EndpointDoc,
        input: RunInput | None,
        *,
        validate: Callable[[RunInput | None], RunInput],
        origins: Mapping[str, str],
        max_pages: int,
        max_cost: Money | None,
        single_page: bool = False,
        allow_repeats: bool = False,
    ) -> None:
        self._doc = doc
        paging = doc.paging or LinkPages(items=None)
        if single_page:
            paging = LinkPages(items=paging.items, start=paging.start, ignore=paging.ignore)
        self._paging = paging
        self._max_pages = max_pages
        self._max_cost = max_cost
        self._single_page = single_page
        self._position = Position(doc, paging, input, validate, origins)
        self._completeness = CompletenessCheck(doc, paging, from_start=self._position.from_start)
        self._repeats = None if allow_repeats or paging.allow_repeats else RepeatDetector()
        self._items_path = None if paging.items is None else jsonpath.steps(paging.items)
        self._first_number = getattr(paging, "first", None)
        # While the first page's number is unknown: the keys of the items that came without one.
        self._unnumbered_keys: set[int] = set()
        self._previous_page = b""
        self._last_item: Json = None
        self._has_promised_more = False
        self._constants: dict[str, Json] = {}
        self._fault: EngineError | None = None
        self._before_last_page: _Checkpoint | None = None
        self._expected_digest: str | None = None
        self.is_over = False
        self.pages = 0
        self.item_count = 0
        self.cost = Money(value=0)
        #: How many of the pages had no price, and so are not in `cost`.
        self.unpriced_pages = 0
        #: How much of the whole is done, from 0 to 1, where the vendor gives a total.
        self.done: float | None = None

    @property
    def total_items(self) -> int | None:
        """How many items the walk must give, if the vendor has said."""
        return self._completeness.total_items

    @property
    def needs_bodies(self) -> bool:
        """Whether the walk reads more of a page's body than the items that it then gives."""
        paging = self._paging
        if self._doc.paging is None:
            return bool(paging_parameters(self._doc))
        return (
            paging.items != "$"
            or (isinstance(paging, CursorPages) and paging.last_item is not None)
            or (isinstance(paging, NumberedPages) and paging.first is None)
            or any(place.startswith("$") for place in paging.places())
        )

    async def run(
        self, fetch: FetchPage, quote: Callable[[RunInput], Money]
    ) -> AsyncGenerator[list[Json], None]:
        """Yield each page's items. A walk that does not reach the end raises.

        `quote` gives the most that a page can cost, and is called only under a cost cap.
        """
        while not self.is_over:
            self._check_caps(quote)
            self._before_last_page = self._state()
            page = await fetch(self._position.input, self._position.url)
            self.pages += 1
            self.cost = Money(value=self.cost.value + page.cost.value)
            self.unpriced_pages += page.is_unpriced
            if self._shows_no_page_zero(page):
                self._first_number = 1
                self._position.move_to_value(1)
                items = []
            else:
                items = self._read_page(page)
            yield self._confirm_unmoved() if self._expected_digest else items
            if self._fault:
                raise self._fault

    def checkpoint(self) -> Json:
        """Return JSON from which another walk can `resume` after the last page, or None.

        A cursor keeps its place. A number, an offset or a link may not, so a walk that resumes from
        one reads the last page again, and raises `BAD_PAGE` if that has changed.
        """
        if self._fault:
            return None
        state = self._state()
        if not self.is_over and not isinstance(self._paging, CursorPages):
            state = self._before_last_page
            if state:
                state = msgspec.structs.replace(state, next_digest=self._previous_page.hex())
        return state and jsonvalue.copy(state, exact=True)

    def resume(self, checkpoint: Json) -> None:
        """Go on from a `checkpoint` of a walk with the same doc and input. Call it before `run`."""
        state = msgspec.convert(checkpoint, _Checkpoint)
        self._position.restore(state.value, state.url)
        self.is_over = state.is_over
        self.pages = state.pages
        self.item_count = state.item_count
        self._completeness.restore(state.tally)
        self._constants = state.constants
        self._items_path = state.items_path
        self._first_number = state.first_number
        self._last_item = state.last_item
        self._expected_digest = state.next_digest

    def _state(self) -> _Checkpoint | None:
        if self._unnumbered_keys:  # they are hashes, which differ in another process
            return None
        return _Checkpoint(
            value=self._position.value,
            url=self._position.url,
            is_over=self.is_over,
            pages=self.pages,
            item_count=self.item_count,
            tally=self._completeness.tally(),
            constants=dict(self._constants),
            items_path=self._items_path,
            first_number=self._first_number,
            last_item=self._last_item,
        )

    def _confirm_unmoved(self) -> list[Json]:
        """Check a page that was read again. Its items were given the first time."""
        if self._fault is None and self._previous_page.hex() != self._expected_digest:
            message = f"page {self.pages} has changed since the read was interrupted"
            self._fault = EngineError(ErrorCode.BAD_PAGE, message)
        self._expected_digest = None
        return []

    def request_after(self, page: Page) -> tuple[RunInput, str | None] | None:
        """Read one page without fetching any, and return the next one's input and URL.

        Returns None if it is the last. A faulty page raises, as in `run`.
        """
        self.pages += 1
        self._read_page(page)
        if self._fault:
            raise self._fault
        return None if self.is_over else (self._position.input, self._position.url)

    def _check_caps(self, quote: Callable[[RunInput], Money]) -> None:
        so_far = f"{counted(self.pages, 'page')} and {counted(self.item_count, 'item')}"
        if self.pages >= self._max_pages:
            message = f"there is more after {so_far}, which is the cap on pages"
            raise EngineError(ErrorCode.PAGE_LIMIT, message)
        cap = self._max_cost
        if cap and self.cost.value + quote(self._position.input).value > cap.value:
            message = f"{so_far} cost {self.cost}, and the next could pass {cap}"
            raise EngineError(ErrorCode.COST_LIMIT, message)

    def _read_page(self, page: Page) -> list[Json]:
        """Return a page's new items. They are paid for, so a fault is raised only after them."""
        is_numbered = isinstance(self._paging, NumberedPages | OffsetPages)
        is_past_the_end = is_numbered and self._completeness.has_all_items
        if is_failure(page, self._doc, self._paging):
            self.is_over = is_past_the_end and page.status in (200, *_NO_SUCH_PAGE)
            self._fault = None if self.is_over else self._page_failure(page)
            return []
        new_items: list[Json] = []
        try:
            items = self._find_items(page)
            new_items = self._without_overlap(items)
            if self._is_previous_page(items) and not (self.pages == 2 and self._unnumbered_keys):
                self.is_over = is_past_the_end  # some vendors answer with their last page again
                new_items = []
                if self.is_over:
                    return []
                raise EngineError(ErrorCode.PAGE_REPEATED, "it is the same as the one before it")
            repeated = self._repeats.repeated_positions(new_items) if self._repeats else []
            if repeated:
                fault = _repeated_items(new_items, repeated)
                skipped = set(repeated)
                new_items = [item for index, item in enumerate(new_items) if index not in skipped]
                raise fault
            self._advance(page, items, new_items)
        except EngineError as fault:
            self._fault = fault
            if fault.code != ErrorCode.INCOMPLETE_READ:
                self._fault = EngineError(fault.code, f"page {self.pages}: {fault.message}")
        self.item_count += len(new_items)
        return new_items

    @property
    def _is_trying_page_zero(self) -> bool:
        return self._position.tries_page_zero and self.pages == 1

    def _shows_no_page_zero(self, page: Page) -> bool:
        """Whether the walk has tried page 0, and the vendor has refused it or given nothing.

        Any other failure may be a passing one, and to go on would then lose the first page.
        """
        if not self._is_trying_page_zero:
            return False
        if is_failure(page, self._doc, self._paging):
            return page.status in _NO_SUCH_PAGE
        return not has_items(page.output, self._paging)

    def _page_failure(self, page: Page) -> PageFailedError:
        if not self._is_trying_page_zero:
            return PageFailedError(page, self.pages)
        advice = ". If its pages count from 1, set `first=1` in the endpoint's `paging=`."
        return PageFailedError(page, 0, advice)

    def _find_items(self, page: Page) -> list[Json]:
        if self._items_path is None:
            arrays = item_arrays(page.output)
            # Without paging, an object is one item, unless its `Link` shows that it is a page.
            if self._doc.paging is None and (not arrays or not next_link(page.read("link"))):
                if isinstance(page.output, list):
                    return page.output
                return [] if page.status == 204 or page.output is None else [page.output]
            if len(arrays) != 1:
                return _no_items(page, arrays)
            self._items_path = next(iter(arrays))
        items = value_at(page.output, self._items_path)
        if isinstance(items, list):
            return items
        if items is not None or not self._is_empty_page(page, self._items_path):
            path = jsonpath.format_path(self._items_path)
            raise EngineError(ErrorCode.BAD_PAGE, f"it has no array at {path}")
        return []

    def _is_empty_page(self, page: Page, path: jsonpath.Steps) -> bool:
        """Whether a reply without its array is an empty page, as vendors often send them.

        A mistyped path must not pass for that. Nor must an error that came with a 200.
        """
        if not path:
            return True  # the reply is null, as Go writes an empty list
        if self._has_promised_more and read_flag(page, self._paging) is None:
            return False
        holder = value_at(page.output, path[:-1])
        if isinstance(holder, dict) and path[-1] in holder:
            return True
        if not isinstance(holder, dict):
            holder = page.output
        members = holder.values() if isinstance(holder, dict) else [holder]
        if any(isinstance(member, list) and member for member in members):
            return False
        if page.status == 204 or page.output == {}:
            return True
        places = [jsonpath.steps(place) for place in self._paging.places() if place[0] == "$"]
        known_keys = {steps[0] for steps in (path, *places) if steps}
        return isinstance(page.output, dict) and not known_keys.isdisjoint(page.output)

    def _without_overlap(self, items: list[Json]) -> list[Json]:
        """Leave out the items that this kind of paging is expected to give twice."""
        if not items:
            return items
        if self._unnumbered_keys:
            # Page 1 of a list that counts from 1 is what came without a number, or a part of it.
            if self._first_number is None:
                self._first_number = 1 if item_key(items[0]) in self._unnumbered_keys else 0
            if self._first_number == 1 and item_key(items[0]) in self._unnumbered_keys:
                return [item for item in items if item_key(item) not in self._unnumbered_keys]
            self._unnumbered_keys = set()
        if isinstance(self._paging, CursorPages) and self._paging.last_item and self.pages > 1:
            path = jsonpath.steps(self._paging.last_item)
            if value_at(items[0], path) == value_at(self._last_item, path):
                return items[1:]  # the vendor's cursor includes the item that it names
        return items

    def _is_previous_page(self, items: list[Json]) -> bool:
        """Whether the vendor ignored the request's position, which would be paid up to the cap."""
        digest = hashlib.sha256(jsonvalue.encode(items)).digest()
        is_same = digest == self._previous_page
        self._previous_page = digest
        return is_same and any(isinstance(item, dict) for item in items)

    def _advance(self, page: Page, items: list[Json], new_items: list[Json]) -> None:
        """Move to the next page, or end the walk if the vendor agrees that there is none."""
        self._check_constants(page)
        paging = self._paging
        arrays = [self._items_path] if self._items_path is not None else item_arrays(page.output)
        signals = Signals(page, paging, next(iter(arrays), ()))
        self._completeness.add_page(page, signals, len(new_items))
        sent = self._position.value
        has_more = read_flag(page, paging)
        self._has_promised_more = bool(has_more)
        if has_more is False:
            has_moved = False
        elif isinstance(paging, NumberedPages):
            has_moved = self._next_number(paging, page, signals, items, len(new_items))
        elif isinstance(paging, OffsetPages):
            has_moved = self._next_offset(paging, page, signals, len(items))
        else:
            has_moved = self._follow_pointer(page, signals, new_items)
        if not has_moved:
            self._completeness.require_end(
                page, signals, is_empty=not new_items, sent=sent, single_page=self._single_page
            )
            self.is_over = True

    def _check_constants(self, page: Page) -> None:
        for place in self._paging.constant:
            value = page.read(place)
            first = self._constants.setdefault(place, value)
            if value != first:
                change = f"{place} was {first} on the first page, and is now {value}"
                raise EngineError(ErrorCode.BAD_PAGE, f"the read was torn, so try later: {change}")

    def _next_number(
        self, paging: NumberedPages, page: Page, signals: Signals, items: list[Json], new: int
    ) -> bool:
        # Vendors that count from 1 may answer for page 0 as they would for no number.
        number = None if self._is_trying_page_zero else as_count(self._position.value)
        if number is None:
            if self._first_number is None:
                self._first_number = _stated_first_number(paging, signals)
            number = self._first_number
        total_pages = _declared_total(page, paging.total_pages)
        if total_pages is None:
            done = self.item_count + new  # a walk that began further on never reaches this total
            is_done = self._reaches(done, _declared_total(page, paging.total_items))
        else:
            first = 1 if self._first_number is None else self._first_number
            done = 1 if number is None else number - first + 1
            is_done = self._reaches(done, total_pages)
        if is_done and (not items or not _says_more(page, paging, signals, self._completeness)):
            return False
        if not (items or total_pages or read_flag(page, paging)):
            return False
        if number is None:
            self._unnumbered_keys = set(map(item_key, items))
        self._position.move_to_value(1 if number is None else number + 1)
        return True

    def _next_offset(self, paging: OffsetPages, page: Page, signals: Signals, count: int) -> bool:
        offset = as_count(self._position.value)
        following = count + (paging.first if offset is None else offset)
        total = _declared_total(page, paging.total_items)
        is_done = self._reaches(following - paging.first, total)
        if not count or (is_done and not _says_more(page, paging, signals, self._completeness)):
            return False
        self._position.move_to_value(following)
        return True

    def _reaches(self, done: int, total: int | None) -> bool:
        """Note the progress, and return whether a declared total has been reached."""
        self.done = min(done / total, 1) if total else None
        return total is not None and done >= total

    def _follow_pointer(self, page: Page, signals: Signals, items: list[Json]) -> bool:
        """Move to the cursor or the URL that a page gives. Return whether it gave one."""
        paging = self._paging
        pointer = self._read_pointer(page, signals, items)
        has_more = read_flag(page, paging)
        if is_blank(pointer):
            if has_more:
                raise EngineError(ErrorCode.BAD_PAGE, "it says that there is more, but not where")
            return False
        is_url = not isinstance(paging, CursorPages) or (
            paging.cursor is not None and str(pointer).startswith(("https://", "http://"))
        )
        is_same = (
            self._position.is_at_url(pointer)
            if is_url
            else str(pointer) == str(self._position.value)
        )
        if is_same and not items and not has_more:
            return False  # an empty last page that repeats its cursor
        if is_url:
            self._position.move_to_url(pointer)
        else:
            self._position.move_to_value(pointer)
        return True

    def _read_pointer(self, page: Page, signals: Signals, items: list[Json]) -> Json:
        paging = self._paging
        if isinstance(paging, NextUrlPages):
            return page.read(paging.url)
        if not isinstance(paging, CursorPages):
            # A link from one object to the next, as from an article, is not paging.
            return signals.link if self._items_path is not None or self._doc.paging else None
        if paging.last_item is None:
            return page.read(paging.cursor)
        if not items:
            return None
        self._last_item = items[-1]
        cursor = value_at(items[-1], jsonpath.steps(paging.last_item))
        if cursor is None:
            message = f"its last item has nothing at {paging.last_item}"
            raise EngineError(ErrorCode.BAD_PAGE, message)
        return cursor


def _no_items(page: Page, arrays: Mapping[jsonpath.Steps, list[Json]]) -> list[Json]:
    """Return no items for a page whose array was to be found, if it is plainly empty."""
    if any(arrays.values()):
        paths = " or ".join(map(jsonpath.format_path, arrays))
        message = f"its items may be at {paths}. Name one in the endpoint's `paging=`, as `items`."
        raise EngineError(ErrorCode.BAD_PAGE, message)
    if not arrays and page.output not in ({}, None):
        raise EngineError(ErrorCode.BAD_PAGE, f"it has no array: {excerpt(page.output, 100)}")
    return []


def _repeated_items(items: list[Json], positions: list[int]) -> EngineError:
    first = items[positions[0]]
    first_id = item_id(first)
    example = excerpt(first, 60) if first_id is None else f"the id {first_id[:60]}"
    return EngineError(
        ErrorCode.PAGE_REPEATED,
        f"{len(positions):,} of its items were on earlier pages, such as {example}, so others may "
        "be missing. If the list changed meanwhile, try again. Otherwise ask for a stable order, "
        "or correct the endpoint's `paging=`.",
    )


def _declared_total(page: Page, place: str | None) -> int | None:
    value = page.read(place)
    if value is not None and as_count(value) is None:
        raise EngineError(ErrorCode.BAD_PAGE, f"its total is not a count: {str(value)[:50]!r}")
    return as_count(value)


def _says_more(
    page: Page, paging: NumberedPages | OffsetPages, signals: Signals, check: CompletenessCheck
) -> bool:
    """Whether anything on a page speaks against its declared total, which has been reached."""
    flag = signals.more_flag()
    return bool(
        read_flag(page, paging) or (flag and flag.value) or signals.link or check.lacks_items
    )


def _stated_first_number(paging: NumberedPages, signals: Signals) -> int | None:
    """Return the first page's number, if the `Link` on that page gives the second's."""
    query = dict(parse_qsl((signals.link or "").partition("?")[2]))
    second = as_count(query.get(str(jsonpath.steps(paging.param)[-1])))
    return second - 1 if second in (1, 2) else None
