"""The store's port: what a sync and a query need of whatever keeps datasets."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Final, Literal, Protocol

import msgspec

from ferrule.core import Json
from ferrule.core.health import Health

from ._coverage import DatasetCoverage, DatasetKind, DatasetPin
from ._fence import JobAuthority, PublicationFence
from ._pins import PageState, Report

MAX_PAGE_SIZE: Final = 1000


class _Part(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    pass


class DatasetSpec(_Part, frozen=True, kw_only=True):
    name: str
    kind: DatasetKind = "snapshot"
    #: What it is fetched from. A dataset keeps one, so that no sync overwrites another's data.
    source: str = ""
    #: The path to a row's identity. With none, which an append cannot have, it is its position.
    identity: str | None = "$.id"
    #: Other tables with a `generation` column, whose rows go when the generation does.
    projections: Sequence[str] = ()


class Job(_Part, frozen=True, kw_only=True):
    """One read that is being staged. The store has its own copy of the fence, and goes by that."""

    id: int
    spec: DatasetSpec
    fence: PublicationFence
    #: The published generation, if it is of the same grant, and the notes that it came with.
    previous: int | None
    notes: dict[str, Json]


class Query(_Part, frozen=True, kw_only=True):
    dataset: str
    #: Which of the user's connections, where several have a dataset of this name.
    connection: str | None = None
    where: dict[str, Json] = {}
    #: A field, with `-` before it for descending. Ties go by id, and rows without it come last.
    sort: str | None = None


class Summary(_Part, frozen=True, kw_only=True):
    scope: Literal["all_matching_rows"] = "all_matching_rows"
    rows: int


class Page(_Part, frozen=True, kw_only=True):
    rows: list[Json]
    summary: Summary
    next_cursor: str | None
    page_state: PageState
    pin: DatasetPin


class DatasetInfo(_Part, frozen=True, kw_only=True):
    """`stale` data is of an earlier grant, and nothing is told of it but its size on disk."""

    name: str
    user: str | None
    principal: str
    source: str
    state: Literal["ready", "empty", "stale", "authorization-required"]
    rows: int | None
    coverage: DatasetCoverage | None
    #: Of the latest sync, if it failed.
    failure: str | None
    generations: int
    bytes: int


class DatasetStore(Protocol):
    """Each method is one step, and is safe from any thread or process."""

    def begin(self, authority: JobAuthority, principal: str | None, spec: DatasetSpec) -> Job:
        """Fence a job as things now stand. A `SystemJob`, alone, has no `principal`."""

    def stage(self, job: Job, rows: Sequence[Json], batch: int = 0) -> int:
        """Add rows that no reader can see yet, and give how many were new."""

    def staged_before(self, job: Job, batch: int) -> list[Json]:
        """The rows that the previous snapshot staged as this `batch`."""

    def note_credential(self, job: Job, version: int) -> None:
        """The job has gone on with this newer credential, under the same grant."""

    def publish(
        self,
        job: Job,
        *,
        covers_from: datetime | None = None,
        upstream_effective_at: datetime | None = None,
        notes: dict[str, Json] | None = None,
    ) -> DatasetCoverage:
        """Make all that was staged visible at once, or raise `STALE_FENCE` and change nothing."""

    def fail(self, job: Job, reason: str) -> None:
        """Drop what was staged, and record why. That too raises `STALE_FENCE`."""

    def abandon(self, job: Job) -> None:
        """Drop what was staged, and record nothing."""

    def query(self, user: str, query: Query, limit: int = 100, cursor: str | None = None) -> Page:
        """One page. A cursor keeps to the generation that its first page was of."""

    def exporting(
        self, user: str, query: Query
    ) -> AbstractContextManager[Callable[[], Iterator[list[bytes]]]]:
        """A function that gives every matching row's JSON, the same each time, in batches.

        The grant is checked before each batch.
        """

    def report(self, user: str, report_id: str) -> Report: ...

    def datasets(self, user: str | None) -> Sequence[DatasetInfo]:
        """A user's own and the public ones or, for the operator's None, everyone's."""

    def health(self, *, deep: bool = False) -> Sequence[Health]:
        """Each dataset's families of reads. What a `deep` check finds stays until `repair`."""

    def repair(self) -> int:
        """Rebuild each index that needs it, while other reads go on. Gives how many."""

    def prune(self) -> int:
        """Delete the generations that are neither served nor pinned, and give how many."""
