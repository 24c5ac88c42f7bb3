"""One resource at one moment, with all that charging for it needs."""

from datetime import datetime
from fractions import Fraction
from typing import Any

from ferrule.core import FerruleError, Span, Usage

from .._ledger import RunRow, Writer, fingerprint, new_row
from .._store import Holding, moment
from .._tariff import Bill, Tariff
from .._tenants import Caller
from .._vendors import Vendors


class Tenancy:
    def __init__(self, vendors: Vendors, writer: Writer, caller: Caller, holding: Holding) -> None:
        self.access = access = vendors.access
        self.writer = writer
        self.holding = holding
        self.loaded = vendors.resource(holding.resource, caller)
        self.doc = doc = self.loaded.doc
        self.now = moment(access.database.now_ms())
        self._key = caller.key
        self._tariff = Tariff.of(access.catalog.policy, doc.provider, doc.id, doc.prices)

    def span(self, start: datetime) -> Span:
        return self.doc.usage.period.containing(start, self.holding.created_at)

    def price(self, usage: Usage, share: int | Fraction = 1) -> tuple[Bill, tuple[str, ...]]:
        """The bill, and any flags."""
        try:
            return self._tariff.bill(usage, share), ()
        except FerruleError:
            return Bill(), ("unpriced",)

    def evidence(self, span: Span) -> dict[str, object]:
        return {"externalId": self.holding.external_id, "start": span.start, "end": span.end}

    def row(self, lines: str, span: Span, bill: Bill, **fields: Any) -> RunRow:
        """Its ticket is what makes these lines of this period happen once."""
        one, now_ms = self.holding, self.access.database.now_ms()
        ticket = fingerprint("period", one.id, lines, span.start)
        place = (one.scope, self._key, one.resource)
        return new_row(now_ms, *place, bill, terms="", ticket=ticket, **fields)
