"""A vendor's rate limit, given to the tenants that wait for it in turn."""

import asyncio
import time
from collections import deque

from ferrule.engine import RateWindow

# A timer is never exactly on time, which would otherwise lower the rate.
_LATENESS_MADE_UP_SECONDS = 0.02


class RateQueue:
    """The calls that wait for one credential's rate limit, in one event loop.

    After a burst that used the whole limit, a newcomer would wait a whole period. So calls that
    wait start at an even pace, and if the credential `is_shared`, so does the limit's last quarter.
    """

    def __init__(self, window: RateWindow, *, is_shared: bool) -> None:
        self._window = window
        self._paced_starts = window.requests // 4 if is_shared else 0
        self._last_served: str | None = None
        #: In the order of the tenants' turns.
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}
        self._next_start = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._last_used = time.monotonic()

    def try_start(self) -> bool:
        """Count a call that may be sent now, or return False."""
        self._last_used = time.monotonic()
        if self._waiting or self._window.room()[0] <= self._paced_starts:
            return False
        return not self._window.try_start()

    def is_idle(self, now: float) -> bool:
        """Return whether nothing waits, and every start has left the window."""
        return not self._waiting and now - self._last_used > self._window.seconds

    def least_wait(self, tenant: str) -> float:
        """Return the seconds that the tenant's next call must wait at least, behind its own."""
        return len(self._waiting.get(tenant, ())) // self._window.requests * self._window.seconds

    async def wait(self, tenant: str) -> None:
        """Wait for the tenant's turn, and count its call."""
        granted = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(tenant, deque()).append(granted)
        self._grant()
        try:
            await granted
        except asyncio.CancelledError:
            if not granted.cancelled():
                self.give_back()
            elif granted in self._waiting.get(tenant, ()):
                self._waiting[tenant].remove(granted)
            raise

    def give_back(self) -> None:
        """Pass on the turn of a call that was not sent after all."""
        self._window.cancel_start()
        self._next_start = 0.0
        self._grant()

    def _try_paced_start(self) -> float:
        """Count a start and return 0, or return the seconds until one is due."""
        now = self._last_used = time.monotonic()
        if now < self._next_start:
            return self._next_start - now
        seconds = self._window.try_start()
        if not seconds:
            free, until_more = self._window.room()
            interval = max(self._window.seconds / self._window.requests, until_more / (free + 1))
            self._next_start = max(self._next_start, now - _LATENESS_MADE_UP_SECONDS) + interval
        return seconds

    def _grant(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        while self._waiting:
            tenant, waiters = next(iter(self._waiting.items()))
            if not waiters:
                del self._waiting[tenant]
            elif tenant == self._last_served and len(self._waiting) > 1:
                self._waiting[tenant] = self._waiting.pop(tenant)  # to the back of the line
            elif waiters[0].cancelled():
                waiters.popleft()
            elif seconds := self._try_paced_start():
                self._timer = asyncio.get_running_loop().call_later(seconds, self._grant)
                return
            else:
                waiters.popleft().set_result(None)
                self._last_served = tenant
