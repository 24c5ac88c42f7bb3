"""One owner's tables, and their migrations."""

from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ferrule.core import ErrorCode

from ._database import Database
from ._planning import state_sizes

#: It compares and sorts by code point on both back ends, whatever the database's locale.
TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def texts(*names: str, key: bool = False) -> list[sa.Column[str]]:
    """Columns that cannot be null, unless a name ends in `?`."""
    return [sa.Column(n.rstrip("?"), TEXT, nullable=n[-1] == "?", primary_key=key) for n in names]


def integers(*names: str, key: bool = False) -> list[sa.Column[int]]:
    """As `texts`."""
    options: dict[str, Any] = {"primary_key": key, "autoincrement": False}
    return [
        sa.Column(n.rstrip("?"), sa.BigInteger, nullable=n[-1] == "?", **options) for n in names
    ]


class Schema:
    """A new store gets `metadata` as it is. An older one goes through `migrations`."""

    def __init__(
        self, version_table: str, metadata: sa.MetaData, revision: str, migrations: Path
    ) -> None:
        self.metadata = metadata
        self.revision = revision
        self._migrations = migrations
        column = sa.Column("version_num", sa.String(32), primary_key=True)
        self.version = sa.Table(version_table, sa.MetaData(), column)

    def found(self, connection: sa.Connection) -> str | None:
        if not sa.inspect(connection).has_table(self.version.name):
            return None
        return connection.scalar(self.version.select())

    def ensure(self, database: Database) -> None:
        with database.reading() as connection:
            if self.found(connection) == self.revision:
                return
        with database.writing() as connection:
            if (found := self.found(connection)) is None:
                for tables in (self.metadata, self.version.metadata):
                    tables.create_all(connection, checkfirst=False)
                connection.execute(self.version.insert().values(version_num=self.revision))
            elif found > self.revision:
                message = f"{database} was written by a newer Ferrule (schema {found}): upgrade"
                raise database.error(ErrorCode.STORE_FAILED, message)
            elif found < self.revision:
                self.upgrade(connection, self.revision)
            state_sizes(connection, self.metadata)

    def upgrade(self, connection: sa.Connection, revision: str) -> None:
        from alembic import command, config  # slow to import, and seldom needed

        attributes = {"connection": connection, "version_table": self.version.name}
        settings = config.Config(attributes=attributes)
        folders = {
            "script_location": Path(__file__).with_name("_alembic"),
            "version_locations": self._migrations,
        }
        for option, value in {**folders, "path_separator": "newline"}.items():
            settings.set_main_option(option, str(value).replace("%", "%%"))
        command.upgrade(settings, revision)
