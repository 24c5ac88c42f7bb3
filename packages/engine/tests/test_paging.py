"""Walking through pages."""

import json
from urllib.parse import parse_qsl, urlsplit

import pytest
from authoring import ORIGIN, provider, seal
from hypothesis import given
from hypothesis import strategies as st

from ferrule.core import (
    Auth,
    CursorPages,
    Input,
    LinkPages,
    Metering,
    Money,
    NextUrlPages,
    NumberedPages,
    OffsetPages,
    Price,
    Request,
    RunInput,
    presets,
)
from ferrule.engine import BlockingEngine, DirectTransport, Engine, Reply

AT = "$.queryParams.at"
CURSOR = CursorPages(items="$.users", param=AT, cursor="$.next", has_more="$.has_more")
KINDS = {
    "cursor": CURSOR,
    "cursor in a header": CursorPages(items="$.users", param=AT, cursor="X-Next"),
    "last item": CursorPages(items="$.users", param=AT, last_item="$.id", has_more="$.has_more"),
    "offset": OffsetPages(items="$.users", param=AT),
    "offset with a total": OffsetPages(items="$.users", param=AT, total_items="$.total"),
    "number": NumberedPages(items="$.users", param="$.queryParams.page"),
    "number, X-Pages": NumberedPages(
        items="$.users", param="$.queryParams.page", total_pages="X-Pages"
    ),
    "number, total": NumberedPages(
        items="$.users", param="$.queryParams.page", total_items="$.total"
    ),
    "next URL": NextUrlPages(items="$.users", url="$.url"),
    "Link": LinkPages(items="$.users"),
}
COSTS = Metering(consolidate=presets.usage.per_call(), prices={"call": Price(dollars="0.10")})


def sections(paging, at="integer"):
    query = {"properties": {"at": {"type": at}, "page": {"type": "integer"}, "q": {}}}
    request = Request(path="/users")
    return {
        "request": request,
        "input": Input(query_params=query),
        "paging": paging,
        "usage": COSTS,
    }


OPEN = provider(auth=Auth(inject=presets.auth.none()))
UNITS = {name: seal(OPEN, **sections(paging)) for name, paging in KINDS.items()}


@given(st.sampled_from(list(KINDS)), st.integers(0, 9), st.integers(1, 4))
async def test_every_kind_gives_each_item_once_and_meters_each_page(kind, total, size):
    asked, metered = [], []

    async def serve(request):
        asked.append(query := dict(parse_qsl(urlsplit(request.url).query)))
        start = int(query.get("at", (int(query.get("page", 1)) - 1) * size))
        end, headers = min(start + size, total), {"X-Pages": str(-(-total // size))}
        page = {"users": [{"id": n + 1} for n in range(start, end)], "has_more": end < total}
        if end < total:
            page |= {"next": str(end), "url": f"?at={end}&q=a%26b"}
            link = f'<{ORIGIN}/v1/users?at={end}&q=a%26b>; title="x, rel=prev"; rel="last next"'
            headers |= {"X-Next": str(end), "Link": f"</v1/users?a=1,2>; rel=prev, {link}"}
        return Reply(200, headers, json.dumps(page | {"total": total}).encode())

    endpoint = Engine(DirectTransport(fetch=serve)).load(UNITS[kind])
    items = endpoint.items(RunInput(query_params={"q": "a&b"}), on_page=metered.append)
    assert [item["id"] async for item in items] == list(range(1, total + 1))
    assert len(asked) == max(-(-total // size) + (kind in ("offset", "number")), 1)
    assert [page.usage.units for page in metered] == [{"call": 1}] * len(asked)
    assert {query["q"] for query in asked} == {"a&b"}


@pytest.fixture
def walk(load):
    """Gives the items, and then the code of any error."""

    async def collect(paging=CURSOR, **caps):
        found = []
        try:
            async for item in load(**sections(paging, "string")).items(**caps):
                found.append(item)
        except Exception as error:
            found.append(error.code)
        return found

    return collect


def page(*users, **more):
    return {"users": list(users), **more}


@pytest.mark.parametrize(
    ("answers", "found"),
    [
        ([page(1, next="a"), page(2, next="b", has_more=False)], [1, 2]),
        ([page(1, next="a"), {"users": None, "next": None}], [1]),
        ([page(1, next="a"), page(next="b"), page(2, next=""), page(3)], [1, 2]),
        ([page(1, next=7), {}], [1]),
        ([page(1, next="a"), page(2, next="b"), page(3, next="a")], [1, 2, 3, "PAGE_REPEATED"]),
        ([page({}, next="a"), page({}, next="b")], [{}, "PAGE_REPEATED"]),
        ([page(1, has_more=True)], [1, "BAD_PAGE"]),
        ([{"people": [1]}], ["BAD_PAGE"]),
        ([{"users": {"a": 1}}], ["BAD_PAGE"]),
        ([page(1, next="a"), ({"error": "no"}, 403)], [1, "PAGE_FAILED"]),
    ],
)
async def test_a_walk_ends_at_the_end_or_by_name(walk, vendor, answers, found):
    vendor.answers_in_turn(*answers)
    assert await walk() == found


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ({"ok": False, "error": "busy"}, "PAGE_FAILED"),
        (({"status": "pending"}, 202), "PAGE_FAILED"),
        ({"message": "busy"}, "BAD_PAGE"),
        (b"", "BAD_PAGE"),
    ],
)
async def test_an_answer_that_is_no_page_is_not_taken_for_the_end(walk, vendor, reply, code):
    vendor.answers_in_turn(page(1, next="a"), reply)
    assert await walk() == [1, code]


async def test_a_total_outweighs_a_short_or_empty_page(walk, vendor):
    vendor.answers_in_turn(page(1, n=3), page(n=3), page(2, 3, n=3), page(4))
    paging = NumberedPages(items="$.users", param="$.queryParams.page", total_pages="$.n")
    assert await walk(paging) == [1, 2, 3]


@pytest.mark.parametrize(
    ("caps", "found"),
    [
        ({"max_pages": 2}, [1, 2, "PAGE_LIMIT"]),
        ({"max_pages": 3}, [1, 2, 3]),
        ({"max_cost": Money(value=299_999)}, [1, 2, "COST_LIMIT"]),
        ({"max_cost": Money(value=300_000)}, [1, 2, 3]),
        ({"max_cost": Money(value=0)}, ["COST_LIMIT"]),
    ],
)
async def test_a_cap_ends_the_walk_before_the_page_that_would_pass_it(walk, vendor, caps, found):
    vendor.answers_in_turn(page(1, next="a"), page(2, next="b"), page(3))
    assert await walk(**caps) == found
    assert len(vendor.seen) == sum(type(item) is int for item in found)


@pytest.mark.parametrize(
    "url",
    [
        "{other}/v1/users",
        "//{host}/v1/users",
        "http://api.acme.example/v1/users",
        "/v1/%2e%2e/x",
        7,
    ],
)
async def test_a_next_url_on_another_origin_is_refused(walk, vendor, bystander, url):
    names = {"other": bystander.url, "host": bystander.url.removeprefix("http://")}
    vendor.answers(page(1, url=url.format(**names) if isinstance(url, str) else url))
    assert (await walk(KINDS["next URL"]), bystander.seen, len(vendor.seen)) == (
        [1, "BAD_PAGE"],
        [],
        1,
    )


async def test_a_self_hosted_vendor_may_name_itself_and_another_path(walk, vendor):
    vendor.answers_in_turn(page(1, url=f"{vendor.url}/v1/more?ids=1,2&c=a%2Cb%2B#top"), page(2))
    assert await walk(KINDS["next URL"]) == [1, 2]
    assert vendor.routes[1] == "GET /v1/more?ids=1,2&c=a%2Cb%2B"


def test_a_cursor_can_go_in_the_body_and_a_script_needs_no_await(vendor):
    vendor.answers_in_turn(page(1, next="a"), page(2))
    unit = seal(
        input=Input(body={"properties": {"page": {"properties": {"after": {}}}}}),
        paging=CursorPages(items="$.users", param="$.body.page.after", cursor="$.next"),
    )
    with BlockingEngine(DirectTransport(origins={ORIGIN: vendor.url})) as engine:
        assert list(engine.load(unit).items(RunInput(body={"q": 1}))) == [1, 2]
        assert next(engine.load(unit).pages()).output == page(2)
    assert vendor.seen[1].json == {"q": 1, "page": {"after": "a"}}


@pytest.mark.parametrize(
    ("paging", "words"),
    [
        (OffsetPages(param="$.queryParams.skip"), "names no field"),
        (OffsetPages(param=AT, items="users"), "not a path"),
        ("cursor", "not valid"),
    ],
)
def test_paging_that_cannot_work_does_not_compile(fails, paging, words):
    with fails("COMPILE_FAILED", words):
        seal(**sections(paging))


async def test_a_next_url_may_repeat_a_user_name_that_the_caller_gave(
    load, vendor, monkeypatch, fails
):
    monkeypatch.setenv("ACME_CREDENTIALS_USERNAME", account := "AC0123456789")
    monkeypatch.setenv("ACME_CREDENTIALS_PASSWORD", "the-password")
    users = load(
        auth=Auth(inject=presets.auth.basic()),
        request=Request(path="/{account}/users"),
        input=Input(
            path_params={"properties": {"account": {}}, "required": ["account"]},
            query_params={"properties": {"by": {}}},
        ),
        paging=KINDS["next URL"],
    )
    asked = RunInput(path_params={"account": account}, query_params={"by": account})
    vendor.answers_in_turn(page(1, url=f"/v1/{account}/users?at=1&by={account}"), page(2))
    assert [user async for user in users.items(asked)] == [1, 2]
    assert vendor.seen[1].target == f"/v1/{account}/users?at=1&by={account}"
    vendor.answers(page(1, url=f"/v1/other/{account}"))
    with fails("BAD_PAGE", "credential"):
        [user async for user in users.items(asked)]
    assert len(vendor.seen) == 3
