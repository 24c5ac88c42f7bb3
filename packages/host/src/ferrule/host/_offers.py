"""An endpoint as a host offers it: loaded once, and priced."""

from collections.abc import Container
from typing import NamedTuple, Self

import msgspec

from ferrule.core import ErrorCode, FerruleError, Money, RunInput, Usage, jsonvalue
from ferrule.core.http import split_url
from ferrule.engine import Engine

from ._catalog import Catalog
from ._tariff import Bill, Tariff
from ._wire import Description, Quote


class _Terms(msgspec.Struct, frozen=True):
    unit: msgspec.Raw
    tariff: Tariff
    is_redirected: bool


class Opening(NamedTuple):
    """A call's first hold. `unpriced` is why there can be none."""

    bill: Bill
    flags: str
    rent: int
    unpriced: FerruleError | None = None


class Offer:
    """`rent` is the tariff and the usage of one period of what the endpoint buys."""

    def __init__(
        self, engine: Engine, terms: _Terms, rent: tuple[Tariff, Usage] | None = None
    ) -> None:
        self.endpoint = engine.load(bytes(terms.unit))
        self.doc = self.endpoint.doc
        self.tariff = terms.tariff
        #: Whether its calls go to another origin than the doc's.
        self.is_redirected = terms.is_redirected
        self._rent = rent
        #: All that is needed to go on with a run after the catalog or the prices have changed.
        self.terms = msgspec.json.encode(terms)
        self.terms_id = jsonvalue.digest(self.terms)[-24:]

    @classmethod
    def of(
        cls, engine: Engine, catalog: Catalog, endpoint_id: str, origins: Container[str] = ()
    ) -> Self:
        unit = catalog.seal(endpoint_id)
        doc, rent = unit.doc, None
        for bought in doc.resources.provisions if doc.resources else ():
            card = catalog.seal_resource(bought.id).doc
            tariff = Tariff.of(catalog.policy, doc.provider, card.id, card.prices)
            rent = tariff, Usage(card.usage.fixed_draw({}))
        tariff = Tariff.of(catalog.policy, doc.provider, doc.id, doc.usage.prices)
        is_redirected = split_url(doc.request.url)[0] in origins
        return cls(engine, _Terms(msgspec.Raw(unit.to_json()), tariff, is_redirected), rent)

    @classmethod
    def from_terms(cls, engine: Engine, terms: bytes) -> Self:
        return cls(engine, msgspec.json.decode(terms, type=_Terms))

    def _first_rent(self) -> int | None:
        return self._rent[0].bill(self._rent[1]).amount if self._rent else None

    def opening(self, input: RunInput | None) -> Opening:
        """Raises `INVALID_INPUT`."""
        try:
            bill, flags = self._estimate(input)[1:]
            return Opening(bill, flags, self._first_rent() or 0)
        except FerruleError as error:
            if error.code != ErrorCode.UNPRICED:
                raise
            return Opening(Bill(), "unbounded", 0, error)

    def quote(self, input: RunInput | None) -> Quote:
        """Raises `UNPRICED`."""
        usage, bill, _ = self._estimate(input)
        rent = None if (micros := self._first_rent()) is None else Money(value=micros)
        return Quote(usage=usage, charge=Money(value=bill.amount), rent=rent)

    def _estimate(self, input: RunInput | None) -> tuple[Usage, Bill, str]:
        usage = Usage()
        try:
            usage = self.endpoint.estimate(input)
            return usage, self.tariff.bill(usage), ""
        except FerruleError as error:
            if error.code != ErrorCode.UNPRICED:
                raise
            if (bill := self.tariff.fallback()) is not None:
                return usage, bill, "set-hold"
            remedy = f"`prices` or `holds` under `host.providers.{self.doc.provider}` in config.yml"
            message = f"{error.message.rstrip('.')}. The operator can also set {remedy}."
            raise FerruleError(error.code, message) from None

    def describe(self, catalog: Catalog) -> Description:
        doc, meta = self.doc, self.doc.meta
        return Description(
            id=doc.id,
            display_name=meta.display_name,
            summary=meta.summary,
            description=meta.description,
            notes=meta.notes,
            docs_url=meta.docs_url,
            input=doc.input.parts(),
            output=doc.output.schema or catalog.description(doc.id),
            prices=self.tariff.card(),
            is_long_run=doc.is_long_run,
        )
