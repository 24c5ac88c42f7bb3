"""A SQLite file or a PostgreSQL database, and its transactions."""

import contextlib
import copy
import hashlib
import re
import threading
import weakref
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from ferrule.core import ErrorCode, FerruleError

from ._bulk import execute
from ._sqlite import Sqlite

if TYPE_CHECKING:
    from ._postgres import Postgres

#: Gives the milliseconds since the Unix epoch.
Clock: TypeAlias = Callable[[], int]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_POSTGRES = re.compile(r"\s*postgres(?:ql)?(?:\+\w+)?://(.*?)\s*", re.IGNORECASE | re.DOTALL)
# What was meant for a server must not become a file's name, with a password in it.
_NO_PATH = re.compile(r"://|^postgres(ql)?:|(^| )(dbname|host|password)=|^(:memory:)?$")
_WHICH = (
    "SELECT system_identifier, oid FROM pg_control_system(), pg_database"
    " WHERE datname = current_database()"
)


def moment(ms: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=ms)


def milliseconds(when: datetime) -> int:
    return (when - _EPOCH) // timedelta(milliseconds=1)


def _back_end(location: str) -> "Sqlite | Postgres":
    if url := _POSTGRES.fullmatch(location):
        try:
            from ._postgres import Postgres
        except ModuleNotFoundError:
            raise ValueError("PostgreSQL needs an extra: pip install 'ferrule[postgres]'") from None
        return Postgres(f"postgresql://{url[1]}")
    if _NO_PATH.search(name := location.removeprefix("sqlite:///")):
        raise ValueError("give the database as a SQLite file's path, or postgresql://HOST/NAME")
    return Sqlite(Path(name).absolute())


class Database:
    """`location` is a SQLite file, its `sqlite:///` URL, or a `postgresql://` URL.

    Any failure is `STORE_FAILED`. No message, and no `str()` of this, has a password in it.
    On PostgreSQL `now_ms` is the server's clock, so that all machines agree on it.
    """

    error: type[FerruleError] = FerruleError
    _owner: "Database"  # of an annex, which keeps it open

    def __init__(self, location: str | Path, clock: Clock | None = None) -> None:
        try:
            back_end = _back_end(str(location))
        except ValueError as error:
            raise self.error(ErrorCode.STORE_FAILED, str(error)) from None
        self.now_ms: Clock = clock or back_end.now_ms
        self._open(back_end)

    def _open(self, back_end: "Sqlite | Postgres") -> None:
        self._back_end = back_end
        #: None on PostgreSQL.
        self.file: Path | None = back_end.file
        self._turn = threading.Lock()
        with self._reporting():
            weakref.finalize(self, back_end.open().close)

    def annex(self, name: str) -> "Database":
        """A place for tables whose writers wait only for each other.

        Its last commits may be lost with the power. On SQLite it is a second file.
        """
        annex = copy.copy(self)
        annex._owner = self
        annex._open(self._back_end.annex(name))
        return annex

    def __str__(self) -> str:
        return str(self._back_end)

    def identity(self) -> str:
        """The same by any URL, and at a replica. A restored dump has another."""
        with self.reading() as connection:
            if self.file is None:
                marks = tuple(execute(connection, _WHICH)[0])
            else:
                marks = (str(self.file.resolve()), self.file.stat().st_ino)
        return hashlib.sha256(ascii(marks).encode()).hexdigest()[:12]

    @property
    def steady_seconds(self) -> float:
        """How long ago this process last found the server out of reach."""
        return self._back_end.steady_seconds()

    def may_pass(self, error: BaseException) -> bool:
        """Whether the database itself failed, rather than refusing what it was given."""
        cause = getattr(error.__context__, "orig", error.__context__)
        return self._back_end.may_pass(cause) or isinstance(cause, OSError)

    @contextlib.contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Each statement sees what is committed when it begins."""
        with self._reporting(), self._back_end.connect() as connection:
            yield connection

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """All that is read through it is as of one moment. `yield_per` streams a large result."""
        with self._reporting(), self._back_end.snapshot() as connection:
            yield connection

    @contextlib.contextmanager
    def writing(self, *, brief: bool = False) -> Iterator[sa.Connection]:
        """One transaction. It takes the write lock first, so what it reads stays true.

        If the commit fails with an error that `may_pass`, it may still have been made. A `brief`
        one gives up within seconds, even on a server that says it is still at work.
        """
        with self._reporting():
            # There is one writer at a time anyway, and this way threads queue fairly.
            if not self._turn.acquire(timeout=self._back_end.turn_seconds):
                raise TimeoutError("another write is taking too long")
            try:
                with self._back_end.writing(brief) as connection:
                    yield connection
            finally:
                self._turn.release()

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        failures = (SQLAlchemyError, OSError, UnicodeError, self._back_end.Error)
        try:
            yield
        except failures as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]  # the rest quotes rows
            raise self.error(ErrorCode.STORE_FAILED, f"{self}: {cause}") from None
