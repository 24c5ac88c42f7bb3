"""Pacing, which keeps each credential within its provider's rate limit and allowances."""

import asyncio
import collections
import re
import time
from collections.abc import Hashable, Mapping

from ferrule.core import Allowance, ErrorCode, RateLimit, SealableDoc
from ferrule.core.terminal import counted

from ._errors import EngineError
from ._forking import STATE_LOCK
from ._loop_local import LoopLocal
from ._transport import Reply

# Requests take unequal times to arrive, so that two can be closer there than they were here.
_MARGIN = 1.02
_ENTRIES_BEFORE_CLEANING = 1024


class RateWindow:
    """The latest starts under one rate limit, which all of a process's event loops share."""

    def __init__(self, limit: RateLimit) -> None:
        self._starts: collections.deque[float] = collections.deque(maxlen=limit.requests)
        self.seconds = limit.per_ms / 1000 * _MARGIN
        self.requests = limit.requests
        self.turn = LoopLocal(asyncio.Lock)

    def try_start(self) -> float:
        """Count a start and return 0, or return the seconds until there is room for one."""
        with STATE_LOCK:
            now = time.monotonic()
            if len(self._starts) == self._starts.maxlen and self._starts[0] + self.seconds > now:
                return self._starts[0] + self.seconds - now
            self._starts.append(now)
            return 0

    def room(self) -> tuple[int, float]:
        """Return how many more starts fit now, and the seconds until that number next grows."""
        with STATE_LOCK:
            window_start = time.monotonic() - self.seconds
            while self._starts and self._starts[0] <= window_start:
                self._starts.popleft()
            seconds = self._starts[0] - window_start if self._starts else 0
            return self.requests - len(self._starts), seconds

    def cancel_start(self) -> None:
        """Take back the latest start, whose request was not sent."""
        with STATE_LOCK:
            if self._starts:
                self._starts.pop()


class Pacer:
    """Delays requests so that they keep within their docs' rate limits and allowances."""

    def __init__(self) -> None:
        self._windows: dict[Hashable, RateWindow] = {}
        self._paused_until: dict[Hashable, float] = {}
        self._clean_at = _ENTRIES_BEFORE_CLEANING

    async def wait(self, doc: SealableDoc, params: Mapping[str, str]) -> None:
        """Wait for a turn to send. One that is further off than the timeout is `RATE_LIMITED`."""
        if len(self._windows) + len(self._paused_until) >= self._clean_at:
            self._forget_idle()
        for allowance in doc.request.allowances:
            left = (
                self._paused_until.get(_allowance_key(doc, allowance, params), 0) - time.monotonic()
            )
            if left > doc.request.timeout_ms / 1000:
                spent = f"{doc.provider}'s {allowance.remaining} is used up for {left:.0f} seconds"
                message = f"{spent}. Nothing was sent."
                raise EngineError(ErrorCode.RATE_LIMITED, message, retriable=True)
            if left > 0:
                await asyncio.sleep(left)
        if limit := doc.request.rate_limit:
            await self._take_turn(doc, limit, params)

    def note(self, doc: SealableDoc, params: Mapping[str, str], reply: Reply) -> None:
        """Pause the allowances that a reply's headers say are used up."""
        counts = {
            name.lower(): int(value)
            for name, value in reply.headers.items()
            if re.fullmatch("[0-9]{1,9}", value)
        }
        for allowance in doc.request.allowances:
            left = counts.get(allowance.remaining.lower())
            if reply.status == 429 and not allowance.shared and "retry-after" in counts:
                seconds: float = counts["retry-after"]
            elif left is not None and left <= allowance.reserve:
                seconds = counts.get((allowance.reset or "").lower(), allowance.pause_ms / 1000)
            else:
                continue
            self._paused_until[_allowance_key(doc, allowance, params)] = time.monotonic() + seconds

    def _forget_idle(self) -> None:
        """Drop the windows that are empty and the pauses that are over, or they would only grow."""
        for name, window in list(self._windows.items()):
            if window.room()[0] == window.requests:
                self._windows.pop(name, None)  # another thread may have done so
        for name, until in list(self._paused_until.items()):
            if until < time.monotonic():
                self._paused_until.pop(name, None)
        self._clean_at = len(self._windows) + len(self._paused_until) + _ENTRIES_BEFORE_CLEANING

    async def _take_turn(
        self, doc: SealableDoc, limit: RateLimit, params: Mapping[str, str]
    ) -> None:
        name = (doc.provider, limit, *sorted(params.items()))
        window = self._windows.get(name) or self._windows.setdefault(name, RateWindow(limit))
        try:
            async with (
                asyncio.timeout(doc.request.timeout_ms / 1000) as deadline,
                window.turn.get(),
            ):
                while left := window.try_start():
                    if asyncio.get_running_loop().time() + left > (deadline.when() or 0):
                        raise TimeoutError
                    await asyncio.sleep(left)
        except TimeoutError:
            rate = f"{counted(limit.requests, 'request')} in {limit.per_ms} ms"
            message = f"{doc.provider} takes {rate}, and too many are waiting. Nothing was sent."
            raise EngineError(ErrorCode.RATE_LIMITED, message, retriable=True) from None


def _allowance_key(doc: SealableDoc, allowance: Allowance, params: Mapping[str, str]) -> Hashable:
    credential = () if allowance.shared else sorted(params.items())
    return (doc.provider, allowance.remaining, allowance.group, *credential)
