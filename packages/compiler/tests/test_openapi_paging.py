"""The paging that an import infers gives every item of a vendor that pages so."""

import json
from urllib.parse import parse_qsl, urlsplit

import pytest
from importing import Imported, document, gives, param, record, run_import, takes

from ferrule.compiler import compile_project

TEXT, COUNT, FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}
URL = TEXT | {"format": "uri"}
ROWS = {"type": "array", "items": record(id=TEXT)}
ALL = [{"id": str(n)} for n in range(5)]


def number(name, **schema):
    return param(name, schema=COUNT | schema)


def from_cursor(name):
    return lambda sent: int(sent.get(name, "c0")[1:])


def from_offset(name, first=0):
    return lambda sent: int(sent.get(name, first)) - first


def from_page(name, first):
    return lambda sent: 2 * (int(sent.get(name, first)) - first)


def cursor(end):
    return f"c{end}" if end < 5 else None


def address(end):
    return f"?at=c{end}" if end < 5 else None


def only_rows(rows, end):
    return rows


# By name: the parameters, the reply's schema and headers, where a request begins, and the reply.
VENDORS = {
    "same-name": (
        [param("cursor")],
        [record(errors=ROWS, payments=ROWS, cursor=TEXT)],
        from_cursor("cursor"),
        lambda rows, end: {"payments": rows, "cursor": cursor(end)},
    ),
    "nested": (
        [param("after")],
        [record(results=ROWS, paging=record(prev=record(after=TEXT), next=record(after=TEXT)))],
        from_cursor("after"),
        lambda rows, end: {"results": rows, "paging": {"next": {"after": cursor(end)}}},
    ),
    "additional-data": (
        [param("cursor")],
        [record(data=ROWS, additional_data=record(next_cursor=TEXT))],
        from_cursor("cursor"),
        lambda rows, end: {"data": rows, "additional_data": {"next_cursor": cursor(end)}},
    ),
    "continue": (
        [param("continue")],
        [record(items=ROWS, metadata=record(**{"continue": TEXT}))],
        from_cursor("continue"),
        lambda rows, end: {"items": rows, "metadata": {"continue": cursor(end) or ""}},
    ),
    "offset-token": (
        [param("offset")],
        [record(records=ROWS, offset=TEXT)],
        from_cursor("offset"),
        lambda rows, end: {"records": rows, "offset": cursor(end)},
    ),
    "wrapped": (
        [param("pageToken")],
        [record(data=record(users=ROWS, pageInfo=record(endCursor=TEXT, hasNextPage=FLAG)))],
        from_cursor("pageToken"),
        lambda rows, end: {
            "data": {"users": rows, "pageInfo": {"endCursor": f"c{end}", "hasNextPage": end < 5}}
        },
    ),
    "switch": (
        [param("marker"), param("usemarker", kind="boolean"), number("offset")],
        [record(entries=ROWS, next_marker=TEXT)],
        lambda sent: from_cursor("marker")(sent) if sent["usemarker"] == "true" else 0,
        lambda rows, end: {"entries": rows, "next_marker": cursor(end)},
    ),
    "first-cursor": (
        [param("cursorMark")],
        [record(docs=ROWS, nextCursorMark=TEXT)],
        lambda sent: int(sent["cursorMark"].replace("*", "c0")[1:]),
        lambda rows, end: {"docs": rows, "nextCursorMark": f"c{end}"},
    ),
    "described-start": (
        [param("after", description="Records after this cursor. '0' to start from the beginning.")],
        [record(jobs=ROWS, cursor=record(before=TEXT, after=TEXT))],
        lambda sent: int(sent.get("after", 3)),  # without one, it gives the newest
        lambda rows, end: {"jobs": rows, "cursor": {"after": str(end)}},
    ),
    "array-or-object": (
        [number("offset")],
        [{"anyOf": [ROWS, record(items=ROWS)]}],
        from_offset("offset"),
        only_rows,
    ),
    "in-a-header": (
        [param("cursor")],
        [ROWS, "X-Next-Cursor"],
        from_cursor("cursor"),
        lambda rows, end: (rows, 200, {"X-Next-Cursor": cursor(end)}),
    ),
    "to-a-header": (
        [param("x-ms-continuation", "header")],
        [record(Documents=ROWS), "x-ms-continuation"],
        from_cursor("x-ms-continuation"),
        lambda rows, end: ({"Documents": rows}, 200, {"x-ms-continuation": cursor(end)}),
    ),
    "like-its-siblings": (
        [param("continue")],
        [record(ok=FLAG)],
        from_cursor("continue"),
        lambda rows, end: {"teams": rows, "metadata": {"continue": cursor(end)}},
    ),
    "after-an-id": (
        [param("starting_after")],
        [record(data=ROWS, has_more=FLAG)],
        lambda sent: int(sent.get("starting_after", -1)) + 1,
        lambda rows, end: {"data": rows, "has_more": end < 5},
    ),
    "numeric-cursor": (
        [number("from"), number("limit")],
        [record(results=ROWS, next=COUNT, **{"from": COUNT})],
        from_offset("from"),
        lambda rows, end: {"results": rows, "next": end if end < 5 else None},
    ),
    "url": (
        [],
        [record(values=ROWS, _links=record(next=record(href=TEXT)))],
        from_cursor("at"),
        lambda rows, end: {"values": rows, "_links": {"next": {"href": address(end)}}},
    ),
    "url-without-base-path": (
        [],
        [record(results=ROWS, _links=record(next=TEXT))],
        from_cursor("at"),
        lambda rows, end: {
            "results": rows,
            "_links": {"next": address(end) and f"/url-without-base-path{address(end)}"},
        },
    ),
    "odata-2": (
        [],
        [record(d=record(results=ROWS, __next=TEXT))],
        from_cursor("at"),
        lambda rows, end: {"d": {"results": rows, "__next": address(end)}},
    ),
    "ends-at-minus-1": (
        [number("start")],
        [record(users=ROWS, next_start=COUNT)],
        lambda sent: max(int(sent.get("start", 0)), 0),
        lambda rows, end: {"users": rows, "next_start": end if end < 5 else -1},
    ),
    "link": (
        [number("page")],
        [ROWS, "Link"],
        from_cursor("at"),
        lambda rows, end: (rows, 200, {"Link": address(end) and f"<{address(end)}>; rel=next"}),
    ),
    "offset": ([number("skip")], [ROWS], from_offset("skip"), only_rows),
    "offset-from-1": (
        [number("startIndex", default=1)],
        [record(Resources=ROWS, totalResults=COUNT)],
        from_offset("startIndex", 1),
        lambda rows, end: {"Resources": rows, "totalResults": 5},
    ),
    "offset-in-pages": (
        [number("offset", description="The page number.")],
        [ROWS],
        from_page("offset", 0),
        only_rows,
    ),
    "page-from-0": ([number("page")], [ROWS], from_page("page", 0), only_rows),
    "page-from-1": ([param("page")], [ROWS], from_page("page", 1), only_rows),
    "last-page-from-0": (
        [number("page", default=0)],
        [record(data=ROWS, last_page=COUNT)],
        from_page("page", 0),
        lambda rows, end: {"data": rows, "last_page": 2},
    ),
    "required-page": (
        [number("page") | {"required": True}],
        [ROWS, "X-Pages"],
        lambda sent: 2 * int(sent["page"]) - 2,
        lambda rows, end: (rows, 200, {"X-Pages": "3"}),
    ),
    "required-page-from-0": (
        [number("page") | {"required": True}],
        [ROWS],
        from_page("page", 0),
        only_rows,
    ),
    "no-schema": (
        [number("page"), number("per_page")],
        [{}],
        from_page("page", 1),
        lambda rows, end: {"projects": rows},
    ),
}


def serve(handler, seen):
    url = urlsplit(seen.target)
    _, _, start_of, reply = VENDORS[url.path.removeprefix("/v1/")]
    start = start_of(dict(parse_qsl(url.query)) | dict(seen.headers))
    answer = reply(ALL[start : start + 2], min(start + 2, 5))
    handler.answer(*answer if isinstance(answer, tuple) else [answer])


def paths(names):
    return {
        f"/{name}": {"get": {"parameters": VENDORS[name][0]} | gives(*VENDORS[name][1])}
        for name in names
    }


async def test_each_common_way_of_paging_gives_every_item_once(tmp_path, vendor):
    api = Imported(tmp_path, vendor, document(paths(VENDORS)))
    vendor.behave = serve
    assert {name: await api.items(name) for name in VENDORS} == dict.fromkeys(VENDORS, ALL)
    assert all(operation.paged for operation in api.report.imported)


async def test_a_post_is_paged_only_if_it_says_that_it_reads(tmp_path, vendor):
    post = takes(record(q=TEXT, pagination=record(cursor=TEXT))) | gives(
        record(data=ROWS, next=TEXT)
    )
    api = Imported(
        tmp_path, vendor, document({"/a/search": {"post": post}, "/a/purge": {"post": post}})
    )
    assert [operation.paged for operation in api.report.imported] == [True, False]
    vendor.answers_in_turn({"data": ALL[:2], "next": "c2"}, {"data": ALL[2:]})
    assert await api.items("a/search", body={"q": "x"}) == ALL
    assert json.loads(vendor.seen[1].body) == {"q": "x", "pagination": {"cursor": "c2"}}


def test_the_report_lists_what_is_left_and_not_what_is_no_list(tmp_path):
    operations = {
        "/two-arrays": ([param("cursor")], record(a=ROWS, b=ROWS, next_cursor=TEXT)),
        "/no-cursor": ([param("offset", description="An opaque token.")], record(data=ROWS)),
        "/a-date": ([param("start_at", description="The earliest time.")], record(data=ROWS)),
        "/one/{id}": ([number("page"), number("limit")], record(id=TEXT, name=TEXT)),
    }
    source = {path: {"get": {"parameters": a} | gives(b)} for path, (a, b) in operations.items()}
    report = run_import(tmp_path, document(source))
    assert not any(operation.paged for operation in report.imported)
    assert [entry.id for entry in report.unpaged] == [
        "acme#two-arrays",
        "acme#no-cursor",
        "acme#a-date",
    ]
    assert "acme#no-cursor takes offset" in str(report)


@pytest.mark.parametrize(
    ("option", "paging"),
    [
        ("cursor:at:more.at", {"kind": "cursor", "cursor": "$.more.at"}),
        ("cursor:at:X-At", {"kind": "cursor", "cursor": "X-At"}),
        ("last-item:at:id", {"kind": "cursor", "lastItem": "$.id"}),
        ("page:at:0", {"kind": "number", "first": 0}),
        ("offset:at:1", {"kind": "offset", "first": 1}),
        ("url:$.more", {"kind": "url", "url": "$.more"}),
        ("link", {"kind": "link"}),
    ],
)
def test_an_option_gives_one_scheme_to_every_list(tmp_path, option, paging):
    listing = {"get": {"parameters": [param("at")]} | gives(record(rows=ROWS))}
    one = {"get": gives(record(id=TEXT, tags=ROWS))}
    run_import(tmp_path, document({"/a": listing, "/b": listing, "/one": one}), paging=option)
    docs = json.loads(compile_project(tmp_path).bundle.to_json())["endpoints"]
    for name in ("acme#a", "acme#b"):
        assert docs[name]["paging"].items() >= (paging | {"items": "$.rows"}).items()
    assert "paging" not in docs["acme#one"]


@pytest.mark.parametrize("option", ["cursor:at", "pages", "page:at:2", "url:$more", "offset:skipp"])
def test_an_option_that_cannot_work_writes_nothing(tmp_path, fails, option):
    with fails("IMPORT_FAILED", "--paging"):
        run_import(tmp_path, document(paths(["offset"])), paging=option)
    assert not (tmp_path / "connectors").exists()


def test_an_option_switches_paging_off(tmp_path):
    report = run_import(tmp_path, document(paths(["offset"])), paging="none")
    assert (report.imported[0].paged, report.unpaged[0].parameters) == (False, ["skip"])
