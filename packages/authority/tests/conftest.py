import time

import pytest

from ferrule.authority import Consents, Database, Datasets, DatasetSpec, Grants, Query, UserJob


class World:
    """A store, with steps that are each one transaction. `shift_ms` moves its clock."""

    def __init__(self, location):
        self.location, self.shift_ms = location, 0
        self.database = Database(location, lambda: time.time_ns() // 10**6 + self.shift_ms)
        self.store = Datasets(self.database)

    def grants(self, step, *args, **more):
        with self.database.writing() as connection:
            return getattr(Grants(connection), step)(*args, **more)

    def consents(self, step, *args, **more):
        with self.database.writing() as connection:
            return getattr(Consents(connection, self.database.now_ms()), step)(*args, **more)

    def sql(self, statement):
        with self.database.writing() as connection:
            connection.exec_driver_sql(statement)

    def grant(self, user="ann", account="1", scopes=("read",), provider="acme", **more):
        return self.grants("grant", user, provider, account, scopes, **more)

    def begin(self, principal, name="things", **spec):
        return self.store.begin(
            UserJob(principal.user), principal.id, DatasetSpec(name=name, **spec)
        )

    def sync(self, principal, rows, name="things", covers_from=None, **spec):
        """A number stands for a row with that id."""
        job = self.begin(principal, name, **spec)
        self.store.stage(job, [{"id": row} if type(row) is int else row for row in rows])
        return self.store.publish(job, covers_from=covers_from)

    def page(self, user="ann", limit=100, cursor=None, dataset="things", **query):
        return self.store.query(user, Query(dataset=dataset, **query), limit, cursor)

    def ids(self, user="ann", **query):
        return [row["id"] for row in self.page(user, **query).rows]


@pytest.fixture
def make_world():
    return World


@pytest.fixture
def world(request, tmp_path):
    """On SQLite, unless the test uses the `db` fixture."""
    on_both = "db" in request.fixturenames
    return World(request.getfixturevalue("db") if on_both else tmp_path / "state.db")
