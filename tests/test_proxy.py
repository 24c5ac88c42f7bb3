"""The proxy, with the shipped connectors, a plain HTTP client and a stand-in."""

import asyncio
import base64
import json
import threading

import aiohttp
import pytest
from proxying import VENDOR_KEYS, Proxy, set_every_key, set_vendor_keys
from streaming import DONE, USAGE, WORDS, event, serve_events

from ferrule import host
from ferrule.host._runs import budget_fitting

CHAT = "openai/v1/chat/completions"
RESPONSES = "openai/v1/responses"
#: $1.25 and $10 for a million tokens, and at most 128,000 of output.
ASK = {"model": "gpt-5", "messages": [{"role": "user", "content": "Hi"}]}
STREAM = ASK | {"stream": True, "max_completion_tokens": 1000}
REPLY = b'{ "choices": [],\n "usage": {"prompt_tokens": 8, "completion_tokens": 2.0} }'
GEMINI = "gemini/v1/models/gemini-2.5-flash:generateContent"


@pytest.fixture
async def proxy(vendor, tmp_path, monkeypatch):
    set_vendor_keys(monkeypatch)
    vendor.answers(REPLY)
    async with Proxy(tmp_path, vendor.url).serving() as proxy:
        yield proxy


@pytest.fixture
def key(proxy):
    return proxy.new_key()


async def test_the_reply_is_the_vendors_own_with_the_run_and_its_charge(proxy, key, vendor):
    headers = {"x-request-id": "r1", "openai-organization": "ours", "set-cookie": "a=b"}
    vendor.answers(REPLY, headers=headers | {"ferrule-charge": "0"})
    ours = {"OpenAI-Project": "another", "Cookie": "c=d"}
    answer = await proxy.call(CHAT, key, ASK | {"new_field": [1]}, headers=ours)
    assert (answer.status, answer.body) == (200, REPLY)
    assert [name for name in headers if name in answer.headers] == ["x-request-id"]
    assert answer.headers.getall("Ferrule-Charge") == ["30"]
    run = await proxy.run_of(answer, key)
    assert run["usage"]["units"] == {"gpt-5/input-token": 8, "gpt-5/output-token": 2}
    assert (run["flags"], "output" in run) == (["proxied"], False)
    (seen,) = vendor.seen
    assert seen.json["new_field"] == [1]
    assert seen.headers["Authorization"] == f"Bearer {VENDOR_KEYS['OPENAI_API_KEY']}"
    assert not any(name in seen.headers for name in ours)


async def test_our_key_is_taken_wherever_a_vendors_goes_and_never_travels_on(proxy, key, vendor):
    basic = base64.b64encode(f"{key}:".encode()).decode()
    both = {"x-api-key": key, "Authorization": f"Bearer {key}", "anthropic-beta": key}
    message = {"model": "claude-haiku-4-5", "messages": []}
    requests = [
        (CHAT, ASK, {"x-goog-api-key": key}),
        (CHAT, ASK, {"Authorization": f"Basic {basic}"}),
        (CHAT, ASK, {"Authorization": "Bearer unused", "X-Any-Token": f"Token {key}"}),
        (f"{CHAT}?key={key}", ASK, {}),
        (CHAT, ASK | {"api_key": key}, {}),
        ("anthropic/v1/messages/count_tokens", message, both),
    ]
    for path, body, headers in requests:
        assert (await proxy.call(path, None, body, headers=headers)).status == 200
    assert len(vendor.seen) == len(requests)
    assert not any(key in f"{seen.target} {seen.headers} {seen.body}" for seen in vendor.seen)


async def test_a_revoked_or_missing_key_is_refused(proxy, key, vendor):
    assert (await proxy.call(CHAT, key, ASK)).status == 200
    proxy.tenants.keys.revoke(key)
    for given in (key, None, "sk-other", "fer_" + "0" * 48):
        assert (await proxy.call(CHAT, given, ASK)).status == 401
    assert len(vendor.seen) == 1


async def test_what_is_no_plain_endpoint_is_a_404_and_is_never_forwarded(proxy, key, vendor):
    for method, path, words in [
        ("POST", "openai/v1/files", "no endpoint"),
        ("GET", CHAT, "no endpoint"),
        ("POST", f"{CHAT}/../../files", "no endpoint"),
        ("POST", "openai/v1/chat%2Fcompletions", "no endpoint"),
        ("POST", "nobody/v1/chat/completions", "no provider"),
        ("POST", "firecrawl/v2/crawl", "POST /v1/runs"),
    ]:
        answer = await proxy.call(path, key, ASK, method)
        assert (answer.status, words in answer.body.decode()) == (404, True), path
    for model in ("..", "a%2F..%2Fb", "a%3Fb"):
        path = GEMINI.replace("gemini-2.5-flash", model)
        assert (await proxy.call(path, key, {"contents": []})).status == 400
    assert not vendor.seen


async def test_a_path_with_no_prefix_goes_only_to_the_provider_that_it_must_mean(
    vendor, tmp_path, monkeypatch
):
    own = {"instance_of": "firecrawl", "base_url": f"{vendor.url}/v2"}
    (tmp_path / "config.yml").write_text(json.dumps({"host": {"providers": {"own": own}}}))
    monkeypatch.setenv("OWN_API_KEY", "any-text")
    vendor.answers({"links": []})
    async with Proxy(tmp_path, vendor.url, host.Catalog(tmp_path)).serving() as proxy:
        body = {"url": "https://a.example"}
        assert (await proxy.call("/v2/map", proxy.new_key(), body)).status == 404
        key = proxy.new_key(allow=["own"])
        assert (await proxy.run_of(await proxy.call("/v2/map", key, body), key))[
            "endpoint"
        ] == "own#map"


async def test_a_refusal_has_the_vendors_form_and_says_not_to_retry(proxy):
    key = proxy.new_key(0)
    openai = await proxy.call(CHAT, key, ASK)
    assert (openai.status, openai.headers["x-should-retry"]) == (402, "false")
    assert openai.json["error"]["code"] == "BUDGET_EXCEEDED"
    message = {"model": "claude-haiku-4-5", "messages": []}
    anthropic = (await proxy.call("anthropic/v1/messages", key, message)).json
    assert (anthropic["type"], anthropic["error"]["type"]) == ("error", "billing_error")
    assert (await proxy.call(GEMINI, key, {"contents": []})).json["error"]["code"] == 402


async def test_a_vendors_error_passes_without_its_secret_and_is_free(proxy, key, vendor):
    vendor.answers({"error": f"bad {VENDOR_KEYS['OPENAI_API_KEY']}"}, 400)
    answer = await proxy.call(CHAT, key, ASK)
    assert (answer.status, answer.json) == (400, {"error": "bad [REDACTED]"})
    assert answer.headers["Ferrule-Charge"] == "0"
    vendor.answers({"error": "the key sk-...123 is wrong"}, 401)
    answer = await proxy.call(CHAT, key, ASK)
    assert (answer.status, b"sk-" in answer.body) == (401, False)


async def test_a_lost_reply_is_unresolved_and_must_not_be_retried(proxy, key, vendor):
    vendor.hangs_up()
    answer = await proxy.call(CHAT, key, ASK)
    assert (answer.status, answer.headers["x-should-retry"]) == (502, "false")
    assert "Ferrule-Charge" not in answer.headers
    assert (await proxy.run_of(answer, key))["kind"] == "UNRESOLVED"


async def test_a_reply_that_cannot_be_metered_still_reaches_its_caller(proxy, key, vendor):
    vendor.answers({"choices": []})
    answer = await proxy.call(CHAT, key, ASK)
    assert (answer.status, answer.json) == (200, {"choices": []})
    assert (await proxy.run_of(answer, key))["kind"] == "UNRESOLVED"


async def test_an_idempotency_key_gives_the_first_reply_again(proxy, key, vendor):
    first, second = [
        await proxy.call(CHAT, key, ASK, headers={"Idempotency-Key": "once"}) for _ in range(2)
    ]
    assert (second.status, second.body, len(vendor.seen)) == (200, REPLY, 1)
    assert first.headers["Ferrule-Run-Id"] == second.headers["Ferrule-Run-Id"]


@pytest.mark.parametrize("asks", [False, True])
async def test_events_pass_as_they_arrive_and_usage_only_if_asked_for(proxy, key, vendor, asks):
    proceed = threading.Event()
    serve_events(vendor, WORDS[0], proceed, WORDS[1], USAGE, DONE)
    async with proxy.open(CHAT, key, STREAM | {"stream_options": {"include_usage": asks}}) as reply:
        assert await reply.content.readexactly(len(WORDS[0])) == WORDS[0]
        proceed.set()
        assert await reply.content.read() == WORDS[1] + (USAGE if asks else b"") + DONE
    assert await proxy.money(key) == (0, 29)
    assert vendor.seen[0].json["stream_options"] == {"include_usage": True}


@pytest.mark.parametrize("version", [aiohttp.HttpVersion10, aiohttp.HttpVersion11])
async def test_paced_events_keep_their_order_for_a_client_that_falls_behind(
    proxy, key, vendor, version
):
    events = [event({"n": n, "text": "x" * (500_000 if n % 3 else 1)}) for n in range(45)]
    serve_events(vendor, *(step for text in events for step in (text, 0.002)), USAGE, DONE)
    headers = {"Authorization": f"Bearer {key}"}
    async with (
        aiohttp.ClientSession(version=version, timeout=aiohttp.ClientTimeout(30)) as client,
        client.post(f"{proxy.url}/proxy/{CHAT}", json=STREAM, headers=headers) as reply,
    ):
        await asyncio.sleep(0.2)
        assert await reply.read() == b"".join(events) + DONE
    assert await proxy.money(key) == (0, 29)


async def test_a_caller_that_hangs_up_is_charged_exactly(proxy, key, vendor):
    proceed = threading.Event()
    serve_events(vendor, WORDS[0], proceed, *[WORDS[1] * 500] * 20, USAGE, DONE)
    async with proxy.open(CHAT, key, STREAM) as reply:
        await reply.content.readany()
        reply.close()
    await proxy.money(key)
    proceed.set()
    assert (await proxy.run_of(reply, key))["charge"]["value"] == 29


async def test_a_stream_that_the_vendor_cuts_fails_and_keeps_the_usage_seen(proxy, key, vendor):
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 9, "output_tokens": 1}}}
    serve_events(vendor, event(start), is_cut=True)
    body = {"model": "claude-haiku-4-5", "messages": [], "max_tokens": 9, "stream": True}
    async with proxy.open("anthropic/v1/messages", key, body) as reply:
        with pytest.raises(aiohttp.ClientPayloadError):
            await reply.read()
    run = await proxy.run_of(reply, key)
    assert (run["kind"], run["usage"]["units"]["claude-haiku-4-5/input-token"]) == ("UNRESOLVED", 9)


@pytest.mark.parametrize(("dollars", "cap"), [(10, 128_000), (0.1, 9925), (0.001, 25)])
async def test_with_no_cap_the_models_own_is_sent_or_what_can_be_paid(proxy, vendor, dollars, cap):
    answer = await proxy.call(CHAT, proxy.new_key(dollars), ASK)
    sent = vendor.seen[0].json["max_completion_tokens"]
    assert answer.headers["Ferrule-Output-Cap"] == str(sent)
    assert cap <= sent <= min(cap + 10, 128_000)


async def test_a_keys_own_cap_limits_the_output_in_either_spelling_of_geminis(proxy, vendor):
    body = {"contents": [], "generation_config": {"temperature": 0}}
    await proxy.call(GEMINI, proxy.new_key(cap=10_000), body)
    config = vendor.seen[0].json["generation_config"]
    assert (config["temperature"], 3900 < config["maxOutputTokens"] < 4000) == (0, True)


async def test_a_cap_that_the_caller_gave_is_never_lowered(proxy, vendor):
    answer = await proxy.call(CHAT, proxy.new_key(0.1), ASK | {"max_tokens": 20_000})
    assert (answer.status, vendor.seen) == (402, [])


@pytest.mark.parametrize(("dollars", "status"), [(0.1, 200), (0.03, 402)])
async def test_a_run_also_gets_the_cap_that_can_be_paid_but_never_a_tiny_one(
    proxy, vendor, dollars, status
):
    call = {"endpoint": "openai#chat/completions", "input": {"body": ASK}}
    assert (await proxy.call("/v1/runs", proxy.new_key(dollars), call)).status == status
    assert all(9900 < seen.json["max_completion_tokens"] < 10_000 for seen in vendor.seen)


async def test_calls_wait_for_the_holds_in_their_way(proxy, vendor):
    key = proxy.new_key(0.1)
    bodies = [ASK, ASK | {"max_tokens": 9000}] * 6
    answers = await asyncio.gather(*(proxy.call(CHAT, key, body) for body in bodies))
    assert [answer.status for answer in answers] == [200] * 12
    assert min(seen.json["max_completion_tokens"] for seen in vendor.seen) == 9000
    assert await proxy.money(key) == (0, 12 * 30)


async def test_a_wait_that_runs_out_is_a_429_and_a_caller_who_left_sends_nothing(
    proxy, vendor, monkeypatch
):
    key = proxy.new_key(0.015)
    proceed = threading.Event()
    serve_events(vendor, WORDS[0], proceed, USAGE, DONE)
    async with proxy.open(CHAT, key, STREAM) as first:
        with pytest.raises(TimeoutError):
            await proxy.call(CHAT, key, STREAM, timeout=aiohttp.ClientTimeout(0.1))
        monkeypatch.setattr(budget_fitting, "LONGEST_WAIT_SECONDS", 0.2)
        answer = await proxy.call(CHAT, key, STREAM)
        proceed.set()
        await first.read()
    assert (answer.status, answer.headers["x-should-retry"]) == (429, "true")
    assert (await proxy.call(CHAT, key, STREAM)).status == 200
    assert len(vendor.seen) == 2


async def test_a_tenant_can_name_only_the_stored_objects_that_it_made(proxy, vendor):
    usage = {"input_tokens": 1000, "output_tokens": 10}
    vendor.answers(
        {"id": "resp_1", "output": [{"type": "reasoning", "id": "rs_1"}], "usage": usage}
    )
    ask = {"model": "gpt-5.5", "input": "Hi", "max_output_tokens": 100}
    mine = proxy.new_key(0.1)  # too little for a prompt of unknown size
    other = proxy.new_key(tenant="other")
    await proxy.call(RESPONSES, mine, ask)
    for more in (
        {"previous_response_id": "resp_1"},
        {"input": [{"type": "item_reference", "id": "rs_1"}]},
        {"input": [{"type": "reasoning", "id": "rs_1", "summary": []}]},
    ):
        assert (await proxy.call(RESPONSES, other, ask | more)).status == 403
        call = {"endpoint": "openai#responses", "input": {"body": ask | more}}
        assert (await proxy.call("/v1/runs", other, call)).status == 403
        assert (await proxy.call(RESPONSES, mine, ask | more)).status == 200
    assert len(vendor.seen) == 4
    proxy.tenants.grant("other", ["openai#responses"])
    assert (await proxy.call(RESPONSES, other, ask | {"conversation": "conv_1"})).status == 200


async def test_a_markup_hides_the_vendors_dollars_and_an_instance_has_its_own_origin(
    vendor, tmp_path, monkeypatch
):
    own = {"instance_of": "openai", "base_url": f"{vendor.url}/api/v1", "max_output_tokens": 9000}
    own["prices"] = {"llama/input-token": 0.000001, "llama/output-token": 0.00001}
    settings = {"markup_percent": 100, "providers": {"own": own}}
    (tmp_path / "config.yml").write_text(json.dumps({"host": settings}))
    set_vendor_keys(monkeypatch)
    monkeypatch.setenv("OWN_API_KEY", "any-text")
    async with Proxy(tmp_path, vendor.url, host.Catalog(tmp_path)).serving() as proxy:
        key = proxy.new_key()
        vendor.answers({"results": [], "costDollars": {"total": 0.005}})
        answer = await proxy.call("exa/search", key, {"query": "tin"})
        assert (answer.json, answer.headers["Ferrule-Charge"]) == ({"results": []}, "10000")
        vendor.answers(REPLY)
        answer = await proxy.call("own/api/v1/chat/completions", key, ASK | {"model": "llama"})
        assert (answer.body, answer.headers["Ferrule-Charge"]) == (REPLY, "56")
        assert vendor.seen[-1].json["max_tokens"] == 9000


async def test_a_markup_hides_the_vendors_dollars_in_a_stream_at_every_door(
    vendor, tmp_path, monkeypatch
):
    (tmp_path / "config.yml").write_text(json.dumps({"host": {"markup_percent": 100}}))
    origins = set_every_key(monkeypatch, "openrouter")
    tokens = {"prompt_tokens": 8, "completion_tokens": 2}
    usage = tokens | {"cost": 0.004321, "cost_details": {"upstream_inference_cost": 0.004321}}
    words = b'data: {"choices": [{"delta": {"content": "cost"}}] }\n\n'
    last = b"data: %b\n\n" % json.dumps({"choices": [], "usage": usage}).encode()
    ask = ASK | {"model": "openai/gpt-5-mini", "max_tokens": 50}
    async with Proxy(tmp_path, vendor.url, host.Catalog(tmp_path), origins).serving() as proxy:
        key = proxy.new_key()
        for streams in (True, False):
            body = ask | {"stream": streams}
            if streams:
                body["stream_options"] = {"include_usage": True}
                vendor.answers(words + last + DONE, headers={"Content-Type": "text/event-stream"})
            else:
                vendor.answers({"choices": [], "usage": usage})
            call = {"endpoint": "openrouter#chat/completions", "input": {"body": body}}
            proxied = await proxy.call("openrouter/api/v1/chat/completions", key, body)
            for answer in (proxied, await proxy.call("/v1/runs", key, call)):
                assert (answer.status, b"004321" in answer.body) == (200, False)
            assert b'"prompt_tokens":8' in proxied.body
            assert proxied.body.startswith(words) == streams
        assert await proxy.money(key) == (0, 4 * 8642)
