"""An inventory query as SQL over pinned generations: its summary, and its rows after a position."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final, TypeAlias

import sqlalchemy as sa

from ._reference import is_named, name_pattern
from ._shapes import InventoryQuery, InventorySummary
from ._tables import NO_QUANTITY, items, prices, reference, roots

BLUEPRINT_CATEGORY: Final = 9

#: The names of the filters that a query gives, and its `blueprint`.
_Filters: TypeAlias = tuple[frozenset[str], str | None]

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


_GIVEN: dict[str, Any] = {
    **{
        n: sa.bindparam(n, expanding=True, type_=sa.BigInteger)
        for n in (
            "type_ids",
            "category_ids",
            "group_ids",
            "location_ids",
            "system_ids",
            "region_ids",
        )
    },
    **{n: sa.bindparam(n, type_=sa.BigInteger) for n in ("min_quantity", "max_quantity")},
    "name": sa.bindparam("name", type_=sa.Text),
}


def _tests(names: frozenset[str], blueprint: str | None) -> Iterator[sa.ColumnElement[bool]]:
    """For a query that gives the filters `names`. Their values are bound when it is run."""
    given = {name: _GIVEN[name] for name in names}
    yield _i.generation == _OWN
    if "type_ids" in given:
        yield _i.type_id.in_(given["type_ids"])
    listed = {"category_ids": _r.category_id, "group_ids": _r.group_id}
    of_type: list[Any] = [column.in_(given[n]) for n, column in listed.items() if n in given]
    if "name" in given:
        of_type.append(is_named(given["name"]))
    if blueprint == "original":
        of_type.append(_r.category_id == BLUEPRINT_CATEGORY)
    if of_type:
        yield _i.type_id.in_(_known("type", *of_type))
    if blueprint:
        yield _i.is_copy == int(blueprint == "copy")
    if blueprint == "none":
        yield _i.type_id.not_in(_known("type", _r.category_id == BLUEPRINT_CATEGORY))
    if "min_quantity" in given:
        yield _i.quantity >= given["min_quantity"]
    if "max_quantity" in given:
        yield _i.quantity.between(0, given["max_quantity"])
    if (ids := given.get("location_ids")) is not None:
        places = _under(roots.c.root_id.in_(ids)).union_all(_under(roots.c.location_id.in_(ids)))
        yield _i.location_id.in_(places)
    if "system_ids" in given:
        yield _in_systems(given["system_ids"])
    if "region_ids" in given:
        yield _in_systems(_known("system", _r.region_id.in_(given["region_ids"])).correlate(None))


def _price_of(type_id: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
    return (prices.c.generation == _PRICES) & (prices.c.type_id == type_id)


class Matching:
    """`pinned` has the generation of `reference` and of `prices`, or 0 for one that is absent."""

    def __init__(
        self, query: InventoryQuery, owned: Sequence[int], pinned: Mapping[str, int]
    ) -> None:
        given = {n: value for n in _GIVEN if (value := getattr(query, n)) is not None}
        if query.name is not None:
            given["name"] = name_pattern(query.name)
        self._filters: _Filters = (frozenset(given), query.blueprint)
        self._sort, self._is_descending = query.sort.lstrip("-"), query.sort.startswith("-")
        self._each = [{"own": generation, **pinned, **given} for generation in owned]

    def summary(self, connection: sa.Connection) -> InventorySummary:
        """Money is multiplied here, since a database's integers would overflow."""
        types: set[int] = set()
        count = quantity = value = unpriced = invalids = 0
        for bound in self._each:
            groups = self._groups(connection, bound)
            for type_id, rows, units, invalid, odd, odd_units, price in groups:
                types.add(type_id)
                count, invalids = count + rows, invalids + invalid
                quantity += units - NO_QUANTITY * invalid
                unpriced += rows if price is None else odd
                value += int(price or 0) * (units - (odd_units or 0))
        return InventorySummary(
            rows=count,
            types=len(types),
            quantity=quantity,
            value_hundredths=str(value),
            unpriced_rows=unpriced,
            invalid_quantity_rows=invalids,
        )

    def _groups(self, connection: sa.Connection, bound: Mapping[str, Any]) -> Sequence[Any]:
        try:
            return connection.execute(_by_type(self._filters), bound).all()
        except sa.exc.OperationalError as error:
            if "integer overflow" not in str(error.orig):
                raise
        # SQLite's sums have 64 bits. This many rows of the largest quantity fit in that.
        return connection.execute(_by_type(self._filters, 1024), bound).all()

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
        edge, is_behind = {}, None
        if after:
            # Two owners can both list an item that moved between their syncs.
            own, edge = pinned["own"], {"last_key": after[1], "last_item": after[2]}
            is_behind = own < after[3] if self._is_descending else own > after[3]
        query = _rows(self._filters, self._sort, part, self._is_descending, is_behind)
        return connection.execute(query, {**pinned, **edge, "limit": limit}).all()


# Building a statement takes longer than running a small one, and there are few shapes.
@functools.lru_cache(maxsize=256)
def _by_type(filters: _Filters, most_rows: int | None = None) -> Any:
    """With `most_rows`, a type comes as several groups, of at most that many."""
    count, total = sa.func.count, sa.func.sum
    of: Any = _i
    tests, lot = [*_tests(*filters)], []
    if most_rows:
        numbered = sa.select(items, sa.func.row_number().over().label("number")).where(*tests)
        of, tests = numbered.subquery().c, []
        lot = [of.number.op("/")(most_rows)]
    is_invalid = of.quantity == NO_QUANTITY
    is_odd = is_invalid | (of.is_copy == 1)
    sums = (count(), total(of.quantity), count().filter(is_invalid), count().filter(is_odd))
    groups = sa.select(of.type_id, *sums, total(of.quantity).filter(is_odd))
    by_type = groups.where(*tests).group_by(of.type_id, *lot).subquery()
    return sa.select(by_type, prices.c.hundredths).outerjoin(prices, _price_of(by_type.c.type_id))


@functools.lru_cache(maxsize=256)
def _rows(
    filters: _Filters, sort: str, part: int, is_descending: bool, takes_last: bool | None
) -> Any:
    """By name, part 0 is the types that have one, and part 1 is the rest.

    `takes_last` is None on a first page, and otherwise whether a row at the last position counts.
    """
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
    tests = [*_tests(*filters), *[_type.c.id.is_(None)] * part]
    if takes_last is not None:
        last = [sa.bindparam(name, type_=sa.BigInteger) for name in ("last_key", "last_item")]
        pairs: list[Any] = [(key, last[0]), (sa.tuple_(key, _i.item_id), sa.tuple_(*last))]
        (key_high, key_low), (high, low) = (pair[:: -1 if is_descending else 1] for pair in pairs)
        tests.append(high >= low if takes_last else high > low)
        if sort == "name":  # the pair is of two tables, so no index can seek to it
            tests.append(key_high >= key_low)
    order = [one.desc() if is_descending else one for one in dict.fromkeys((key, _i.item_id))]
    return query.where(*tests).order_by(*order).limit(sa.bindparam("limit", type_=sa.Integer))
