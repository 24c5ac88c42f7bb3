"""Incremental syncs, passing faults, resuming, and getting rows out."""

import asyncio
import json
import shutil
import threading
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from urllib.parse import parse_qsl, urlsplit

import pytest
from authoring import write

from ferrule import host
from ferrule.authority import Datasets
from ferrule.core import FerruleError
from ferrule.host._fairness import query_workers

PROVIDER = """
from ferrule.core import *
provider = Provider(
    name="desk", meta=Info(display_name="Desk", summary="Tickets."),
    request=Request(base_url="https://desk.example"),
    auth=Auth(inject=presets.auth.bearer()),
    usage=Metering(consolidate=presets.usage.per_call(), prices={"call": Price(dollars="0.25")}),
    input=Input(query_params={
        "type": "object", "properties": {"at": {"type": "integer"}, "since": {"type": "string"}},
    }),
)
"""
ENDPOINT = """
from ferrule.core import *
endpoint = Endpoint(
    meta=Info(display_name="L", summary="List."), request=Request(path="/{}"), paging={}
)
"""
PAGING = {
    "cursor": 'CursorPages(items="$.rows", cursor="$.next", param="$.queryParams.at")',
    "text-cursor": 'CursorPages(items="$.rows", cursor="$.next", param="$.queryParams.at"), '
    'input=Input(query_params={"properties": {"at": {"type": "string"}}})',
    "log": 'OffsetPages(items="$.rows", param="$.queryParams.at", allow_repeats=True)',
    "offset": 'OffsetPages(items="$.rows", param="$.queryParams.at")',
}
INCREMENTAL = ("--since-field=updated", "--since-param=since")


def ticket(id, day, **more):
    return {"id": id, "updated": f"2020-01-{day:02}T00:00:00Z", **more}


class Desk:
    """Lists `rows`, two to a page. `faults` has, by offset, statuses to answer with first."""

    def __init__(self, vendor):
        self.rows = [ticket(n, n) for n in range(1, 8)]
        self.faults = {}
        self.error = "not now"
        self.asked = []
        self.tokens = 0
        vendor.behave = self._serve

    def _serve(self, handler, seen):
        url = urlsplit(seen.target)
        if url.path == "/token":
            self.tokens += 1
            return handler.answer(
                {"access_token": f"a-token-{self.tokens}", "token_type": "bearer"}
            )
        query = dict(parse_qsl(url.query))
        at = int(query.get("at", 0))
        self.asked.append((query.get("since"), at))
        if self.faults.get(at):
            return handler.answer({"error": self.error}, self.faults[at].pop(0))
        rows = [row for row in self.rows if str(row["updated"]) >= query.get("since", "")]
        page = {"rows": rows[at : at + 2]}
        if url.path.endswith("cursor"):
            page["next"] = at + 2 if rows[at + 2 :] else None
        return handler.answer(page)

    def offsets(self):
        """Return the offsets that were asked for since the last call."""
        offsets = [at for _, at in self.asked]
        self.asked.clear()
        return offsets


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("desk")
    files = {f"endpoints/{n}/endpoint.py": ENDPOINT.format(n, text) for n, text in PAGING.items()}
    write(root / "connectors/desk", files | {"provider.py": PROVIDER})
    return root


@pytest.fixture
def desk(site, vendor, project, monkeypatch):
    site.project = project
    site.origins = {"https://desk.example": vendor.url}
    monkeypatch.setenv("DESK_API_KEY", "the-desk-key")
    monkeypatch.setattr("ferrule.host._datasets.page_reader._RETRY_SECONDS", (0, 0, 0))
    return Desk(vendor)


@pytest.fixture
def sync(ferrule, site, desk):
    def run(*args, paging="cursor", status=0):
        command = ("sync", f"desk#{paging}", "--name=tickets", "--json", *args, *site.options)
        result = ferrule(*command, status=status)
        return result.stderr if status else json.loads(result.stdout)[0]

    return run


@pytest.fixture
def rows(site):
    return lambda **options: list(host.query("tickets", access=site.access(), **options))


def test_a_later_sync_fetches_only_changes_and_applies_deletions(sync, desk, rows):
    options = (*INCREMENTAL, "--deleted=state=gone")
    assert sync(*options)["newRows"] == 7
    desk.rows[1] = ticket(2, 9, title="new")
    desk.rows[2] = ticket(3, 10, state="gone")
    desk.rows.append(ticket(8, 8, state="open"))
    desk.asked.clear()
    assert sync(*options)["newRows"] == 3
    assert desk.asked == [("2020-01-07T00:00:00Z", 0), ("2020-01-07T00:00:00Z", 2)]
    assert rows() == [row for row in desk.rows if row["id"] != 3]
    assert sync(*options)["newRows"] == 0
    assert desk.asked[-1] == ("2020-01-10T00:00:00Z", 0)

    del desk.rows[0]  # the vendor does not say so
    sync(*options, "--full")
    assert [row["id"] for row in rows()] == [2, 4, 5, 6, 7, 8]


def test_an_identity_may_be_several_fields_and_a_mark_any_true_value(sync, desk, rows):
    desk.rows = [
        ticket(1, 1, org="a"),
        ticket(1, 2, org="b"),
        ticket(1, 3, org="c", removed="false"),
    ]
    options = (*INCREMENTAL, "--identity=org,id", "--deleted=removed")
    sync(*options)
    desk.rows[0] = ticket(1, 4, org="a", removed="2020-01-04")
    sync(*options)
    assert [row["org"] for row in rows()] == ["b", "c"]


def test_a_time_since_the_read_began_is_never_the_mark(sync, desk):
    later = (datetime.now(UTC) + timedelta(seconds=30)).isoformat()
    desk.rows += [{"id": 8, "updated": later}, {"id": 9, "updated": "2020-01-07T01:00:00+02:00"}]
    sync(*INCREMENTAL)
    sync(*INCREMENTAL)
    assert desk.asked[-1][0] == "2020-01-07T00:00:00Z"


def test_a_date_is_the_mark_only_once_that_day_is_over(sync, desk):
    today = datetime.now(UTC).date().isoformat()
    desk.rows = [{"id": 1, "updated": "2020-01-01"}, {"id": 2, "updated": today}]
    sync(*INCREMENTAL)
    sync(*INCREMENTAL)
    assert desk.asked[-1][0] == "2020-01-01"


def test_different_rows_with_one_identity_are_not_merged_into_one(sync, desk):
    desk.rows = [ticket(1, 1, org="a"), ticket(1, 1, org="b")]
    assert "have the same $.id" in sync(*INCREMENTAL, status=1)


def test_of_several_versions_of_a_row_the_latest_is_kept_in_any_order(sync, desk, rows):
    desk.rows = [ticket(1, 5), ticket(2, 4), ticket(1, 3)]
    sync(*INCREMENTAL)
    assert rows() == desk.rows[:2]


def test_an_incremental_sync_takes_the_repeats_that_its_paging_allows(sync, desk, rows):
    desk.rows = [ticket(1, 5), ticket(1, 3), ticket(1, 5), ticket(2, 1), ticket(2, 2)]
    sync(*INCREMENTAL, paging="log")
    assert rows() == [ticket(1, 5), ticket(2, 2)]


def test_a_counter_is_compared_as_a_number_and_sent_as_the_input_takes_it(sync, desk):
    desk.rows = [{"id": 1, "updated": 10}, {"id": 2, "updated": 9}]
    sync(*INCREMENTAL)
    sync(*INCREMENTAL)
    assert desk.asked[-1] == ("10", 0)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--since-field=updatd", "--since-param=since"], "Did you mean 'updated'"),
        (["--since-field=updated", "--since-param=sinse"], "Did you mean 'since'"),
        (["--since-field=title", "--since-param=since"], "not an ISO 8601 time or a number"),
        ([*INCREMENTAL, "--append"], "cannot be incremental"),
    ],
)
def test_a_mistaken_incremental_sync_is_refused_by_name(sync, desk, options, words):
    desk.rows[0]["title"] = "Monday"
    assert words in sync(*options, status=1)


def test_an_incremental_read_whose_offsets_shift_is_refused(sync, desk):
    desk.rows.append(ticket(1, 9))
    assert sync(*INCREMENTAL, paging="offset", status=1).startswith("PAGE_REPEATED")


@pytest.mark.parametrize(
    ("pages", "totals", "is_whole"),
    [
        ([[4, 3], [2, 3]], [None, None], False),
        ([[4, 3], [3, 1]], [4, 4], False),
        ([[4, 3], [3, 2], [1]], [4, 5, 5], True),  # a fifth row came meanwhile
        ([[4, 3], [3, 2], [1]], [None] * 3, True),
    ],
)
def test_an_append_accepts_only_the_repeats_that_new_rows_cause(
    sync, vendor, rows, pages, totals, is_whole
):
    replies = [
        {"rows": [{"id": id} for id in ids], "total": total}
        for ids, total in zip(pages, totals, strict=True)
    ]
    vendor.answers_in_turn(*replies, {"rows": []})
    if is_whole:
        sync("--append", paging="offset")
        assert [row["id"] for row in rows()] == [1, 2, 3, 4]
    else:
        assert sync("--append", paging="offset", status=1).startswith("PAGE_REPEATED")


def test_a_page_is_repeated_after_a_passing_fault_and_charged_once(sync, desk, site, rows):
    desk.faults = {2: [502, 503, 504]}
    sync()
    assert (desk.offsets(), rows(), site.money("local")) == (
        [0, 2, 2, 2, 2, 4, 6],
        desk.rows,
        (0, 1),
    )
    desk.faults = {2: [401]}  # an API key cannot be renewed
    assert "401" in sync(status=1)
    assert desk.offsets() == [0, 2]


def test_a_token_that_is_refused_is_renewed_once_for_the_page(
    sync, desk, site, tmp_path, monkeypatch
):
    oauth = PROVIDER.replace("bearer()", 'client_credentials("https://desk.example/token")')
    site.project = shutil.copytree(site.project, tmp_path / "oauth")
    write(site.project / "connectors/desk", {"provider.py": oauth})
    monkeypatch.setenv("DESK_CREDENTIALS_CLIENT_ID", "the-client")
    monkeypatch.setenv("DESK_CREDENTIALS_CLIENT_SECRET", "the-client-secret")
    desk.faults = {2: [401]}
    sync()
    assert (desk.offsets(), desk.tokens) == ([0, 2, 2, 4, 6], 2)
    desk.faults = {2: [401, 401]}
    assert "401" in sync(status=1)


@pytest.mark.parametrize(("paging", "offsets"), [("cursor", [4, 6]), ("offset", [2, 4, 6, 7])])
@pytest.mark.parametrize("options", [(), ("--append",), INCREMENTAL])
def test_an_interrupted_sync_goes_on_from_its_last_page(sync, desk, rows, paging, offsets, options):
    desk.faults = {4: [503] * 4}
    assert sync(*options, paging=paging, status=1).startswith("PAGE_FAILED")
    desk.offsets()
    assert sync(*options, paging=paging)["resumedPages"] == offsets[0] // 2
    assert (desk.offsets(), rows()) == (offsets, desk.rows)


def test_a_resumed_sync_still_sends_a_number_as_the_text_that_the_input_takes(sync, desk, rows):
    sync("--max-pages=1", paging="text-cursor", status=1)
    assert (sync(paging="text-cursor")["resumedPages"], rows()) == (1, desk.rows)


@pytest.mark.parametrize("cause", ["shifted", "expired", "full", "late"])
def test_a_sync_begins_again_where_going_on_would_not_be_whole(sync, desk, rows, site, cause):
    paging = "offset" if cause == "shifted" else "cursor"
    assert sync("--max-pages=2", paging=paging, status=1).startswith("PAGE_LIMIT")
    del desk.rows[0]
    if cause == "expired":
        desk.faults = {4: [400]}
    if cause == "late":
        site.execute("UPDATE ferrule_generations SET touched_at_ms = 0")
    result = sync("--full" if cause == "full" else "--force", paging=paging)
    assert (result["resumedPages"], rows()) == (0, desk.rows)


@pytest.mark.parametrize(("error", "resumed_pages"), [("busy", 2), ("invalid_cursor", 0)])
def test_an_error_in_a_200_keeps_the_pages_unless_it_refuses_the_cursor(
    sync, desk, rows, error, resumed_pages
):
    desk.faults = {4: [200]}
    assert sync(status=1).startswith("PAGE_FAILED")
    desk.faults = {4: [200]}
    desk.error = error
    if error == "busy":
        sync(status=1)
    assert (sync()["resumedPages"], rows()) == (resumed_pages, desk.rows)


def test_pages_that_were_damaged_in_the_store_are_refused_and_then_read_again(
    sync, desk, rows, site
):
    sync("--max-pages=2", status=1)
    site.execute("UPDATE ferrule_dataset_staged SET content = substr(content, 1, 20)")
    assert "damaged" in sync(status=1)
    assert (sync()["resumedPages"], rows()) == (0, desk.rows)


@pytest.mark.slow
def test_a_killed_sync_is_resumed(sync, desk, rows, site, spawn, vendor):
    reached, serve = threading.Event(), vendor.behave

    def stall(handler, seen):
        if "at=4" not in seen.target:
            return serve(handler, seen)
        reached.set()
        return vendor.closing.wait(30)

    vendor.behave = stall
    process, _ = spawn("sync", "desk#cursor", "--name=tickets", *site.options, until="")
    assert reached.wait(60)
    process.kill()
    process.wait()
    vendor.behave = serve
    assert (sync()["resumedPages"], desk.offsets(), rows()) == (2, [0, 2, 4, 6], desk.rows)


async def test_a_schedule_that_prunes_keeps_one_generation(sync, desk, site, serving, until):
    await asyncio.to_thread(sync, "--every=1h", "--prune")
    database = site.access().database
    desk.rows.pop()
    site.shift_ms = 3_600_000

    def state():
        [info] = Datasets(database).datasets("local")
        return info.rows, info.generations

    async with serving():
        await until(lambda: state() == (6, 1))


def test_columns_and_fields_are_the_same_by_command_and_from_python(
    sync, desk, rows, site, ferrule
):
    desk.rows = [ticket(1, 1, user={"name": "Ann"}, score=1.5), ticket(2, 2, score=None)]
    sync()

    def query(*args, **options):
        return ferrule("query", "tickets", *args, *site.store, **options)

    csv = query("--columns=user.name, id", "--format=csv").stdout
    assert csv.split() == ["user.name,id", "Ann,1", ",2"]
    assert rows(where={"id": 1}, columns=["score"]) == [{"score": Decimal("1.5")}]
    assert {"name": "score", "types": ["null", "number"]} in json.loads(
        query("--fields", "--json").stdout
    )
    assert host.dataset_fields("tickets", site.access())[0].name == "id"
    assert "Did you mean 'score'" in query("--where", '{"scor": 1}', status=1).stderr


def test_parquet_keeps_every_value_exactly(sync, desk, site, ferrule, tmp_path):
    import pyarrow.parquet as pq

    desk.rows = [
        ticket(1, 1, n=2**62, x=1, big=2**70, ok=True, mixed="1", tags=["a"]),
        ticket(2, 2, n=None, x=0.1, big=1, mixed=1),
    ]
    sync()
    file = tmp_path / "tickets.parquet"
    ferrule("query", "tickets", "--format=parquet", "--output", file, *site.store)
    table = pq.read_table(file).drop_columns(["id", "updated"])
    assert table.to_pydict() == {
        "n": [2**62, None],
        "x": [1.0, 0.1],
        "big": [str(2**70), "1"],
        "ok": [True, None],
        "mixed": ['"1"', "1"],
        "tags": ['["a"]', None],
    }
    assert host.write_parquet(file, "tickets", {"id": 9}, columns=["id"], access=site.access()) == 0
    assert pq.read_table(file).to_pydict() == {"id": []}
    with pytest.raises(FerruleError, match="FILE_ERROR"):
        host.write_parquet(tmp_path / "no/such.parquet", "tickets", access=site.access())


async def test_fields_and_columns_over_http_are_only_for_a_key_that_reaches_them(
    sync, desk, site, serving, fails
):
    key, limited = site.key(), site.key(allow=["exa"])
    await asyncio.to_thread(sync, "--scope-key=team")
    async with serving() as api:
        async with host.Client(api.url, key) as client:
            assert [f.name for f in await client.dataset_fields("tickets")] == ["id", "updated"]
            assert (await client.query("tickets", columns=["id"], limit=1)).rows == [{"id": 1}]
        async with host.Client(api.url, limited) as client:
            with fails("UNKNOWN_ID"):
                await client.dataset_fields("tickets")
            with fails("UNKNOWN_ID"):
                await client.query("tickets", {"updatd": 1})


async def test_a_tenants_queries_wait_for_each_other_and_not_for_anothers(fails, monkeypatch):
    monkeypatch.setattr(query_workers, "MAX_QUERIES_PER_TENANT", 3)
    workers = query_workers.QueryWorkers(timeout_seconds=0.2)
    proceed = threading.Event()
    heavy = [
        asyncio.create_task(workers.run("heavy", lambda _: proceed.wait(30))) for _ in range(3)
    ]
    await asyncio.sleep(0)
    with fails("RATE_LIMITED"):
        await workers.run("heavy", float)
    assert await workers.run("light", float) <= 0.2
    for waiting in heavy[1:]:
        with fails("QUERY_TIMEOUT"):
            await waiting
    proceed.set()
    assert await heavy[0]
    workers.close()
