"""What has happened must reach the ledger, however long that is out of reach."""

import asyncio
import logging
from typing import TypeVar

from ferrule.core import ErrorCode, FerruleError

from .._ledger import Move, Writer

_T = TypeVar("_T")
_LOG = logging.getLogger("ferrule.host")


async def insist(writer: Writer, move: Move[_T]) -> _T:
    """A commit can fail after it has taken effect, so `move` must be safe to repeat."""
    delay = 0.05
    while True:
        try:
            return await writer.post(move)
        except FerruleError as error:
            if error.code != ErrorCode.STORE_FAILED:
                raise
            _LOG.warning("%s is waiting for the ledger: %s", getattr(move, "run_id", ""), error)
            await asyncio.sleep(delay := min(2 * delay, 5))
