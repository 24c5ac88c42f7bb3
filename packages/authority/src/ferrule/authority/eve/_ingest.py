"""Staging EVE's data: its rows are checked, and projected into the tables that queries use."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Final, TypeVar

import msgspec
import sqlalchemy as sa

from ferrule.core import ErrorCode, FerruleError, Json

from .. import _gate, money
from .._fence import SystemJob
from .._port import DatasetSpec, Job
from .._store import Datasets
from ..sql import Insert
from ._reference import REFERENCE
from ._sde import StaticData
from ._tables import NO_QUANTITY, SCHEMA, items, prices, reference, roots

ASSETS: Final = "eve-assets"
BLUEPRINTS: Final = "eve-blueprints"
WALLET: Final = "eve-wallet"
PRICES: Final = "eve-prices"

#: By dataset: the path to a row's identity, and the tables that its rows are projected into.
SHAPES: Final[Mapping[str, tuple[str | None, tuple[str, ...]]]] = {
    ASSETS: ("$.item_id", (items.name, roots.name)),
    BLUEPRINTS: ("$.item_id", ()),
    WALLET: (None, ()),
    PRICES: ("$.type_id", (prices.name,)),
}

_T = TypeVar("_T")
_Id = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_AT_ONCE = 5000
_LARGEST_QUANTITY = 2**53 - 1
_BEYOND_A_DOUBLE = 10**311
_ORIGINAL, _COPY = -1, -2
_FIRST_STRUCTURE = 10**12
_SHIPS, _CONTAINER_GROUPS = 6, (12, 340, 448, 649)
_add_items = Insert(items, [column.name for column in items.c if column.name != "name"])
_add_roots = Insert(roots, ("generation", "location_id", "root_id"))
_add_prices, _add_records = Insert(prices, prices.c.keys()), Insert(reference, reference.c.keys())


class _Asset(msgspec.Struct, gc=False):
    item_id: _Id
    type_id: _Id
    quantity: int
    location_id: _Id
    location_flag: Annotated[str, msgspec.Meta(pattern="^[^\\x00]*$")] = ""
    is_singleton: bool | None = None
    is_blueprint_copy: bool = False


class _Blueprint(msgspec.Struct):
    quantity: int | None
    is_blueprint_copy: bool = False


class _Price(msgspec.Struct):
    type_id: _Id
    average_price: Decimal | None = None


class Balance(msgspec.Struct):
    balance: Decimal
    division: int | None = None

    def __post_init__(self) -> None:
        _within_a_double(money.parse_signed(str(self.balance)))


def _within_a_double(hundredths: int) -> int:
    """ESI's amounts are. A far larger one has more digits than Python will print."""
    if abs(hundredths) >= _BEYOND_A_DOUBLE:
        raise money.MoneyError("the amount is too large to be ISK")
    return hundredths


def _checked(rows: Sequence[Json], shape: type[list[_T]]) -> list[_T]:
    try:
        return msgspec.convert(rows, shape)
    except msgspec.ValidationError as error:
        raise FerruleError(
            ErrorCode.BAD_ROWS, f"a row is not as ESI describes it: {error}"
        ) from None


def _in_batches(rows: Sequence[_T]) -> Iterator[Sequence[_T]]:
    return (rows[start : start + _AT_ONCE] for start in range(0, len(rows), _AT_ONCE))


def _count(quantity: int) -> int:
    if quantity in (_ORIGINAL, _COPY):
        return 1
    return quantity if 0 <= quantity <= _LARGEST_QUANTITY else NO_QUANTITY


def _decoded(row: Json, one: _Blueprint) -> Json:
    """A row that has been through this comes out the same, as after a 304."""
    count = NO_QUANTITY if one.quantity is None else _count(one.quantity)
    is_copy = one.is_blueprint_copy or one.quantity == _COPY
    return row | {"quantity": None if count == NO_QUANTITY else count, "is_blueprint_copy": is_copy}


def _priced(job: Job, given: list[_Price]) -> Iterator[tuple[int, int, str]]:
    for one in given:
        try:
            price = _within_a_double(money.parse_unsigned(str(one.average_price)))
            yield job.id, one.type_id, str(price)
        except money.MoneyError:  # it is absent, negative or absurd, so the type has no price
            continue


class Ingest:
    """It takes a `Job` whose spec has the identity and the projections in `SHAPES`."""

    def __init__(self, datasets: Datasets) -> None:
        self._datasets = datasets
        SCHEMA.ensure(datasets.database)

    def stage(self, job: Job, rows: Sequence[Json], batch: int = 0) -> int:
        """As `DatasetStore.stage`. A character's wallet is one row, its bare number."""
        name = job.spec.name
        projected: Sequence[Sequence[object]] = ()
        if name == WALLET:
            rows = [row if isinstance(row, dict) else {"balance": row} for row in rows]
            _checked(rows, list[Balance])
        elif name == BLUEPRINTS:
            rows = list(map(_decoded, rows, _checked(rows, list[_Blueprint])))
        elif name == PRICES:
            projected = list(_priced(job, _checked(rows, list[_Price])))
        elif name == ASSETS:
            projected = [
                (
                    *(job.id, one.item_id, one.type_id, _count(one.quantity)),
                    int(one.is_blueprint_copy or one.quantity == _COPY),
                    one.location_id,
                    None if one.is_singleton is None else int(one.is_singleton),
                    one.location_flag,
                )
                for one in _checked(rows, list[_Asset])
            ]
        new = self._datasets.stage(job, rows, batch)  # first, since it refuses a repeated id
        self._project(job, _add_prices if name == PRICES else _add_items, projected)
        return new

    def _project(self, job: Job, add: Insert, rows: Sequence[Sequence[object]]) -> None:
        for some in _in_batches(rows):
            with self._datasets.projecting(job) as connection:
                add(connection, some)

    def place_assets(self, job: Job) -> None:
        """After the last page: find what each container is in. In a cycle, each is its own root."""
        self._datasets.note_growth(job, items.name)
        item, other = items.alias("item"), items.alias("other")
        mine, is_mine = item.c.generation == job.id, other.c.generation == job.id
        places = sa.select(item.c.location_id.label("id")).where(mine).distinct().subquery()
        is_an_item = sa.exists().where(is_mine, other.c.item_id == places.c.id)
        tree = (
            sa.select(places.c.id, places.c.id.label("root")).where(~is_an_item).cte(recursive=True)
        )
        holds_items = sa.exists().where(is_mine, other.c.location_id == item.c.item_id)
        inside = sa.select(item.c.item_id, tree.c.root).where(mine, item.c.location_id == tree.c.id)
        tree = tree.union_all(inside.where(holds_items))
        placed = sa.exists().where(roots.c.generation == job.id, roots.c.location_id == places.c.id)
        looping = sa.select(places.c.id, places.c.id.label("root")).where(~placed)
        for query in (sa.select(tree), looping):
            with self._datasets.database.snapshot() as connection:
                for some in connection.execute(
                    query.execution_options(yield_per=_AT_ONCE)
                ).partitions():
                    self._project(job, _add_roots, [(job.id, *row) for row in some])
            self._datasets.note_growth(job, roots.name)

    def possible_structures(self, job: Job) -> list[int]:
        """Nothing tells a structure from a ship that is missing from the list, but asking."""
        outermost = (roots.c.generation == job.id) & (roots.c.root_id >= _FIRST_STRUCTURE)
        with self._datasets.database.reading() as connection:
            query = sa.select(roots.c.root_id).where(outermost).distinct()
            return list(connection.scalars(query.order_by(roots.c.root_id)))

    def name_structures(self, job: Job, found: Iterable[tuple[int, str, int]]) -> None:
        """Each is an id, a name and a system."""
        with self._datasets.projecting(job) as connection:
            for id, name, system in found:
                under = roots.update().where(roots.c.generation == job.id, roots.c.root_id == id)
                connection.execute(under.values(name=name.replace("\0", " "), system_id=system))

    def nameable(self, job: Job, limit: int) -> list[int]:
        """Assembled ships and containers. Asking for any other item's name can fail the call."""
        kind = reference.c
        with self._datasets.database.snapshot() as connection:
            if (pin := _gate.pin(connection, None, REFERENCE)) is None:
                return []
            types = sa.select(kind.id).where(
                (kind.generation == pin.coverage.generation) & (kind.kind == "type"),
                (kind.category_id == _SHIPS) | kind.group_id.in_(_CONTAINER_GROUPS),
            )
            query = sa.select(items.c.item_id).where(
                items.c.generation == job.id, items.c.is_singleton == 1, items.c.type_id.in_(types)
            )
            return list(connection.scalars(query.limit(limit)))

    def name_items(self, job: Job, names: Mapping[int, str]) -> None:
        with self._datasets.projecting(job) as connection:
            for id, name in names.items():
                if name != "None":  # which is how ESI says that it has none
                    one = items.update().where(items.c.generation == job.id, items.c.item_id == id)
                    connection.execute(one.values(name=name.replace("\0", " ")))

    def import_static_data(self, path: Path) -> dict[str, int]:
        """Publish the export at `path` as the reference. Gives its build and its counts."""
        spec = DatasetSpec(
            name=REFERENCE, source="esi#static-data", identity=None, projections=[reference.name]
        )
        job = self._datasets.begin(SystemJob("reference"), None, spec)
        try:
            with StaticData.open(path) as data:
                counts = {"build": data.build()}
                for kind, records in data.records():
                    ranks = {
                        n: rank
                        for rank, n in enumerate(sorted({r.name.casefold() for r in records}))
                    }
                    rows = [
                        (
                            job.id,
                            kind,
                            one.id,
                            one.name,
                            folded := one.name.casefold(),
                            ranks[folded],
                            *msgspec.structs.astuple(one)[2:],
                        )
                        for one in records
                    ]
                    self._project(job, _add_records, rows)
                    counts[kind] = len(rows)
            self._datasets.stage(job, [counts])
        except FerruleError as error:
            self._datasets.fail(job, str(error))
            raise
        self._datasets.publish(job, notes={"build": counts["build"]})
        return counts
