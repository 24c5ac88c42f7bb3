"""Cursors and reports. A token is random; what it stands for is kept here, and checked again."""

import hashlib
import secrets
from typing import Any, Final, Literal, TypeAlias

import msgspec
import sqlalchemy as sa

from ferrule.core import ErrorCode, FerruleError, Json, jsonvalue

from . import _gate
from ._coverage import DatasetPin, ReportProvenance
from ._tables import generations, pins
from .sql import Database

CURSOR_LIFE_MS: Final = 3_600_000

#: An empty `initial` page means that nothing matches. An empty `after_end` one does not.
PageState: TypeAlias = Literal["initial", "continued", "after_end"]

_PUBLISHED = sa.select(sa.func.count()).where(
    generations.c.id.in_(sa.bindparam("ids", expanding=True)), generations.c.state == "published"
)
_KEEP = pins.insert()
_sorted_json = msgspec.json.Encoder(decimal_format="number", order="deterministic").encode


class Pinned(msgspec.Struct, frozen=True, kw_only=True):
    """What a token stands for."""

    provenance: ReportProvenance
    #: Of the whole result. For a report, it is the report.
    summary: msgspec.Raw
    #: For a cursor: the query's fingerprint, how many rows have been given, and the last of them.
    query: str = ""
    offset: int = 0
    last: Any = None

    def datasets(self) -> list[DatasetPin]:
        return [*self.provenance.pins, *self.provenance.public.values()]


class Report(msgspec.Struct, frozen=True, rename="camel"):
    id: str
    result: Json
    provenance: ReportProvenance


read_pinned = msgspec.json.Decoder(Pinned).decode


def fingerprint(*query: object) -> str:
    try:
        return hashlib.sha256(_sorted_json(query)).hexdigest()
    except UnicodeError:
        raise FerruleError(
            ErrorCode.INVALID_QUERY, "the query has text that is not UTF-8"
        ) from None


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def keep(connection: sa.Connection, user: str, pinned: Pinned, expires_at_ms: int | None) -> str:
    """Gives the token: a cursor's, or with no expiry a report's."""
    wanted = {one.coverage.generation for one in pinned.datasets()}
    if connection.scalar(_PUBLISHED, {"ids": list(wanted)}) != len(wanted):
        raise FerruleError(
            ErrorCode.INVALID_CURSOR, "the data was pruned while it was read: ask again"
        )
    kind = "report" if expires_at_ms is None else "cursor"
    token = f"{kind[:3]}_{secrets.token_hex(16)}"
    row = {"digest": _digest(token), "kind": kind, "user_id": user, "state": "active"}
    text = msgspec.json.encode(pinned).decode()
    connection.execute(_KEEP, row | {"pin": text, "expires_at_ms": expires_at_ms})
    return token


def _find(connection: sa.Connection, user: str, kind: str, token: str) -> sa.Row[Any] | None:
    mine = (pins.c.digest == _digest(token)) & (pins.c.user_id == user) & (pins.c.kind == kind)
    return connection.execute(pins.select().where(mine)).first()


def open_cursor(
    connection: sa.Connection, user: str, token: str, query: str, now_ms: int
) -> Pinned:
    """Another user's is as one that does not exist."""
    row = _find(connection, user, "cursor", token)
    if row is None or row.expires_at_ms <= now_ms:
        raise FerruleError(ErrorCode.INVALID_CURSOR, "this cursor is unknown, or has expired")
    _gate.revalidate(connection, user, (pinned := read_pinned(row.pin)).datasets())
    if pinned.query != query:
        raise FerruleError(ErrorCode.INVALID_CURSOR, "this cursor belongs to another query")
    return pinned


def open_report(connection: sa.Connection, user: str, report_id: str) -> Report:
    if (row := _find(connection, user, "report", report_id)) is None:
        raise FerruleError(ErrorCode.UNKNOWN_ID, f"there is no report {report_id!r}")
    _gate.revalidate(connection, user, (pinned := read_pinned(row.pin)).datasets())
    return Report(report_id, jsonvalue.decode(bytes(pinned.summary), exact=True), pinned.provenance)


def turn_page(
    database: Database, user: str, cursor: str | None, at: Pinned, count: int, limit: int, last: Any
) -> tuple[str | None, PageState]:
    """After a page of `count` rows: the next cursor, and what kind of page it was."""
    state: PageState = "initial" if cursor is None else "continued" if count else "after_end"
    if count < limit and cursor is None:
        return None, state
    with database.writing() as connection:
        if count == limit:
            following = msgspec.structs.replace(at, offset=at.offset + count, last=last)
            return keep(connection, user, following, database.now_ms() + CURSOR_LIFE_MS), state
        done = pins.update().where(pins.c.digest == _digest(cursor or ""))
        connection.execute(done.values(state="exhausted"))
    return None, state
