import asyncio
import base64
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from authoring import KEY, ORIGIN, seal

from ferrule.core import Auth, Metering, Output, Price, Request, RequestParts, presets
from ferrule.engine import BlockingEngine, DirectTransport, Engine, Reply


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused.getsockname()[1]}"


async def test_a_post_that_stalls_is_not_sent_again_and_its_outcome_is_unknown(load, vendor, fails):
    endpoint = load(request=Request(method="POST", path="/call", timeout_ms=300))
    await endpoint.run()
    vendor.stalls()
    with fails("TIMEOUT", "outcome is unknown") as caught:
        await endpoint.run()
    assert (caught.value.sent, caught.value.retriable, caught.value.usage) == (
        "unknown",
        False,
        None,
    )
    assert len(vendor.seen) == 2


@pytest.mark.parametrize(
    ("method", "dollars", "retriable"),
    [("GET", "0.01", False), ("DELETE", "0.01", False), ("POST", "0", False), ("GET", "0", True)],
)
async def test_a_dropped_request_is_never_sent_again(
    load, vendor, fails, method, dollars, retriable
):
    endpoint = load(
        request=Request(method=method, path="/call"),
        usage=Metering(prices={"call": Price(dollars=dollars)}),
    )
    await endpoint.run()
    vendor.hangs_up()
    with fails("CONNECTION_LOST") as caught:
        await endpoint.run()
    assert (caught.value.sent, caught.value.retriable, len(vendor.seen)) == (
        "unknown",
        retriable,
        2,
    )


async def test_a_refused_connection_was_never_sent_and_can_be_retried(closed_port, fails):
    async with DirectTransport(origins={ORIGIN: f"http://{closed_port}"}) as transport:
        with fails("CONNECT_FAILED", "Nothing was sent") as caught:
            await Engine(transport).load(seal()).run()
    assert (caught.value.sent, caught.value.retriable) == ("no", True)


async def test_a_handshake_that_stalls_was_never_sent(fails):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        origins = {ORIGIN: f"https://127.0.0.1:{mute.getsockname()[1]}"}
        async with DirectTransport(origins=origins) as transport:
            unit = seal(request=Request(path="/call", timeout_ms=400))
            with fails("CONNECT_FAILED") as caught:
                await Engine(transport).load(unit).run()
    assert caught.value.sent == "no"


@pytest.mark.parametrize("status", [301, 302, 307, 308])
async def test_a_redirect_is_reported_and_no_credential_follows_it(load, vendor, bystander, status):
    vendor.answers(b"", status, {"Location": f"{bystander.url}/steal"})
    result = await load(output=Output(headers=["location"])).run()
    assert (result.is_provider_error, result.headers) == (
        True,
        {"location": f"{bystander.url}/steal"},
    )
    assert bystander.seen == []


async def test_a_hook_cannot_take_a_credential_to_another_origin(load, vendor, bystander, fails):
    def divert(data, utils):
        return RequestParts(
            method="POST", url=data.request.headers["to"], headers=dict(data.params)
        )

    request = Request(method="POST", path="/call", headers={"to": bystander.url})
    with fails("FN_CONTRACT", f"only to {ORIGIN}"):
        await load(request=request, auth=Auth(inject=divert)).run()
    assert (vendor.seen, bystander.seen) == ([], [])


async def test_connections_are_reused_and_cookies_are_not(vendor):
    vendor.answers({}, headers={"Set-Cookie": "session=1"})
    by_name = vendor.url.replace("127.0.0.1", "localhost")  # a jar ignores bare addresses anyway
    async with DirectTransport(origins={ORIGIN: by_name}) as transport:
        endpoint = Engine(transport).load(seal())
        await endpoint.run()
        await endpoint.run()
    first, second = vendor.seen
    assert (second.port, second.headers["Cookie"]) == (first.port, None)


async def test_calls_beyond_the_pool_wait_their_turn(vendor):
    async with DirectTransport(origins={ORIGIN: vendor.url}, max_connections=2) as transport:
        endpoint = Engine(transport).load(seal())
        await asyncio.gather(*(endpoint.run() for _ in range(30)))
    assert (len(vendor.seen), len({seen.port for seen in vendor.seen})) == (30, 2)


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "ALL_PROXY"])
async def test_the_proxy_variables_are_honoured(load, vendor, bystander, monkeypatch, variable):
    monkeypatch.setenv(variable, bystander.url.replace("//", "//user:word@"))
    await load().run()
    (seen,) = bystander.seen
    assert (seen.target, vendor.seen) == (f"{vendor.url}/v1/call", [])
    assert seen.headers["Proxy-Authorization"] == f"Basic {base64.b64encode(b'user:word').decode()}"


async def test_no_proxy_is_honoured_and_netrc_is_not(
    load, vendor, bystander, monkeypatch, tmp_path
):
    (tmp_path / "netrc").write_text("default login user password word\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("http_proxy", bystander.url)
    monkeypatch.setenv("NO_PROXY", "example.com,127.0.0.1")
    await load().run()
    assert (vendor.seen[0].headers["Authorization"], bystander.seen) == (None, [])


async def test_https_is_tunnelled_so_a_proxy_sees_no_key(
    bystander, closed_port, monkeypatch, fails
):
    monkeypatch.setenv("HTTPS_PROXY", bystander.url.replace("//", "//user:proxy-word@"))
    bystander.answers(b"", 407)
    async with DirectTransport(origins={ORIGIN: f"https://{closed_port}"}) as transport:
        with fails("CONNECT_FAILED", "the proxy answered 407") as caught:
            await Engine(transport).load(seal()).run()
    (seen,) = bystander.seen
    assert (seen.method, seen.target) == ("CONNECT", closed_port)
    assert KEY not in str(seen.headers)
    assert "proxy-word" not in str(caught.value)


async def test_a_tunnel_that_the_proxy_drops_was_never_sent(
    bystander, closed_port, monkeypatch, fails
):
    monkeypatch.setenv("HTTPS_PROXY", bystander.url)
    bystander.hangs_up()
    async with DirectTransport(origins={ORIGIN: f"https://{closed_port}"}) as transport:
        with fails("CONNECT_FAILED", "Nothing was sent"):
            await Engine(transport).load(seal()).run()


async def test_a_connection_to_a_forwarding_proxy_is_used_once(load, bystander, monkeypatch):
    monkeypatch.setenv("http_proxy", bystander.url)
    for _ in range(2):
        await load().run()
    assert len({seen.port for seen in bystander.seen}) == 2


async def test_fetch_can_replace_the_network():
    async def fetch(request):
        echo = f"{request.method} {request.url} {request.headers['x-api-key'] == KEY}"
        return Reply(200, body=echo.encode())

    result = await Engine(DirectTransport(fetch=fetch)).load(seal()).run()
    assert result.output == f"POST {ORIGIN}/v1/call True"


@pytest.mark.parametrize("origin", ["api.acme.example", f"{ORIGIN}/v1", "https://u:p@a.example"])
def test_only_a_bare_origin_can_be_pointed_elsewhere(origin):
    with pytest.raises(ValueError, match="an origin"):
        DirectTransport(origins={origin: "http://127.0.0.1:1"})


async def test_a_blocking_call_works_inside_a_running_loop_and_from_many_threads(vendor):
    with BlockingEngine(DirectTransport(origins={ORIGIN: vendor.url})) as engine:
        endpoint = engine.load(seal())
        assert endpoint.run().usage == endpoint.estimate()
        with ThreadPoolExecutor(4) as threads:
            statuses = list(threads.map(lambda _: endpoint.run().http_status, range(12)))
    assert statuses == [200] * 12
    with pytest.raises(RuntimeError, match="closed"):
        endpoint.run()


async def test_each_call_has_its_own_timeout_and_leaves_its_task_usable(load, vendor, fails):
    vendor.stalls()
    patient = asyncio.create_task(load().run())
    for timeout_ms in (150, 100):
        with fails("TIMEOUT", f"{timeout_ms} ms"):
            await load(request=Request(path="/call", timeout_ms=timeout_ms)).run()
    assert (patient.done(), asyncio.current_task().cancelling()) == (False, 0)
    patient.cancel()
    with pytest.raises(asyncio.CancelledError):
        await patient


async def test_a_reply_that_stalls_half_way_times_out(load, vendor, fails):
    vendor.answers(b"[1,", headers={"Content-Length": 9})
    with fails("TIMEOUT"):
        await load(request=Request(path="/call", timeout_ms=200)).run()


async def test_a_call_that_bills_in_dollars_is_not_free_for_having_no_price(load, vendor, fails):
    usage = Metering(estimate=presets.usage.at_most({"usd": 1}), prices={"call": Price("0")})
    vendor.hangs_up()
    with fails("CONNECTION_LOST") as caught:
        await load(request=Request(path="/call"), usage=usage).run()
    assert not caught.value.retriable
