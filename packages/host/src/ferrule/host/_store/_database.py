"""Opening the database, and bringing it up to date."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import sqlalchemy as sa

from ferrule.core import ErrorCode
from ferrule.engine import EngineError

from ._sqlite import SqliteFile
from .tables import REVISION, metadata

#: Gives the milliseconds since the Unix epoch.
Clock: TypeAlias = Callable[[], int]

_VERSION = sa.Table(
    "alembic_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True)
)


class Database(SqliteFile):
    """`location` is a SQLite file, or its `sqlite:///` URL."""

    def __init__(self, location: str | Path, clock: Clock | None = None) -> None:
        file = str(location).removeprefix("sqlite:///")
        if "://" in file or file in ("", ":memory:"):
            message = "the database must be a SQLite file: give its path, or sqlite:///PATH"
            raise EngineError(ErrorCode.STORE_FAILED, message)
        super().__init__(Path(file).absolute())
        self.now_ms: Clock = clock or (lambda: time.time_ns() // 1_000_000)
        with self.reading() as connection:
            is_current = _revision(connection) == REVISION
        if not is_current:
            with self.writing() as connection:
                self._migrate(connection)

    def _migrate(self, connection: sa.Connection) -> None:
        if (found := _revision(connection)) is None:
            for schema in (metadata, _VERSION.metadata):
                schema.create_all(connection, checkfirst=False)
            connection.execute(_VERSION.insert().values(version_num=REVISION))
        elif found > REVISION:
            message = f"{self.file} was written by a newer Ferrule (schema {found}): upgrade"
            raise EngineError(ErrorCode.STORE_FAILED, message)
        elif found < REVISION:
            upgrade(connection, REVISION)


def upgrade(connection: sa.Connection, revision: str) -> None:
    from alembic import command, config  # slow to import, and seldom needed

    settings = config.Config(attributes={"connection": connection})
    scripts = str(Path(__file__).with_name("migrations"))
    settings.set_main_option("script_location", scripts.replace("%", "%%"))
    command.upgrade(settings, revision)


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(_VERSION.name):
        return None
    return connection.scalar(_VERSION.select())
