"""One SQLite file, and its transactions."""

import contextlib
import functools
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypeAlias

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from ferrule.core import ErrorCode, FerruleError

from ._bulk import execute

#: Gives the milliseconds since the Unix epoch.
Clock: TypeAlias = Callable[[], int]

_BUSY_SECONDS = 10
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def moment(ms: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=ms)


def milliseconds(when: datetime) -> int:
    return (when - _EPOCH) // timedelta(milliseconds=1)


class Database:
    """`location` is a SQLite file, or its `sqlite:///` URL. Any failure is `STORE_FAILED`.

    A commit that is not `durable` may be lost with the power.
    """

    error: type[FerruleError] = FerruleError

    def __init__(
        self, location: str | Path, clock: Clock | None = None, *, durable: bool = True
    ) -> None:
        name = str(location).removeprefix("sqlite:///")
        if "://" in name or name in ("", ":memory:"):
            message = "the database must be a SQLite file: give its path, or sqlite:///PATH"
            raise self.error(ErrorCode.STORE_FAILED, message)
        self.file = file = Path(name).absolute()
        self.now_ms: Clock = clock or (lambda: time.time_ns() // 1_000_000)
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(file)),
            max_overflow=-1,
            connect_args={
                "timeout": _BUSY_SECONDS,
                "isolation_level": None,
                "cached_statements": 512,
            },
        )
        level = "FULL" if durable else "NORMAL"
        sa.event.listen(self._engine, "connect", lambda new, record: _configure(new, level))
        self._turn = threading.Lock()
        self._closing = contextlib.ExitStack()
        self._closing.callback(self._engine.dispose)
        weakref.finalize(self, self._closing.close)
        with self._reporting():
            file.parent.mkdir(parents=True, exist_ok=True)
            # Closing a file drops the locks that this process has on it, so never open one twice.
            with contextlib.suppress(FileExistsError):
                file.touch(mode=0o600, exist_ok=False)

    def __str__(self) -> str:
        return str(self.file)

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """All that is read through it is as of one moment."""
        with self.reading() as connection:
            execute(connection, "BEGIN")
            try:
                yield connection
            finally:
                connection.connection.rollback()

    @contextlib.contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._reporting(), self._engine.connect() as connection:
            yield connection

    @contextlib.contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction. It takes the write lock first, so what it reads stays true."""
        # SQLite has one writer at a time, so one connection serves, and threads queue fairly.
        with self._reporting(), self._turn:
            execute(connection := self._writer, "BEGIN IMMEDIATE")
            try:
                yield connection
                execute(connection, "COMMIT")
            except BaseException:
                connection.connection.rollback()
                raise

    @functools.cached_property
    def _writer(self) -> sa.Connection:
        return self._closing.enter_context(self._engine.connect())

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error, OSError, UnicodeError) as error:
            cause = getattr(error, "orig", error)
            raise self.error(ErrorCode.STORE_FAILED, f"{self}: {cause}") from None


def _configure(connection: Any, level: str) -> None:
    # SQLite does not wait for its turn to change the journal, as it does for other locks.
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.005)
    connection.execute(f"PRAGMA synchronous = {level}")
    connection.execute(f"PRAGMA fullfsync = {level == 'FULL'}")  # macOS's fsync stops at the cache
