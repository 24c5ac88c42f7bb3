"""A ledger that is moved, deleted, replaced, migrated or made unwritable under a real server."""

import asyncio
import json
import re
import resource
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from postgres import Postgres, find_programs

from ferrule import host
from ferrule.core import FerruleError, RunInput

STALLED = {"stall": True}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc and prlimit")


@pytest.fixture
def start(site, spawn, reach):
    def serve():
        process, said = spawn("serve", "--port", 0, *site.options, until="Listening")
        return process, reach(said.split()[-1])

    return serve


@pytest.fixture
def command(spawn, site):
    """Runs a command in a process of its own, so that this one never has the store open."""

    def run(*args):
        process, _ = spawn(*args, *site.store, until="")
        output, errors = process.communicate()
        assert process.returncode == 0, errors
        return output.strip()

    return run


async def health(api):
    return (await api("GET", "/healthz", ""))[0]


async def until_health_is(status, api):
    async with asyncio.timeout(30):
        while await health(api) != status:  # noqa: ASYNC110 - the server is another process
            await asyncio.sleep(0.1)


async def statuses(api, key):
    """Of a paid call, a read and the health check."""
    return [(await api.run(key))[0], (await api("GET", "/v1/balance", key))[0], await health(api)]


def read_until(process, words):
    log = ""
    while words not in log:
        line = process.stderr.readline()
        assert line, log
        log += line
    return log


def rename_alone(file):
    return file.rename(file.parent.parent / "moved.db")


def rename_with_its_log(file):
    for part in sorted(file.parent.iterdir()):
        if part.exists():
            part.replace(file.parent.parent / part.name)
    return file.parent.parent / file.name


def rename_the_folder(file):
    return file.parent.rename(file.parent.with_name("moved")) / file.name


def delete_the_log(file):
    Path(f"{file}-wal").unlink()
    return file


def delete_the_index(file):
    Path(f"{file}-shm").unlink()
    return file


def delete(file):
    file.unlink()


def delete_the_folder(file):
    shutil.rmtree(file.parent)


def replace(file):
    with closing(sqlite3.connect(file.with_name("other.db"))) as other:
        other.execute("CREATE TABLE other (value)")
    file.with_name("other.db").replace(file)


@on_linux
@pytest.mark.parametrize(
    "fault",
    [
        *(rename_alone, rename_with_its_log, rename_the_folder, delete_the_log, delete_the_index),
        *(delete, delete_the_folder, replace),
    ],
)
@pytest.mark.slow
async def test_a_lost_file_stops_the_server_and_every_charge_outlives_a_kill(
    site, start, command, mart, vendor, until, tmp_path, fault
):
    site.db = file = tmp_path / "store/state.db"
    key = command("keys", "create", "team", "--budget", "5")
    process, api = start()
    assert await statuses(api, key) == [200, 200, 200]
    in_flight = asyncio.create_task(api.run(key, body=STALLED))
    await until(lambda: len(vendor.seen) == 2)

    place = fault(file)
    log = await asyncio.to_thread(read_until, process, "commits are kept in")
    assert await statuses(api, key) == [503, 503, 503]
    mart.proceed.set()
    status, run = await in_flight
    process.kill()
    log += process.stderr.read()

    assert (status, run["charge"]["value"], len(vendor.seen)) == (200, 600_000, 2)
    assert f"{file} is no longer used" in log
    site.db = Path(re.findall(r"commits are kept in (.+)", log)[-1])
    assert site.db == (place or site.db)
    if fault is replace:
        with closing(sqlite3.connect(file)) as other:
            assert other.execute("SELECT name FROM sqlite_master").fetchall() == [("other",)]
    else:
        assert file.exists() == (place == file)
    assert site.money() == (0, 1.2)


@on_linux
@pytest.mark.slow
async def test_two_servers_and_a_new_one_settle_their_calls_in_the_moved_file(
    site, start, command, mart, vendor, until, tmp_path
):
    key = command("keys", "create", "team", "--budget", "5")
    servers = [start(), start()]
    calls = [asyncio.create_task(api.run(key, body=STALLED)) for _, api in servers]
    await until(lambda: len(vendor.seen) == 2)
    site.db = site.db.rename(tmp_path / "moved.db")
    for process, _ in servers:
        await asyncio.to_thread(read_until, process, "commits are kept in")
    servers.append(start())
    assert (await servers[2][1].run(key))[0] == 200
    mart.proceed.set()
    assert [status for status, _ in await asyncio.gather(*calls)] == [200, 200]
    for process, _ in servers:
        process.kill()
        process.wait()
    assert site.money() == (0, 1.8)


@pytest.mark.slow
async def test_the_file_of_results_is_made_again_if_it_alone_is_lost(site, serving):
    key = site.key()
    async with serving() as api:
        await api.run(key)
        delete(Path(f"{site.db}-payloads"))
        await api.run(key)
        answer = await api.run(key, once="k")
        assert (await api.run(key, once="k"), await health(api)) == (answer, 200)


@pytest.mark.usefixtures("db")
@pytest.mark.parametrize(
    "migration",
    [
        "UPDATE alembic_version SET version_num = '9999'",
        "UPDATE ferrule_authority_version SET version_num = '9999'",
        "ALTER TABLE alembic_version RENAME TO newer_version",
    ],
)
async def test_a_migration_stops_the_server_which_still_settles_its_calls(
    site, serving, mart, vendor, until, caplog, migration
):
    key, other = site.key(), site.access().database
    async with serving() as api:
        in_flight = asyncio.create_task(api.run(key, body=STALLED))
        await until(lambda: vendor.seen)
        with other.writing() as connection:
            connection.exec_driver_sql(migration)
        assert await statuses(api, key) == [503, 503, 503]
        mart.proceed.set()
        assert (await in_flight)[0] == 200
    assert ("another process has" in caplog.text, len(vendor.seen)) == (True, 1)
    with other.writing(finishing=True) as connection:
        totals = connection.exec_driver_sql("SELECT sum(held), sum(spent) FROM entries").one()
    assert totals == (0, 600_000)


@pytest.mark.slow
async def test_a_move_to_postgresql_stops_a_server_that_was_left_running(
    site, start, command, postgres
):
    key = command("keys", "create", "team", "--budget", "5")
    process, api = start()
    assert await statuses(api, key) == [200, 200, 200]
    moved = json.loads(command("db", "move", postgres.new_database(), "--json"))
    await asyncio.to_thread(read_until, process, "moved to postgresql://")
    assert (await statuses(api, key), moved["spent"]["value"]) == ([503, 503, 503], 600_000)


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
@pytest.mark.parametrize("replacement", ["nothing", "dump", "dump in place"])
@pytest.mark.slow
async def test_a_replaced_database_is_not_used_and_the_log_has_what_it_lacks(
    site, db, postgres, mart, vendor, until, tmp_path, caplog, replacement
):
    site.key()
    dump, name = tmp_path / "ferrule.dump", db.rpartition("/")[2]
    postgres.run("pg_dump", "--format=custom", f"--file={dump}", db)
    async with host.Host(site.access("team")) as running:
        caller, order = await running.operator(), host.Order("mart#buy", RunInput(body=STALLED))
        await running.run(caller, order, wait=0)
        await until(lambda: vendor.seen)
        if replacement != "dump in place":
            postgres.execute(f"DROP DATABASE {name} WITH (FORCE)")
            postgres.execute(f"CREATE DATABASE {name}")
        if replacement != "nothing":
            postgres.run("pg_restore", "--clean", "--if-exists", f"--dbname={db}", dump)
        with pytest.raises(FerruleError, match="STORE_FAILED"):
            await running.run(caller, order, wait=0)
        mart.proceed.set()
        await until(lambda: "cost $0.60, which is not in the ledger" in caplog.text)
        assert "is no longer used" in caplog.text
        if replacement == "nothing":
            assert postgres.execute("SELECT * FROM pg_tables WHERE tablename = 'runs'", db) == []
            site.access().database  # noqa: B018 - a new store, which refuses the run for good
    assert (len(vendor.seen), site.runs()) == (1, [])
    assert "Traceback" not in caplog.text


async def test_a_run_that_the_ledger_has_lost_ends_for_its_caller_and_is_logged_in_one_line(
    site, mart, vendor, until, caplog
):
    site.key()
    async with host.Host(site.access("team")) as running:
        order = host.Order("mart#buy", RunInput(body=STALLED))
        calling = asyncio.create_task(running.run(await running.operator(), order))
        await until(lambda: vendor.seen)
        site.execute("DELETE FROM runs")  # as restoring an older dump does
        mart.proceed.set()
        run = await calling
    assert (run.kind, run.error.code) == ("UNRESOLVED", "RUN_LOST")
    assert caplog.messages == [
        f"{run.run_id} cost $0.60, which is not in the ledger: "
        "the database was replaced or restored"
    ]


@on_linux
@pytest.mark.slow
async def test_health_fails_while_the_file_cannot_grow(site, start, command):
    key = command("keys", "create", "team", "--unlimited")
    process, api = start()
    assert await statuses(api, key) == [200, 200, 200]
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    await until_health_is(503, api)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    await until_health_is(200, api)
    assert await statuses(api, key) == [200, 200, 200]


async def test_health_checks_share_one_write_a_second(site, serving):
    site.execute("CREATE TABLE writes (value)")
    site.execute("CREATE TRIGGER t AFTER INSERT ON leases BEGIN INSERT INTO writes VALUES (1); END")
    async with serving() as api:
        clock = asyncio.get_running_loop().time
        began = clock()
        for _ in range(5):
            assert set(await asyncio.gather(*(health(api) for _ in range(40)))) == {200}
        seconds = clock() - began
    with site.access().database.reading() as connection:
        assert (
            1 <= connection.exec_driver_sql("SELECT count(*) FROM writes").scalar() <= seconds + 1
        )


@pytest.mark.slow
async def test_a_list_of_hosts_finds_the_primary_before_and_after_a_failover(
    site, serving, postgres, until
):
    name = postgres.new_database().rpartition("/")[2]
    with Postgres(find_programs(), primary=postgres) as standby:
        hosts = f"127.0.0.1:{standby.port},127.0.0.1:{postgres.port}"
        site.db = listed = f"postgresql://ferrule@{hosts}/{name}"
        key = site.key()

        def is_replicated():
            position = postgres.execute("SELECT pg_current_wal_flush_lsn()")[0][0]
            return standby.execute(f"SELECT pg_last_wal_replay_lsn() >= '{position}'")[0][0]

        await until(is_replicated)
        site.db = standby.url(name)
        async with serving() as api:
            assert await statuses(api, key) == [503, 200, 503]

        site.db = listed
        async with serving() as api:
            assert await statuses(api, key) == [200, 200, 200]
            await until(is_replicated)
            postgres.stop(crash=True)
            assert await health(api) == 503
            standby.execute("SELECT pg_promote()")
            await until_health_is(200, api)
            assert await statuses(api, key) == [200, 200, 200]
        assert site.money() == (0, 1.2)


@pytest.mark.slow
async def test_a_primary_that_turns_read_only_is_left_for_the_next_host(site, serving, postgres):
    site.db = postgres.new_database()
    key, name = site.key(), site.db.rpartition("/")[2]
    with Postgres(find_programs(), primary=postgres) as standby:
        hosts = f"127.0.0.1:{postgres.port},127.0.0.1:{standby.port}"
        site.db = f"postgresql://ferrule@{hosts}/{name}"
        async with serving() as api:
            assert await health(api) == 200
            try:
                postgres.execute("ALTER SYSTEM SET default_transaction_read_only = on")
                postgres.execute("SELECT pg_reload_conf()")
                await until_health_is(503, api)
                standby.execute("SELECT pg_promote()")
                await until_health_is(200, api)
                assert await statuses(api, key) == [200, 200, 200]
            finally:
                postgres.execute("ALTER SYSTEM RESET default_transaction_read_only")
                postgres.restart()
        assert standby.execute("SELECT count(*) FROM runs", standby.url(name)) == [(1,)]
