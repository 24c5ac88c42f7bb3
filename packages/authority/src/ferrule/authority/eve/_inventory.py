"""One page of an inventory: authorize, pin, read, and keep the cursor or the report."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from ferrule.core import ErrorCode, FerruleError, jsonvalue

from .. import _health, _pins
from .._coverage import DatasetPin, ReportProvenance
from .._store import require_page_size
from ..sql import Database
from ._ingest import ASSETS, PRICES
from ._matching import BLUEPRINT_CATEGORY, Matching
from ._reference import REFERENCE, Location, LocationReader, ReferenceReaderHandle
from ._selecting import Missing, select, served
from ._shapes import InventoryQuery, InventoryQueryResult, InventoryRow, InventorySummary
from ._tables import NO_QUANTITY

_ASSET_SAFETY = 2004
_PUBLIC = {"reference": REFERENCE, "prices": PRICES}
_ASSUMPTIONS = [
    "An item is valued at its type's average market price.",
    "A blueprint copy, and a row whose quantity is no count, has no value.",
]


class _Whole(msgspec.Struct, frozen=True, rename="camel"):
    """What every page of one result has in common. It is also the result's report."""

    query: InventoryQuery
    summary: InventorySummary
    missing: list[Missing]
    #: By principal, the id that EVE knows it by.
    owners: dict[str, str]


def inventory(
    database: Database,
    user: str,
    query: InventoryQuery,
    limit: int,
    cursor: str | None,
    keeps_report: bool,
) -> InventoryQueryResult:
    require_page_size(limit)
    try:
        query = msgspec.convert(msgspec.to_builtins(query), InventoryQuery)
    except msgspec.ValidationError as error:
        raise FerruleError(ErrorCode.INVALID_QUERY, str(error)) from None
    name, now = _pins.fingerprint(query), database.now_ms()
    with database.snapshot() as connection:
        try:
            if cursor is None:
                at = _begin(connection, user, query, now)
            else:
                at = _pins.open_cursor(connection, user, cursor, name, now)
                for pin in at.datasets():
                    _health.require_serving(connection, pin, now, "rows")
        except FerruleError as error:
            missing = Missing.of(ASSETS, error)
            at = InventoryQueryResult(state=missing.state, missing=[missing])
        if isinstance(at, InventoryQueryResult):
            return at
        whole, provenance = msgspec.json.decode(at.summary, type=_Whole), at.provenance
        found = _matching(query, provenance).page(connection, at.last, limit)
        owners = {pin.coverage.generation: whole.owners[pin.principal] for pin in provenance.pins}
        places = _places(connection, provenance.public.get("reference"), found)
    last = list(found[-1][:4]) if found else None
    following, page_state = _pins.turn_page(database, user, cursor, at, len(found), limit, last)
    report_id = None
    if keeps_report:
        with database.writing() as connection:
            report_id = _pins.keep(connection, user, at, None)
    return InventoryQueryResult(
        state="partial" if whole.missing else "ready",
        missing=whole.missing,
        rows=[_row(one, owners, places) for one in found],
        summary=whole.summary,
        next_cursor=following,
        page_state=page_state,
        provenance=provenance,
        report_id=report_id,
    )


def _matching(query: InventoryQuery, provenance: ReportProvenance) -> Matching:
    public = dict.fromkeys(_PUBLIC, 0) | {
        n: p.coverage.generation for n, p in provenance.public.items()
    }
    return Matching(query, [pin.coverage.generation for pin in provenance.pins], public)


def _begin(
    connection: sa.Connection, user: str, query: InventoryQuery, now: int
) -> _pins.Pinned | InventoryQueryResult:
    selected = select(connection, user, query.owners, ASSETS, now)
    if not selected.pins:
        return InventoryQueryResult(state=selected.state, missing=selected.missing)
    public, missing = {}, selected.missing
    for role, dataset in _PUBLIC.items():
        try:
            public[role] = served(connection, None, dataset, now)
        except FerruleError as error:
            missing.append(Missing.of(dataset, error))
    if query.needs_reference and "reference" not in public:
        return InventoryQueryResult(state="unavailable", missing=missing)
    provenance = ReportProvenance(
        state="partial" if missing else "complete",
        principals=[one.id for one in selected.owners],
        required=[ASSETS],
        pins=selected.pins,
        public=public,
        assumptions=_ASSUMPTIONS,
    )
    summary = _matching(query, provenance).summary(connection)
    whole = _Whole(query, summary, missing, {one.id: one.external_id for one in selected.owners})
    kept = msgspec.Raw(jsonvalue.encode(whole))
    return _pins.Pinned(provenance=provenance, summary=kept, query=_pins.fingerprint(query))


def _places(
    connection: sa.Connection, pin: DatasetPin | None, found: Sequence[Any]
) -> dict[int, Location]:
    if pin is None or not found:
        return {}
    ids = {system or root for *_, root, _, system in found}
    handle = ReferenceReaderHandle(connection, pin.coverage.generation, "", contextlib.ExitStack())
    return LocationReader(handle).locate(ids)


def _row(found: Any, owners: Mapping[int, str], places: Mapping[int, Location]) -> InventoryRow:
    item, generation, type_id, quantity, is_copy, parent, is_singleton, flag, name = found[2:11]
    type_name, category, price, root, root_name, system = found[11:]
    if root_name is not None:
        region = places[system].region_id if system in places else None
        location = Location(root, "structure", root_name, system, region)
    elif root == _ASSET_SAFETY:
        location = Location(root, "asset_safety")
    else:
        location = places.get(root) or Location(root, "unknown")
    is_counted = quantity != NO_QUANTITY
    return InventoryRow(
        item_id=item,
        owner=owners[generation],
        type_id=type_id,
        type_name=type_name,
        name=name,
        quantity=quantity if is_counted else None,
        is_singleton=None if is_singleton is None else bool(is_singleton),
        blueprint="copy" if is_copy else "original" if category == BLUEPRINT_CATEGORY else None,
        parent_id=parent,
        flag=flag,
        location=location,
        value_hundredths=str(int(price) * quantity)
        if price and is_counted and not is_copy
        else None,
    )
