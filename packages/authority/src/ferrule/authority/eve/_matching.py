"""An inventory query as SQL over pinned generations: its summary, and its rows after a position."""

import collections
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final

import sqlalchemy as sa

from ._reference import is_named
from ._shapes import InventoryQuery, InventorySummary
from ._tables import NO_QUANTITY, items, prices, reference, roots

BLUEPRINT_CATEGORY: Final = 9

_i, _r = items.c, reference.c
_OWN, _REFERENCE, _PRICES = (
    sa.bindparam(name, type_=sa.BigInteger) for name in ("own", "reference", "prices")
)
_type = reference.alias("type")
_IS_ITS_TYPE = (
    (_type.c.generation == _REFERENCE) & (_type.c.kind == "type") & (_type.c.id == _i.type_id)
)
_SORTS = {"item": _i.item_id, "type": _i.type_id, "quantity": _i.quantity, "name": _type.c.rank}


def _known(kind: str, *tests: sa.ColumnElement[bool]) -> sa.Select[Any]:
    return sa.select(_r.id).where(_r.generation == _REFERENCE, _r.kind == kind, *tests)


def _under(*places: sa.ColumnElement[bool]) -> sa.Select[Any]:
    return sa.select(roots.c.location_id).where(roots.c.generation == _OWN, sa.or_(*places))


def _in_systems(systems: Any) -> sa.ColumnElement[bool]:
    stations, root = _known("station", _r.system_id.in_(systems)), roots.c.root_id
    return _i.location_id.in_(
        _under(root.in_(systems), root.in_(stations), roots.c.system_id.in_(systems))
    )


def _tests(query: InventoryQuery) -> Iterator[sa.ColumnElement[bool]]:
    yield _i.generation == _OWN
    if query.type_ids is not None:
        yield _i.type_id.in_(query.type_ids)
    listed = {_r.category_id: query.category_ids, _r.group_id: query.group_ids}
    of_type: list[Any] = [column.in_(ids) for column, ids in listed.items() if ids is not None]
    if query.name is not None:
        of_type.append(is_named(reference, query.name))
    if query.blueprint == "original":
        of_type.append(_r.category_id == BLUEPRINT_CATEGORY)
    if of_type:
        yield _i.type_id.in_(_known("type", *of_type))
    if query.blueprint:
        yield _i.is_copy == int(query.blueprint == "copy")
    if query.blueprint == "none":
        yield _i.type_id.not_in(_known("type", _r.category_id == BLUEPRINT_CATEGORY))
    if (query.min_quantity, query.max_quantity) != (None, None):
        yield _i.quantity >= (query.min_quantity or 0)
    if query.max_quantity is not None:
        yield _i.quantity <= query.max_quantity
    if (ids := query.location_ids) is not None:
        # An item in a cycle has no root, and is still found in its parent.
        yield _i.location_id.in_(ids) | _i.location_id.in_(_under(roots.c.root_id.in_(ids)))
    if query.system_ids is not None:
        yield _in_systems(query.system_ids)
    if query.region_ids is not None:
        yield _in_systems(_known("system", _r.region_id.in_(query.region_ids)).correlate(None))


def _price_of(type_id: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
    return (prices.c.generation == _PRICES) & (prices.c.type_id == type_id)


class Matching:
    """`pinned` has the generation of `reference` and of `prices`, or 0 for one that is absent."""

    def __init__(
        self, query: InventoryQuery, owned: Sequence[int], pinned: Mapping[str, int]
    ) -> None:
        self._tests = list(_tests(query))
        self._sort, self._is_descending = query.sort.lstrip("-"), query.sort.startswith("-")
        self._each = [{"own": generation, **pinned} for generation in owned]

    def summary(self, connection: sa.Connection) -> InventorySummary:
        """Money is multiplied here, since a database's integers would overflow."""
        count, total = sa.func.count, sa.func.sum
        is_invalid = _i.quantity == NO_QUANTITY
        is_odd = is_invalid | (_i.is_copy == 1)
        groups = sa.select(
            _i.type_id,
            count(),
            total(_i.quantity),
            count().filter(is_invalid),
            count().filter(is_odd),
            total(_i.quantity).filter(is_odd),
        )
        by_type = groups.where(*self._tests).group_by(_i.type_id).subquery()
        query = sa.select(by_type, prices.c.hundredths).outerjoin(
            prices, _price_of(by_type.c.type_id)
        )
        types, sums = set(), collections.Counter[str]()
        for pinned in self._each:
            for type_id, rows, units, invalid, odd, odd_units, price in connection.execute(
                query, pinned
            ):
                types.add(type_id)
                sums["rows"] += rows
                sums["quantity"] += int(units) - NO_QUANTITY * invalid
                sums["invalid"] += invalid
                sums["unpriced"] += rows if price is None else odd
                sums["value"] += int(price or 0) * int(units - (odd_units or 0))
        return InventorySummary(
            rows=sums["rows"],
            types=len(types),
            quantity=sums["quantity"],
            value_hundredths=str(sums["value"]),
            unpriced_rows=sums["unpriced"],
            invalid_quantity_rows=sums["invalid"],
        )

    def page(self, connection: sa.Connection, last: Sequence[int] | None, limit: int) -> list[Any]:
        """A row begins with its position: its part of the order, its key, id and owner."""
        found: list[Any] = []
        for part in range(last[0] if last else 0, 1 + (self._sort == "name")):
            after = last if last and last[0] == part else None
            # Each owner is read on its own, in the order of an index, and they are merged here.
            some = [
                row
                for pinned in self._each
                for row in self._read(connection, pinned, part, after, limit)
            ]
            found += sorted(some, key=lambda row: row[:4], reverse=self._is_descending)
            if len(found) >= limit:
                break
        return found[:limit]

    def _read(
        self,
        connection: sa.Connection,
        pinned: Mapping[str, int],
        part: int,
        after: Sequence[int] | None,
        limit: int,
    ) -> Sequence[Any]:
        key, query = _rows(self._sort, part, self._is_descending)
        if after:
            # Two owners can both list an item that moved between their syncs.
            is_behind = (
                (pinned["own"] < after[3]) if self._is_descending else (pinned["own"] > after[3])
            )
            place, edge = (
                sa.tuple_(key, _i.item_id),
                sa.tuple_(*(sa.literal(n, sa.BigInteger) for n in after[1:3])),
            )
            if self._is_descending:
                query = query.where(key <= after[1], place <= edge if is_behind else place < edge)
            else:
                query = query.where(key >= after[1], place >= edge if is_behind else place > edge)
        return connection.execute(query.where(*self._tests).limit(limit), pinned).all()


@functools.cache
def _rows(sort: str, part: int, is_descending: bool) -> tuple[sa.ColumnElement[Any], Any]:
    """By name, part 0 is the types that have one, and part 1 is the rest."""
    key, outermost = _i.item_id if part else _SORTS[sort], roots.alias("outermost")
    source = items.join(_type, _IS_ITS_TYPE, isouter=sort != "name" or bool(part))
    source = source.outerjoin(prices, _price_of(_i.type_id)).outerjoin(
        outermost, (outermost.c.generation == _OWN) & (outermost.c.location_id == _i.location_id)
    )
    query: Any = sa.select(
        *(sa.literal_column(str(part)), key.label("key"), _i.item_id, _i.generation),
        *_i["type_id", "quantity", "is_copy", "location_id", "is_singleton", "flag", "name"],
        *(_type.c.name.label("type_name"), _type.c.category_id, prices.c.hundredths),
        *(outermost.c.root_id, outermost.c.name.label("root_name"), outermost.c.system_id),
    ).select_from(source)
    order = [one.desc() if is_descending else one for one in dict.fromkeys((key, _i.item_id))]
    return key, (query.where(_type.c.id.is_(None)) if part else query).order_by(*order)
