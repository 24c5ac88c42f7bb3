"""`ferrule run --all`: items as JSON Lines, with progress on standard error."""

import sys
import time
from typing import Any

import click

from ferrule import host
from ferrule.core import Json, RunInput, jsonvalue
from ferrule.engine import Walk

from ._printing import StatusLine, say

_BAR = 20


def print_all(
    endpoint_id: str, given: RunInput | None, access: host.Access, replays: bool, **options: Any
) -> None:
    status, started, latest = StatusLine(), time.monotonic(), ""

    def show(items: list[Json], walk: Walk) -> None:
        nonlocal latest
        status.clear()
        click.echo(b"".join(jsonvalue.encode(item) + b"\n" for item in items), nl=False)
        latest = f"{walk.pages} pages, {walk.item_count} items" + f", {walk.cost}" * (not replays)
        if sys.stderr.isatty():
            # With no total, a mark moves along the bar.
            filled = (
                " " * (walk.pages % _BAR) + "#"
                if walk.done is None
                else "#" * int(walk.done * _BAR)
            )
            status.show(int(time.monotonic() - started), f"[{filled:{_BAR}}] {latest}")

    try:
        (host.replay_walk if replays else host.walk)(endpoint_id, given, show, access, **options)
    finally:
        status.clear()
        if latest:
            say(latest)
