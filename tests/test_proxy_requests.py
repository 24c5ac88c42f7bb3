"""How the proxy reads the spelling of a path, and an imported connector's parameters."""

import asyncio
import random
from urllib.parse import parse_qsl, quote, urlsplit

import aiohttp
import pytest
from importing import ORIGIN, document, param, record, run_import, takes
from proxying import CATALOG, Proxy

from ferrule import host
from ferrule.core import FerruleError
from ferrule.host._proxy.routing import RouteTable

PATHS = {
    "/v1/chat/completions": ("openai#chat/completions", {}),
    "/v1/messages/count_tokens": ("anthropic#messages/count_tokens", {}),
    "/v1/models/m-1.5:generateContent": (
        "gemini#generate-content",
        {"version": "v1", "model": "m-1.5"},
    ),
}


@pytest.mark.parametrize("path", PATHS)
def test_escapes_never_change_the_endpoint_and_other_spellings_find_none(path):
    endpoint_id, parameters = PATHS[path]
    table = RouteTable(CATALOG.endpoints(provider=endpoint_id.partition("#")[0]))
    chance = random.Random(path)
    for _ in range(300):
        escapes = [
            c if c == "/" else chance.choice([c, f"%{ord(c):02x}", f"%{ord(c):02X}"]) for c in path
        ]
        match = table.match("POST", "".join(escapes), {})
        assert (match.doc.id, match.path_params) == (endpoint_id, parameters)

        slash = chance.choice([place for place, letter in enumerate(escapes) if letter == "/"])
        spelling = chance.choice(["//", "/./", "/x/../", "/%2e/", "%2F", "%252F", "\\", "/%ff/"])
        ending = chance.choice(["/", ";x", "%00", "%20", ".", "%", "%0A"])
        for changed in ([*escapes[:slash], spelling, *escapes[slash + 1 :]], [*escapes, ending]):
            with pytest.raises(FerruleError, match="UNKNOWN_ID"):
                table.match("POST", "".join(changed), {})


INTEGER = {"type": "integer"}
TEXT = {"type": "string"}
INTEGERS = {"type": "array", "items": INTEGER}
LINES = {"type": "array", "items": record(count=INTEGER, sku=TEXT)}
FORM = record(amount=INTEGER, paid={"type": "boolean"}, zip=TEXT, lines=LINES)
UPLOAD = record(size=INTEGER, file={"type": "string", "format": "binary"})
ORDER_PARAMETERS = [
    param("id", "path", required=True),
    param("limit", kind="integer"),
    param("open", kind="boolean"),
    {"name": "tag", "in": "query", "schema": INTEGERS},
    {"name": "ids", "in": "query", "schema": INTEGERS, "explode": False},
    {"name": "made", "in": "query", "schema": record(gt=INTEGER), "style": "deepObject"},
    param("X-Page", "header", "integer"),
    param("theme", "cookie"),
]
API = document(
    {
        "/orders/{id}": {"get": {"parameters": ORDER_PARAMETERS}},
        "/orders/latest": {"get": {}},
        "/orders": {
            "post": takes(
                FORM,
                "application/x-www-form-urlencoded",
                encoding={"lines": {"style": "deepObject"}},
            )
        },
        "/files": {"post": takes(UPLOAD, "multipart/form-data")},
        "/images": {"put": takes({"type": "string", "format": "binary"}, "image/png")},
    },
    schemes={"key": {"type": "apiKey", "in": "query", "name": "token"}},
    security=[{"key": []}],
)


async def test_an_imported_connector_needs_no_code(vendor, tmp_path, monkeypatch):
    run_import(tmp_path, API)
    monkeypatch.setenv("ACME_API_KEY", "the-acme-key")
    async with Proxy(tmp_path, vendor.url, host.Catalog(tmp_path), [ORIGIN]).serving() as proxy:
        key = proxy.new_key(None)
        assert (await proxy.call("acme/v1/orders/latest", key, method="GET")).status == 403
        proxy.tenants.grant("team", ["acme"])

        async def sent(method, path, **options):
            joint = "&" if "?" in path else "?"
            answer = await proxy.call(
                f"acme/v1{path}{joint}token={key}", None, None, method, **options
            )
            assert answer.status == 200, answer.body
            return vendor.seen[-1]

        query = "limit=5&open=true&tag=1&ids=2,3&made[gt]=7"
        headers = {"x-page": "2", "X-Other": "1", "Cookie": "theme=dark"}
        seen = await sent("GET", f"/orders/{quote('a/b c', safe='')}?{query}", headers=headers)
        url = urlsplit(seen.target)
        assert url.path == "/v1/orders/a%2Fb%20c"
        assert parse_qsl(url.query) == parse_qsl(f"{query}&token=the-acme-key")
        assert [seen.headers[name] for name in headers] == ["2", None, "theme=dark"]
        assert (await sent("GET", "/orders/latest")).target.startswith("/v1/orders/latest?")

        form = {"amount": "12", "paid": "false", "zip": "01234", "lines[0][count]": "2"}
        assert dict(parse_qsl((await sent("POST", "/orders", data=form)).body.decode())) == form
        content = bytes(range(256)) + b"\r\n\n\r"
        upload = aiohttp.FormData({"size": "3"})
        upload.add_field("file", content, filename="a.bin")
        body = (await sent("POST", "/files", data=upload)).body
        assert b'filename="a.bin"' in body
        assert content + b"\r\n--" in body
        seen = await sent("PUT", "/images", data=content, headers={"Content-Type": "image/png"})
        assert seen.body == content

        malformed = b'--x\r\nContent-Disposition: form-data; name="file"; file*\r\n\r\n1\r\n--x--'
        headers = {"Content-Type": "multipart/form-data; boundary=x"}
        assert (
            await proxy.call("acme/v1/files", key, data=malformed, headers=headers)
        ).status == 400
        for bad in ("limit=five", "made=1&made[gt]=2", "limit=%ff"):
            assert (await proxy.call(f"acme/v1/orders/1?{bad}", key, method="GET")).status == 400
        vendor.answers(b"<script>", 302, {"Content-Type": "text/html", "Location": "/elsewhere"})
        answer = await proxy.call("acme/v1/orders/latest", key, method="GET", allow_redirects=False)
        assert (answer.status, "Location" in answer.headers) == (302, False)
        assert answer.headers["Content-Security-Policy"] == "sandbox"


LISTS_ITS_LENGTH = """
from ferrule.core import Endpoint, Info, Output, Request

endpoint = Endpoint(
    meta=Info(display_name="Echo", summary="Echo the key."),
    request=Request(method="GET", path="/echo"),
    output=Output(headers=["content-length"]),
)
"""


async def test_a_listed_length_is_not_passed_on_with_a_body_that_has_changed(
    vendor, tmp_path, monkeypatch
):
    run_import(tmp_path, API | {"paths": {"/echo": {"get": {}}}})
    (endpoint,) = tmp_path.glob("connectors/acme/**/endpoint.py")
    endpoint.write_text(LISTS_ITS_LENGTH, encoding="utf-8")
    monkeypatch.setenv("ACME_API_KEY", "the-long-acme-key")
    vendor.answers({"key": "the-long-acme-key"})
    async with Proxy(tmp_path, vendor.url, host.Catalog(tmp_path), [ORIGIN]).serving() as proxy:
        key = proxy.new_key(None)
        proxy.tenants.grant("team", ["acme"])
        answer = await asyncio.wait_for(proxy.call("acme/v1/echo", key, method="GET"), 10)
    assert answer.body == b'{"key": "[REDACTED]"}'
