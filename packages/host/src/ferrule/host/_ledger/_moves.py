"""Every way in which a run can change."""

from typing import Any, Final, Literal

import sqlalchemy as sa
from msgspec.structs import replace

from ferrule.core import ErrorCode, FerruleError

from .._store import tables
from .._tariff import Bill
from ._books import Books, Move
from ._rows import ENDED, UNDER_WAY, RunRow, no_such_run

ASSUME_AFTER_MS: Final = 24 * 3_600_000

_jobs = tables.jobs


def _billed(row: RunRow, bill: Bill, books: Books, **changes: Any) -> RunRow:
    figures = {"amount": bill.amount, "markup": bill.markup, "vendor_cost": bill.vendor_cost}
    return replace(row, changed_at_ms=books.now_ms, **figures, **changes)


def _drop_job(books: Books, row: RunRow) -> None:
    if row.state != "HELD":
        books.connection.execute(_jobs.delete().where(_jobs.c.run_id == row.id))


def _has_cost(books: Books, row: RunRow) -> bool:
    of = tables.spending.c
    paid = sa.exists().where(of.tenant == row.tenant, of.endpoint == row.endpoint, of.spent > 0)
    return bool(books.connection.scalar(sa.select(paid)))


class Admit(Move[RunRow]):
    """Add a run, unless another has its ticket: then that one is the result.

    `unpriced` is why it has no amount. `forced` is for usage that cannot be refused.
    `covered` is how much of its amount another run already holds.
    """

    new: RunRow
    revision: int | None = None
    cap: int | None = None
    unpriced: FerruleError | None = None
    forced: bool = False
    covered: int = 0
    bill: Bill | None = None

    def apply(self, books: Books) -> RunRow:
        row, account = self.new, books.account(self.new)
        if self.revision not in (None, account.revision):
            raise FerruleError(ErrorCode.UNAVAILABLE, "the tenant has just changed: try again")
        if earlier := books.holder_of(row.ticket):
            return earlier
        if self.unpriced and not self.forced and (account.budget, self.cap) != (None, None):
            raise self.unpriced
        needed = row.amount + row.reserved - self.covered
        refusal = books.refusal(row, needed or 1, self.cap)
        # What is free always fits, unless it has turned out not to be.
        if refusal and (needed or (row.state == "HELD" and _has_cost(books, row))):
            if not self.forced:
                raise refusal
            row = replace(row, flags=row.flagged("over-budget"))
        books.put(row, "charge" if row.state == "SETTLED" else "hold", self.bill)
        return row

    def undo(self, result: RunRow) -> Move[None] | None:
        is_new_hold = result.id == self.new.id and result.state == "HELD"
        return _Withdraw(result.id) if is_new_hold else None


class _Withdraw(Move[None]):
    """Free a hold, if it was stored, whose caller was refused and whose request was never sent."""

    run_id: str

    def apply(self, books: Books) -> None:
        if self.run_id in books.runs:
            error = FerruleError(ErrorCode.STORE_FAILED, "the database failed, so nothing was sent")
            End(self.run_id, "FREED", Bill(), error=error, frees_ticket=True).apply(books)


class Grow(Move[RunRow]):
    """Raise a hold to `bill`. It never falls."""

    run_id: str
    bill: Bill
    forced: bool = False

    def apply(self, books: Books) -> RunRow:
        row, keys = books.runs[self.run_id], tables.keys
        if row.state not in UNDER_WAY or (more := self.bill.amount - row.amount) <= 0:
            return row
        cap = books.connection.scalar(sa.select(keys.c.cap).where(keys.c.id == row.key))
        if (refusal := books.refusal(row, more, cap)) and not self.forced:
            raise refusal
        row = _billed(row, self.bill, books, flags=row.flagged(*["over-budget"] * bool(refusal)))
        books.put(row, "top-up")
        return row


class End(Move[RunRow]):
    """Say how a run ended. A run settles once; a real figure still replaces an assumed one.

    With no `bill`, the hold stands as the amount. `frees_ticket` lets its request be made again.
    """

    run_id: str
    state: Literal["SETTLED", "UNRESOLVED", "FREED"]
    bill: Bill | None = None
    flags: tuple[str, ...] = ()
    usage: str | None = None
    http_status: int | None = None
    error: FerruleError | None = None
    frees_ticket: bool = False
    payload: bytes | None = None

    def apply(self, books: Books) -> RunRow:
        before = books.runs[self.run_id]
        is_late = before.has("assumed") and self.state != "UNRESOLVED"
        if before.state in ENDED and not is_late:
            return before
        if before.state == self.state == "UNRESOLVED" and self.usage in (
            None,
            before.usage,
        ):  # no news
            books.store(row := replace(before, owner=None))
            return row
        bill = self.bill or before.bill
        is_over = bill.amount > before.amount and before.state != "ACCRUING"
        flags = (*self.flags, *["over-hold"] * (is_over and not before.has("unbounded")))
        row = _billed(
            before,
            bill,
            books,
            state=self.state,
            flags=before.flagged(*flags, without="assumed"),
            reserved=0,
            owner=None,
            wanted=None,
            usage=self.usage,
            http_status=self.http_status,
            error_code=self.error and self.error.code.value,
            error=self.error and self.error.message[:2000].encode(errors="replace").decode(),
            ticket=None if self.frees_ticket else before.ticket,
        )
        if self.state != "UNRESOLVED" or self.usage:  # the vendor has nothing more to tell
            _drop_job(books, before)
        kind = {"SETTLED": "charge", "UNRESOLVED": "unresolved", "FREED": "free"}[self.state]
        books.put(row, "correction" if is_late else kind, bill)
        return row


class Correct(Move[RunRow]):
    """The operator's figure for a run that is unresolved or settled. None keeps its amount."""

    run_id: str
    amount: int | None
    note: str | None = None

    def apply(self, books: Books) -> RunRow:
        if (before := books.runs.get(self.run_id)) is None:
            raise no_such_run(self.run_id)
        if before.state in UNDER_WAY:
            message = f"{before.id} is still under way, so it has no figure to correct"
            raise FerruleError(ErrorCode.INVALID_INPUT, message)
        amount = before.amount if self.amount is None else self.amount
        # The figure divides as the one that it replaces did.
        shares = (before.markup, before.vendor_cost) if before.amount else (0, amount)
        whole = before.amount or amount or 1
        markup, vendor_cost = ((2 * amount * part + whole) // (2 * whole) for part in shares)
        flags = before.flagged("corrected", without="assumed")
        bill = Bill(amount, markup, vendor_cost)
        row = _billed(before, bill, books, state="SETTLED", flags=flags, owner=None)
        _drop_job(books, before)
        books.put(row, "correction", note=self.note)
        return row


class Assume(Move[None]):
    """Settle at its hold a run that has been unresolved for a day."""

    run_id: str

    def apply(self, books: Books) -> None:
        row = books.runs[self.run_id]
        if row.state == "UNRESOLVED" and row.changed_at_ms <= books.now_ms - ASSUME_AFTER_MS:
            _drop_job(books, row)
            flags, now = row.flagged("assumed"), books.now_ms
            ended = replace(row, state="SETTLED", flags=flags, owner=None, changed_at_ms=now)
            books.put(ended, "charge")


def _is_orphan(books: Books, row: RunRow) -> bool:
    leases = tables.leases.c
    live = sa.exists().where(leases.owner == row.owner, leases.expires_at_ms > books.now_ms)
    return not books.connection.scalar(sa.select(live))


class Orphan(Move[None]):
    """A request was perhaps on its way when its process ended."""

    run_id: str

    def apply(self, books: Books) -> None:
        row = books.runs[self.run_id]
        if row.state == "HELD" and _is_orphan(books, row):
            message = "the process that was making this call ended, so its outcome is unknown"
            End(row.id, "UNRESOLVED", error=FerruleError(ErrorCode.RUN_LOST, message)).apply(books)


class KeepJob(Move[bool]):
    """Store a job's state. False if another process has taken the run."""

    run_id: str
    owner: str
    job: bytes
    signal: str | None

    def apply(self, books: Books) -> bool:
        row = books.runs[self.run_id]
        # A process that was only slow may have been taken for dead.
        if row.state in ENDED or (row.owner != self.owner and row.state != "UNRESOLVED"):
            return False
        _drop_job(books, row)
        stored = {"run_id": row.id, "job": self.job, "signal": self.signal}
        books.connection.execute(_jobs.insert(), stored)
        running = replace(row, state="RUNNING", owner=self.owner, error_code=None, error=None)
        if row.state == "UNRESOLVED":
            books.put(running, "resume")
        else:
            books.store(running)
        return True


class Adopt(Move[tuple[RunRow, bytes] | None]):
    """Take over a stored job that no live process has."""

    run_id: str
    owner: str

    def apply(self, books: Books) -> tuple[RunRow, bytes] | None:
        row = books.runs[self.run_id]
        job = books.connection.scalar(sa.select(_jobs.c.job).where(_jobs.c.run_id == row.id))
        if job is None or row.state in ENDED or not _is_orphan(books, row):
            return None
        books.store(row := replace(row, owner=self.owner))
        return row, job

    def undo(self, result: tuple[RunRow, bytes] | None) -> Move[None] | None:
        return _Disown(self.run_id, self.owner) if result else None


class _Disown(Move[None]):
    """Give up a job that was perhaps taken. Under a live lease no one else would attend to it."""

    run_id: str
    owner: str

    def apply(self, books: Books) -> None:
        if (row := books.runs[self.run_id]).owner == self.owner:
            books.store(replace(row, owner=None))


class Want(Move[None]):
    """Ask whoever carries a run to poll or stop it. None says that the poll is being made."""

    run_id: str
    wanted: Literal["poll", "stop"] | None

    def apply(self, books: Books) -> None:
        row = books.runs[self.run_id]
        if row.state in UNDER_WAY and row.wanted != "stop":
            books.store(replace(row, wanted=self.wanted))


class KeepTerms(Move[None]):
    id: str
    content: bytes

    def apply(self, books: Books) -> None:
        if not books.connection.scalar(sa.select(sa.exists().where(tables.terms.c.id == self.id))):
            books.connection.execute(
                tables.terms.insert(), {"id": self.id, "content": self.content}
            )
