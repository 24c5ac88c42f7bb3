"""Takes one admitted run to its end in the ledger, whatever becomes of its caller."""

import asyncio
import contextlib
import functools
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Literal

import msgspec
from msgspec.structs import replace

from ferrule.authority.sql import Clock
from ferrule.core import ErrorCode, FerruleError, Usage, jsonvalue
from ferrule.engine import (
    EngineError,
    LeaveRunning,
    LoadedEndpoint,
    ResourceWork,
    RunCompleted,
    RunRunning,
    Sent,
    ValidInput,
    offload,
)

from .._catalog.priced_endpoint import PricedEndpoint
from .._db.results import SMALL_RESULT_BYTES, ResultStore, StoredResult
from .._fairness.memory import Reservation
from .._fairness.turns import Turn
from .._ledger.batch import MissingRunError
from .._ledger.circuit_breaker import Circuit
from .._ledger.commands import IncreaseHold, SaveJobState, SetPendingAction
from .._ledger.handoff import ClaimJob, HandOff
from .._ledger.records import RunRow
from .._ledger.writer import LedgerWriter
from .._models.responses import Run
from .large_output import (
    LARGE_REPLY_BYTES,
    PiecewiseEncoder,
    encode_with_large_output,
    has_large_output,
)
from .order import Order, ProxiedOrder, ReplyReceiver, SentCall
from .scheduler import WorkflowHandoff
from .settlement import describe, encode_result, settlement_for

_LOG = logging.getLogger("ferrule.host")

# A job's hold covers the coming pause and this much more, so that it can stop inside its budget.
_LOOK_AHEAD_MS = 10_000


class RunTask:
    """Executes one run and records its outcome."""

    def __init__(
        self,
        *,
        writer: LedgerWriter,
        results: ResultStore,
        now_ms: Clock,
        priced: PricedEndpoint,
        endpoint: LoadedEndpoint,
        order: Order,
        row: RunRow,
        handoff: WorkflowHandoff | None,
        memory: Reservation,
    ) -> None:
        self._writer = writer
        self._results = results
        self.memory = memory
        #: Its turn at the vendor, until the first request has been answered.
        self.turn: Turn | None = None
        self._now_ms = now_ms
        self.priced = priced
        self._endpoint = endpoint
        self._order = order
        self.row = row
        self._handoff = handoff
        self._outcome: Run | None = None
        #: Set once there is something to answer with: the run is a stored job, or is `done`.
        self.response_ready = asyncio.Event()
        #: Set once this process has ended the run, or has left it to another.
        self.done = asyncio.Event()
        self._pending_action: Literal["poll", "stop", "leave"] | None = row.pending_action
        self._stored_job: RunRunning | None = None

    @functools.cached_property
    def _woken(self) -> asyncio.Event:
        """Ends a job's pause. Most runs never need it."""
        return asyncio.Event()

    @property
    def run(self) -> Run:
        """The run as it now stands."""
        return self._outcome or describe(self.row)

    def notify_progress(self) -> None:
        """Give the run to the order's `on_progress`."""
        if self._order.on_progress:
            notify(self._order.on_progress, self.run)

    def request_action(self, action: Literal["poll", "stop", "leave"]) -> None:
        """Poll, stop or leave the job at its next pause. Nothing takes back a stop."""
        if self._pending_action != "stop" and (action != "poll" or self._pending_action is None):
            self._pending_action = action
            self._woken.set()

    def end_turn(self) -> None:
        """Give the run's connection to the next call that waits for one."""
        if self.turn is not None:
            self.turn.end()

    def cancel_turn(self) -> None:
        """Give back the run's turn, since its call will not be sent."""
        if self.turn is not None:
            self.turn.cancel()

    def end_as_lost(self) -> None:
        """End the run for its callers, since the ledger no longer has it."""
        message = "the ledger no longer has this run, which the vendor may have acted on"
        self.row = replace(
            self.row, state="UNRESOLVED", error_code=ErrorCode.RUN_LOST, error=message
        )

    def start(self, input: ValidInput, output_cap: int | None = None) -> Awaitable[RunCompleted]:
        """Make the call. Give the result to `execute`."""
        order = self._order
        if isinstance(order, ProxiedOrder):
            return self._pass_through(input, order.receiver, output_cap)
        return self._endpoint.run(
            input,
            run_id=order.retry_of or self.row.id,
            pause=self._pause,
            is_page=order.is_page,
            next_url=order.next_url,
        )

    async def _pass_through(
        self, input: ValidInput, receiver: ReplyReceiver, output_cap: int | None
    ) -> RunCompleted:
        async with self._endpoint.stream(input, run_id=self.row.id) as reply:
            kept = await receiver.receive(reply, SentCall(self.row.id, self.priced, output_cap))
        return replace(reply.result(), output=kept)

    @functools.cached_property
    def _ahead_ms(self) -> int:
        """How far the store's clock, which a stored job goes by, is ahead of the engine's."""
        return self._now_ms() - time.time_ns() // 1_000_000

    def resume(self, job: RunRunning) -> Awaitable[RunCompleted]:
        """Go on polling a stored job. Give the result to `execute`."""
        if self.row.state == "RUNNING":
            self._stored_job = _unpaced(job)
        job = replace(job, started_at_ms=job.started_at_ms - self._ahead_ms)
        return self._endpoint.wait(job, pause=self._pause)

    async def recheck(self, job: RunRunning) -> RunCompleted:
        """Ask once more what a stopped job cost, since the vendor may know by now."""
        stopped = await self._endpoint.stop(job)
        with contextlib.suppress(EngineError):
            last = stopped if isinstance(stopped, RunCompleted) else await self._endpoint.poll(job)
            if isinstance(last, RunCompleted):
                return last
        code = ErrorCode(self.row.error_code or "RUN_LOST")
        raise EngineError(code, self.row.error or "", sent=Sent.ANSWERED)

    async def execute(
        self,
        work: Awaitable[RunCompleted],
        after_run: Callable[[RunRow, ResourceWork], Awaitable[None]],
    ) -> None:
        """Await the call and settle the run.

        `after_run` first gets what the vendor did to resources, even if the run then failed.
        """
        result = error = None
        try:
            result = await work
        except LeaveRunning:
            return
        except EngineError as failure:
            error = failure
            result = error.outcome if isinstance(error.outcome, RunCompleted) else None
        except MissingRunError:
            raise
        except Exception:
            _LOG.exception("%s failed in the host", self.row.id)
            error = EngineError(ErrorCode.INTERNAL, "the host failed", sent=Sent.UNKNOWN)
        self.end_turn()
        resources = result.resources if result else error and error.resources
        if resources:
            await after_run(self.row, resources)
        if result and self.memory.reply_bytes > LARGE_REPLY_BYTES:
            encoder = PiecewiseEncoder()
            result = replace(
                result, output=msgspec.Raw(await offload(encoder.encode, result.output))
            )
            await offload(encoder.free)
        result = encode_result(result) if result else None
        end = settlement_for(self.row, self.priced.price_list, result, error)
        if result and end.http_status is not None and self._order.keeps_result:
            end.result = await self._keep_unless_small(result)
        if self._order.delivery and result and _is_free_and_transient(result):
            end.frees_idempotency_key = True  # so that the vendor's retry counts
        self.row = await self._writer.post_until_stored(end)
        self._outcome = describe(self.row, result)

    async def _keep_unless_small(self, result: RunCompleted) -> StoredResult | None:
        """Store a large result now. A small one is returned, to go with the run's settlement."""
        if has_large_output(result):
            content = await offload(encode_with_large_output, result)
        else:
            content = jsonvalue.encode(result)
        stored = StoredResult(self.row.id, self.row.tenant, content)
        if len(content) <= SMALL_RESULT_BYTES:
            return stored
        await asyncio.to_thread(self._results.keep_large, stored)
        return None

    async def _pause(self, paced: RunRunning, seconds: float) -> bool:
        self.end_turn()
        self.memory.give_back()
        paced = replace(paced, started_at_ms=paced.started_at_ms + self._ahead_ms)
        job = _unpaced(paced)
        if job != self._stored_job:
            signal = job.signal_key and signal_name(self.priced.doc.provider, job.signal_key)
            circuit = Circuit(self.priced.doc.provider, self.row.tenant)
            save = SaveJobState(self.row.id, self._writer.owner, job.to_json(), signal, circuit)
            if not await self._writer.post_until_stored(save):
                raise LeaveRunning
            self._stored_job = job
            self.row = replace(self.row, state="RUNNING", error_code=None, error=None)
        if self._pending_action != "stop":
            await self._extend_hold(job, seconds)
        self.response_ready.set()
        self.notify_progress()
        if self._pending_action is None and self._handoff and self._handoff.is_time(seconds):
            await self._hand_off(self._handoff, paced, round(seconds * 1000))
        if self._pending_action is None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._woken.wait()
        if self._pending_action == "stop":
            raise EngineError(
                ErrorCode.RUN_STOPPED, "the run was stopped, and its cost is not known"
            )
        if self._pending_action == "leave":
            raise LeaveRunning
        is_woken = self._pending_action == "poll"
        if is_woken:
            self._pending_action = None
            self._woken.clear()
            await self._writer.post_until_stored(SetPendingAction(self.row.id, None))
        return is_woken

    async def _hand_off(self, handoff: WorkflowHandoff, job: RunRunning, rest_ms: int) -> None:
        """Leave this pause and what follows to the workflow. It returns if that cannot be told."""
        run_id = self.row.id
        owner = self._writer.owner
        rested = replace(job, rested_ms=job.rested_ms + rest_ms)
        # The ledger first: if this process then dies, the lease runs out and the job is found.
        await self._writer.post_until_stored(HandOff(run_id, owner, rested.to_json(), rest_ms))
        if await handoff.tell_workflow():
            raise LeaveRunning
        if not await self._writer.post_until_stored(ClaimJob(run_id, owner, early=True)):
            raise LeaveRunning

    async def _extend_hold(self, job: RunRunning, seconds: float) -> None:
        """Grow the hold with what accrues. A refusal stops the job."""
        cadence = self.priced.doc.usage.update_estimate_every_ms
        if cadence is None:
            return
        ahead = round(seconds * 1000) + min(cadence, _LOOK_AHEAD_MS)
        accrued = self._endpoint.accrued(
            job.input, max(self._now_ms() - job.started_at_ms, 0) + ahead
        )
        try:
            bill = self.priced.price_list.bill_estimate(accrued)
            if bill.amount > self.row.amount:
                self.row = await self._writer.post_until_stored(
                    IncreaseHold(self.row.id, bill, self.row.has("bill-only"))
                )
        except FerruleError as refusal:
            if refusal.code != ErrorCode.UNPRICED or not self.row.is_unpriced:
                raise EngineError(refusal.code, f"the run was stopped: {refusal.message}") from None


def notify(listener: Callable[[Run], object], run: Run) -> None:
    """Call a listener. Its failure is logged, and has no effect on the run."""
    try:
        listener(run)
    except Exception:
        _LOG.exception("a listener failed on %s", run.run_id)


def _unpaced(job: RunRunning) -> RunRunning:
    return replace(job, backoff_ms=0, rested_ms=0)


def signal_name(provider: str, signal_key: str) -> str:
    """Return the name under which a job waits for a webhook."""
    return f"{provider} {signal_key}"


def _is_free_and_transient(result: RunCompleted) -> bool:
    status = result.http_status
    return result.usage == Usage() and (status >= 500 or status in (408, 429))
