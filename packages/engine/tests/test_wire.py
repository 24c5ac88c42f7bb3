"""Exchanges with a server that writes exact bytes, with and without TLS, on both event loops."""

import asyncio
import contextlib
import random
import re
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import aiohttp.connector
import pytest
import trustme
import uvloop
from authoring import KEY, ORIGIN, seal
from streaming import DONE, QUIET, USAGE, WORDS, chat, event

from ferrule.core import Input, Request, RunInput
from ferrule.engine import DirectTransport, Engine

UNITS = {"input-token": 7, "output-token": 2}
CHAT = seal(**chat())
UPLOAD = seal(request=Request(method="POST", path="/call"), input=Input(body={"type": "string"}))
JSON = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"
WHOLE = JSON + b"Content-Length: 3\r\n\r\n[1]"
EVENTS = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
CHUNKED_EVENTS = EVENTS + b"Transfer-Encoding: chunked\r\n\r\n"
CHUNKED_JSON = JSON + b"Transfer-Encoding: chunked\r\n\r\n"
END = b"0\r\n\r\n"


def chunk(content):
    return b"%x\r\n%b\r\n" % (len(content), content)


class Server:
    """Answers each request with the next script. A step is bytes, seconds, or "close"."""

    def __init__(self):
        self.scripts = []
        self.requests = []
        self.writers = []
        self.reads_bodies = True
        self.was_hung_up_on = asyncio.Event()

    async def serve(self, reader, writer):
        self.writers.append(writer)
        with contextlib.suppress(EOFError, OSError, asyncio.CancelledError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"Content-Length: (\d+)", head)
                size = int(length[1]) if length and self.reads_bodies else 0
                self.requests.append(head + await reader.readexactly(size))
                for step in self.scripts.pop(0):
                    if step == "close":
                        raise EOFError
                    if isinstance(step, bytes):
                        writer.write(step)
                    else:
                        await asyncio.sleep(step)
        self.was_hung_up_on.set()
        writer.close()

    async def close(self):
        for writer in self.writers:
            if not writer.is_closing():
                writer.transport.abort()
            with contextlib.suppress(OSError):
                await writer.wait_closed()


@pytest.fixture(scope="module")
def certificate_authority():
    return trustme.CA()


@pytest.fixture
def tls(certificate_authority, monkeypatch):
    """A server's context, whose certificate the engine trusts."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    certificate_authority.issue_cert("127.0.0.1").configure_cert(context)
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    certificate_authority.configure_trust(trusting)
    monkeypatch.setattr(aiohttp.connector, "_SSL_CONTEXT_VERIFIED", trusting)
    return context


@pytest.fixture(params=["http asyncio", "https asyncio", "http uvloop", "https uvloop"])
def exchange(request, tls):
    """Runs a function of an engine and its server."""
    scheme, loop = request.param.split()
    context = tls if scheme == "https" else None

    async def main(check):
        server = Server()
        listener = await asyncio.start_server(server.serve, "127.0.0.1", 0, ssl=context)
        with contextlib.closing(listener):
            url = f"{scheme}://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
            async with DirectTransport(origins={ORIGIN: url}, max_connections=1) as transport:
                await check(Engine(transport), server)
        await server.close()

    return lambda check: (uvloop if loop == "uvloop" else asyncio).run(main(check))


async def read_diverted(reply, takes=lambda: True):
    """Returns all the events, and how many pieces of them were taken."""
    pieces = []
    taken = []

    def take(events):
        if not takes():
            return False
        pieces.append(events)
        taken.append(events)
        return True

    reply.divert(take)
    async for events in reply:
        pieces.append(events)
    return b"".join(pieces), len(taken)


def test_interim_replies_are_skipped_and_a_body_may_end_with_its_connection(exchange):
    async def check(engine, server):
        hints = b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
        server.scripts = [[hints, 0.005, WHOLE], [JSON + b"\r\n[", 0.005, b"2]", "close"], [WHOLE]]
        endpoint = engine.load(seal())
        assert [(await endpoint.run()).output for _ in range(3)] == [[1], [2], [1]]
        assert len(server.writers) == 2

    exchange(check)


def test_a_request_states_its_length_unless_its_method_has_no_body(exchange):
    async def check(engine, server):
        server.scripts = [[WHOLE], [WHOLE], [JSON + b"Content-Length: 3\r\n\r\n"], [WHOLE]]
        for method in ("GET", "POST", "HEAD"):
            await engine.load(seal(request=Request(method=method, path="/call"))).run()
        await engine.load(UPLOAD).run(RunInput(body="x" * 3_000_000))
        lengths = [re.findall(rb"Content-Length: (\d+)", sent) for sent in server.requests]
        assert (lengths, len(server.writers)) == ([[], [b"0"], [], [b"3000002"]], 1)
        assert server.requests[-1].endswith(b'\r\n\r\n"%b"' % (b"x" * 3_000_000))

    exchange(check)


@pytest.mark.parametrize("size", [900_000, 20_000_000])
def test_a_refusal_may_come_before_the_end_of_an_upload(exchange, size):
    async def check(engine, server):
        server.reads_bodies = False
        server.scripts = [[b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n", 30], [WHOLE]]
        refused = await engine.load(UPLOAD).run(RunInput(body="x" * size))
        assert (refused.http_status, (await engine.load(seal()).run()).output) == (413, [1])
        assert len(server.writers) == 2

    exchange(check)


def test_a_reply_that_is_not_http_is_lost(exchange, fails):
    async def check(engine, server):
        server.scripts = [[b"hello\r\n\r\n"]]
        with fails("CONNECTION_LOST", "corrupt"):
            await engine.load(UPLOAD).run(RunInput(body=""))

    exchange(check)


def test_a_corrupt_chunk_fails_at_once_and_frees_its_connection(exchange, fails):
    async def check(engine, server):
        server.scripts = [
            [CHUNKED_JSON, 0.01, chunk(b"[1") + b"not a size\r\n", 30],
            [CHUNKED_EVENTS, 0.01, chunk(USAGE) + b"not a size\r\n", 30],
            [WHOLE],
        ]
        with fails("CONNECTION_LOST"):
            await engine.load(UPLOAD).run(RunInput(body=""))
        with fails("CONNECTION_LOST") as caught:
            await engine.load(CHAT).run(QUIET)
        assert caught.value.usage.units == UNITS
        assert (await engine.load(seal()).run()).output == [1]

    exchange(check)


@pytest.mark.parametrize("gap", [[], [0.01]], ids=["at once", "later"])
def test_a_reply_that_nobody_asked_for_is_given_to_no_call(exchange, gap):
    async def check(engine, server):
        extra = WHOLE.replace(b"[1]", b"[7]")
        rest = [b"]", *gap, extra] if gap else [b"]" + extra]
        server.scripts = [[WHOLE[:-1], 0.01, *rest], [WHOLE]]
        endpoint = engine.load(UPLOAD)
        await endpoint.run(RunInput(body=""))
        await asyncio.wait_for(server.was_hung_up_on.wait(), 10)
        assert (await endpoint.run(RunInput(body=""))).output == [1]

    exchange(check)


@pytest.mark.parametrize("loop", [asyncio, uvloop], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize("kilobytes", [550, 600, 700, 1300])
def test_a_slow_reader_gets_all_of_a_tls_reply_whose_vendor_has_closed(tls, loop, kilobytes):
    words = event({"text": "x" * 1000})

    def answer_and_close(listener):
        with tls.wrap_socket(listener.accept()[0], server_side=True) as connection:
            connection.recv(65536)
            connection.sendall(CHUNKED_EVENTS + chunk(words) * kilobytes + chunk(USAGE) + END)

    async def read_slowly(url):
        size = 0
        async with (
            DirectTransport(origins={ORIGIN: url}) as transport,
            Engine(transport).load(CHAT).stream(QUIET) as reply,
        ):
            await asyncio.sleep(0.1)
            async for events in reply:
                size += len(events)
                await asyncio.sleep(0.02)
        return size, reply.result().usage.units

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as threads:
        listener.settimeout(30)
        threads.submit(answer_and_close, listener)
        read = loop.run(read_slowly(f"https://127.0.0.1:{listener.getsockname()[1]}"))
    assert read == (kilobytes * len(words), UNITS)


def test_diverted_events_are_the_same_however_they_are_split_or_declined(exchange):
    events = [*WORDS, event({"text": KEY}), *WORDS, USAGE, DONE]
    expected = b"".join(events).replace(KEY.encode(), b"[REDACTED]").replace(USAGE, b"")
    pick = random.Random(1)

    async def check(engine, server):
        taken = 0
        for _ in range(12):
            script = [CHUNKED_EVENTS]
            for text in events:
                place = pick.randrange(1, len(text))
                whole = chunk(text)
                halves = [chunk(text[:place]), chunk(text[place:])]
                for piece in pick.choice([[whole], [whole[:place], whole[place:]], halves]):
                    script += [0.001, piece]
            server.scripts.append([*script, END])
            async with engine.load(CHAT).stream(QUIET) as reply:
                body, count = await read_diverted(reply, lambda: pick.random() < 0.8)
            assert (body, reply.result().usage.units) == (expected, UNITS)
            taken += count
        assert (taken > 0, len(server.writers)) == (True, 1)

    exchange(check)


def test_a_diverted_stream_may_end_with_its_connection_unless_it_is_chunked(exchange, fails):
    async def check(engine, server):
        server.scripts = [
            [EVENTS + b"\r\n", 0.01, WORDS[0], 0.01, USAGE, "close"],
            [EVENTS + b"\r\n" + WORDS[0] + USAGE, "close"],
            [CHUNKED_EVENTS, 0.01, chunk(WORDS[0]), 0.01, "close"],
            [CHUNKED_EVENTS, 0.01, chunk(WORDS[0]), 0.01, b"not a size\r\n", 30],
        ]
        for _ in range(2):
            async with engine.load(CHAT).stream(QUIET) as reply:
                assert (await read_diverted(reply))[0] == WORDS[0]
            assert reply.result().usage.units == UNITS
        for _ in range(2):
            async with engine.load(CHAT).stream(QUIET) as reply:
                with fails("CONNECTION_LOST", "cut short"):
                    await read_diverted(reply)

    exchange(check)


def test_diverted_events_are_not_silence_and_cannot_go_on_for_ever(exchange, fails):
    async def check(engine, server):
        pings = [0.02, chunk(b": ping\n\n")]
        server.scripts = [
            [CHUNKED_EVENTS, *pings * 25, chunk(USAGE), END],
            [CHUNKED_EVENTS, *pings * 2, 30],
            [CHUNKED_EVENTS, *pings * 1000],
        ]
        async with engine.load(seal(**chat(idle_timeout_ms=300))).stream(QUIET) as reply:
            await read_diverted(reply)
        assert reply.result().usage.units == UNITS
        for limit, words in [("idle_timeout_ms", "silent"), ("timeout_ms", "did not end")]:
            async with engine.load(seal(**chat(**{limit: 60}))).stream(QUIET) as reply:
                with fails("TIMEOUT", words):
                    await read_diverted(reply)

    exchange(check)


def test_a_failure_in_taking_events_reaches_the_reader_and_loses_no_usage(exchange):
    async def check(engine, server):
        words = [0.005, chunk(WORDS[0])] * 20
        server.scripts = [[CHUNKED_EVENTS, *words, chunk(USAGE), END]]
        with pytest.raises(ZeroDivisionError):
            async with engine.load(CHAT).stream(QUIET) as reply:
                await read_diverted(reply, lambda: 1 / 0)
        assert reply.result().usage.units == UNITS

    exchange(check)


async def test_an_ipv6_origin_is_reached_and_named_in_brackets():
    server = Server()
    server.scripts = [[WHOLE], [WHOLE]]
    try:
        listener = await asyncio.start_server(server.serve, "::1", 0)
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    with contextlib.closing(listener):
        authority = f"[::1]:{listener.sockets[0].getsockname()[1]}"
        async with DirectTransport(origins={ORIGIN: f"http://{authority}"}) as transport:
            endpoint = Engine(transport).load(seal())
            assert [(await endpoint.run()).output for _ in range(2)] == [[1], [1]]
    await server.close()
    assert f"\r\nHost: {authority}\r\n".encode() in server.requests[0]
    assert len(server.writers) == 1
