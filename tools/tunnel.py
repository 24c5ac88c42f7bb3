"""Takes real webhooks on this machine: `tunnel.py cloudflared|tailscale [--port N] [ARGUMENTS]`.

It opens a tunnel to the port, and runs `ferrule webhook listen ARGUMENTS` with the tunnel's address
as `--public-url`. The tunnel is closed when that ends.
"""

import contextlib
import queue
import re
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator

import click

from ferrule.host.cli import main as ferrule

#: The arguments before the local URL, and the public address as the program prints it.
TUNNELS = {
    # A failure to get an address names api.trycloudflare.com.
    "cloudflared": (["tunnel", "--url"], r"https://(?!api\.)[\w-]+\.trycloudflare\.com"),
    "tailscale": (["funnel"], r"https://[\w.-]+\.ts\.net(:[0-9]+)?"),
}


def unused(port: int) -> int:
    """A tunnel to a port that is taken would put another program on the internet."""
    try:
        with socket.create_server(("127.0.0.1", port)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        sys.exit(f"CANNOT_LISTEN: port {port}: {error.strerror}. Try another --port.")


@contextlib.contextmanager
def tunnel(program: str, port: int) -> Iterator[str]:
    """Gives the public address. It waits for as long as the program does, as for a login."""
    arguments, pattern = TUNNELS[program]
    addresses: queue.Queue[str | None] = queue.Queue()

    def relay(lines: Iterable[str]) -> None:
        for line in lines:
            sys.stderr.write(f"{program}: {line}")
            if found := re.search(pattern, line):
                addresses.put(found[0])
        sys.stderr.write(f"{program} has ended.\n")
        addresses.put(None)

    try:
        process = subprocess.Popen(
            [program, *arguments, f"http://127.0.0.1:{port}"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
    except FileNotFoundError:
        sys.exit(f"CANNOT_LISTEN: {program} is not installed, or is not on PATH")
    try:
        threading.Thread(target=relay, args=[process.stdout], daemon=True).start()
        if (address := addresses.get()) is None:
            sys.exit(f"CANNOT_LISTEN: {program} gave no public address")
        yield address
    finally:
        process.terminate()
        process.wait()


@click.command(context_settings={"ignore_unknown_options": True}, help=__doc__)
@click.argument("program", type=click.Choice(list(TUNNELS)))
@click.option("--port", type=click.IntRange(0, 65535), default=8787, show_default=True)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def main(program: str, port: int, arguments: tuple[str, ...]) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # until the listener sets its own
    with tunnel(program, port := unused(port)) as address:
        place = ["--port", str(port), "--public-url", address]
        ferrule(["webhook", "listen", *arguments, *place], "ferrule")


if __name__ == "__main__":
    main()
