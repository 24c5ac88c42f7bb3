"""What runs gave back, kept for a while and apart from the ledger."""

import functools
import logging
from collections.abc import Mapping

import sqlalchemy as sa

from ferrule.core import FerruleError

from ._database import Database
from ._sqlite import SqliteFile

_LOG = logging.getLogger("ferrule.host")

_payloads = sa.Table(
    "payloads",
    sa.MetaData(),
    # The bytes written up to the end of this row, so that the cap needs no sum.
    sa.Column("through", sa.Integer, primary_key=True),
    sa.Column("run_id", sa.Text, nullable=False, index=True),
    sa.Column("stored_at_ms", sa.BigInteger, nullable=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
)
_TOP = sa.select(sa.func.max(_payloads.c.through))
_INSERT = _payloads.insert()
_EVICT = _payloads.delete().where(_payloads.c.through <= sa.bindparam("floor"))


class Payloads:
    """The oldest go first, once they pass `keep_ms` in age or `max_bytes` in all."""

    def __init__(self, database: Database, keep_ms: int, max_bytes: int) -> None:
        self._database = database
        self._keep_ms = keep_ms
        self._max_bytes = max_bytes

    @functools.cached_property
    def _file(self) -> SqliteFile:
        ledger = self._database.file
        file = SqliteFile(ledger.with_name(f"{ledger.name}-payloads"), durable=False)
        with file.writing() as connection:
            _payloads.create(connection, checkfirst=True)
        return file

    def keep(self, by_run: Mapping[str, bytes]) -> None:
        """It never raises: a lost payload must not hold up a settlement."""
        if not self._keep_ms:
            return
        now, rows = self._database.now_ms(), []
        try:
            with self._file.writing() as connection:
                through = connection.scalar(_TOP) or 0
                for run_id, content in by_run.items():
                    if len(content) <= self._max_bytes:
                        through += len(content)
                        row = {"run_id": run_id, "stored_at_ms": now, "content": content}
                        rows.append(row | {"through": through})
                if rows:
                    connection.execute(_INSERT, rows)
                if through > self._max_bytes:
                    connection.execute(_EVICT, {"floor": through - self._max_bytes})
        except FerruleError as error:
            _LOG.warning("results cannot be kept for reading again: %s", error)

    def find(self, run_id: str) -> bytes | None:
        wanted = sa.select(_payloads.c.content).where(_payloads.c.run_id == run_id, self._fresh())
        with self._file.reading() as connection:
            found = connection.scalar(wanted.order_by(_payloads.c.through.desc()).limit(1))
        return None if found is None else bytes(found)

    def expire(self) -> None:
        first_fresh = sa.select(_payloads.c.through).where(self._fresh()).order_by("through")
        with self._file.writing() as connection:
            first = connection.scalar(first_fresh.limit(1))
            connection.execute(_EVICT, {"floor": first - 1 if first else connection.scalar(_TOP)})

    def _fresh(self) -> sa.ColumnElement[bool]:
        return _payloads.c.stored_at_ms > self._database.now_ms() - self._keep_ms
