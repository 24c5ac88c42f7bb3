"""A walk gives every item once, or fails by name."""

import json
from urllib.parse import parse_qsl, urlsplit

import pytest
from authoring import provider, seal
from hypothesis import given
from hypothesis import strategies as st

from ferrule.core import (
    Auth,
    CursorPages,
    Input,
    LinkPages,
    NextUrlPages,
    NumberedPages,
    OffsetPages,
    Request,
    RunInput,
    presets,
)
from ferrule.engine import DirectTransport, Engine, EngineError, Reply

OPEN = provider(auth=Auth(inject=presets.auth.none()))
QUERY = {"properties": {"at": {"type": "string"}, "page": {"type": "integer"}, "on": {}}}
AT = "$.queryParams.at"
PAGE = "$.queryParams.page"
CURSOR = CursorPages(items="$.rows", param=AT, cursor="$.next")
OFFSET = OffsetPages(items="$.rows", param=AT)
NUMBER = NumberedPages(items="$.rows", param=PAGE)
LINK = {"Link": '<?page=2>; rel="next"'}


def unit(paging, query=QUERY):
    return seal(OPEN, request=Request(path="/rows"), input=Input(query_params=query), paging=paging)


def rows(*ids, **rest):
    return {"rows": [{"id": n} for n in ids], **rest}


class Vendor:
    """Answers with a function of the query, or with replies in turn: a body, headers, a status."""

    def __init__(self, *replies):
        self.replies = list(replies)
        self.queries = []

    async def fetch(self, request):
        query = dict(parse_qsl(urlsplit(request.url).query))
        self.queries.append(query)
        reply = self.replies[0](query) if callable(self.replies[0]) else self.replies.pop(0)
        reply = reply if isinstance(reply, tuple) else (reply,)
        body, headers, status = reply + (None, {}, 200)[len(reply) :]
        return Reply(
            status, headers, body if isinstance(body, bytes) else json.dumps(body).encode()
        )

    def load(self, sealed):
        return Engine(DirectTransport(fetch=self.fetch)).load(sealed)

    async def walk(self, sealed, query=None, **options):
        """Return the items, by id where they have one, and then any error's code."""
        seen = []
        try:
            async for item in self.load(sealed).items(RunInput(query_params=query), **options):
                seen.append(item.get("id", item))
        except EngineError as error:
            self.message = error.message
            seen.append(error.code)
        return seen


@pytest.mark.parametrize(
    ("last", "named"),
    [
        ((rows(1, next=None), LINK), "the header link"),
        ((rows(1, next=None), {"X-Total-Count": "2"}), "x-total-count says that there are 2"),
        ((rows(1, next=None), {"X-Next-Cursor": "b"}), "x-next-cursor"),
        (rows(1, next=None, meta={"totalCount": 2}), "$.meta.totalCount"),
        (rows(1, count=2, previous=None), "$.count"),
        (rows(1, pagination={"total_pages": 3}), "3 pages"),
        (rows(1, next=None, has_more=True), "$.has_more"),
        (rows(1, isLast=False), "$.isLast"),
        (rows(1, has_more=False, total=2), "$.total"),
        (rows(1, next_cursor="b"), "$.next_cursor"),
        (rows(1, next_cursor="b", total=1), "$.next_cursor"),
        (rows(next_cursor="b"), "$.next_cursor"),
        (rows(1, paging={"next": {"after": "b"}}), "$.paging.next"),
        (rows(1, links=[{"rel": "next", "href": "/b"}]), "$.links.next"),
        (rows(1, cursor="b"), "$.cursor"),
        (rows(1, meta={"at": "b"}), "$.meta.at"),
        (rows(1, nxt="b"), "$.nxt"),
        (rows(1, extra={"next": "b"}), "$.extra.next"),
        (rows(1, additional_data={"next_cursor": "b"}), "$.additional_data.next_cursor"),
        ((rows(1), {"Content-Range": "0-0/2"}), "content-range says that there are 2"),
        ((rows(1), {"Content-Range": "items 0-0/2"}), "content-range says that there are 2"),
        ((rows(1), {"Next-Range": "id ]1..; max=1"}), "next-range"),
        ((rows(1), {"X-Pagination-Total-Count": "2"}), "there are 2"),
        ((rows(1), {"X-Pagination-Page-Count": "2"}), "2 pages"),
    ],
)
async def test_an_end_that_the_vendor_contradicts_is_refused(last, named):
    vendor = Vendor(last)
    assert (await vendor.walk(unit(CURSOR)))[-1] == "INCOMPLETE_READ"
    assert named in vendor.message


@pytest.mark.parametrize(
    "last",
    [
        rows(2, next=None, cursor="b", total=2),
        rows(2, has_more=False, next_sync_token="z", next_cursor="z"),
        rows(2, total=1),
        (rows(2), {"Content-Range": "bytes 0-99/100"}),
        rows(2, owner={"total": 90, "next": "b"}, count=100),
        rows(2, next_cursor=0, next_page=None, meta={"next": {}}),
        (rows(2), {"Link": '<?at=c>; rel="next"; results="false"'}),
    ],
)
async def test_what_vendors_send_on_a_last_page_is_no_contradiction(last):
    assert await Vendor(rows(1, next="b"), last).walk(unit(CURSOR)) == [1, 2]


@pytest.mark.parametrize(
    ("place", "envelope"),
    [
        ("$._links.next.href", {"_links": {"self": {"href": "/rows"}}}),
        ("$._links.more.href", {"_links": {"self": {"href": "/rows"}}}),
        ("$.next.href", {"href": "/rows", "first": {"href": "/rows"}}),
        ("$.next_page.url", {"url": "/rows", "owner": {"url": "/users/7"}}),
    ],
)
async def test_another_link_of_a_list_with_one_page_is_not_taken_for_the_next(place, envelope):
    paging = NextUrlPages(items="$.rows", url=place)
    assert await Vendor(rows(1, **envelope)).walk(unit(paging)) == [1]


@pytest.mark.parametrize("place", ["$.next.href", "$.extra.next.hfer", "$.extr.next.href"])
async def test_a_next_link_that_is_not_where_the_connector_looks_is_noticed(place):
    paging = NextUrlPages(items="$.rows", url=place)
    vendor = Vendor(rows(1, extra={"next": {"href": "?at=b"}}))
    assert await vendor.walk(unit(paging)) == [1, "INCOMPLETE_READ"]


async def test_a_connector_can_say_that_a_place_means_something_else():
    paging = CursorPages(items="$.rows", param=AT, cursor="$.next", ignore=("$.total", "Link"))
    assert await Vendor((rows(1, total=900), LINK)).walk(unit(paging)) == [1]


async def test_a_total_is_not_held_against_a_walk_that_the_caller_began_further_on():
    assert await Vendor(rows(9, total=9)).walk(unit(CURSOR), {"at": "i"}) == [9]
    assert await Vendor(rows(9, total=9), rows()).walk(unit(NUMBER), {"page": 9}) == [9]
    vendor = Vendor(rows(1, total=9), rows())
    assert await vendor.walk(unit(NUMBER), {"page": 1}) == [1, "INCOMPLETE_READ"]


async def test_a_list_that_shrinks_under_an_offset_is_refused():
    paging = OffsetPages(items="$.rows", param=AT, total_items="$.total")
    vendor = Vendor(rows(1, 2, total=4), rows(4, total=3), rows(total=3))
    assert await vendor.walk(unit(paging)) == [1, 2, 4, "INCOMPLETE_READ"]


async def test_a_link_outweighs_a_total_that_has_been_reached():
    paging = NumberedPages(items="$.rows", param=PAGE, total_items="$.total")
    assert await Vendor((rows(1, total=1), LINK), rows(2, total=1)).walk(unit(paging)) == [1, 2]


@pytest.mark.parametrize("past_the_end", [({"error": "no such page"}, {}, 404), rows(2, total=2)])
async def test_an_error_or_a_repeat_after_the_whole_total_is_the_end(past_the_end):
    pages = [rows(1, total=2), rows(2, total=2), past_the_end]
    assert await Vendor(*pages).walk(unit(NUMBER)) == [1, 2]
    assert (
        len(await Vendor(rows(1, total=3), rows(2, total=2), past_the_end).walk(unit(NUMBER))) == 3
    )


@pytest.mark.parametrize("wrap", [lambda page: page, lambda page: page["rows"]])
async def test_a_link_is_followed_where_no_paging_was_declared(wrap):
    vendor = Vendor((wrap(rows(1)), LINK), wrap(rows(2)))
    assert await vendor.walk(unit(None)) == [1, 2]
    assert vendor.queries == [{}, {"page": "2"}]


async def test_paging_parameters_without_paging_need_the_users_word_or_the_vendors():
    vendor = Vendor(lambda query: [{"id": 1}])
    assert await vendor.walk(unit(None)) == [1, "INCOMPLETE_READ"]
    assert "takes page but has no paging" in vendor.message
    assert await vendor.walk(unit(None), single_page=True) == [1]
    assert await vendor.walk(unit(NumberedPages(param=PAGE)), single_page=True) == [1]
    assert await vendor.walk(unit(None, None)) == [1]
    assert await Vendor(([{"id": 1}], {"X-Total": "1"})).walk(unit(None)) == [1]
    vendor = Vendor(([{"id": 1}], {"X-Total": "2"}))
    assert await vendor.walk(unit(None), single_page=True) == [1, "INCOMPLETE_READ"]


@pytest.mark.parametrize("name", ["count", "size", "take", "since_id", "max_id"])
async def test_a_parameter_that_cuts_a_list_short_is_a_paging_parameter(name):
    sealed = unit(None, {"properties": {name: {}}})
    assert await Vendor([{"id": 1}]).walk(sealed) == [1, "INCOMPLETE_READ"]


async def test_a_flag_counts_beside_items_that_are_keyed_by_id():
    keyed = {"results": {"7": {"name": "a"}}, "more": True}
    assert await Vendor(keyed).walk(unit(None)) == [keyed, "INCOMPLETE_READ"]
    assert await Vendor({"id": 7, "truncated": True}).walk(unit(None)) == [7]


async def test_one_object_is_not_taken_for_a_page():
    invoice = {"id": 7, "total": 4999, "pages": 12, "lines": [{"sku": "a"}]}
    assert await Vendor(invoice).walk(unit(None, None)) == [7]
    assert await Vendor(({"id": 7}, LINK)).walk(unit(None)) == [7]
    assert (await Vendor(rows(1, total=2)).walk(unit(None, None)))[-1] == "INCOMPLETE_READ"


async def test_paging_headers_reach_only_the_pages_of_a_walk():
    endpoint = Vendor(lambda query: ([], {"X-Total-Count": "0"})).load(unit(None))
    assert (await endpoint.run()).headers == {}
    assert [page.headers async for page in endpoint.pages()] == [{"x-total-count": "0"}]


async def test_items_that_come_again_are_noticed_and_not_given_twice():
    vendor = Vendor(rows(1, 2), rows(2, 3), rows())
    assert await vendor.walk(unit(OFFSET)) == [1, 2, 3, "PAGE_REPEATED"]
    assert "the id 2" in vendor.message
    tolerant = OffsetPages(items="$.rows", param=AT, allow_repeats=True)
    assert await Vendor(rows(1, 2), rows(2, 3), rows()).walk(unit(tolerant)) == [1, 2, 2, 3]
    a, b, c = ({"name": name} for name in "abc")
    assert await Vendor({"rows": [a, b, c]}, {"rows": [b, c]}).walk(unit(OFFSET)) == [
        a,
        b,
        c,
        "PAGE_REPEATED",
    ]


async def test_equal_items_that_are_different_things_are_kept():
    a, b = {"level": "info"}, {"level": "error"}
    assert await Vendor({"rows": [a, b]}, {"rows": [b]}, rows()).walk(unit(OFFSET)) == [a, b, b]
    typed = [{"rows": [{"id": 1, "type": kind}]} for kind in ("file", "folder")]
    assert await Vendor(*typed, rows()).walk(unit(OFFSET)) == [1, 1]
    assert await Vendor(rows(1, 1), rows(1, 2), rows()).walk(unit(OFFSET)) == [1, 1, 1, 2]


async def test_a_switch_and_a_first_cursor_are_sent_and_a_repeated_last_cursor_ends():
    start = {AT: "*", "$.queryParams.on": True}
    paging = CursorPages(items="$.rows", param=AT, cursor="$.next", start=start)
    vendor = Vendor(rows(1, next="b"), rows(next="b"))
    assert await vendor.walk(unit(paging, QUERY | {"required": ["at"]})) == [1]
    assert vendor.queries == [{"at": "*", "on": "true"}, {"at": "b", "on": "true"}]


async def test_a_required_number_or_offset_is_sent():
    vendor = Vendor(rows(1), rows(), rows(1), rows())
    assert await vendor.walk(unit(NUMBER, QUERY | {"required": ["page"]})) == [1]
    from_one = OffsetPages(items="$.rows", param=AT, first=1)
    assert await vendor.walk(unit(from_one, QUERY | {"required": ["at"]})) == [1]
    assert vendor.queries == [{"page": "1"}, {"page": "2"}, {"at": "1"}, {"at": "2"}]


async def test_a_cursor_may_include_the_item_that_it_names_or_be_a_url():
    paging = CursorPages(items="$.rows", param=AT, last_item="$.id")
    assert await Vendor(rows(1, 2), rows(2, 3), rows(3)).walk(unit(paging)) == [1, 2, 3]
    vendor = Vendor(rows(1, next="https://api.acme.example/v1/rows?at=b"), rows(2))
    assert (await vendor.walk(unit(CURSOR)), vendor.queries[1]) == ([1, 2], {"at": "b"})


UNKNOWN_FIRST = unit(NumberedPages(items=None, param=PAGE, first=None))


@given(st.sampled_from([0, 1, "all"]), st.integers(0, 9), st.integers(1, 4), st.booleans())
async def test_a_walk_finds_the_first_pages_number_and_the_array(first, total, size, links):
    def answer(query):
        if first == "all" and not query:  # without a page, some vendors give everything
            return rows(*range(total), errors=[])
        base = 1 if first == "all" else first
        number = int(query.get("page", base))
        end = (number - base + 1) * size
        link = {"Link": f'<?page={number + 1}>; rel="next"'} if links and end < total else {}
        return rows(*range(end - size, min(end, total)), errors=[]), link

    assert await Vendor(answer).walk(UNKNOWN_FIRST) == list(range(total))


@pytest.mark.parametrize("total", [0, 1, 2, 5])
@pytest.mark.parametrize("page_zero", ["first", "as-1", "empty", 400, 404])
@pytest.mark.parametrize("has_total", [False, True])
async def test_a_required_number_may_count_from_0_or_from_1(page_zero, total, has_total):
    def answer(query):
        number = int(query["page"])
        if number == 0 and page_zero in (400, 404):
            return {"errors": ["page is at least 1"]}, {}, page_zero
        if number == 0 and page_zero == "empty":
            return rows()
        start = 2 * (number if page_zero == "first" else max(number - 1, 0))
        return rows(*range(total)[start : start + 2], n=(total + 1) // 2 if has_total else None)

    paging = NumberedPages(items="$.rows", param=PAGE, first=None, total_pages="$.n")
    sealed = unit(paging, QUERY | {"required": ["page"]})
    assert await Vendor(answer).walk(sealed) == list(range(total))


async def test_page_0_is_not_tried_against_the_schema():
    paging = NumberedPages(items="$.rows", param=PAGE, first=None)
    query = {"properties": {"page": {"type": "integer", "minimum": 1}}, "required": ["page"]}
    assert await Vendor(rows(1), rows()).walk(unit(paging, query)) == [1]


@pytest.mark.parametrize("fault", [({}, {}, 403), ({}, {}, 500), {"ok": False, "error": "busy"}])
async def test_page_0_is_not_passed_over_for_a_fault_that_may_pass(fault):
    paging = NumberedPages(items="$.rows", param=PAGE, first=None)
    vendor = Vendor(fault, rows(2), rows())
    assert await vendor.walk(unit(paging, QUERY | {"required": ["page"]})) == ["PAGE_FAILED"]
    assert "`first=1`" in vendor.message


@pytest.mark.parametrize("reply", [{"a": [{}], "b": [{}]}, {"message": "busy"}])
async def test_an_array_that_cannot_be_found_is_not_taken_for_an_empty_one(reply):
    assert await Vendor(reply).walk(unit(LinkPages(items=None))) == ["BAD_PAGE"]


async def test_a_vendor_that_ignores_the_page_is_not_paid_up_to_the_cap():
    vendor = Vendor(lambda query: rows(1, 2))
    assert (await vendor.walk(UNKNOWN_FIRST), len(vendor.queries)) == ([1, 2, "PAGE_REPEATED"], 3)


@pytest.mark.parametrize("items", ["$", None])
async def test_null_in_place_of_a_whole_list_is_an_empty_page(items):
    paged = unit(NumberedPages(items=items, param=PAGE))
    assert await Vendor(None).walk(paged) == []
    assert await Vendor(None).walk(unit(None, None)) == []
    assert await Vendor([{"id": 1}], None).walk(paged) == [1]
    assert await Vendor(([{"id": 1}], {"X-Total": "2"}), None).walk(paged) == [1, "INCOMPLETE_READ"]


@pytest.mark.parametrize("paging", [CURSOR, OFFSET])
@pytest.mark.parametrize(
    "failure",
    [
        {"rows": None, "errors": [{"message": "timeout"}]},
        rows(success=False),
        rows(status="ERROR"),
        rows(error={"code": 17}),
        (rows(), {}, 202),
    ],
)
async def test_an_error_that_looks_like_an_empty_page_is_not_the_end(paging, failure):
    assert await Vendor(rows(1, next="b"), failure).walk(unit(paging)) == [1, "PAGE_FAILED"]


@pytest.mark.parametrize(
    "reply", [b"<!DOCTYPE html><p>Back soon", b'[{"id": 1}, {"i', ({}, {}, 202), {"error": "busy"}]
)
async def test_a_failure_is_not_the_one_item_of_an_endpoint_without_paging(reply):
    assert await Vendor(reply).walk(unit(None, None)) == ["PAGE_FAILED"]


async def test_a_page_that_was_promised_needs_its_array_or_its_flag():
    paging = OffsetPages(items="$.rows", param=AT, has_more="$.more")
    first = rows(1, more=True)
    assert await Vendor(first, {"code": 9, "rows": None}).walk(unit(paging)) == [1, "BAD_PAGE"]
    assert await Vendor(first, {"more": False, "rows": None}).walk(unit(paging)) == [1]


async def test_what_only_resembles_an_error_is_none():
    blank = rows(error={"code": 0, "message": ""}, errors=[], errcode="0", success=True)
    assert await Vendor(rows(1, errors=["slow"]), blank).walk(unit(OFFSET)) == [1]
    assert await Vendor({"id": 7, "status": "failed"}).walk(unit(None, None)) == [7]
    assert await Vendor(rows(1, total=1), rows(error="no more")).walk(unit(OFFSET)) == [1]
    ignoring = OffsetPages(items="$.rows", param=AT, ignore=("$.error",))
    assert await Vendor(rows(1), rows(error="no more")).walk(unit(ignoring)) == [1]
