"""Parameters, headers and bodies, as they arrive at the vendor."""

import base64
import email
import email.policy
from urllib.parse import parse_qsl, unquote

import pytest
from authoring import KEY, ORIGIN, provider, seal
from hypothesis import given
from hypothesis import strategies as st

from ferrule.core import Auth, Input, Request, RunInput, Style, presets
from ferrule.engine import DirectTransport, Engine, EngineError, Reply

ANY = {"type": "object"}
VALUES = ["blue", ["blue", "black", "brown"], {"R": 100, "G": 200, "B": 150}]
FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"

# The examples of the OpenAPI specification, 3.2, section 4.12.6. "-" is one that it leaves open.
TABLE = """
pathParams matrix no ;color=blue ;color=blue,black,brown ;color=R,100,G,200,B,150
pathParams matrix yes ;color=blue ;color=blue;color=black;color=brown ;R=100;G=200;B=150
pathParams label no .blue .blue,black,brown .R,100,G,200,B,150
pathParams label yes .blue .blue.black.brown .R=100.G=200.B=150
pathParams simple no blue blue,black,brown R,100,G,200,B,150
pathParams simple yes blue blue,black,brown R=100,G=200,B=150
headers simple no blue blue,black,brown R,100,G,200,B,150
headers simple yes blue blue,black,brown R=100,G=200,B=150
queryParams form no color=blue color=blue,black,brown color=R,100,G,200,B,150
queryParams form yes color=blue color=blue&color=black&color=brown R=100&G=200&B=150
queryParams spaceDelimited no - color=blue%20black%20brown color=R%20100%20G%20200%20B%20150
queryParams pipeDelimited no - color=blue%7Cblack%7Cbrown color=R%7C100%7CG%7C200%7CB%7C150
queryParams deepObject yes - - color%5BR%5D=100&color%5BG%5D=200&color%5BB%5D=150
cookies cookie no color=blue color=blue,black,brown color=R,100,G,200,B,150
cookies cookie yes color=blue color=blue;_color=black;_color=brown R=100;_G=200;_B=150
"""


@pytest.fixture
def written(load, vendor):
    """Sends `color` in a style, and gives what the vendor saw of it."""

    async def send(place, style, value):
        shape = {"properties": {"color": {}, "Cookie": {}, "other": {}}}
        path = "/{color}" if place == "pathParams" else "/call"
        part = {"pathParams": "path_params", "queryParams": "query_params"}.get(place, "headers")
        endpoint = load(
            request=Request(path=path, styles={f"{place}.color": style}),
            input=Input(
                **{part: {"properties": {"color": {}}} if part == "path_params" else shape}
            ),
        )
        values = {"Cookie": {"color": value}} if place == "cookies" else {"color": value}
        await endpoint.run(RunInput(**{part: values}))
        seen = vendor.seen[-1]
        if part == "headers":
            return seen.headers["Cookie" if place == "cookies" else "color"]
        return seen.target.removeprefix("/v1/").removeprefix("call?")

    return send


@pytest.mark.parametrize("row", TABLE.strip().splitlines(), ids=lambda r: "-".join(r.split()[:3]))
async def test_the_style_table_is_the_specifications(written, row):
    place, style, explode, *expected = row.split()
    for value, text in zip(VALUES, expected, strict=True):
        if text != "-":
            assert await written(place, Style(style, explode == "yes"), value) == text.replace(
                "_", " "
            )


@pytest.mark.parametrize(
    ("place", "style", "value", "text"),
    [
        ("queryParams", Style("form", False), ["a,b", "c&d"], "color=a%2Cb,c%26d"),
        ("queryParams", Style("form", allow_reserved=True), "a/b:c&d#", "color=a/b:c%26d%23"),
        ("queryParams", Style("json"), {"a": [1]}, "color=%7B%22a%22%3A%5B1%5D%7D"),
        ("queryParams", Style("deepObject"), [{"a": True}], "color%5B0%5D%5Ba%5D=true"),
        ("pathParams", Style("matrix", True), ["a;b", "../c"], ";color=a%3Bb;color=..%2Fc"),
        ("cookies", Style("form"), "a; admin=1", "color=a%3B%20admin%3D1"),
    ],
)
async def test_a_callers_text_stays_text(written, place, style, value, text):
    assert await written(place, style, value) == text


@pytest.mark.parametrize(
    ("place", "style", "value"),
    [
        ("queryParams", Style("pipeDelimited"), ["a|b"]),
        ("queryParams", Style("deepObject"), {"a][b": 1}),
        ("queryParams", Style("form"), {"a": {"b": 1}}),
        ("pathParams", Style("label"), "."),
        ("pathParams", Style("simple"), []),
        ("headers", Style("simple"), ["a,b"]),
        ("headers", Style("simple"), "a\r\nX-Admin: 1"),
        ("cookies", Style("cookie"), "a; admin=1"),
    ],
)
async def test_text_that_a_style_cannot_hold_is_refused(
    written, vendor, fails, place, style, value
):
    with fails("INVALID_INPUT"):
        await written(place, style, value)
    assert vendor.seen == []


async def test_an_exploded_object_cannot_stand_in_for_another_parameter(load, fails):
    request = Request(path="/call", query={"v": "2"}, styles={"queryParams.filter": Style("form")})
    endpoint = load(request=request, input=Input(query_params={"properties": {"limit": {}}}))
    for name in ("v", "limit"):
        with fails("INVALID_INPUT", "another parameter"):
            await endpoint.run(RunInput(query_params={"filter": {name: 1}}))


async def test_a_caller_sends_only_the_declared_headers_in_any_case(load, vendor, fails):
    declared = {"X-Region": {"enum": ["eu"]}, "X-Version": {"default": 2}, "x-api-key": {}}
    endpoint = load(input=Input(headers={"properties": declared}))
    await endpoint.run(RunInput(headers={"x-region": "eu", "X-API-KEY": "mine"}))
    assert [vendor.seen[0].headers[name] for name in declared] == ["eu", "2", KEY]
    for headers in ({"Authorization": "Bearer mine"}, {"X-Region": "us"}):
        with fails("INVALID_INPUT", "X-Region"):
            await endpoint.run(RunInput(headers=headers))


@pytest.mark.parametrize("name", ["Authorization", "Host", "X-HTTP-Method-Override"])
def test_a_connector_cannot_give_callers_a_header_that_is_the_transports(fails, name):
    with fails("COMPILE_FAILED", name):
        seal(input=Input(headers={"properties": {name: {}}}))


def with_body(content_type, **styles):
    styles = {f"body.{name}": style for name, style in styles.items()}
    request = Request(method="POST", path="/call", content_type=content_type, styles=styles)
    return {"request": request, "input": Input(body={})}


async def test_a_form_is_sent_as_a_form_and_may_nest(load, vendor):
    body = {
        "a b": "c&d",
        "on": True,
        "to": [1, 2],
        "none": None,
        "meta": {"k": [{"x": 1}]},
        "j": [1],
    }
    await load(**with_body(FORM, j=Style("json"))).run(RunInput(body=body))
    (seen,) = vendor.seen
    assert (seen.headers["Content-Type"], parse_qsl(seen.body.decode())) == (
        FORM,
        [
            ("a b", "c&d"),
            ("on", "true"),
            ("to", "1"),
            ("to", "2"),
            ("meta[k][0][x]", "1"),
            ("j", "[1]"),
        ],
    )


async def test_multipart_has_files_fields_and_json(load, vendor):
    content = bytes(range(256))
    picture = {"base64": base64.b64encode(content).decode(), "filename": 'a"\r\n.png'}
    body = {"file": [picture, "plain"], "n": 1, "meta": {"a": 1}}
    await load(**with_body(MULTIPART, file=Style("file"))).run(RunInput(body=body))
    (seen,) = vendor.seen
    whole = f"Content-Type: {seen.headers['Content-Type']}\r\n\r\n".encode() + seen.body
    parts = email.message_from_bytes(whole, policy=email.policy.HTTP).iter_parts()
    assert [
        (
            p.get_param("name", header="content-disposition"),
            p.get_filename(),
            p["content-type"],
            p.get_payload(decode=True),
        )
        for p in parts
    ] == [
        ("file", "a%22%0D%0A.png", "image/png", content),
        ("file", "file", "application/octet-stream", b"plain"),
        ("n", None, None, b"1"),
        ("meta", None, "application/json", b'{"a":1}'),
    ]


@pytest.mark.parametrize(
    ("declared", "body", "sent", "content"),
    [
        ("application/cloudevents+json", {"a": 1}, "application/cloudevents+json", b'{"a":1}'),
        ("text/csv", "a,é", "text/csv", "a,é".encode()),
        ("image/*", {"base64": "/w==", "mediaType": "image/png"}, "image/png", b"\xff"),
    ],
)
async def test_other_json_types_and_raw_bodies_keep_their_type(
    load, vendor, declared, body, sent, content
):
    await load(**with_body(declared)).run(RunInput(body=body))
    assert (vendor.seen[0].headers["Content-Type"], vendor.seen[0].body) == (sent, content)


@pytest.mark.parametrize(
    ("declared", "body"),
    [(FORM, [1]), ("*/*", {"base64": "?"}), ("*/*", {"base64": "", "mediaType": "a/b\r\nX: y"})],
)
async def test_a_body_that_cannot_be_written_is_refused_unsent(load, fails, declared, body):
    with fails("INVALID_INPUT") as caught:
        await load(**with_body(declared)).run(RunInput(body=body))
    assert caught.value.sent == "no"


async def test_a_key_in_the_query_is_sent_and_never_comes_back(load, vendor):
    vendor.answers(lambda seen: {"error": f"bad request: {seen.target}"}, 400)
    keyed = provider(auth=Auth(inject=presets.auth.query("key")))
    result = await load(keyed, input=Input(query_params=ANY)).run(
        RunInput(query_params={"key": "x"})
    )
    assert (vendor.routes, KEY in str(result)) == ([f"POST /v1/call?key={KEY}"], False)


@pytest.mark.parametrize("password", ["pa:ss-wörd", None])
async def test_basic_has_its_own_fields_and_its_encoding_never_comes_back(
    load, vendor, monkeypatch, password
):
    monkeypatch.setenv("ACME_CREDENTIALS_USERNAME", "the-user")
    if password:
        monkeypatch.setenv("ACME_CREDENTIALS_PASSWORD", password)
    vendor.answers(lambda seen: seen.headers["Authorization"])
    result = await load(provider(auth=Auth(inject=presets.auth.basic()))).run()
    pair = base64.b64decode(vendor.seen[0].headers["Authorization"].removeprefix("Basic "))
    assert (pair.decode(), result.output) == (f"the-user:{password or ''}", "Basic [REDACTED]")


LISTS = seal(
    provider(auth=Auth(inject=presets.auth.none())),
    request=Request(
        path="/{p}", styles={"pathParams.p": Style("simple"), "queryParams.q": Style("form", False)}
    ),
    input=Input(path_params=ANY, query_params=ANY),
)


@given(st.lists(st.text(st.characters(codec="utf-8")), min_size=1, max_size=4))
async def test_any_list_of_texts_can_be_read_back_from_a_path_and_a_query(texts):
    async def echo(request):
        return Reply(200, {}, request.url.encode())

    endpoint = Engine(DirectTransport(fetch=echo)).load(LISTS)
    try:
        url = (
            await endpoint.run(RunInput(path_params={"p": texts}, query_params={"q": texts}))
        ).output
    except EngineError:
        assert texts in ([""], ["."], [".."])
    else:
        for part in url.removeprefix(f"{ORIGIN}/v1/").split("?q="):
            assert [unquote(item) for item in part.split(",")] == texts
