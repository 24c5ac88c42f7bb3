"""Keeping each credential within the rate that its provider declares."""

import asyncio
import collections
import time
from collections.abc import Hashable, Mapping

from ferrule.core import ErrorCode, RateLimit, SealableDoc

from ._errors import EngineError

# Requests take unequal times to arrive, so that two can be closer there than they were here.
_MARGIN = 1.02


class _Window:
    def __init__(self, limit: RateLimit) -> None:
        self.starts: collections.deque[float] = collections.deque(maxlen=limit.requests)
        self.turn = asyncio.Lock()


class Pacer:
    def __init__(self) -> None:
        self._windows: dict[Hashable, _Window] = {}

    async def wait(self, doc: SealableDoc, limit: RateLimit, params: Mapping[str, str]) -> None:
        """Callers go in turn. One whose turn is further off than its timeout is refused."""
        name = (doc.provider, limit, *sorted(params.items()))
        window = self._windows.get(name) or self._windows.setdefault(name, _Window(limit))
        try:
            async with asyncio.timeout(doc.request.timeout_ms / 1000) as deadline, window.turn:
                if len(window.starts) == limit.requests:
                    left = window.starts[0] + limit.per_ms / 1000 * _MARGIN - time.monotonic()
                    if asyncio.get_running_loop().time() + left > (deadline.when() or 0):
                        raise TimeoutError
                    await asyncio.sleep(left)
                window.starts.append(time.monotonic())
        except TimeoutError:
            rate = f"{limit.requests} requests in {limit.per_ms} ms"
            message = f"{doc.provider} takes {rate}, and too many are waiting. Nothing was sent."
            raise EngineError(ErrorCode.RATE_LIMITED, message, retriable=True) from None
