"""What a host that stays up does unasked: it takes up orphans, and charges resources."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable

from ferrule.core import FerruleError

from ._host import Host
from ._rent import charge_due

_LOG = logging.getLogger("ferrule.host")
_SOONEST_RETRY_MS = 30_000


async def charge_resources(host: Host) -> int:
    """Charge every period and read every meter that is due. Gives how many resources failed."""
    return await charge_due(host.vendors, host.writer)


class _Orphans:
    def __init__(self, host: Host, tenant: str | None) -> None:
        self._host = host
        self._tenant = tenant
        self._tried_at_ms: dict[str, int] = {}

    async def take_up(self) -> None:
        host, now = self._host, self._host.access.database.now_ms()
        await asyncio.to_thread(host.ledger.tidy)
        found = await asyncio.to_thread(host.ledger.unattended_jobs)
        tried = self._tried_at_ms
        self._tried_at_ms = tried = {row.id: tried[row.id] for row in found if row.id in tried}
        for row in found:
            last = tried.get(row.id, row.changed_at_ms if row.state == "UNRESOLVED" else 0)
            # One that stays unresolved is asked about less and less often.
            pause = max(_SOONEST_RETRY_MS, (last - row.changed_at_ms) // 2)
            if self._tenant in (None, row.tenant) and now - last >= pause:
                tried[row.id] = now
                try:
                    if await host.adopt(row) and row.state == "RUNNING":
                        del tried[row.id]
                except FerruleError as error:
                    _LOG.warning("%s cannot be taken up here: %s", row.id, error)


async def _try(chore: Callable[[], Awaitable[object]]) -> None:
    try:
        await chore()
    except FerruleError as error:
        _LOG.warning("upkeep has to wait: %s", error)
    except Exception:
        _LOG.exception("upkeep failed")


async def _repeat(seconds: float, chore: Callable[[], Awaitable[object]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        await _try(chore)


@contextlib.asynccontextmanager
async def upkeep(host: Host, tenant: str | None = None) -> AsyncIterator[None]:
    """With `tenant`, it takes up that tenant's jobs alone, and leaves resources to others."""
    orphans = _Orphans(host, tenant)
    await _try(orphans.take_up)
    chores = [(1, orphans.take_up), (60, lambda: asyncio.to_thread(host.payloads.expire))]
    tasks = [asyncio.create_task(_repeat(*chore)) for chore in chores]
    if tenant is None:
        tasks.append(asyncio.create_task(_repeat(1, lambda: charge_resources(host))))
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
