"""The index path, cursors, the health gate and pruning, on each back end."""

import functools
import itertools
import random

import pytest
import sqlalchemy as sa

from ferrule.authority import Query
from ferrule.authority.sql import Deadline, execute
from ferrule.conformance.kit import OperatorKit
from ferrule.core import where

pytestmark = pytest.mark.usefixtures("db")


class TestTheIndexPath(OperatorKit):
    may_refuse = where.UNINDEXED
    generated_filters = 150

    @pytest.fixture(autouse=True)
    def _store(self, world, tiny_index):
        self.world, self.names = world, itertools.count()

    def load(self, rows):
        self.world.sync(self.world.grant(), rows, name := str(next(self.names)), identity="$.key")
        return lambda filter: [
            r["key"] for r in self.world.page(limit=1000, dataset=name, where=filter).rows
        ]


def test_the_four_operators_that_no_index_serves_are_refused_by_name(world, fails):
    world.sync(world.grant(), [1])
    for token in where.UNINDEXED:
        with fails("INVALID_QUERY", token):
            world.page(where={"v": {token: 1 if token == "length" else "a"}})


@pytest.mark.parametrize("sort", [None, "v", "-v"])
@pytest.mark.usefixtures("tiny_index")
def test_a_cursor_walked_during_three_publications_gives_each_pinned_row_once(world, sort):
    one, pick = world.grant(), random.Random(1)
    values = [-(10**30), -2.5, -2, 0, 0.25, 9, 10, 2**63, "", "B", "a", "a\0", "é"]
    rows = [{"id": n, "v": pick.choice(values)} if n % 5 else {"id": n} for n in range(-3, 37)]
    world.sync(one, pick.sample(rows, len(rows)))
    later = iter([[100], [], range(50)])

    def publish_and_prune():
        for other in itertools.islice(later, 1):
            world.sync(one, other)
            world.store.prune()

    if sort:
        having = sorted(
            (r for r in rows if "v" in r), key=lambda r: (values.index(r["v"]), r["id"])
        )
        rows = having[:: -1 if sort == "-v" else 1] + [row for row in rows if "v" not in row]
    assert world.walk(publish_and_prune, sort=sort) == rows
    assert world.page().summary.rows == 50


def test_an_export_stops_when_its_grant_ends(world, fails):
    world.sync(one := world.grant(), range(1500))
    with world.store.exporting("ann", Query(dataset="things")) as export:
        batches = export()
        assert len(next(batches)) == 1000
        world.grants("revoke", one.id)
        with fails("AUTHORIZATION_REQUIRED"):
            next(batches)


def verdicts(world, deep=True):
    return {
        one.family: one.verdict for one in world.store.health(deep=deep) if one.verdict != "pass"
    }


def test_a_stranded_index_withholds_its_own_family_until_it_is_repaired(world, fails):
    world.sync(one := world.grant(), [1, 2])
    world.sync(one, [1], "others")
    world.sql("DELETE FROM ferrule_dataset_index WHERE generation = 1")
    assert verdicts(world) == {"things of ann (index)": "fail"}
    with fails("NOT_SERVING", "strand-latch"):
        world.page(where={"id": 1})
    assert (world.ids(), world.ids(dataset="others", where={"id": 1})) == ([1, 2], [1])
    assert (world.store.repair(), verdicts(world), world.ids(where={"id": 1})) == (1, {}, [1])


def test_an_online_rebuild_refuses_with_its_progress_and_one_cut_short_needs_repair(world, fails):
    world.sync(world.grant(), range(2500))
    world.sql("UPDATE ferrule_generations SET indexed_count = 0")
    with fails("NOT_SERVING", "index-initialized"):
        world.page(sort="id")
    assert list(itertools.islice(world.store.rebuilding(), 2)) == [None, 2000]
    with fails("REBUILDING", "2,000 of 2,500"):
        world.page(sort="id")
    world.shift_ms = 60_000
    with fails("NOT_SERVING", "replay-clean"):
        world.page(sort="id")
    world.store.repair()
    assert world.ids(sort="-id", limit=1) == [2499]


def test_missing_rows_and_an_unknown_version_withhold_serving(world, fails):
    world.sync(one := world.grant(), [1, 2])
    world.sql("DELETE FROM ferrule_dataset_rows")
    with fails("NOT_SERVING", "manifest-residency"):
        world.page()
    assert world.store.repair() == 0
    world.sync(one, [3])
    assert (verdicts(world), world.ids()) == ({}, [3])
    world.sql("UPDATE ferrule_authority_version SET version_num = '9999'")
    [report] = world.store.health()
    assert (report.serving, report.findings[0].invariant) == (False, "durable-state-present")


def test_a_suspect_count_is_a_warning_and_is_never_subtracted_from(world):
    world.sync(one := world.grant(), [1, 2, 3])
    world.sql("UPDATE ferrule_generations SET row_count = 1, indexed_count = 1")
    world.begin(one)
    world.shift_ms = 3_600_001
    assert set(verdicts(world).values()) == {"warn"}
    assert [world.page(where=f).summary.rows for f in ({}, {"id": {"ne": 1}})] == [3, 2]


def test_only_a_prune_deletes_and_it_spares_what_is_served_or_validly_pinned(world):
    world.sync(one := world.grant(), [1, 2])
    cursor = world.page(limit=1).next_cursor
    world.sync(one, [3])
    world.sync(one, [4])
    world.store.stage(under_way := world.begin(one), [{"id": 5}])
    assert (world.store.datasets(None)[0].generations, world.store.prune()) == (4, 1)
    world.store.publish(under_way)
    assert (world.ids(cursor=cursor), world.ids()) == ([2], [5])
    world.grants("revoke", one.id)
    assert (world.store.prune(), world.store.prune(unauthorized=True)) == (2, 1)
    assert world.store.datasets(None)[0].bytes == 0


def test_a_dataset_keeps_its_source_so_that_no_sync_overwrites_anothers_data(world, fails):
    world.sync(one := world.grant(), [1], source="acme#a")
    with fails("INVALID_INPUT", "another source"):
        world.begin(one, source="acme#b")


def test_a_filter_that_matches_nothing_is_summed_as_nothing(world):
    world.sync(world.grant(), [1, 2])
    pages = [world.page(where=one) for one in ({"anyOf": []}, {"not": {"anyOf": []}}, {"not": {}})]
    assert [(len(page.rows), page.summary.rows) for page in pages] == [(0, 0), (2, 2), (0, 0)]


def test_the_largest_filters_are_served_and_a_larger_one_is_refused(world, fails):
    world.sync(world.grant(), [1, 2, 199])
    deep = {"id": 1}
    for n in range(where.MAX_DEPTH - 1):
        deep = {"not": deep, "id": {"gt": 0}} if n % 2 else {"anyOf": [{"id": 2}, deep]}
    wide = {"anyOf": [{"id": n} for n in range(2, 2 + where.MAX_CONDITIONS)]}
    for one in (deep, wide, {"id": {"oneOf": list(range(where.MAX_VALUES))}}):
        wanted = [n for n in (1, 2, 199) if where.matches(one, {"id": n})]
        assert world.ids(where=one, sort="id") == wanted
    with fails("INVALID_QUERY", "at most 200 conditions"):
        world.page(where={"anyOf": [{"anyOf": [{"id": {"hasAll": []}}] * 200}] * 6})


@pytest.mark.parametrize("sort", [None, "-v"])
@pytest.mark.usefixtures("tiny_index")
def test_a_walk_under_a_broad_filter_gives_each_matching_row_once(world, sort):
    pick = random.Random(2)
    rows = [
        {"id": n, "w": pick.random()} | ({"v": pick.randrange(9)} if n % 3 else {})
        for n in range(600)
    ]
    world.sync(one := world.grant(), rows, kind="append")
    order = sorted((r for r in rows if "v" in r), key=lambda r: (r["v"], r["id"]))[::-1]
    order = order + [row for row in rows if "v" not in row] if sort else rows
    for filter in [
        {"v": {"ne": 3}, "w": {"gt": 0.8}},
        {"w": {"gt": 0.1}, "id": {"gte": 0}, "not": {"id": {"between": [20, 570]}}},
        {"not": {"w": {"lt": 0.97}}, "id": {"gte": 0}},
    ]:
        filter = {"allOf": [filter, {"w": {"ne": 2}}]}
        found = world.walk(limit=20, where=filter, sort=sort)
        assert [r["id"] for r in found] == [r["id"] for r in order if where.matches(filter, r)]
    grow, later = functools.partial(world.sync, one, kind="append"), itertools.count(700)
    found = world.walk(lambda: grow([next(later)]), 20, where={"id": {"gte": 500}})
    assert [row["id"] for row in found] == list(range(500, 600))


@pytest.mark.parametrize("part", ["dataset", "sort", "connection"])
def test_text_that_is_not_utf_8_is_an_invalid_query(world, fails, part):
    with fails("INVALID_QUERY"):
        world.page(**{part: "\udcff"})


def test_an_append_that_has_lost_rows_begins_anew(world, fails):
    world.sync(one := world.grant(), [1, 2], kind="append")
    world.store.stage(under_way := world.begin(one, kind="append"), [{"id": 1}, {"id": 3}])
    world.sql("UPDATE ferrule_generations SET row_count = 3 WHERE state = 'published'")
    assert verdicts(world)["things of ann (rows)"] == "fail"
    with fails("STALE_FENCE", "lost"):
        world.store.publish(under_way)
    world.sync(one, [2, 3], kind="append")
    assert (verdicts(world), world.ids()) == ({}, [2, 3])


@pytest.mark.parametrize("kind", ["snapshot", "append"])
def test_a_pin_has_the_credential_version_that_its_data_was_fetched_under(world, kind):
    principal = world.grant()
    world.sync(principal, [1], kind=kind)
    world.grants("note_credential", principal.id)
    assert world.page().pin.credential_version == 1

    job = world.begin(principal, kind=kind)
    world.grants("note_credential", principal.id)
    world.store.note_credential(job, 3)
    world.store.stage(job, [{"id": 2}])
    world.store.publish(job)
    world.grants("note_credential", principal.id)
    assert world.page().pin.credential_version == 3


PEOPLE = [
    {"id": 1, "title": "A", "user": {"login": "ann"}, "labels": [{"name": "bug"}], "a.b": 1},
    {"id": 2, "title": None, "user": {"login": "bob", "age": 2.5}, "labels": []},
]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ({"where": {"titel": "A"}}, "Did you mean 'title'"),
        ({"where": {"not": {"anyOf": [{"user.logni": {"ne": 1}}]}}}, "Did you mean 'user.login'"),
        ({"where": {"zzz": {"exists": False}}}, "fields include: id, title"),
        ({"where": {"labels.name": "bug"}}, "reaches into the array 'labels'"),
        ({"where": {"labels[0].name": "bug"}}, "reaches into the array 'labels'"),
        ({"where": {"a.b": 1}}, "has a dot in its name"),
        ({"sort": "-titel"}, "Did you mean 'title'"),
        ({"columns": ["id", "titel"]}, "Did you mean 'title'"),
    ],
)
def test_a_field_that_no_row_has_is_refused_with_the_nearest_name(world, fails, query, words):
    world.sync(world.grant(), PEOPLE)
    with fails("INVALID_QUERY", words):
        world.page(**query)
    with fails("INVALID_QUERY", words):
        next(world.store.rows("ann", Query(dataset="things", **query)))


def test_an_empty_dataset_refuses_no_field_and_one_past_the_listing_is_served(world, monkeypatch):
    monkeypatch.setattr("ferrule.authority._indexing.MAX_LISTED_FIELDS", 1)
    principal = world.grant()
    world.sync(principal, [])
    assert world.ids(where={"title": "A"}) == []
    world.sync(principal, PEOPLE)
    assert world.page(where={"title": "A"}, columns=["title"]).rows == [{"title": "A"}]


def test_fields_are_listed_with_their_types_and_can_be_chosen(world, fails):
    principal = world.grant()
    world.sync(principal, PEOPLE)
    assert {field.name: field.types for field in world.store.fields("ann", "things")} == {
        "id": ["integer"],
        "title": ["null", "string"],
        "user": ["object"],
        "user.login": ["string"],
        "user.age": ["number"],
        "labels": ["array"],
        "a.b": ["integer"],
    }
    query = {"columns": ["user.login", "a.b"], "sort": "-id"}
    chosen = [{"user.login": "bob"}, {"user.login": "ann", "a.b": 1}]
    assert world.walk(limit=1, **query) == chosen
    assert list(world.store.rows("ann", Query(dataset="things", **query))) == chosen
    world.grants("revoke", principal.id)
    with fails("AUTHORIZATION_REQUIRED"):
        world.store.fields("ann", "things")


def test_reading_and_paging_go_on_while_another_process_has_the_write_lock(world, make_world):
    world.sync(world.grant(), range(10))
    with make_world(world.location).database.writing():
        assert len(world.walk(where={"id": {"gt": 0}}, sort="-id")) == 9


def test_a_query_past_its_deadline_is_interrupted(world, fails):
    world.sync(world.grant(), [1])
    with fails("QUERY_TIMEOUT"):
        world.store.query("ann", Query(dataset="things", where={"id": 1}), timeout=0)
    endless = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x FROM n) SELECT count(*) FROM n"
    with fails("QUERY_TIMEOUT"), world.database.snapshot(Deadline(0.05)) as connection:
        execute(connection, endless)
    assert world.ids() == [1]


def test_a_users_oldest_cursors_give_way_and_another_users_do_not(world, fails, monkeypatch):
    monkeypatch.setattr("ferrule.authority._pins.MAX_CURSORS_PER_USER", 2)
    for user in ("ann", "bob"):
        world.sync(world.grant(user), [1, 2])
    bobs = world.page("bob", limit=1).next_cursor
    cursors = []
    for _ in range(3):
        world.shift_ms += 1000
        cursors.append(world.page(limit=1).next_cursor)
    with fails("INVALID_CURSOR"):
        world.page(cursor=cursors[0])
    assert world.ids(cursor=cursors[1]) == world.ids("bob", cursor=bobs) == [2]


# The second is a Zstandard frame whose header claims 2**62 bytes.
@pytest.mark.parametrize("content", ["0102", "28b52ffde00000000000000040010000"])
def test_a_damaged_index_is_refused_and_repaired(world, fails, content):
    world.sync(world.grant(), [1, 2])
    with world.store.database.writing() as connection:
        update = sa.text("UPDATE ferrule_dataset_index SET content = :content")
        connection.execute(update, {"content": bytes.fromhex(content)})
    with fails("NOT_SERVING", "damaged"):
        world.page(where={"id": 1})
    assert verdicts(world) == {"things of ann (index)": "fail"}
    assert (world.store.repair(), world.ids(where={"id": 1})) == (1, [1])
