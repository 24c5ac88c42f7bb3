"""What a run's work on resources calls for, before the run is settled."""

import asyncio
import logging

from ferrule.core import FerruleError
from ferrule.engine import Provisioned, ResourceWork, Target

from .._ledger import RunRow, Writer
from .._owned import Owned
from .._tenants import Caller
from .._vendors import Vendors
from ._rent import charge_first_period
from ._tenancy import Tenancy

_LOG = logging.getLogger("ferrule.host")


async def follow_up(
    vendors: Vendors, writer: Writer, caller: Caller, row: RunRow, work: ResourceWork
) -> None:
    """Charge for what it bought, and read what it changed. Neither can fail the run."""
    targets: list[Provisioned | Target] = [*work.provisions, *work.refreshes]
    for target in targets:
        place = (target.resource, target.external_id or "")
        try:
            if isinstance(target, Target):
                owner = Caller(tenant=caller.tenant, credentials=caller.credentials)
                await Owned(vendors, owner).refresh(*place)
                continue
            one = await asyncio.to_thread(vendors.access.resources.find, *place)
            if one and one.scope == caller.tenant:
                await charge_first_period(Tenancy(vendors, writer, caller, one), row.reserved)
        except FerruleError as error:
            _LOG.warning("after %s, %s %s is not up to date: %s", row.id, *place, error)
