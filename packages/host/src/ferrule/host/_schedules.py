"""Syncs that repeat. Whichever process does the chores makes those that are due."""

import asyncio
import logging
from datetime import datetime
from decimal import Decimal
from typing import Any, Final

import msgspec
import sqlalchemy as sa

from ferrule.core import ErrorCode, FerruleError, jsonvalue
from ferrule.core.suggest import unknown_id

from ._eve_sync import sync_eve
from ._runs import Host
from ._store import Database, moment
from ._store.tables import schedules
from ._syncing import SyncPlan, sync

SHORTEST_MS: Final = 60_000

_LOG = logging.getLogger("ferrule.host")
_AT_ONCE = 4
# A sync whose process has died is made again after this, if its own period is shorter.
_CLAIM_MS = 3_600_000
#: The name of a tenant's schedule for all its EVE data.
_EVE = "eve"
_of = schedules.c
_read_plan = msgspec.json.Decoder(SyncPlan | str | None, float_hook=Decimal).decode


class Schedule(msgspec.Struct, frozen=True, rename="camel"):
    tenant: str
    name: str
    every_seconds: int
    due_at: datetime
    #: Of its latest sync.
    failure: str | None


def _name(plan: SyncPlan | str | None) -> str:
    """Each account has its own dataset of a name, and so its own schedule."""
    if isinstance(plan, SyncPlan):
        return "@".join(filter(None, (plan.name or plan.endpoint, plan.connection)))
    return f"{_EVE}@{plan}" if plan else _EVE


class Schedules:
    def __init__(self, database: Database) -> None:
        self._database = database

    def set(self, tenant: str, plan: SyncPlan | str | None, every_ms: int) -> None:
        """Repeat a sync, from one period on. For `sync_eve`, `plan` is a character, or None."""
        if every_ms < SHORTEST_MS:
            raise FerruleError(ErrorCode.INVALID_INPUT, "a sync repeats at most once a minute")
        place = {"tenant": tenant, "name": _name(plan)}
        times = {"every_ms": every_ms, "due_at_ms": self._database.now_ms() + every_ms}
        with self._database.writing() as connection:
            connection.execute(schedules.delete().filter_by(**place))
            connection.execute(
                schedules.insert().values(**place, **times, plan=jsonvalue.encode(plan))
            )

    def remove(self, tenant: str, name: str) -> None:
        with self._database.writing() as connection:
            if not connection.execute(
                schedules.delete().filter_by(tenant=tenant, name=name)
            ).rowcount:
                known = connection.scalars(sa.select(_of.name).filter_by(tenant=tenant))
                raise unknown_id(f"schedule of {tenant} called", name, known)

    def all(self) -> list[Schedule]:
        with self._database.reading() as connection:
            return [
                Schedule(
                    one.tenant, one.name, one.every_ms // 1000, moment(one.due_at_ms), one.failure
                )
                for one in connection.execute(schedules.select().order_by("tenant", "name"))
            ]


def _next_due(database: Database) -> int | None:
    with database.reading() as connection:
        due_at_ms: int | None = connection.scalar(sa.select(sa.func.min(_of.due_at_ms)))
    return due_at_ms


def _claim(database: Database) -> Any:
    with database.writing() as connection:
        due = schedules.select().where(_of.due_at_ms <= (now := database.now_ms()))
        if row := connection.execute(due.order_by(_of.due_at_ms).limit(1)).first():
            its = schedules.update().filter_by(tenant=row.tenant, name=row.name)
            connection.execute(its.values(due_at_ms=now + max(row.every_ms, _CLAIM_MS)))
    return row


def _release(database: Database, row: Any, began_ms: int, failure: str | None) -> None:
    with database.writing() as connection:
        its = schedules.update().filter_by(tenant=row.tenant, name=row.name)
        connection.execute(its.values(due_at_ms=began_ms + _of.every_ms, failure=failure))


async def _make(host: Host) -> None:
    database = host.access.database
    while row := await asyncio.to_thread(_claim, database):
        began, failure = database.now_ms(), "its process was stopped"
        try:
            caller, plan = await host.operator(row.tenant), _read_plan(row.plan)
            if isinstance(plan, SyncPlan):
                done = [await sync(host, caller, plan)]
            else:
                done = await sync_eve(host, caller, [plan] if plan else ())
            failure = next((one.error for one in done if one.error), "")
        except FerruleError as error:
            failure = str(error)
        finally:
            if failure:
                _LOG.warning("the sync of %s for %s failed: %s", row.name, row.tenant, failure)
            await asyncio.to_thread(
                _release, database, row, began, failure.replace("\0", " ")[:1000] or None
            )


async def sync_due(host: Host) -> int | None:
    """A `Chore`."""
    database = host.access.database
    due_at_ms = await asyncio.to_thread(_next_due, database)
    if due_at_ms is None or due_at_ms > database.now_ms():
        return due_at_ms
    await asyncio.gather(*(_make(host) for _ in range(_AT_ONCE)))
    return await asyncio.to_thread(_next_due, database)
