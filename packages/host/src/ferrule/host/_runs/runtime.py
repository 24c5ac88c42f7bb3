"""A running host: its shared parts, the runs that it is executing, and its start and end."""

import asyncio
import collections
import contextlib
import functools
import logging
from collections.abc import Awaitable, Callable
from typing import Self

from ferrule.authority import Datasets
from ferrule.core import EndpointDoc, FerruleError
from ferrule.engine import LoadedEndpoint, RunCompleted, byte_budget

from .._accounts.api_keys import operator_caller
from .._accounts.caller import Caller
from .._catalog.catalog import Catalog
from .._catalog.price_source import require_store_prices
from .._catalog.priced_endpoint import PricedEndpoint
from .._db.results import ResultStore
from .._fairness.memory import CURRENT_RESERVATION, MemoryBudget, Reservation
from .._fairness.open_files import file_limits
from .._fairness.query_workers import QueryWorkers
from .._fairness.turns import Turns
from .._ledger.batch import MissingRunError
from .._ledger.commands import SaveSnapshot
from .._ledger.ledger import Ledger
from .._ledger.locks import Locks
from .._ledger.records import RunRow
from .._ledger.writer import LedgerWriter
from .._models.durations import HOUR_MS
from .._models.responses import Run
from .._resources.after_run import after_run
from .._upstream.access import Access
from .._upstream.context import HostContext
from . import tracing
from .budget_fitting import HoldQueues
from .order import Order
from .run_task import RunTask, notify
from .scheduler import JobScheduler, WorkflowHandoff, connect_scheduler

_LOG = logging.getLogger("ferrule.host")
_PENDING_ACTION_SECONDS = 0.25
_MOST_RESTORED_ENDPOINTS = 1024
_MOST_KNOWN_SNAPSHOTS = 100_000


class HostRuntime(HostContext):
    """The state behind every door. Use it in `async with`, whose end waits for calls under way.

    Jobs for which `stops_at_exit` holds are then stopped: by default all, or none with a scheduler.
    The rest are left for another process or, with a scheduler, are handed to it as they begin.
    `processes` is how many processes the server has, which divide each vendor's rate limit.
    """

    def __init__(
        self,
        access: Access | None = None,
        *,
        stops_at_exit: Callable[[EndpointDoc], object] | None = None,
        scheduler: JobScheduler | None = None,
        processes: int = 1,
    ) -> None:
        super().__init__(access or Access())
        self._stops_at_exit = stops_at_exit or (lambda doc: self.access.temporal is None)
        self.scheduler = scheduler
        self.ledger = Ledger(self.database)
        config = self.snapshot.config
        keep_ms = round(config.keep_payloads_hours * HOUR_MS)
        self.results = ResultStore(self.database, keep_ms, config.max_payload_bytes)
        self.memory = MemoryBudget(config.max_bytes_in_flight)
        self.turns = Turns(
            per_vendor=config.max_connections_per_vendor,
            in_all=file_limits().vendor_connections,
            processes=processes,
        )
        self.hold_queues = HoldQueues()
        self.datasets = Datasets(self.database)
        self.query_workers = QueryWorkers(config.query_timeout_seconds)
        #: Each is called, on the event loop, with every run that this process ends or leaves.
        self.listeners: list[Callable[[Run], object]] = []
        #: As `listeners`, but only with runs that failed or are not settled.
        self.failure_listeners: list[Callable[[Run], object]] = []
        #: Each is called, on the event loop, after `replace_catalog` has taken effect.
        self.catalog_listeners: list[Callable[[], object]] = []
        #: The runs that this process is executing, by id.
        self.run_tasks: dict[str, RunTask] = {}
        self.runs_by_tenant = collections.Counter[str]()
        #: The ids of the endpoint snapshots that are known to be in the ledger.
        self.saved_snapshots: set[str] = set()
        self.is_draining = False
        #: The latest request to reload that this process has seen, and the lock for acting on one.
        self.reload_id: str | None = None
        self.reloading = asyncio.Lock()
        self._restored_endpoints: dict[str, PricedEndpoint] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._background: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(require_store_prices, self.database, self.snapshot.catalog)
        await asyncio.to_thread(self.settle_old_unresolved)
        self.scheduler = self.scheduler or await connect_scheduler(self.access)
        if self.scheduler:
            await self.scheduler.check()
            self._background.append(asyncio.create_task(self.scheduler.keep_checking()))
        self.writer = LedgerWriter(self.database, self.results, lambda: bool(self.run_tasks))
        self.locks = Locks(self.writer)
        self._background.append(asyncio.create_task(self._poll_pending_actions()))
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        try:
            await self.drain()
        finally:  # a cancellation here gives up on the runs, and they become orphans
            while unfinished := [t for t in (*self._background, *self._tasks) if t.cancel()]:
                await asyncio.wait(unfinished, timeout=0.01)
            self.query_workers.close()
            await self.writer.close()
            await asyncio.to_thread(self.results.close)
            await self.mcp_clients.close()
            await self.transports.transport.close()

    async def drain(self) -> None:
        """Admit nothing more, and wait until every run has ended or been left."""
        self.is_draining = True
        for task in self.run_tasks.values():
            task.request_action("stop" if self._stops_at_exit(task.priced.doc) else "leave")
        await self.until_idle()

    async def until_idle(self) -> None:
        """Wait until this process has no run."""
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def until_left(self, run_id: str) -> None:
        """Wait until this process is not executing the run."""
        if task := self.run_tasks.get(run_id):
            await task.done.wait()

    async def replace_catalog(self, catalog: Catalog) -> None:
        """Serve another catalog from now on. If it has a fault, this raises and the old one stays.

        A run that is under way keeps the unit and the prices that it was admitted with.
        """

        def load() -> None:
            snapshot = self.new_snapshot(catalog)
            snapshot.load_connectors()
            require_store_prices(self.database, catalog)
            self.snapshot = snapshot

        await asyncio.to_thread(load)
        for listener in self.catalog_listeners:
            listener()

    async def operator(self, tenant: str | None = None) -> Caller:
        """Return the operator, calling for a tenant: by default, the `scope` of the settings."""
        return await asyncio.to_thread(operator_caller, self.database, tenant or self.access.scope)

    def settle_old_unresolved(self) -> None:
        """Charge or free the runs that have long been unresolved, if the operator has opted in."""
        config = self.snapshot.config
        hours = config.charge_unresolved_after_hours or config.free_unresolved_after_hours
        if hours:
            charges = config.charge_unresolved_after_hours is not None
            self.ledger.settle_unresolved(round(hours * HOUR_MS), charges=charges)

    async def admitted_endpoint(self, row: RunRow) -> PricedEndpoint:
        """Return the endpoint and the prices that a stored run was admitted with."""
        restored = self._restored_endpoints
        priced = restored.pop(row.snapshot_id, None)
        if priced is None:
            encoded = await asyncio.to_thread(self.ledger.endpoint_snapshot, row.snapshot_id)
            priced = self.snapshot.restore_endpoint(encoded)
        restored[row.snapshot_id] = priced
        if len(restored) > _MOST_RESTORED_ENDPOINTS:
            del restored[next(iter(restored))]  # the one that was used longest ago
        return priced

    async def save_snapshot(self, priced: PricedEndpoint) -> None:
        """Put an endpoint's unit and prices in the ledger. Doing so again changes nothing."""
        await self.writer.post(SaveSnapshot(priced.snapshot_id, priced.encoded_snapshot))
        if len(self.saved_snapshots) >= _MOST_KNOWN_SNAPSHOTS:
            self.saved_snapshots.clear()
        self.saved_snapshots.add(priced.snapshot_id)

    def workflow_handoff(
        self, doc: EndpointDoc, order: Order, row: RunRow, *, in_workflow: bool = False
    ) -> WorkflowHandoff | None:
        """Return None for a run that cannot be a job, or that is of use only in this process."""
        if self.scheduler is None or doc.lifecycle is None:
            return None
        if order.transport or not order.keeps_result or self._stops_at_exit(doc):
            return None
        return WorkflowHandoff(self.scheduler, row, in_workflow=in_workflow)

    def new_run_task(
        self,
        priced: PricedEndpoint,
        endpoint: LoadedEndpoint,
        order: Order,
        row: RunRow,
        handoff: WorkflowHandoff | None,
    ) -> RunTask:
        """Return a task for a run, to give to `spawn`. It shares its request's memory."""
        reservation = CURRENT_RESERVATION.get()
        memory = reservation.retain() if reservation else Reservation(self.memory, row.tenant)
        return RunTask(
            writer=self.writer,
            results=self.results,
            now_ms=self.database.now_ms,
            priced=priced,
            endpoint=endpoint,
            order=order,
            row=row,
            handoff=handoff,
            memory=memory,
        )

    def spawn(self, task: RunTask, work: Awaitable[None]) -> None:
        """Do a run's work in an asyncio task of its own, which no caller can cancel."""
        run_id = task.row.id
        tenant = task.row.tenant

        async def work_and_unregister() -> None:
            try:
                with byte_budget(task.memory):
                    await work
            except MissingRunError as error:
                _LOG.error("%s", error.message)
                task.end_as_lost()
            finally:
                task.end_turn()
                task.memory.release()
                del self.run_tasks[run_id]
                self.runs_by_tenant[tenant] -= 1
                if not self.runs_by_tenant[tenant]:
                    del self.runs_by_tenant[tenant]
                self._tasks.discard(running)
                task.response_ready.set()
                task.done.set()

        self.run_tasks[run_id] = task
        self.runs_by_tenant[tenant] += 1
        if self.is_draining:
            task.request_action("leave")
        running = asyncio.create_task(work_and_unregister())
        self._tasks.add(running)

    async def execute(
        self,
        task: RunTask,
        caller: Caller,
        call: Awaitable[RunCompleted],
        *,
        in_workflow: bool = False,
    ) -> None:
        """Await a run's call, settle it, and tell the listeners."""
        span = tracing.tracer.start_span("ferrule.run")
        await task.execute(call, functools.partial(after_run, self, self.writer, caller))
        run = task.run
        if span.is_recording() and not (in_workflow and run.kind == "RUNNING"):
            tracing.finish(span, caller.tenant, run)
        for listener in self.listeners:
            notify(listener, run)
        if run.error or run.is_provider_error or run.held is not None:
            for listener in self.failure_listeners:
                notify(listener, run)
        task.notify_progress()

    async def _poll_pending_actions(self) -> None:
        """Pass on to this process's jobs the polls and stops that other processes ask for."""
        while True:
            await asyncio.sleep(_PENDING_ACTION_SECONDS)
            if self.writer.is_stuck:
                for task in self.run_tasks.values():
                    task.response_ready.set()  # its caller gets the run's id, and can read it later
            if not any(task.row.state == "RUNNING" for task in self.run_tasks.values()):
                continue
            with contextlib.suppress(FerruleError):
                actions = await asyncio.to_thread(self.ledger.pending_actions, self.writer.owner)
                for run_id, action in actions:
                    if run_id in self.run_tasks:
                        self.run_tasks[run_id].request_action(action)
