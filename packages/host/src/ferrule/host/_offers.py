"""An endpoint as a host offers it: loaded once, and priced."""

import itertools
from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple, Self

import msgspec

from ferrule.core import EndpointDoc, ErrorCode, FerruleError, Money, RunInput, Usage, jsonvalue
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


def _made_by(doc: EndpointDoc) -> tuple[list[str], list[str]]:
    if (bound := doc.resources) is None:
        return [], []
    ensuring = [one for one in (*bound.uses, *bound.reads) if one.ensure]
    bought = [*bound.provisions, *(one for one in ensuring if one.key)]  # any key may be a new one
    return [one.id for one in bought], [one.id for one in ensuring if not one.key]


class Offer:
    """`rents` has, by resource, the tariff and usage of one period of what a run may make."""

    def __init__(
        self, engine: Engine, terms: _Terms, rents: Mapping[str, tuple[Tariff, Usage]] = {}
    ) -> None:
        self.endpoint = engine.load(bytes(terms.unit))
        self.doc = self.endpoint.doc
        self.tariff = terms.tariff
        #: Whether its calls go to another origin than the doc's.
        self.is_redirected = terms.is_redirected
        self._rents = rents
        #: The resources that any run may buy, and those that it makes for a tenant who has none.
        self._bought, self.ensured = _made_by(self.doc)
        #: All that is needed to go on with a run after the catalog or the prices have changed.
        self.terms = msgspec.json.encode(terms)
        self.terms_id = jsonvalue.digest(self.terms)[-24:]

    @classmethod
    def of(
        cls, engine: Engine, catalog: Catalog, endpoint_id: str, origins: Container[str] = ()
    ) -> Self:
        unit = catalog.seal(endpoint_id)
        doc, rents = unit.doc, {}
        for resource_id in itertools.chain(*_made_by(doc)):
            card = catalog.seal_resource(resource_id).doc
            tariff = Tariff.of(catalog.policy, doc.provider, card.id, card.prices)
            rents[resource_id] = tariff, Usage(card.usage.fixed_draw({}))
        tariff = Tariff.of(catalog.policy, doc.provider, doc.id, doc.usage.prices)
        is_redirected = split_url(doc.request.url)[0] in origins
        return cls(engine, _Terms(msgspec.Raw(unit.to_json()), tariff, is_redirected), rents)

    @classmethod
    def from_terms(cls, engine: Engine, terms: bytes) -> Self:
        return cls(engine, msgspec.json.decode(terms, type=_Terms))

    def _first_rent(self, made: Iterable[str]) -> int:
        return sum(
            tariff.bill(usage).amount for tariff, usage in map(self._rents.__getitem__, made)
        )

    def opening(self, input: RunInput | None, lacking: Iterable[str]) -> Opening:
        """`lacking` is what the tenant owns none of, among `ensured`. Raises `INVALID_INPUT`."""
        try:
            bill, flags = self._estimate(input)[1:]
            return Opening(bill, flags, self._first_rent([*self._bought, *lacking]))
        except FerruleError as error:
            if error.code != ErrorCode.UNPRICED:
                raise
            return Opening(Bill(), "unbounded", 0, error)

    def quote(self, input: RunInput | None) -> Quote:
        """Raises `UNPRICED`."""
        usage, bill, _ = self._estimate(input)
        rent = Money(value=self._first_rent(self._bought)) if self._bought else None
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
