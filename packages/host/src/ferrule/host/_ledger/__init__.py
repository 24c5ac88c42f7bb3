"""Holds, charges and balances. Money is in whole micro-dollars."""

from ._books import Move
from ._leases import end_dead_leases
from ._ledger import GROUPS, Ledger, Selection, provider_of
from ._moves import Admit, Adopt, End, Grow, KeepJob, KeepTerms, Want
from ._parking import SHORT_MS, Park, Take, Unpark, Wish, is_parked, standing
from ._rows import (
    ENDED,
    UNDER_WAY,
    Flag,
    Period,
    RunRow,
    day_of,
    fingerprint,
    new_row,
    no_such_run,
    spans,
)
from ._writer import Writer

__all__ = [
    "ENDED",
    "GROUPS",
    "SHORT_MS",
    "UNDER_WAY",
    "Admit",
    "Adopt",
    "End",
    "Flag",
    "Grow",
    "KeepJob",
    "KeepTerms",
    "Ledger",
    "Move",
    "Park",
    "Period",
    "RunRow",
    "Selection",
    "Take",
    "Unpark",
    "Want",
    "Wish",
    "Writer",
    "day_of",
    "end_dead_leases",
    "fingerprint",
    "is_parked",
    "new_row",
    "no_such_run",
    "provider_of",
    "spans",
    "standing",
]
