"""One transaction on the ledger: read what its moves need, decide in memory, and write once."""

from collections.abc import Collection, Sequence
from operator import add, sub
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
import sqlalchemy as sa

from ferrule.core import ErrorCode, FerruleError, Money

from .._store import tables
from .._tariff import Bill
from ._rows import Period, RunRow, spans

_T = TypeVar("_T")

_runs, _balances, _FIGURES = tables.runs, tables.balances, tables.FIGURES
_FIELDS = RunRow.__struct_fields__
_FIXED = {"id", "tenant", "key", "endpoint", "terms", "day", "admitted_at_ms", "request"}
_CHANGING = [name for name in _FIELDS if name not in _FIXED]
_NOTHING = (0,) * len(_FIGURES)

RUNS = sa.select(*(_runs.c[name] for name in _FIELDS))


def run_row(row: Sequence[Any]) -> RunRow:
    return RunRow(**dict(zip(_FIELDS, row, strict=True)))


def _among(column: sa.Column[Any]) -> sa.ColumnElement[bool]:
    return column.in_(sa.bindparam(column.name, expanding=True))


def _adding(table: sa.Table) -> sa.TextClause:
    """Adds to a row's figures, or makes the row. SQLite and PostgreSQL spell this alike."""
    names, key = table.c.keys(), table.primary_key.columns.keys()
    sums = ", ".join(f"{n} = {table.name}.{n} + excluded.{n}" for n in names if n not in key)
    return sa.text(
        f"INSERT INTO {table.name} ({', '.join(names)}) VALUES (:{', :'.join(names)}) "
        f"ON CONFLICT ({', '.join(key)}) DO UPDATE SET {sums}"
    )


_BY_ID, _BY_TICKET = RUNS.where(_among(_runs.c.id)), RUNS.where(_among(_runs.c.ticket))
_TENANTS = sa.select(*tables.tenants.c["name", "budget", "period", "revision"]).where(
    _among(tables.tenants.c.name)
)
_BALANCES = _balances.select().where(*map(_among, _balances.primary_key))
_INSERT_RUNS, _INSERT_ENTRIES = _runs.insert(), tables.entries.insert()
_UPDATE_RUNS = _runs.update().where(_runs.c.id == sa.bindparam("run_id"))
_ADD_BALANCES, _ADD_SPENDING = _adding(_balances), _adding(tables.spending)


class Account(NamedTuple):
    budget: int | None = None
    period: Period = "total"
    revision: int = 0


class Move(msgspec.Struct, Generic[_T]):
    """One change to the ledger. If it raises a `FerruleError`, it must have changed nothing.

    What it needs is read ahead: the run `run_id` that it changes, or what bears on a `new` one.
    """

    def apply(self, books: "Books") -> _T:
        raise NotImplementedError


class Books:
    def __init__(self, connection: sa.Connection, now_ms: int, moves: Sequence[Move[Any]]) -> None:
        self.connection = connection
        self.now_ms = now_ms
        new = [move.new for move in moves if hasattr(move, "new")]
        ids = [move.run_id for move in moves if hasattr(move, "run_id")]
        self.runs = {row.id: row for row in map(run_row, self._read(_BY_ID, id=ids))}
        known = self._read(_BY_TICKET, ticket=[row.ticket for row in new if row.ticket])
        self._tickets = {row.ticket: row for row in map(run_row, known)}
        self._accounts: dict[str, Account] = {}
        #: Held and spent together, as stored, by tenant, key and span.
        self._stored: dict[tuple[str, str, str], int] = {}
        self._read_accounts(new)
        self._added: dict[str, RunRow] = {}
        self._changed: dict[str, RunRow] = {}
        self._entries: list[dict[str, Any]] = []
        #: What this transaction adds to the figures, by tenant, day, key and endpoint.
        self._deltas: dict[tuple[str, str, str, str], tuple[int, ...]] = {}
        self._moved: dict[tuple[str, str, str], int] = {}

    def _read(self, query: sa.Executable, **lists: Collection[object]) -> Sequence[Any]:
        if not all(lists.values()):
            return ()
        return self.connection.execute(query, {n: list(v) for n, v in lists.items()}).all()

    def _read_accounts(self, rows: Sequence[RunRow]) -> None:
        names = {row.tenant for row in rows}
        self._accounts |= dict.fromkeys(names, Account())
        self._accounts |= {n: Account(*rest) for n, *rest in self._read(_TENANTS, name=names)}
        wanted = {place for row in rows for place in self._places(row)} - self._stored.keys()
        self._stored |= dict.fromkeys(wanted, 0)
        tenants, keys, periods = ({place[n] for place in wanted} for n in range(3))
        for row in self._read(_BALANCES, tenant=tenants, key=keys, span=periods):
            self._stored[row.tenant, row.key, row.span] = row.held + row.spent

    def _places(self, row: RunRow) -> tuple[tuple[str, str, str], tuple[str, str, str]]:
        span = spans(row.day)[self._accounts[row.tenant].period]
        return (row.tenant, "", span), (row.tenant, row.key, span)

    def account(self, row: RunRow) -> Account:
        if row.tenant not in self._accounts or self._places(row)[1] not in self._stored:
            self._read_accounts([row])
        return self._accounts[row.tenant]

    def holder_of(self, ticket: bytes | None) -> RunRow | None:
        found = self._tickets.get(ticket) if ticket else None
        found = found and self.runs.get(found.id, found)
        return found if found and found.ticket == ticket else None

    def refusal(self, row: RunRow, more: int, cap: int | None) -> FerruleError | None:
        """Why the run's tenant or key cannot hold `more`, if so. What is free always fits."""
        account = self.account(row)
        for place, limit in zip(self._places(row), (account.budget, cap), strict=True):
            used = self._stored[place] + self._moved.get(place, 0)
            if limit is not None and more > 0 and used + more > limit:
                whose = "this key's cap" if place[1] else f"the budget of {row.tenant}"
                per = f" a {account.period}" * (account.period != "total")
                message = (
                    f"{row.endpoint} needs {Money(value=more)}, and {whose} has "
                    f"{Money(value=max(limit - used, 0))} left of {Money(value=limit)}{per}"
                )
                return FerruleError(ErrorCode.BUDGET_EXCEEDED, message)
        return None

    def put(
        self, row: RunRow, kind: str, bill: Bill | None = None, note: str | None = None
    ) -> None:
        """Store a run, with an entry for how its figures have changed."""
        before = self.runs.get(row.id)
        self.store(row)
        delta = tuple(map(sub, row.figures(), before.figures())) if before else row.figures()
        entry: dict[str, Any] = dict(zip(_FIGURES, delta, strict=True))
        entry.update(run_id=row.id, kind=kind, at_ms=self.now_ms, note=note)
        entry.update(basis=bill and bill.basis, gap=bill and bill.gap)
        self._entries.append(entry)
        group = (row.tenant, row.day, row.key, row.endpoint)
        self._deltas[group] = tuple(map(add, self._deltas.get(group, _NOTHING), delta))
        if row.tenant in self._accounts or self.account(row):
            for place in set(self._places(row)):
                self._moved[place] = self._moved.get(place, 0) + delta[0] + delta[2]

    def store(self, row: RunRow) -> None:
        """For a change that moves no money."""
        is_new = row.id not in self.runs or row.id in self._added
        (self._added if is_new else self._changed)[row.id] = self.runs[row.id] = row
        if row.ticket:
            self._tickets[row.ticket] = row

    def write(self) -> None:
        sums: dict[tuple[str, str, str], tuple[int, int]] = {}
        for (tenant, day, key, _), (held, _, spent, *_) in self._deltas.items():
            for place in {(tenant, k, span) for k in ("", key) for span in spans(day).values()}:
                so_far = sums.get(place, (0, 0))
                sums[place] = (so_far[0] + held, so_far[1] + spent)
        changes = [
            {name: getattr(row, name) for name in _CHANGING} | {"run_id": row.id}
            for row in self._changed.values()
        ]
        # Updates come first, since one may give up a ticket that a new run takes.
        writes: list[tuple[sa.Executable, list[dict[str, Any]]]] = [
            (_UPDATE_RUNS, changes),
            (_INSERT_RUNS, list(map(msgspec.structs.asdict, self._added.values()))),
            (_INSERT_ENTRIES, self._entries),
            (_ADD_BALANCES, _named(_balances, sums)),
            (_ADD_SPENDING, _named(tables.spending, self._deltas)),
        ]
        for statement, rows in writes:
            if rows:
                self.connection.execute(statement, rows)


def _named(table: sa.Table, rows: dict[Any, Any]) -> list[dict[str, Any]]:
    names = table.c.keys()
    return [dict(zip(names, (*key, *sums), strict=True)) for key, sums in rows.items()]


def post(connection: sa.Connection, now_ms: int, moves: Sequence[Move[Any]]) -> list[Any]:
    """Apply moves in order. Each gives its result, or the `FerruleError` that refused it."""
    books, results = Books(connection, now_ms, moves), []
    for move in moves:
        try:
            results.append(move.apply(books))
        except FerruleError as refusal:
            results.append(refusal)
    books.write()
    return results
