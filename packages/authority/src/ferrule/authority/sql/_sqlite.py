"""The back end on one SQLite file."""

import contextlib
import functools
import math
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

import sqlalchemy as sa

from ._bulk import execute

_BUSY_SECONDS = 10


class Sqlite:
    Error = sqlite3.Error
    turn_seconds = -1  # SQLite's own timeout ends every turn

    def __init__(self, file: Path, level: str = "FULL") -> None:
        self.file = file
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(file)),
            max_overflow=-1,
            creator=functools.partial(_connect, file, level),
        )
        self._closing = contextlib.ExitStack()

    def __str__(self) -> str:
        return str(self.file)

    def open(self) -> contextlib.ExitStack:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        # Closing a file drops the locks that this process has on it, so never open one twice.
        with contextlib.suppress(FileExistsError):
            self.file.touch(mode=0o600, exist_ok=False)
        self._closing.callback(self._engine.dispose)
        return self._closing

    def annex(self, name: str) -> "Sqlite":
        return Sqlite(self.file.with_name(f"{self.file.name}-{name}"), "NORMAL")

    def now_ms(self) -> int:
        return time.time_ns() // 1_000_000

    def steady_seconds(self) -> float:
        return math.inf

    def may_pass(self, cause: object) -> bool:
        return isinstance(cause, sqlite3.OperationalError)

    def connect(self) -> sa.Connection:
        return self._engine.connect()

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        with self.connect() as connection:
            execute(connection, "BEGIN")
            try:
                yield connection
            finally:
                connection.connection.rollback()

    @contextlib.contextmanager
    def writing(self, brief: bool) -> Iterator[sa.Connection]:
        execute(connection := self._writer, "BEGIN IMMEDIATE")
        try:
            yield connection
            execute(connection, "COMMIT")
        except BaseException:
            connection.connection.rollback()
            raise

    @functools.cached_property
    def _writer(self) -> sa.Connection:
        connection = self._closing.enter_context(self.connect())
        execute(connection, "PRAGMA cache_size = -32768")  # KiB: a page of a sync must not spill
        return connection


def _connect(file: Path, level: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        file,
        timeout=_BUSY_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        cached_statements=512,
    )
    try:
        _configure(connection, level)
    except BaseException:
        connection.close()
        raise
    return connection


def _configure(connection: sqlite3.Connection, level: str) -> None:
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
