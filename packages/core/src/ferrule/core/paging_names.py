"""The names that vendors give to the parts of paging.

The importer looks for them in a document, and a walk looks for them in each reply. The sets and
patterns hold names as `normalize` writes them.
"""

import functools
import re
from collections.abc import Collection
from typing import Final


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


#: Parameters that take a cursor.
CURSOR_PARAMETERS: Final = _names(
    "cursor pagecursor startcursor nextcursor aftercursor paginationcursor cursormark pagetoken "
    "nextpagetoken nexttoken paginationtoken pagingtoken continuationtoken continuation continue "
    "mscontinuation skiptoken batchtoken marker nextmarker pagemarker exclusivestartkey startkey "
    "paginationkey bookmark startingafter startafter afterid pageafter after pageinfo nextpage next"
)
#: Parameters that take a page's number.
PAGE_PARAMETERS: Final = _names("page pagenumber pagenum pageno pageindex currentpage startpage")
#: Parameters that take an item's position.
OFFSET_PARAMETERS: Final = _names(
    "offset pageoffset skip startat startindex startposition startrow startrecord firstresult"
)
#: Parameters that take a position or a cursor in some APIs, and a date in others.
AMBIGUOUS_PARAMETERS: Final = _names("start from")
#: Parameters that take the size of a page.
SIZE_PARAMETERS: Final = _names(
    "limit pagelimit perpage pagesize pagelen hitsperpage itemsperpage resultsperpage maxresults "
    "maxitems maxrecords maxpagesize top"
)
#: Parameters that show that a list comes in parts, but not how to read all of it.
_OTHER_PAGING_PARAMETERS = _names("count size take sinceid maxid")

#: Flags that are true while there are more pages.
MORE_FLAGS: Final = _names(
    "hasmore hasnextpage hasnext hasmoreresults hasmoreitems hasmorepages more moreresults "
    "moreitems morerecords moreavailable moreitemsincollection istruncated truncated"
)
#: Flags that are true on the last page.
LAST_FLAGS: Final = _names("islast islastpage lastpage endofstream")
#: Fields and headers that count all items.
TOTAL_ITEMS: Final = _names(
    "totalcount totalitems totalresults totalrecords totalentries totalelements totalhits "
    "totalsize totalsetsize totalrows totalitemcount totalresultcount odatacount numfound wptotal "
    "paginationtotalcount total"
)
#: Fields and headers that count all pages.
TOTAL_PAGES: Final = _names(
    "totalpages pagecount pages numpages wptotalpages paginationpagecount lastpage"
)
#: Fields and headers that point to the next page, and are empty on the last.
NEXT_POINTER: Final = re.compile(
    r"(odata)?next(page|records|results)?"
    r"(cursor|token|marker|url|uri|link|href|offset|key|startkey|exclusivestartkey|start"
    r"|continuationtoken|cursormark|number|batch|batchtoken|range)?"
    r"|continue|(ms)?continuation(token)?|lastevaluatedkey"
)
#: Fields that may point to the next page, but that some vendors fill on the last page too.
POSSIBLE_POINTERS: Final = _names("cursor endcursor after aftercursor marker pagetoken bookmark")

#: The headers in which vendors commonly tell of more pages, in lower case.
PAGING_HEADERS: Final = _names(
    "link x-total-count x-total total-count x-wp-total x-total-pages x-pages x-hasmore x-has-more "
    "x-next-page x-next-cursor x-next-token x-next-page-token x-continuation-token "
    "x-ms-continuation x-pagination-total-count x-pagination-page-count content-range next-range"
)

_PAGING_SECTION = re.compile(
    r"(response)?meta(data)?|(.*paging|.*pagination|page|result)(info|meta|metadata|details)?"
    r"|pages|links?|cursors?|next(page)?|info|navigation|additionaldata"
)
_ITEM_ARRAYS = _names("data items results records entries value values objects hits resources rows")
_SIDE_ARRAYS = _names("errors warnings links included includes order sort facets schemas")


@functools.lru_cache(maxsize=4096)
def normalize(name: str) -> str:
    """Return a name in lower case, without punctuation or a header's `X-`."""
    return re.sub("[^a-z0-9]", "", name.lower().removeprefix("x-"))


def is_paging_parameter(name: str) -> bool:
    """Whether a parameter's name says that it chooses a page, or a page's size."""
    kinds = (CURSOR_PARAMETERS, PAGE_PARAMETERS, OFFSET_PARAMETERS, SIZE_PARAMETERS)
    return any(normalize(name) in names for names in (*kinds, _OTHER_PAGING_PARAMETERS))


def is_paging_section(name: str) -> bool:
    """Whether an object of this name, such as `meta` or `pagination`, describes the page."""
    return _PAGING_SECTION.fullmatch(normalize(name)) is not None


def item_arrays(names: Collection[str]) -> list[str]:
    """Return those of a reply's arrays that may hold its items, judged by their names."""
    candidates = [name for name in names if normalize(name) not in _SIDE_ARRAYS]
    if len(candidates) > 1:
        candidates = [name for name in candidates if normalize(name) != "messages"]
    usual = [name for name in candidates if normalize(name) in _ITEM_ARRAYS]
    return usual or candidates
