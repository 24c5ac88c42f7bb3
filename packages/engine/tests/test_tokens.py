"""OAuth 2 tokens, fetched inside the transport."""

import asyncio
import base64

import pytest
from authoring import ORIGIN, provider, seal
from oauth import ENVIRONMENT, Issuer

from ferrule.core import Auth, ErrorCode, Request, RunInput, presets
from ferrule.engine import (
    DirectTransport,
    Engine,
    EngineError,
    Fixture,
    MemoryCredentials,
    RecordingTransport,
    ReplayTransport,
)

URL = f"{ORIGIN}/token"
CLIENT = provider(auth=Auth(inject=presets.auth.client_credentials(URL, scopes=["a", "b"])))
REFRESH = provider(auth=Auth(inject=presets.auth.refresh_token(URL, client_auth="body")))


@pytest.fixture(autouse=True)
def issuer(vendor, monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    return Issuer(vendor)


async def test_one_token_serves_all_concurrent_calls_and_is_in_no_result(load, issuer, vendor):
    endpoints = [load(CLIENT, request=Request(path=path)) for path in ("/a", "/b")]
    results = await asyncio.gather(*(endpoint.run() for endpoint in endpoints * 10))
    assert issuer.forms == [{"grant_type": "client_credentials", "scope": "a b"}]
    pair = base64.b64decode(vendor.seen[0].headers["Authorization"].removeprefix("Basic "))
    assert pair == b"the+client:the-secret%2F0123"
    assert {(r.http_status, *r.output["results"]) for r in results} == {
        (200, "Bearer [REDACTED]", "[REDACTED]")
    }


async def test_an_expired_token_is_renewed_with_the_latest_refresh_token(load, issuer):
    issuer.expires_in, endpoint = "0", load(REFRESH)
    assert [(await endpoint.run()).http_status for _ in range(3)] == [200] * 3
    assert [form["refresh_token"][-1] for form in issuer.forms] == ["0", "1", "2"]
    assert issuer.forms[0]["client_secret"] == "the-secret/0123"


async def test_a_token_that_the_vendor_refuses_is_renewed_for_the_next_call(load, issuer):
    endpoint = load(CLIENT)
    await endpoint.run()
    issuer.issued += 1
    assert [(await endpoint.run()).http_status for _ in range(2)] == [401, 200]


async def test_the_oldest_of_too_many_credentials_is_dropped_and_renewed(load, issuer, monkeypatch):
    monkeypatch.setattr("ferrule.engine._tokens._MOST_CREDENTIALS", 2)
    endpoints = {
        scope: load(
            provider(auth=Auth(inject=presets.auth.client_credentials(URL, scopes=[scope])))
        )
        for scope in "abc"
    }
    for scope in "aabbcca":
        assert (await endpoints[scope].run()).http_status == 200
    assert [form["scope"] for form in issuer.forms] == ["a", "b", "c", "a"]


async def test_a_refresh_that_hangs_times_out_and_the_next_call_tries_afresh(
    load, issuer, vendor, fails
):
    issuer.mishaps = [lambda handler: vendor.closing.wait(30)]
    endpoint = load(REFRESH, request=Request(path="/call", timeout_ms=500))
    with fails("TOKEN_FAILED", "TIMEOUT") as caught:
        await endpoint.run()
    assert (caught.value.sent, (await endpoint.run()).http_status) == ("no", 200)


async def test_a_refusal_names_its_cause_and_no_secret(load, issuer, fails):
    issuer.issued = 5
    with fails("TOKEN_FAILED", "400: invalid_grant") as caught:
        await load(REFRESH).run()
    assert not any(secret in str(caught.value) for secret in ENVIRONMENT.values())


async def test_the_token_url_is_not_followed_elsewhere(load, issuer, bystander, fails):
    issuer.mishaps = [lambda handler: handler.answer({}, 307, {"Location": bystander.url})]
    with fails("TOKEN_FAILED", "307"):
        await load(CLIENT).run()
    assert bystander.seen == []


async def test_a_cancelled_call_does_not_lose_the_token_that_it_was_waiting_for(load, issuer):
    endpoint = load(REFRESH)
    calling = asyncio.create_task(endpoint.run())
    while not issuer.forms:  # noqa: ASYNC110
        await asyncio.sleep(0.001)
    calling.cancel()
    assert ((await endpoint.run()).http_status, len(issuer.forms)) == (200, 1)


async def test_a_token_that_cannot_be_stored_is_not_used_and_not_lost(vendor, issuer, fails):
    class Failing(MemoryCredentials):
        async def swap(self, *args):
            if not hasattr(self, "has_failed"):
                self.has_failed = True
                raise EngineError(ErrorCode.STORE_FAILED, "the disk is full")
            return await super().swap(*args)

    async with DirectTransport(origins={ORIGIN: vendor.url}, store=Failing()) as transport:
        endpoint = Engine(transport).load(seal(REFRESH))
        with fails("STORE_FAILED"):
            await endpoint.run()
        assert vendor.routes == ["POST /token"]
        assert ((await endpoint.run()).http_status, len(issuer.forms)) == (200, 1)


async def test_a_recording_has_no_token_and_replays_without_one(vendor, tmp_path):
    async with RecordingTransport(origins={ORIGIN: vendor.url}) as transport:
        live = await Engine(transport).load(seal(CLIENT)).run()
    (file := tmp_path / "a.json").write_bytes(transport.fixture(RunInput()))
    assert "token" not in file.read_text()
    assert await Engine(ReplayTransport({"a": Fixture.read(file)})).load(seal(CLIENT)).run() == live


@pytest.mark.parametrize(
    "options", [{"token_url": "/token"}, {"token_url": URL, "client_auth": "x"}]
)
def test_a_faulty_preset_does_not_compile(fails, options):
    with fails("COMPILE_FAILED", "auth.inject"):
        seal(auth=Auth(inject=presets.auth.client_credentials(**options)))
