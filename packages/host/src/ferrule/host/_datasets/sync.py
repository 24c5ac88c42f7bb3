"""From an endpoint's pages to a dataset: each page is metered, and the whole is fenced."""

import asyncio
import contextlib
import functools
import re
from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from typing import NamedTuple, TypeAlias

import msgspec
from msgspec.structs import replace

from ferrule.authority import (
    CorporationJob,
    DatasetSpec,
    Grants,
    Job,
    JobAuthority,
    ResourcePrincipal,
    SystemJob,
    UserJob,
)
from ferrule.authority.sql import from_epoch_ms
from ferrule.core import ErrorCode, FerruleError, Json, RunInput, jsonvalue
from ferrule.engine import PageFailedError

from .._accounts.api_keys import refresh_caller
from .._accounts.caller import Caller
from .._accounts.connections import Connections
from .._models.responses import Run
from .._runs.admission import authorize
from .._runs.blocking import run_page
from .._runs.order import Order
from .._runs.runtime import HostRuntime
from .changes import ChangeTracker, HighWaterMark
from .http_cache import Cached
from .overlap import OverlapCheck
from .page_reader import PageReader
from .plan import SyncPlan, SyncResult, check_plan, source_of

#: Is given a dataset's name, and its reader, after each page.
OnPage: TypeAlias = Callable[[str, PageReader], object]

#: These show that the pages so far do not make a whole list, so they are not kept to resume from.
_SPOILING_ERRORS = frozenset(
    {
        ErrorCode.BAD_PAGE,
        ErrorCode.BAD_ROWS,
        ErrorCode.INCOMPLETE_READ,
        ErrorCode.PAGE_REPEATED,
        ErrorCode.STALE_FENCE,
    }
)
#: How vendors refuse a cursor that has expired.
_EXPIRED_CURSOR_STATUSES = (400, 404, 410, 422)
#: An error that comes with a 200 has only its words to show that.
_ABOUT_A_CURSOR = re.compile("cursor|token|marker", re.IGNORECASE)


class Projection(NamedTuple):
    """How an extension fills tables of its own from a sync's rows. Such a sync is not resumed."""

    tables: Sequence[str]
    #: It stands in for `DatasetStore.stage`.
    stage: Callable[[Job, Sequence[Json], int], int]
    #: It works on what was staged, and returns notes to publish with it.
    finish: Callable[[Job], Awaitable[dict[str, Json]]] | None = None


class _Progress(msgspec.Struct, frozen=True, kw_only=True):
    """What is staged with each page, so that a later sync can go on from it."""

    #: A digest of the connector and the options, which a sync that resumes must share.
    signature: str
    began_ms: int
    checkpoint: Json
    mark: HighWaterMark | None


class _CannotResumeError(Exception):
    """The vendor's list has moved on since the interrupted sync."""


class DatasetSyncer:
    """Syncs for one caller, on behalf of one principal or, with none, of the public."""

    def __init__(
        self,
        host: HostRuntime,
        caller: Caller,
        principal: ResourcePrincipal | None,
        on_page: OnPage | None,
    ) -> None:
        self.host = host
        self.principal = principal
        self.on_page = on_page
        #: The principal whose credential is used. For a corporation, it is a character.
        self._account_id = (principal.via or principal.id) if principal else None
        self.caller = replace(caller, connection=self._account_id)

    async def call(self, endpoint: str, input: RunInput, url: str | None = None) -> Run:
        """Make one call. Its result is not kept, so the only way to it is through the dataset."""
        order = Order(endpoint, input, is_page=True, next_url=url, keeps_result=False)
        while True:
            caller = self.caller
            try:
                return await run_page(self.host, caller, order)
            except FerruleError as error:
                if error.code == ErrorCode.UNAVAILABLE:  # perhaps because the tenant has changed
                    current = await asyncio.to_thread(refresh_caller, self.host.database, caller)
                    self.caller = replace(current, connection=self._account_id)
                if self.caller == caller:
                    raise

    async def sync(
        self, plan: SyncPlan, *, projection: Projection | None = None, cache_seconds: int = 0
    ) -> SyncResult:
        """Read and publish a dataset. Without cache headers, it is fresh for `cache_seconds`."""
        spec = DatasetSpec(
            name=plan.dataset,
            kind="merge" if plan.incremental else plan.kind,
            source=source_of(plan),
            identity=plan.identity,
            projections=projection.tables if projection else (),
        )
        store = self.host.datasets
        principal_id = self.principal.id if self.principal else None
        begin = functools.partial(
            store.begin, self._authority(), principal_id, spec, replace=plan.full
        )
        try:
            job = await asyncio.to_thread(begin, resume=not (plan.full or projection))
            result = await _SyncJob(self, plan, job, projection, cache_seconds).run()
        except _CannotResumeError:
            job = await asyncio.to_thread(begin)
            result = await _SyncJob(self, plan, job, projection, cache_seconds).run()
        if plan.prune:
            await asyncio.to_thread(store.prune_dataset, principal_id, plan.dataset)
        return result

    def _authority(self) -> JobAuthority:
        if self.principal is None:
            return SystemJob("public-feed")
        if self.principal.via:
            return CorporationJob(self.principal.user, self.principal.id)
        return UserJob(self.principal.user)

    def note_credential(self, job: Job, endpoint: str) -> None:
        """Move a job's fence past its own refresh of a token. Anyone else's leaves it behind."""
        doc = self.host.snapshot.endpoint(endpoint).doc
        if not (self.principal and self._account_id and doc.auth.consent):
            return
        used_version = self.host.transports.account(self.caller, doc).tokens.credential_version
        with self.host.database.snapshot() as connection:
            account = Grants(connection).get(self._account_id)
            principal = Grants(connection).get(self.principal.id)
        if account.credential_version == used_version:
            self.host.datasets.note_credential(job, principal.credential_version)


class _SyncJob:
    """One job in the store, from its first page to its publication or its failure."""

    def __init__(
        self,
        syncer: DatasetSyncer,
        plan: SyncPlan,
        job: Job,
        projection: Projection | None,
        cache_seconds: int,
    ) -> None:
        self._syncer = syncer
        self._plan = plan
        self._job = job
        self._projection = projection
        self._cache_seconds = cache_seconds
        self._store = syncer.host.datasets
        self._now_ms = syncer.host.database.now_ms
        self._principal_id = syncer.principal.id if syncer.principal else None
        self._cached = msgspec.convert(job.notes.get("cache", {}), Cached)
        self._resumed = None if job.progress is None else msgspec.convert(job.progress, _Progress)
        self._began_ms = self._resumed.began_ms if self._resumed else self._now_ms()
        self._new_rows = 0
        self._has_progress = self._resumed is not None
        self._has_read_a_page = False
        self._signature = ""
        self._changes: ChangeTracker | None = None
        self._overlap: OverlapCheck | None = None

    async def run(self) -> SyncResult:
        """Do the job. If that fails, what it has staged is kept only if it can be resumed."""
        is_fresh = self._began_ms < self._cached.fresh_until_ms
        if is_fresh and not (self._plan.force or self._plan.full or self._resumed):
            await asyncio.to_thread(self._store.abandon, self._job)
            fresh_until = from_epoch_ms(self._cached.fresh_until_ms)
            return SyncResult(
                self._plan.dataset, self._principal_id, "fresh", fresh_until=fresh_until
            )
        try:
            return await self._read_and_publish()
        except _CannotResumeError:
            await asyncio.to_thread(self._store.abandon, self._job)
            raise
        except FerruleError as error:
            if self._resumed and not self._has_read_a_page and _shows_a_stale_position(error):
                await asyncio.to_thread(self._store.abandon, self._job)
                raise _CannotResumeError from None
            can_resume = error.code not in _SPOILING_ERRORS
            await asyncio.to_thread(self._record_failure, str(error), can_resume=can_resume)
            raise
        except BaseException:
            if self._has_progress:
                await asyncio.to_thread(self._record_failure, "it was stopped", can_resume=True)
            else:
                await asyncio.to_thread(self._store.abandon, self._job)
            raise

    def _record_failure(self, reason: str, *, can_resume: bool) -> None:
        with contextlib.suppress(FerruleError):  # its fence may be what failed
            self._syncer.note_credential(self._job, self._plan.endpoint)
        end = self._store.suspend if can_resume and self._has_progress else self._store.fail
        with contextlib.suppress(FerruleError):
            end(self._job, reason)

    async def _read_and_publish(self) -> SyncResult:
        plan = self._plan
        reader = self._open_reader()
        resumed_pages = reader.walk.pages
        async for rows in reader.pages():
            await asyncio.to_thread(self._stage, reader, rows)
            if self._syncer.on_page:
                self._syncer.on_page(plan.dataset, reader)

        notes = {"cache": msgspec.to_builtins(reader.cached)}
        if self._changes:
            notes["mark"] = msgspec.to_builtins(self._changes.mark)
        if self._projection and self._projection.finish:
            notes |= await self._projection.finish(self._job)
        covers_from = None
        if plan.history_days:
            covers_from = from_epoch_ms(self._began_ms) - timedelta(days=plan.history_days)
        await asyncio.to_thread(self._syncer.note_credential, self._job, plan.endpoint)
        await asyncio.to_thread(
            self._store.publish, self._job, covers_from=covers_from, notes=notes
        )

        fresh_until_ms = reader.cached.fresh_until_ms
        return SyncResult(
            dataset=plan.dataset,
            connection=self._principal_id,
            state="published",
            pages=reader.walk.pages,
            new_rows=self._new_rows,
            cost=reader.cost,
            fresh_until=from_epoch_ms(fresh_until_ms) if fresh_until_ms > self._now_ms() else None,
            resumed_pages=resumed_pages,
            unpriced_pages=reader.walk.unpriced_pages,
        )

    def _open_reader(self) -> PageReader:
        plan = self._plan
        priced = authorize(self._syncer.host, self._syncer.caller, plan.endpoint)
        options = [priced.doc.hash, plan.single_page, plan.incremental]
        self._signature = jsonvalue.digest(jsonvalue.encode(options))
        input = plan.input
        if plan.incremental:
            identity = [plan.identity] if isinstance(plan.identity, str) else plan.identity or []
            self._changes = ChangeTracker(plan.incremental, priced.doc, identity, self._began_ms)
            self._changes.advance_to(
                msgspec.convert(self._job.notes.get("mark"), HighWaterMark | None)
            )
            input = self._changes.narrow(input)
        walk = priced.endpoint.walk(
            input,
            plan.max_pages,
            plan.max_cost,
            single_page=plan.single_page,
            allow_repeats=plan.identity is not None,  # a repeat is then judged by that
        )
        if plan.kind == "append" and not (priced.doc.paging and priced.doc.paging.allow_repeats):
            self._overlap = OverlapCheck(walk)
        if self._resumed:
            if self._resumed.signature != self._signature:
                raise _CannotResumeError
            walk.resume(self._resumed.checkpoint)
            if self._changes:
                self._changes.advance_to(self._resumed.mark)
        # A page that a 304 stands for comes back in another order, so it cannot confirm a resume.
        uses_etags = self._job.spec.kind == "snapshot" and not self._resumed
        return PageReader(
            priced,
            walk,
            self._syncer.call,
            etags=self._cached.etags if uses_etags else [],
            earlier_rows=self._earlier_rows,
            now_ms=self._now_ms,
            cache_seconds=self._cache_seconds,
        )

    async def _earlier_rows(self, page: int) -> list[Json]:
        return await asyncio.to_thread(self._store.staged_before, self._job, page)

    def _stage(self, reader: PageReader, rows: Sequence[Json]) -> None:
        # Only a 304 needs a page's rows back, and numbering them slows a large publication.
        batch = reader.walk.pages if reader.is_conditional else 0
        if self._projection:
            self._new_rows += self._projection.stage(self._job, rows, batch)
            return
        if self._overlap:
            self._overlap.observe(rows)
        changes = self._changes
        if changes:
            rows = changes.observe(rows)
        checkpoint = reader.walk.checkpoint()
        progress = None
        if checkpoint is not None:
            self._has_read_a_page = True
            progress = _Progress(
                signature=self._signature,
                began_ms=self._began_ms,
                checkpoint=checkpoint,
                mark=changes.mark if changes else None,
            )
        is_deleted = changes.is_deleted if changes else None
        self._new_rows += self._store.stage(
            self._job, rows, batch, is_deleted=is_deleted, progress=progress
        )
        self._has_progress |= progress is not None


def _shows_a_stale_position(error: FerruleError) -> bool:
    if isinstance(error, PageFailedError):
        if error.status == 200:
            return _ABOUT_A_CURSOR.search(error.message) is not None
        return error.status in _EXPIRED_CURSOR_STATUSES
    return error.code in _SPOILING_ERRORS and error.code != ErrorCode.STALE_FENCE


async def sync_dataset(
    host: HostRuntime, caller: Caller, plan: SyncPlan, on_page: OnPage | None = None
) -> SyncResult:
    """Read every page into a dataset of the caller's tenant. A failure leaves it as it was."""
    doc = authorize(host, caller, plan.endpoint).doc
    check_plan(plan)
    if doc.auth.consent:
        principal = replace(caller, connection=plan.connection).connection_for(doc)
    else:
        connections = Connections(host.database)
        principal = await asyncio.to_thread(connections.implicit, caller.tenant, doc.provider)
    return await DatasetSyncer(host, caller, principal, on_page).sync(plan)
