"""Times metered, durable calls beside FastMCP, in one run: `uv run python tools/bench_host.py`.

docs/performance.md gives the method and the current figures.
"""

import asyncio
import contextlib
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from pathlib import Path

import msgspec
from bench import BODY, KEY, vendor_origin
from bench_load import Load, over_http, over_stdio, tool_call, tool_headers

from ferrule.host import Access, Catalog, Ledger, Tenants
from ferrule.host._ledger import Admit, End, fingerprint, new_row
from ferrule.host._tariff import Bill

ROOT = Path(__file__).parents[1]
FERRULE = Path(sys.executable).with_name("ferrule")
PEERS = ROOT / ".output" / "peers"
ROUNDS = 7
SECONDS = 1.5
#: A label, the reply's size, and the calls in flight.
CASES = [("1 KB", 1_000, 64), ("20 KB", 20_000, 64), ("1 KB", 1_000, 1), ("1 MB", 1_000_000, 4)]

PROVIDER = """
from ferrule.core import *

provider = Provider(
    name="bench", meta=Info(display_name="Bench", summary="Bench"),
    request=Request(base_url="BASE_URL"), auth=Auth(inject=presets.auth.header("x-api-key")),
)
"""
ENDPOINT = ROOT / "tests/support/projects/acme/connectors/acme/endpoints/search/endpoint.py"


def peers_python() -> Path:
    python = PEERS / "bin" / "python"
    if not python.exists():
        subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, PEERS], check=True)
    wanted = ["fastmcp~=4.2", "uvicorn[standard]"]
    subprocess.run(["uv", "pip", "install", "--quiet", "--python", python, *wanted], check=True)
    return python


def new_store(project: Path, file: Path, entries: int) -> str:
    """Gives a key. The earlier runs go in through the ledger's own moves."""
    database = Access(Catalog(project), db=file).database
    tenants, ledger, bill = Tenants(database), Ledger(database), Bill(7000, 0, 7000)
    tenants.create("team", 10**12)
    key_id, secret = tenants.create_key("team")
    for start in range(0, entries // 2, 10_000):
        fields = {"terms": "0" * 24, "state": "HELD", "request": fingerprint(BODY)}
        rows = [
            new_row(
                database.now_ms(), "team", key_id, "bench#search", bill, ticket=ticket, **fields
            )
            for ticket in map(fingerprint, range(start, start + 10_000))
        ]
        usage = '{"units":{"result":3}}'
        ledger.post([Admit(row) for row in rows])
        ledger.post([End(row.id, "SETTLED", bill, usage=usage, http_status=200) for row in rows])
    return secret


@contextlib.asynccontextmanager
async def started(*command: object, **environment: str) -> AsyncIterator[Process]:
    quiet = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_TELEMETRY_MODE": "off"}
    process = await asyncio.create_subprocess_exec(
        *map(str, command),
        env=os.environ | quiet | environment | {"BENCH_API_KEY": KEY},
        stdin=PIPE,
        stdout=PIPE,
        stderr=subprocess.DEVNULL,
        limit=1 << 26,
    )
    try:
        yield process
    finally:
        process.kill()
        await process.communicate()


async def listening(stack: contextlib.AsyncExitStack, *command: object) -> int:
    """Starts a command whose last argument is to be a port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
    await stack.enter_async_context(started(*command, port))
    for _ in range(600):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return port
        await asyncio.sleep(0.1)
    raise RuntimeError(f"{command} did not start")


async def contenders(
    stack: contextlib.AsyncExitStack, project: Path, base_url: str, stores: dict[Path, str]
) -> dict[str, Load]:
    peer = (peers_python(), ROOT / "tools" / "bench_peer.py", base_url)
    call = {"endpoint": "bench#search", "input": {"body": BODY}}
    keyed = call | {"idempotencyKey": "UNIQUE"}
    loads, ports = {}, []
    for name, (file, key) in zip(("runs", "large"), stores.items(), strict=True):
        serve = (FERRULE, "serve", "--project", project, "--db", file, "--port")
        ports.append(await listening(stack, *serve))
        headers = {"Authorization": f"Bearer {key}", "Idempotency-Key": "UNIQUE"}
        loads[name] = over_http(ports[-1], "/v1/runs", headers, msgspec.json.encode(call))
    file, key = next(iter(stores.items()))
    headers = tool_headers("run") | {"Authorization": f"Bearer {key}"}
    loads["mcp"] = over_http(ports[0], "/mcp", headers, tool_call("run", keyed))
    port = await listening(stack, *peer)
    loads["peer"] = over_http(port, "/mcp", tool_headers("search"), tool_call("search", BODY))
    ours = started(FERRULE, "mcp", "--project", project, "--db", file, FERRULE_KEY=key)
    loads["stdio"] = over_stdio(await stack.enter_async_context(ours), "run", keyed)
    loads["peer stdio"] = over_stdio(
        await stack.enter_async_context(started(*peer)), "search", BODY
    )
    return loads


async def compare(project: Path, base_url: str, stores: dict[Path, str], in_flight: int) -> str:
    async with contextlib.AsyncExitStack() as stack:
        loads, calls = await contenders(stack, project, base_url, stores), {}
        for name, load in loads.items():
            await load(4 * in_flight, in_flight)
            calls[name] = max(int(await load(16 * in_flight, in_flight) * SECONDS), in_flight)
        chance, rounds = random.Random(0), []
        for _ in range(ROUNDS):
            order = chance.sample(list(loads), len(loads))
            rounds.append({name: await loads[name](calls[name], in_flight) for name in order})
    pairs = [("runs", "peer"), ("mcp", "peer"), ("stdio", "peer stdio"), ("large", "runs")]
    ratios = (statistics.median(rates[a] / rates[b] for rates in rounds) for a, b in pairs)
    rates = (statistics.median(rates[name] for rates in rounds) for name in ("peer", "runs"))
    return " | ".join([*(f"{rate:,.0f}" for rate in rates), *(f"{ratio:.2f}" for ratio in ratios)])


def main() -> None:
    heads = "reply | in flight | FastMCP | `POST /v1/runs` | times FastMCP | MCP, HTTP | MCP, stdio"
    print(f"| {heads} | large ledger |\n{'|---' * 8}|")
    (ROOT / ".output").mkdir(exist_ok=True)
    # Beside the code, since a temporary folder may be in memory, where a commit costs nothing.
    with vendor_origin() as origin, tempfile.TemporaryDirectory(dir=ROOT / ".output") as folder:
        project = Path(folder)
        (source := project / "connectors/bench/endpoints/search").mkdir(parents=True)
        (source / "endpoint.py").write_bytes(ENDPOINT.read_bytes())
        large = project / "large.db"
        large_key = new_store(project, large, 1_000_000)
        for number, (label, size, in_flight) in enumerate(CASES):
            base_url, small = f"{origin}/pages/{size}", project / f"small{number}.db"
            (source.parents[1] / "provider.py").write_text(PROVIDER.replace("BASE_URL", base_url))
            stores = {small: new_store(project, small, 0), large: large_key}
            row = asyncio.run(compare(project, base_url, stores, in_flight))
            print(f"| {label} | {in_flight} | {row} |", flush=True)


if __name__ == "__main__":
    main()
