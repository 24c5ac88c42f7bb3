"""The API's operations on connections and datasets. Each is for the caller's own tenant alone."""

import asyncio
import functools
from typing import Any

from ferrule.authority import Datasets, Query, eve
from ferrule.core import ErrorCode, FerruleError

from . import _api as api
from ._connections import Connections
from ._consent_routes import ConsentRoutes
from ._runs import Host
from ._tenants import Caller


class DataDesk:
    """Without `routes`, nothing here serves the pages of a consent."""

    def __init__(self, host: Host, routes: ConsentRoutes | None = None) -> None:
        self._database = host.access.database
        self._routes = routes
        self._datasets = Datasets(self._database)

    @functools.cached_property
    def _eve(self) -> eve.Eve:
        return eve.Eve(self._datasets)

    def _consent(self) -> ConsentRoutes:
        if self._routes is None:
            raise FerruleError(
                ErrorCode.FORBIDDEN, "connections are changed through `ferrule serve`"
            )
        return self._routes

    async def connect(self, caller: Caller, asked: api.NewConnection) -> api.Link:
        routes, wanted = self._consent(), (asked.capabilities, asked.scopes, asked.upgrade)
        state = await routes.consenting.begin(caller, asked.provider, *wanted)
        return api.Link(routes.link(state))

    async def revoke_connection(self, caller: Caller, asked: api.OneConnection) -> Any:
        return await self._consent().consenting.revoke(caller, asked.connection)

    async def connections(self, caller: Caller, asked: api.Nothing) -> api.Connected:
        mine = await asyncio.to_thread(Connections(self._database).of, caller.tenant)
        reached = {name.partition("#")[0] for name in caller.allow}
        return api.Connected([one for one in mine if not reached or one.provider in reached])

    async def datasets(self, caller: Caller, asked: api.Nothing) -> api.Kept:
        mine = await asyncio.to_thread(self._datasets.datasets, caller.tenant)
        return api.Kept([one for one in mine if caller.reaches(one.source.partition(" ")[0])])

    async def query(self, caller: Caller, asked: api.PageQuery) -> Any:
        query = Query(
            dataset=asked.dataset,
            connection=asked.connection or None,
            where=asked.where,
            sort=asked.sort or None,
        )
        reached = (
            {
                (one.principal, one.name)
                for one in (await self.datasets(caller, api.Nothing())).datasets
            }
            if caller.allow
            else None
        )
        if reached is not None and query.dataset not in {name for _, name in reached}:
            raise FerruleError(
                ErrorCode.UNKNOWN_ID, f"this key reaches no dataset {query.dataset!r}"
            )
        page = await asyncio.to_thread(
            self._datasets.query, caller.tenant, query, asked.limit, asked.cursor or None
        )
        if reached is not None and (page.pin.principal, page.pin.dataset) not in reached:
            raise FerruleError(ErrorCode.FORBIDDEN, "this key does not reach that connection")
        return page

    async def report(self, caller: Caller, asked: api.OneReport) -> Any:
        caller.require_whole(eve.PROVIDER)  # only inventories make reports
        return await asyncio.to_thread(self._datasets.report, caller.tenant, asked.report_id)

    async def eve_inventory(self, caller: Caller, asked: api.InventoryPage) -> Any:
        caller.require_whole(eve.PROVIDER)
        page = (caller.tenant, asked.query, asked.limit, asked.cursor)
        return await asyncio.to_thread(
            lambda: self._eve.inventory(*page, keeps_report=asked.report)
        )

    async def eve_wallets(self, caller: Caller, asked: api.Wallets) -> Any:
        caller.require_whole(eve.PROVIDER)
        return await asyncio.to_thread(lambda: self._eve.wallets(caller.tenant, asked.owners))
