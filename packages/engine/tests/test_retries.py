"""What is sent again, when, and how fast."""

import asyncio
import gc
import socket
import time
from email.utils import formatdate

import pytest
from authoring import ORIGIN, provider, seal

from ferrule.core import Metering, Price, RateLimit, Request, Retry, presets
from ferrule.engine import DirectTransport, Engine, RateWindow, Reply

USUAL = provider(request=Request(base_url=f"{ORIGIN}/v1"))


@pytest.fixture
def slept():
    return []


@pytest.fixture
async def run(vendor, slept):
    async def note(seconds):
        slept.append(seconds)

    async def call(method="POST", price="1", run_id=None, **request):
        usage = Metering(
            consolidate=presets.usage.per_call(), prices={"call": Price(dollars=price)}
        )
        unit = seal(USUAL, request=Request(method=method, path="/call", **request), usage=usage)
        return await Engine(transport, sleep=note).load(unit).run(run_id=run_id)

    async with DirectTransport(origins={ORIGIN: vendor.url}) as transport:
        yield call


def in_turn(vendor, *statuses):
    """None drops the connection."""
    waiting = list(statuses)

    def behave(handler, seen):
        if (status := waiting.pop(0)) is None:
            return handler.connection.shutdown(socket.SHUT_RDWR)
        return handler.answer({}, status)

    vendor.behave = behave


@pytest.mark.parametrize("header", ["0", "-5", "nan", "soon", formatdate(0, usegmt=True), None])
async def test_a_429_is_tried_again_after_at_least_a_growing_backoff(run, vendor, slept, header):
    vendor.answers({}, 429, {"Retry-After": header})
    assert ((await run()).http_status, len(vendor.seen)) == (429, 3)
    assert (0.2 <= slept[0] <= 0.3, 0.4 <= slept[1] <= 0.6) == (True, True)


@pytest.mark.parametrize("as_date", [False, True])
async def test_retry_after_is_waited_out_but_never_past_the_deadline(run, vendor, slept, as_date):
    vendor.answers(
        {}, 429, {"Retry-After": formatdate(time.time() + 21, usegmt=True) if as_date else 20}
    )
    assert ((await run(timeout_ms=15_000)).http_status, slept) == (429, [])
    await run(timeout_ms=15_000, retry=Retry(attempts=2, within_ms=60_000))
    assert (len(vendor.seen), 15 < slept[0] < 21.2) == (3, True)


async def test_waits_are_spread(run, vendor, slept):
    vendor.answers({}, 429)
    for _ in range(3):
        await run(retry=Retry(attempts=2))
    assert len(set(slept)) == 3


@pytest.mark.parametrize("first", [None, 503])
@pytest.mark.parametrize(
    ("options", "is_resent"),
    [
        ({"method": "POST"}, False),
        ({"method": "POST", "price": "0"}, False),
        ({"method": "GET"}, False),
        ({"method": "GET", "price": "0"}, True),
        ({"method": "POST", "idempotency_header": "Idempotency-Key"}, True),
    ],
)
async def test_only_a_request_that_is_keyed_or_idempotent_and_free_is_sent_twice(
    run, vendor, first, options, is_resent
):
    in_turn(vendor, first, 200)
    (outcome,) = await asyncio.gather(run(**options), return_exceptions=True)
    assert (getattr(outcome, "http_status", None), len(vendor.seen)) == (
        (200, 2) if is_resent else (first, 1)
    )


async def test_a_key_is_the_same_within_a_run_and_differs_between_runs(run, vendor):
    in_turn(vendor, None, 200, 200, 200)
    for run_id in (None, None, "mine"):
        await run(idempotency_header="Idempotency-Key", run_id=run_id)
    first, again, other, named = (seen.headers["Idempotency-Key"] for seen in vendor.seen)
    assert (first == again, first == other, named) == (True, False, "mine")


@pytest.mark.parametrize("later", [409, 503])
async def test_a_refusal_after_a_lost_answer_is_unknown_and_not_free(run, vendor, fails, later):
    in_turn(vendor, None, later, later)
    with fails("CONNECTION_LOST") as caught:
        await run(idempotency_header="Idempotency-Key")
    assert (caught.value.sent, caught.value.usage) == ("unknown", None)


@pytest.mark.parametrize("first", [None, 504])
async def test_a_conflict_with_the_first_attempt_is_waited_out_or_unknown(
    run, vendor, fails, first
):
    in_turn(vendor, first, 409, 200, first, 409, 409, 429, 409)
    assert (await run(idempotency_header="Idempotency-Key")).usage.units == {"call": 1}
    with fails("CONNECTION_LOST") as caught:
        await run(idempotency_header="Idempotency-Key")
    assert caught.value.sent == "unknown"
    assert (await run(idempotency_header="Idempotency-Key")).http_status == 409


async def test_a_request_that_never_left_is_tried_again(slept, fails):
    async def note(seconds):
        slept.append(seconds)

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        origins = {ORIGIN: f"http://127.0.0.1:{closed.getsockname()[1]}"}
        async with DirectTransport(origins=origins) as transport:
            with fails("CONNECT_FAILED"):
                await Engine(transport, sleep=note).load(seal(USUAL)).run()
    assert len(slept) == 2


async def test_a_rate_is_shared_by_a_providers_endpoints_and_kept_for_each_credential(
    vendor, fails
):
    async def other_key(provider, fields):
        return {"apiKey": "another-key"}

    def unit(path):
        return seal(request=Request(path=path, rate_limit=RateLimit(2, 60_000), timeout_ms=5000))

    async with DirectTransport(origins={ORIGIN: vendor.url}) as transport:
        one, two = (Engine(transport).load(unit(path)) for path in ("/a", "/b"))
        await asyncio.gather(one.run(), two.run())
        with fails("RATE_LIMITED") as caught:
            await two.run()
        await Engine(transport.with_credentials(other_key)).load(unit("/a")).run()
    assert (caught.value.sent, len(vendor.seen)) == ("no", 3)


async def test_a_credential_is_forgotten_once_it_is_idle_and_no_sooner(fails):
    def count_windows():
        gc.collect()
        return sum(type(thing) is RateWindow for thing in gc.get_objects())

    async def fetch(request):
        return Reply(200)

    transport = DirectTransport(fetch=fetch)
    brief, long = (
        Engine(transport).load(seal(request=Request(path="/a", rate_limit=RateLimit(1, per_ms))))
        for per_ms in (1, 600_000)
    )

    async def call_with(key):
        async def credentials(provider, fields):
            return {"apiKey": key}

        await brief.using(transport.with_credentials(credentials), None).run()

    await long.run()
    before = count_windows()
    for number in range(1100):
        await call_with(str(number))
    assert count_windows() < before + 550
    with fails("RATE_LIMITED"):
        await long.run()


async def test_calls_past_the_rate_wait_their_turn(load):
    endpoint, began = (
        load(request=Request(path="/a", rate_limit=RateLimit(3, 50))),
        time.monotonic(),
    )
    results = await asyncio.gather(*(endpoint.run() for _ in range(10)))
    assert ([r.http_status for r in results], time.monotonic() - began >= 0.15) == (
        [200] * 10,
        True,
    )
