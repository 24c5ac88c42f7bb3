"""At which pause a process leaves a job to its workflow."""

import logging
import time
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ferrule.engine import RunRunning

from .._ledger import RunRow, Writer
from .._ledger._parking import SHORT_MS, Park, Take, is_parked
from ._insisting import insist

if TYPE_CHECKING:
    from .._workflows import Workflows

_LOG = logging.getLogger("ferrule.host")

#: A turn goes on through short pauses for this long, so that each is not a step in the history.
_TURN_SECONDS = 5
#: A job whose workflow missed its turn stays in the process that noticed for this long.
_DISTRUST_SECONDS = 60


class Parking:
    """For one carrier. `row` is the run as it was found, and `in_turn` if by its workflow."""

    def __init__(self, writer: Writer, workflows: "Workflows", row: RunRow, in_turn: bool) -> None:
        self._writer = writer
        self._workflows = workflows
        self._run_id = row.id
        self._in_turn = in_turn
        self._stays_until = time.monotonic() + _TURN_SECONDS * in_turn
        if is_parked(row) and not in_turn:
            _LOG.warning("the workflow of %s has missed its turn, so it is carried here", row.id)
            self._stays_until += _DISTRUST_SECONDS

    async def leaves(self, job: RunRunning, seconds: float) -> bool:
        """Whether this pause, and what comes after, is no longer this process's."""
        rest_ms, has_stayed = round(seconds * 1000), time.monotonic() >= self._stays_until
        if self._in_turn:
            if not has_stayed and rest_ms < SHORT_MS:
                return False
        elif not (has_stayed and self._workflows.is_ready):
            return False
        # The ledger first: if this process then dies, the lease runs out and the job is found.
        rested = replace(job, rested_ms=job.rested_ms + rest_ms).to_json()
        await insist(self._writer, Park(self._run_id, self._writer.owner, rested, rest_ms))
        if self._in_turn or await self._workflows.wake(self._run_id, "parked"):
            return True
        return not await insist(self._writer, Take(self._run_id, self._writer.owner, early=True))
