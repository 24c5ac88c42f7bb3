"""Recurring work on the whole store. `upkeep` does it or, with Temporal, a workflow for each."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Final, TypeAlias

import sqlalchemy as sa

from ._runs import Host, charge_due
from ._store import Database
from ._store.tables import resources
from ._sync import sync_due

#: Does whatever is due, and gives when more will be, in the store's Unix milliseconds, or None.
#: Any process can add work, so it is also called before then: each second, or each minute by a
#: workflow. Several processes may call it at once, and it is cancelled when its own ends.
Chore: TypeAlias = Callable[[Host], Awaitable[int | None]]


async def charge_resources(host: Host) -> int:
    """Charge every period and read every meter that is due. Gives how many resources failed."""
    return await charge_due(host.vendors, host.writer)


def _next_charge(database: Database) -> int | None:
    with database.reading() as connection:
        due_at_ms: int | None = connection.scalar(sa.select(sa.func.min(resources.c.due_at_ms)))
    return due_at_ms


async def _resources(host: Host) -> int | None:
    await charge_resources(host)
    return await asyncio.to_thread(_next_charge, host.access.database)


CHORES: Final[dict[str, Chore]] = {
    "resources": _resources,
    "syncs": sync_due,
}


async def do_chore(host: Host, name: str, longest_ms: int) -> int:
    """Gives the milliseconds until it is to be done again: a second at least."""
    if (due_at_ms := await CHORES[name](host)) is None:
        return longest_ms
    return min(max(due_at_ms - host.access.database.now_ms(), 1000), longest_ms)
