"""What a host charges for one endpoint or resource."""

import functools
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal, localcontext
from fractions import Fraction
from typing import NamedTuple, Self

import msgspec

from ferrule.core import ErrorCode, FerruleError, Money, Price, Usage, charge

from ._policy import LARGEST_CHARGE, Policy, ProviderPolicy, parse_micros


class Bill(NamedTuple):
    """An amount in micro-dollars, how much of it is markup, and what the vendor is owed."""

    amount: int = 0
    markup: int = 0
    vendor_cost: int = 0
    #: Whose prices it is at, and the vendor's own figure less the priced units.
    basis: str | None = None
    gap: int | None = None

    def plus(self, other: "Bill") -> "Bill":
        return Bill(
            self.amount + other.amount,
            self.markup + other.markup,
            self.vendor_cost + other.vendor_cost,
        )

    def less(self, other: "Bill") -> "Bill":
        """Never below nothing."""
        amount, markup, vendor_cost = (
            max(a - b, 0) for a, b in zip(self[:3], other[:3], strict=True)
        )
        return self._replace(amount=amount, markup=markup, vendor_cost=vendor_cost)


class Tariff(msgspec.Struct, frozen=True, dict=True):
    #: The connector's prices, and the operator's over them.
    prices: Mapping[str, Price]
    operator_prices: Mapping[str, Price] = {}
    #: A share of the base.
    markup: Decimal = Decimal(0)
    #: The operator's hold, before markup, for a call with no priced estimate.
    hold: int | None = None

    @classmethod
    def of(cls, policy: Policy, provider: str, name: str, prices: Mapping[str, Price]) -> Self:
        own = policy.providers.get(provider, ProviderPolicy())
        percent = policy.markup_percent if own.markup_percent is None else own.markup_percent
        hold = own.holds.get(name.partition("#")[2], own.holds.get("*"))
        micros = None if hold is None else parse_micros(hold)
        return cls(prices, own.card(), Decimal(f"{Decimal(str(percent)):f}e-2"), micros)

    def bill(self, usage: Usage, share: int | Fraction = 1) -> Bill:
        """Raises `UNPRICED`."""
        return self._remembered(tuple(usage.units.items()), usage.cost and usage.cost.value, share)

    @functools.cached_property
    def _remembered(self) -> Callable[..., Bill]:
        return functools.lru_cache(maxsize=256)(self._bill)  # exact arithmetic is slow

    def _bill(
        self, units: Iterable[tuple[str, Decimal]], cost: int | None, share: Fraction
    ) -> Bill:
        usage = Usage(dict(units), None if cost is None else Money(value=cost))
        price = functools.partial(charge, usage, self.prices, share=share)
        total = price(operator_prices=self.operator_prices, markup=self.markup)
        base = (price(operator_prices=self.operator_prices) if self.markup else total).amount.value
        try:
            vendor_cost = price().amount.value if self.operator_prices else base
        except FerruleError:  # only the operator has a price for it
            vendor_cost = base
        amount = total.amount.value
        if (
            max(amount, vendor_cost, abs(gap := total.gap.value if total.gap else 0))
            > LARGEST_CHARGE
        ):
            message = f"it comes to more than {Money(value=LARGEST_CHARGE)}, the most for one run"
            raise FerruleError(ErrorCode.UNPRICED, message)
        return Bill(amount, amount - base, vendor_cost, total.basis, gap or None)

    def fallback(self) -> Bill | None:
        if self.hold is None:
            return None
        amount = charge(Usage(cost=Money(value=self.hold)), {}, markup=self.markup).amount.value
        return Bill(amount, amount - self.hold, self.hold)

    def card(self) -> dict[str, Price]:
        """The prices as a tenant pays them."""
        with localcontext(prec=80):
            return {
                unit: msgspec.structs.replace(
                    price, dollars=f"{(Decimal(price.dollars) * (1 + self.markup)).normalize():f}"
                )
                for unit, price in {**self.prices, **self.operator_prices}.items()
            }
