"""From endpoints' pages to datasets, once or on a schedule."""

from ._eve import sync_eve
from ._feed import OnPage, Synced, SyncPlan, sync
from ._reading import Read
from ._schedules import Schedules, sync_due

__all__ = ["OnPage", "Read", "Schedules", "SyncPlan", "Synced", "sync", "sync_due", "sync_eve"]
