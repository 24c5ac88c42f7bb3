"""Charging resources for their periods. A ticket for each period makes that happen once."""

import asyncio
import logging
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any, Final

from msgspec.structs import replace

from ferrule.core import Consumes, ErrorCode, FerruleError, FixedLine, Span, Usage, jsonvalue

from .._ledger import Admit, End, Grow, RunRow, Writer, fingerprint, new_row
from .._owned import Owned
from .._store import Holding, moment
from .._tariff import Bill, Tariff
from .._tenants import Caller, Tenants
from .._vendors import Vendors

#: Vendors' meters run late, so a window is settled this long after it has closed.
METER_LAG: Final = timedelta(hours=1)
#: A meter that cannot be read for this long leaves its window unresolved.
METER_PATIENCE: Final = timedelta(days=7)
#: When to look again at a resource whose vendor failed, and at one that is unpaid or missing.
RETRY: Final = timedelta(minutes=10)
RECHECK: Final = timedelta(hours=1)

_LOG = logging.getLogger("ferrule.host")


async def charge_due(vendors: Vendors, writer: Writer) -> int:
    """Bring every resource that is due up to date, and say how many could not be."""
    store, failed = vendors.access.resources, 0
    tenants, again_ms = Tenants(vendors.access.database), RETRY // timedelta(milliseconds=1)
    while holding := await asyncio.to_thread(store.take_due, again_ms):
        try:
            caller = await asyncio.to_thread(tenants.operator, holding.scope)
            await Rent(vendors, writer, caller, holding).charge()
        except FerruleError as error:
            failed += 1
            _LOG.warning("%s %s is not charged: %s", holding.resource, holding.external_id, error)
    return failed


class Rent:
    """One look at one resource. `reserved` is what the run that bought it holds for it."""

    def __init__(
        self, vendors: Vendors, writer: Writer, caller: Caller, holding: Holding, reserved: int = 0
    ) -> None:
        self._vendors = vendors
        self._access = access = vendors.access
        self._writer = writer
        self._caller = caller
        self._one = holding
        self._reserved = reserved
        self._loaded = vendors.resource(holding.resource, caller)
        self._doc = doc = self._loaded.doc
        self._tariff = Tariff.of(access.catalog.policy, doc.provider, doc.id, doc.prices)
        self._now = moment(access.database.now_ms())

    async def charge_first_period(self) -> None:
        """It has only just been bought, so there is nothing to verify, and no meter to read."""
        await self._charge_fixed(self._span(self._one.created_at), forced=True)

    async def charge(self) -> None:
        is_unpaid, next_look = await self._fixed_lines()
        if self._doc.reconcile_usage:
            is_over, next_tick = await self._estimated_lines()
            is_unpaid |= is_over
            next_look = min(filter(None, (next_look, next_tick)), default=None)
        since = (self._one.unpaid_since or self._now) if is_unpaid else None
        one = replace(self._one, unpaid_since=since)
        await asyncio.to_thread(self._access.resources.note_charges, one, next_look)
        days = self._access.catalog.policy.release_unpaid_after_days
        if since and days and since + timedelta(days=days) <= self._now:
            _LOG.warning("releasing %s %s, unpaid since %s", one.resource, one.external_id, since)
            await Owned(self._vendors, self._caller).release(one.resource, one.external_id or "")

    def _span(self, start: datetime) -> Span:
        return self._doc.usage.period.containing(start, self._one.created_at)

    async def _fixed_lines(self) -> tuple[bool, datetime | None]:
        """Each period is charged as it begins. Gives whether one is unpaid, and when to return."""
        one, now = self._one, self._now
        if one.charged_until == one.created_at:
            await self.charge_first_period()
            one = replace(one, charged_until=self._span(one.created_at).end)
        if one.released_at is None and one.charged_until <= now:
            exists = await self._loaded.verify(one.instance())
            one = replace(one, missing_since=None if exists else one.missing_since or now)
        while True:
            self._one, span = one, self._span(one.charged_until)
            if one.released_at and one.released_at <= span.start:
                return False, None
            if span.start > now:
                return False, span.start
            # The vendor has billed a period that is over, whatever the budget says.
            is_over = one.released_at is not None or span.end <= now
            is_paid = not one.missing_since and await self._charge_fixed(span, forced=is_over)
            if not (is_paid or is_over):
                return not one.missing_since, min(span.end, now + RECHECK)
            one = replace(one, charged_until=span.end)

    async def _charge_fixed(self, span: Span, *, forced: bool) -> bool:
        card = self._doc.usage
        if not any(isinstance(line, FixedLine) for line in card.lines.values()):
            return True
        usage = Usage(card.fixed_draw(self._one.observed_usage), evidence=self._evidence(span))
        bill, flags = self._price(usage, span.share)
        row = self._row("fixed", span, bill, state="SETTLED", flags=flags, usage=_text(usage))
        try:
            await self._writer.post(Admit(row, forced=forced, reserved=self._reserved, bill=bill))
        except FerruleError as error:
            if error.code != ErrorCode.BUDGET_EXCEEDED:
                raise
            return False
        return True

    async def _estimated_lines(self) -> tuple[bool, datetime | None]:
        """A period's hold follows its meters, and is settled by a last reading after its end."""
        now = self._now
        while True:
            one, span = self._one, self._span(self._one.metered_until)
            end = min(span.end, one.released_at or span.end)
            if end <= span.start or span.start > now:
                return False, None if one.released_at else span.start
            opening = Admit(self._row("metered", span, Bill(), state="ACCRUING"), forced=True)
            row = await self._writer.post(opening)
            if now < end + METER_LAG:
                row = await self._writer.post(Grow(row.id, (await self._read(span, end))[1], True))
                tenants = Tenants(self._access.database)
                left = await asyncio.to_thread(tenants.balance, one.scope)
                is_over = left.budget and left.held.value + left.spent.value > left.budget.value
                every_ms = min(meter.every_ms for meter in self._doc.reconcile_usage.values())
                next_tick = min(end + METER_LAG, now + timedelta(milliseconds=every_ms))
                return bool(is_over and row.amount and not one.released_at), next_tick
            await self._writer.post(await self._last_reading(row, span, end))
            self._one = replace(one, metered_until=span.end)

    async def _last_reading(self, row: RunRow, span: Span, end: datetime) -> End:
        try:
            usage, bill, flags = await self._read(span, end)
        except FerruleError as error:
            if self._now < end + METER_PATIENCE:
                raise
            return End(row.id, "UNRESOLVED", error=error)
        return End(row.id, "SETTLED", bill, tuple(flags.split()), _text(usage))

    async def _read(self, span: Span, end: datetime) -> tuple[Usage, Bill, str]:
        instance, until = self._one.instance(), min(end, self._now)
        readings = [
            await self._loaded.reconcile(line, instance, span.start, until)
            for line in self._doc.reconcile_usage
        ]
        evidence = self._evidence(span._replace(end=until))
        usage = Usage(_units([one.consumes for one in readings]), evidence=evidence)
        bill, flags = self._price(usage)
        vendors = Usage(_units([one.vendor_consumes or one.consumes for one in readings]))
        return usage, bill._replace(vendor_cost=self._price(vendors)[0].vendor_cost), flags

    def _price(self, usage: Usage, share: int | Fraction = 1) -> tuple[Bill, str]:
        try:
            return self._tariff.bill(usage, share), ""
        except FerruleError:
            return Bill(), "unpriced"

    def _evidence(self, span: Span) -> dict[str, object]:
        return {"externalId": self._one.external_id, "start": span.start, "end": span.end}

    def _row(self, lines: str, span: Span, bill: Bill, **fields: Any) -> RunRow:
        one, now_ms = self._one, self._access.database.now_ms()
        ticket = fingerprint("period", one.id, lines, span.start)
        place = (one.scope, self._caller.key, one.resource)
        return new_row(now_ms, *place, bill, terms="", ticket=ticket, **fields)


def _units(amounts: list[Consumes]) -> dict[str, Decimal]:
    units: dict[str, Decimal] = {}
    for one in amounts:
        units[one.unit] = units.get(one.unit, 0) + Decimal(one.amount)
    return units


def _text(usage: Usage) -> str:
    return jsonvalue.encode(usage).decode()
