"""tools/tunnel.py, with scripts in place of the programs that open tunnels."""

import os
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from saperly import ENVIRONMENT, signed

TOOL = Path(__file__).parents[1] / "tools/tunnel.py"
QUICK = "https://four-words.trycloudflare.com"
FUNNEL = "https://desk.example.ts.net"


@pytest.fixture
def start(tmp_path):
    """`script` stands in for the program. Nothing else is on PATH, so no real one can start."""
    started = []

    def run(program, script, *args):
        if script:
            (tmp_path / program).write_text(f'#!/bin/sh\necho $$ "$@" > started\n{script}\n')
            (tmp_path / program).chmod(0o755)
        command = [sys.executable, TOOL, program, "saperly", "--port", "0", *args]
        env = os.environ | ENVIRONMENT | {"PATH": str(tmp_path)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, cwd=tmp_path, env=env, **pipes))
        return started[-1]

    yield run
    for process in started:
        process.terminate()
        process.communicate()


@pytest.mark.parametrize(
    ("program", "prints", "arguments", "address"),
    [
        ("cloudflared", f"echo 'INF |  {QUICK}  |' >&2", ["tunnel", "--url"], QUICK),
        ("tailscale", f"echo https://login.tailscale.com/f; echo {FUNNEL}/", ["funnel"], FUNNEL),
    ],
)
def test_a_tunnel_leads_to_the_listener_and_ends_with_it(
    start, tmp_path, program, prints, arguments, address
):
    process, said = start(program, f"{prints}\nexec /bin/sleep 60", "--execute"), ""
    while "Listening" not in said:
        line = process.stderr.readline()
        assert line, said
        said += line
    assert f"Give this URL to saperly: {address}/hooks/saperly/number-events" in said
    pid, *given, local = (tmp_path / "started").read_text().split()
    assert given == arguments
    request = urllib.request.Request(f"{local}/hooks/saperly/number-events", *signed("new", {}))
    with urllib.request.urlopen(request) as reply:
        assert b"ignored" in reply.read()
    process.terminate()
    assert process.wait() == 0
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid), 0)


@pytest.mark.parametrize(
    ("script", "words"),
    [(None, "not installed"), ("echo Post https://api.trycloudflare.com/tunnel", "no public")],
)
def test_a_tunnel_that_does_not_open_is_named(start, script, words):
    process = start("cloudflared", script)
    assert (process.wait(), words in process.stderr.read()) == (1, True)


def test_no_tunnel_is_opened_to_another_programs_port(start, vendor, tmp_path):
    process = start("tailscale", "exit", "--port", str(vendor.server_address[1]))
    assert (process.wait(), "Try another --port" in process.stderr.read()) == (1, True)
    assert not (tmp_path / "started").exists()
