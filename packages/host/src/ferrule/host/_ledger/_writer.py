"""Commits in groups: whatever is waiting goes into one durable transaction, on one thread."""

import asyncio
import contextlib
import queue
import threading
import time
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from ferrule.core import ErrorCode, FerruleError

from .._store import Database, Payloads
from ._books import Move, post
from ._leases import LEASE_MS, Lease
from ._moves import End

_T = TypeVar("_T")
_Waiting: TypeAlias = tuple[Move[Any], asyncio.Future[Any]]

_MOST_AT_ONCE = 512
_STUCK_SECONDS = 5


class Writer:
    """It renews this process's lease for as long as `is_busy()`."""

    def __init__(self, database: Database, payloads: Payloads, is_busy: Callable[[], bool]) -> None:
        self._database = database
        self._payloads = payloads
        self._is_busy = is_busy
        self._lease = Lease()
        self.owner = self._lease.owner
        #: They lead the next transaction, whose lock shows that the unconfirmed one is over.
        self._undoing: list[Move[Any]] = []
        self._failing_since: float | None = None
        self._loop = asyncio.get_running_loop()
        self._queue: queue.SimpleQueue[_Waiting | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="ferrule-ledger", daemon=True)
        self._thread.start()

    def post(self, move: Move[_T]) -> asyncio.Future[_T]:
        """Its result comes once it is durable. Cancelling that does not take the move back."""
        future: asyncio.Future[_T] = self._loop.create_future()
        self._queue.put((move, future))
        return future

    @property
    def is_stuck(self) -> bool:
        """Whether the database has been failing for longer than a caller should be kept waiting."""
        since = self._failing_since
        return since is not None and time.monotonic() - since > _STUCK_SECONDS

    async def close(self) -> None:
        """Finish what is waiting, and give up the lease."""
        self._queue.put(None)
        await asyncio.to_thread(self._thread.join)

    def _serve(self) -> None:
        is_open = True
        while is_open:
            taken = []
            with contextlib.suppress(queue.Empty):
                taken.append(self._queue.get(timeout=LEASE_MS / 10_000))
                while len(taken) < _MOST_AT_ONCE:
                    taken.append(self._queue.get_nowait())
            is_open, batch = None not in taken, list(filter(None, taken))
            if batch or self._is_owing():
                results = self._commit([move for move, _ in batch])
                self._loop.call_soon_threadsafe(_deliver, batch, results)
        if self._lease.expires_at_ms:
            with (
                contextlib.suppress(FerruleError),
                self._database.writing(brief=True) as connection,
            ):
                self._lease.drop(connection)

    def _is_owing(self) -> bool:
        is_due = self._is_busy() and self._lease.is_due(self._database.now_ms())
        return is_due or self._failing_since is not None

    def _commit(self, moves: list[Move[Any]]) -> list[Any]:
        results: list[Any] = []
        try:
            # First, so that whoever sees a run settled can also read its result.
            if payloads := {m.run_id: m.payload for m in moves if type(m) is End and m.payload}:
                self._payloads.keep(payloads)
            with self._database.writing(brief=True) as connection:
                if renews := self._lease.is_due(now := self._database.now_ms()):
                    self._lease.renew(connection, now)
                results = post(connection, now, self._undoing + moves)[len(self._undoing) :]
        except Exception as error:
            if not self._database.may_pass(error):  # one faulty move must not fail the others
                return [self._commit([m])[0] for m in moves] if moves[1:] else [error] * len(moves)
            self._failing_since = self._failing_since or time.monotonic()
            made = (p for p in zip(moves, results, strict=False) if not isinstance(p[1], Exception))
            self._undoing += filter(None, (move.undo(result) for move, result in made))
            said = error.message if isinstance(error, FerruleError) else str(error)
            return [FerruleError(ErrorCode.STORE_FAILED, said) for _ in moves]
        self._undoing, self._failing_since = [], None
        if renews:
            self._lease.expires_at_ms = now + LEASE_MS
        return results


def _deliver(batch: list[_Waiting], results: list[Any]) -> None:
    for (_, future), result in zip(batch, results, strict=True):
        if not future.cancelled():
            (future.set_exception if isinstance(result, Exception) else future.set_result)(result)
