"""What an owned resource draws over time. It is data: a host prices it and charges it."""

import calendar
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Literal, NamedTuple

import msgspec

from ._settings import Text

_Count = Annotated[int, msgspec.Meta(ge=1, le=10**9)]
_Digits = Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,18}(\.[0-9]{1,40})?\Z")]

_MONTHS = {"MONTH": 1, "YEAR": 12}
_SPANS = {"HOUR": timedelta(hours=1), "DAY": timedelta(days=1), "WEEK": timedelta(weeks=1)}
_A_MONDAY = datetime(2001, 1, 1, tzinfo=UTC)


class _Data(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    pass


class Consumes(_Data, frozen=True):
    """An amount of one priced unit, as an int or in digits. `usd` is worth a dollar."""

    unit: Text
    amount: Annotated[int, msgspec.Meta(ge=0)] | _Digits


class FixedLine(_Data, frozen=True, tag_field="kind", tag="FIXED"):
    """A set draw for each period."""

    consumes: Consumes


class Rate(_Data, frozen=True):
    """`consumes`, for `every` of `unit`: 0.02 usd for every 1 GB."""

    unit: Text
    every: _Count
    consumes: Consumes


class EstimatedLine(_Data, frozen=True, tag_field="kind", tag="ESTIMATED"):
    """A projection of something that varies. Its meter in `reconcile_usage` tells the truth."""

    price: Rate


class Span(NamedTuple):
    """One period of one resource."""

    start: datetime
    end: datetime
    #: Of a whole period. It is below 1 only for the first one under a calendar anchor.
    share: Fraction


class Period(_Data, frozen=True):
    """A resource's one clock: rolling from its creation, or on UTC calendar boundaries."""

    unit: Literal["HOUR", "DAY", "WEEK", "MONTH", "YEAR"]
    count: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 1
    anchor: Literal["CREATION_TIME", "CALENDAR"] = "CREATION_TIME"

    def containing(self, moment: datetime, created: datetime) -> Span:
        """The period that `moment` falls in, for a resource that was created at `created`."""
        created = created.astimezone(UTC)
        moment = max(moment.astimezone(UTC), created)
        zero = created if self.anchor == "CREATION_TIME" else _A_MONDAY
        if self.unit in _SPANS:
            length = _SPANS[self.unit] * self.count
            start = zero + (moment - zero) // length * length
            end = start + length
        else:
            months = _MONTHS[self.unit] * self.count
            passed = ((moment.year - zero.year) * 12 + moment.month - zero.month) // months * months
            if _months_later(zero, passed) > moment:
                passed -= months
            start, end = _months_later(zero, passed), _months_later(zero, passed + months)
        tick, owned_from = timedelta(microseconds=1), max(start, created)
        return Span(owned_from, end, Fraction((end - owned_from) // tick, (end - start) // tick))


def _months_later(moment: datetime, months: int) -> datetime:
    """The 31st becomes a shorter month's last day, and is the 31st again after it."""
    year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
    day = min(moment.day, calendar.monthrange(year, month + 1)[1])
    return moment.replace(year=year, month=month + 1, day=day)


class RateCard(_Data, frozen=True):
    period: Period
    lines: Annotated[dict[Text, FixedLine | EstimatedLine], msgspec.Meta(min_length=1)]

    def fixed_draw(self, observed: Mapping[str, Consumes]) -> dict[str, Decimal]:
        """The units of a whole period's fixed lines: each the card's, or more if observed."""
        units: dict[str, Decimal] = {}
        for name, line in self.lines.items():
            if isinstance(line, FixedLine):
                amounts = (Decimal(c.amount) for c in (line.consumes, observed.get(name)) if c)
                units[line.consumes.unit] = units.get(line.consumes.unit, 0) + max(amounts)
        return units
