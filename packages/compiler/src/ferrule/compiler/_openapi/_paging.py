"""Infers an operation's paging from the names of its parameters and of its reply's fields.

A wrong guess loses no data: a walk checks its end against what the vendor really sends.
"""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from ferrule.core import paging_names
from ferrule.core.paging_names import NEXT_POINTER

from ._page_shape import Field, ReplyShape, find
from ._printing import Call

_URL_NAME = re.compile(r".*(url|uri|link|href)")
_ENDS_OF_PAGE = ("endcursor", "aftercursor", "lastcursor", "lastid", "lastkey")
_AFTER_AN_ID = ("startingafter", "afterid", "startafter")
_SWITCHES = ("usemarker", "usecursor", "usepagination", "paginate", "paginated", "paged")
_SIZES = (*paging_names.SIZE_PARAMETERS, "size", "count", "rows", "num", "take", "max")
_POSITIONS = (
    paging_names.CURSOR_PARAMETERS + paging_names.PAGE_PARAMETERS + paging_names.OFFSET_PARAMETERS
)

# What a description says of a parameter or a total.
_IS_OPAQUE = r"token|cursor|opaque|returned (by|in|from)|previous(ly)? (request|response|call|page)"
_IS_NO_POSITION = r"\b(time|date|epoch|unix|u?id\b|sequence)"
_COUNTS_PAGES = r"page (number|index)|number of (the )?pages?\b|pages to skip"
_COUNTS_FROM_ONE = (
    r"\b(1|one)[- ](based|index)|(start|begin|count|number)\w* (at|from|with) `?(1|one)\b"
    r"|first \w+ is `?(page )?1\b"
)
_COUNTS_FROM_ZERO = r"\b(0|zero)[- ](based|index)|(start|begin)\w* (at|from|with) `?(0|zero)\b"
# As in "'0' to start from the beginning", or "For the first request, use *".
_FIRST_CURSOR = re.compile(
    r"(?<![\w.])[`'\"]?(\*|0|-1)[`'\"]? (?:to (?:start|begin)|(?:for|on|in) the (?:first|initial))"
    r"|(?:first|initial) (?:request|call|page|query),? "
    r"(?:use|pass|send|set \w+ to) [`'\"]?(\*|0|-1)"
)
_IS_NO_TOTAL = r"(in|on) (this|the current|the) (page|response)|estimate|approximat"


class Listing(NamedTuple):
    """An operation that may give a list."""

    parameters: list[Field]
    reply: ReplyShape
    #: Whether a URL can stand for its request, which is so only without a body.
    can_follow_urls: bool
    #: Whether its path ends in a name, as a collection's does, and not in a parameter.
    is_collection: bool

    def position_parameters(self) -> list[Field]:
        """Return the parameters whose names say that they choose a page."""
        return [field for field in find(self.parameters, _POSITIONS) if field.is_scalar]


def paging_call(kind: str, listing: Listing, **settings: Any) -> Call:
    """Return the call of a paging class, with the listing's items and its flag."""
    items = listing.reply.items
    flags = find(listing.reply.fields, paging_names.MORE_FLAGS)
    flags = [flag for flag in flags if flag.is_header or flag.view.types == {"boolean"}]
    # Elsewhere, a bare `truncated` or `more` may be about something else.
    has_more = next((flag.place for flag in flags if flag.name not in ("truncated", "more")), None)
    call = Call(kind, has_more=has_more, **settings)
    if items is None or listing.reply.may_be_bare:
        call.members.insert(0, ("items=", None))
    elif items.steps:
        call.members.insert(0, ("items=", items.place))
    return call


def infer_paging(listing: Listing, cursors: dict[str, str]) -> Call | None:
    """Return an operation's paging, or None if the document does not show it.

    `cursors` is from `usual_cursors`, for a reply whose description leaves its cursor out.
    """
    reply = listing.reply
    if reply.items is None:
        if reply.has_arrays:
            return None
        # The document describes no list, or only one item. A walk finds the array.
        paging = _by_cursor(listing) or (
            _like_siblings(listing, cursors) if reply.is_unknown else None
        )
        is_list = reply.is_unknown or (listing.is_collection and find(listing.parameters, _SIZES))
        if paging or not is_list:
            return paging
        return _by_offset(listing) or _by_number(listing)
    paging = (
        _by_cursor(listing, only_in_next=True)
        or _by_url(listing)
        or _by_cursor(listing)
        or _by_last_item(listing)
    )
    if paging:
        return paging
    has_total = _total(reply, paging_names.TOTAL_ITEMS) or _total(reply, paging_names.TOTAL_PAGES)
    # An offset comes first, since it stays right whatever size of page the caller asks for.
    counted = _by_offset(listing) or _by_number(listing)
    if has_total and counted:
        return counted
    if reply.is_one_object:
        return _by_link(listing)
    return _by_link(listing) or _like_siblings(listing, cursors) or counted


def usual_cursors(listings: Iterable[Listing]) -> dict[str, str]:
    """Return, by parameter, where most of a document's operations have that cursor."""
    counts: Counter[tuple[str, str]] = Counter()
    for listing in listings:
        pair = _cursor_pair(listing) if listing.reply.items else None
        if pair:
            counts[pair[0].name, pair[1].place] += 1
    return dict(pair for pair, _ in reversed(counts.most_common()))


def _like_siblings(listing: Listing, cursors: dict[str, str]) -> Call | None:
    """Return the paging of an operation whose reply leaves out the cursor that others have."""
    items = listing.reply.items
    for parameter in find(listing.parameters, cursors):
        cursor = cursors[parameter.name]
        has_room = items is None or items.steps or not cursor.startswith("$")
        if has_room and parameter.name in paging_names.CURSOR_PARAMETERS:
            return cursor_paging(listing, parameter, cursor)
    return None


def cursor_paging(listing: Listing, parameter: Field, cursor: str) -> Call:
    """Return a `CursorPages`, with any switch or first cursor that must be sent."""
    start: dict[str, Any] = {
        switch.place: True
        for switch in find(listing.parameters, _SWITCHES)
        if switch.view.types == {"boolean"}
    }
    default = parameter.view.keyword("x-default")
    stated = _FIRST_CURSOR.search((parameter.view.keyword("description") or "")[:2000])
    if default == "*" or parameter.name == "cursormark":
        start[parameter.place] = "*"
    elif stated:
        start[parameter.place] = stated[1] or stated[2]
    elif parameter.is_required and type(default) in (str, int):
        start[parameter.place] = default
    return paging_call(
        "CursorPages", listing, param=parameter.place, cursor=cursor, start=start or None
    )


def numbered_paging(listing: Listing, parameter: Field, first: int | None) -> Call:
    """Return a `NumberedPages`, with any totals."""
    # Counted from 0, the last page's number is one less than the total.
    names = [name for name in paging_names.TOTAL_PAGES if first == 1 or name != "lastpage"]
    total_pages = _total(listing.reply, names)
    # Without a page, some vendors give everything, which page 2 would then repeat.
    must_send = first is not None and parameter.view.keyword("x-default") is None
    call = paging_call(
        "NumberedPages",
        listing,
        param=parameter.place,
        total_pages=total_pages,
        total_items=None if total_pages else _total(listing.reply, paging_names.TOTAL_ITEMS),
        start={parameter.place: first} if must_send else None,
    )
    if first != 1:
        call.members.append(("first=", first))
    return call


def offset_paging(listing: Listing, parameter: Field, first: int) -> Call:
    """Return an `OffsetPages`, with any total."""
    total = _total(listing.reply, paging_names.TOTAL_ITEMS)
    return paging_call(
        "OffsetPages", listing, param=parameter.place, first=first or None, total_items=total
    )


def required_start(listing: Listing) -> dict[str, int] | None:
    """Return the number or offset that the first request must send, where URLs lead on from it."""
    start = {}
    for parameter in listing.parameters:
        if parameter.is_required and parameter.name in paging_names.PAGE_PARAMETERS:
            start[parameter.place] = 0 if first_number(parameter) == 0 else 1
        elif parameter.is_required and parameter.name in paging_names.OFFSET_PARAMETERS:
            start[parameter.place] = first_offset(parameter)
    return start or None


def first_number(parameter: Field) -> int | None:
    """Return the first page's number, or None if a walk is to find it out."""
    stated = (parameter.view.keyword("minimum"), parameter.view.keyword("x-default"))
    if 1 in stated or "1" in stated or parameter.says(_COUNTS_FROM_ONE):
        return 1
    if not parameter.is_required:
        return None  # a default of 0 often stands for "not given"
    return 0 if 0 in stated or parameter.says(_COUNTS_FROM_ZERO) else None


def first_offset(parameter: Field) -> int:
    """Return the first item's position."""
    stated = (parameter.view.keyword("minimum"), parameter.view.keyword("x-default"))
    return int(1 in stated or "1" in stated or parameter.says(_COUNTS_FROM_ONE))


def _total(reply: ReplyShape, names: Iterable[str]) -> str | None:
    for field in find(reply.fields, names):
        if (field.is_number or field.is_header) and not field.says(_IS_NO_TOTAL):
            return field.place
    return None


def _is_url(field: Field) -> bool:
    """Whether a field that points to the next page holds its address."""
    if not field.view.types <= {"string"}:
        return False
    examples = [example for part in field.view.parts for example in _examples(part)]
    return bool(
        _URL_NAME.fullmatch(field.name)
        or field.steps[-1] == "__next"  # OData 2
        or field.view.keyword("format") in ("uri", "url", "uri-reference")
        or "links" in map(paging_names.normalize, map(str, field.steps[:-1]))
        or (field.says(r"\b(url|uri|link)\b") and not field.says("token|cursor"))
        or any(str(example).startswith(("http://", "https://", "/")) for example in examples)
    )


def _examples(schema: dict[str, Any]) -> list[Any]:
    examples = schema.get("examples")
    return examples if isinstance(examples, list) else []


def _by_url(listing: Listing) -> Call | None:
    if not listing.can_follow_urls:
        return None
    reply = listing.reply
    for field in reply.fields:
        is_inside_next = field.section in ("next", "nextpage") and _URL_NAME.fullmatch(field.name)
        if (is_inside_next or NEXT_POINTER.fullmatch(field.name)) and _is_url(field):
            return paging_call(
                "NextUrlPages", listing, url=field.place, start=required_start(listing)
            )
    return None


def _by_link(listing: Listing) -> Call | None:
    has_link = any(field.is_header for field in find(listing.reply.fields, ["link"]))
    has_link |= any(parameter.says(r"\blink\W{1,2}header") for parameter in listing.parameters)
    if not (has_link and listing.can_follow_urls):
        return None
    return paging_call("LinkPages", listing, start=required_start(listing))


def _by_cursor(listing: Listing, *, only_in_next: bool = False) -> Call | None:
    pair = _cursor_pair(listing)
    if pair is None or (only_in_next and not pair[1].section.startswith("next")):
        return None
    return cursor_paging(listing, pair[0], pair[1].place)


def _cursor_pair(listing: Listing) -> tuple[Field, Field] | None:
    """Return the parameter that takes a cursor, and the field of the reply that gives it."""
    fields = [
        field
        for field in listing.reply.fields
        if field.is_scalar and not field.section.startswith("prev")
    ]
    cursors = find(listing.parameters, paging_names.CURSOR_PARAMETERS)
    numbers = paging_names.OFFSET_PARAMETERS + paging_names.PAGE_PARAMETERS
    texts = [field for field in find(listing.parameters, numbers) if not field.is_number]
    ambiguous = find(listing.parameters, paging_names.AMBIGUOUS_PARAMETERS)
    others = [field for field in listing.parameters if field.name not in numbers]
    for parameter in (*cursors, *texts, *ambiguous, *others):
        if not parameter.is_scalar:
            continue
        for field in fields:
            is_inside_next = field.section.startswith("next") and field.name == parameter.name
            is_next = field.name in (f"next{parameter.name}", f"nextpage{parameter.name}")
            if (is_next or is_inside_next) and parameter.name not in _SIZES:
                return parameter, field
    # A parameter such as `after` may be a date.
    cursors = [
        parameter for parameter in cursors if parameter.is_scalar and not _is_a_date(parameter)
    ]
    pointers = [
        field for field in fields if NEXT_POINTER.fullmatch(field.name) and not _is_url(field)
    ]
    for parameter in cursors:
        # A number beside a cursor that is text is more likely to be a page's.
        fitting = [field for field in pointers if field.name != "nextpage" or not field.is_number]
        candidates = fitting + find(fields, (*_ENDS_OF_PAGE, parameter.name, "cursor"))
        if candidates:
            return parameter, candidates[0]
    for parameter in (*texts, *ambiguous):
        if _is_a_date(parameter):
            continue
        same_type = [field for field in pointers if field.is_number == parameter.is_number]
        if same_type and (parameter.is_number or not parameter.says(_IS_NO_POSITION)):
            return parameter, same_type[0]
        echoes = [field for field in find(fields, [parameter.name]) if not field.is_number]
        is_counted = find(fields, paging_names.TOTAL_ITEMS + paging_names.TOTAL_PAGES)
        if echoes and parameter.name == "offset" and not is_counted:
            return parameter, echoes[0]
    return None


def _is_a_date(parameter: Field) -> bool:
    return parameter.view.keyword("format") in ("date", "date-time")


def _by_last_item(listing: Listing) -> Call | None:
    items = listing.reply.items
    fields = items.view.items.fields if items else {}
    if "id" in fields:
        last_item = "$.id"
    elif "data" in fields and "id" in fields["data"].fields:
        last_item = "$.data.id"
    else:
        return None
    parameters = find(listing.parameters, _AFTER_AN_ID)
    parameters += [
        parameter
        for parameter in find(listing.parameters, ["after"])
        if parameter.says(r"\b(id|identifier)\b")
    ]
    if not parameters:
        return None
    return paging_call("CursorPages", listing, param=parameters[0].place, last_item=last_item)


def _takes_a_count(parameter: Field) -> bool:
    """Whether a parameter takes a number, although documents often give its type as a string."""
    if parameter.is_number:
        return True
    is_other_text = _is_a_date(parameter) or parameter.says(f"{_IS_OPAQUE}|{_IS_NO_POSITION}")
    return parameter.is_scalar and not is_other_text


def _by_offset(listing: Listing) -> Call | None:
    has_page_number = any(
        parameter.is_number for parameter in find(listing.parameters, paging_names.PAGE_PARAMETERS)
    )
    parameters = [
        parameter
        for parameter in find(listing.parameters, paging_names.OFFSET_PARAMETERS)
        if _takes_a_count(parameter)
        and not (
            has_page_number and (parameter.view.keyword("deprecated") or not parameter.is_number)
        )
    ]
    if find(listing.parameters, _SIZES) and not has_page_number:
        parameters += [
            parameter
            for parameter in find(listing.parameters, paging_names.AMBIGUOUS_PARAMETERS)
            if parameter.is_number and not parameter.says(_IS_NO_POSITION)
        ]
    if not parameters:
        return None
    if parameters[0].says(_COUNTS_PAGES):
        return numbered_paging(listing, parameters[0], first_number(parameters[0]))
    return offset_paging(listing, parameters[0], first_offset(parameters[0]))


def _by_number(listing: Listing) -> Call | None:
    parameters = find(listing.parameters, paging_names.PAGE_PARAMETERS)
    parameters += [
        parameter
        for parameter in find(listing.parameters, ["number"])
        if parameter.section == "page"
    ]
    for parameter in filter(_takes_a_count, parameters):
        return numbered_paging(listing, parameter, first_number(parameter))
    return None
