"""The rules of authority, each by its name. Those of inventories and wallets are in test_eve.py."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from msgspec.structs import replace

from ferrule.authority import (
    Capability,
    ConsentGrant,
    CorporationJob,
    DatasetSpec,
    PublicationFence,
    ReportProvenance,
    ResourceFence,
    StaleAuthorityObservation,
    SystemJob,
    UserJob,
)

pytestmark = pytest.mark.usefixtures("db")

SPEC, DAY = DatasetSpec(name="things"), timedelta(days=1)
READING = Capability("reading", frozenset({"read"}), frozenset({"read", "mail", "wallet"}))
CHANGES = {
    "grant": lambda world, one: world.grant(scopes=("read", "mail")),
    "credential": lambda world, one: world.grants("note_credential", one.id),
    "revocation": lambda world, one: world.grants("revoke", one.id),
    "quarantine": lambda world, one: world.grants("quarantine", one.id),
    "epoch": lambda world, one: (world.grants("revoke", one.id), world.grant()),
    "generation": lambda world, one: world.sync(one, [1]),
}


def test_a_principal_is_resolved_by_the_server_and_an_id_is_only_a_selector(world, fails):
    world.sync(anns := world.grant("ann", label="Ann"), [1])
    world.sync(world.grant("bob", "2"), [2])
    for selector in (anns.id, "1", "Ann"):
        assert world.ids("ann", connection=selector) == [1]
        with fails("AUTHORIZATION_REQUIRED", "no connection"):
            world.page("bob", connection=selector)
    with fails("AUTHORIZATION_REQUIRED"):
        world.store.begin(UserJob("bob"), anns.id, SPEC)
    assert [one.user for one in world.store.datasets("bob")] == ["bob"]


def test_a_grant_revision_is_distinct_from_a_credential_version(world, fails):
    world.sync(one := world.grant(), [1, 2])
    cursor = world.page(limit=1).next_cursor
    assert world.grants("note_credential", one.id, 1)
    assert not world.grants("note_credential", one.id, 1)
    assert world.grant() == replace(one, credential_version=2)
    assert world.ids(cursor=cursor) == [2]
    assert world.grant(scopes=("read", "mail")).grant_revision == 2
    for read in ({"cursor": cursor}, {}):
        with fails("STALE_DATA"):
            world.page(**read)


def test_coverage_tells_a_snapshot_from_an_append_and_the_effective_time_may_be_null(world):
    one, said = world.grant(), datetime(2026, 9, 1, tzinfo=UTC)
    snapshot = msgspec.to_builtins(world.sync(one, [1]))
    append = msgspec.to_builtins(world.sync(one, [1], "log", kind="append"))
    assert (snapshot["kind"], snapshot["upstreamEffectiveAt"]) == ("snapshot", None)
    assert (append["kind"], append["checkpoint"], len(append["windows"])) == ("append", 1, 1)
    stated = world.store.publish(world.begin(one), upstream_effective_at=said)
    assert stated.upstream_effective_at == said < stated.fetched_at


def test_ready_data_from_an_earlier_epoch_is_stale_and_has_no_grace_period(world, fails):
    world.sync(one := world.grant(), [1])
    world.sync(one, [1], "log", kind="append")
    world.grants("revoke", one.id)
    with fails("AUTHORIZATION_REQUIRED", "revoked"):
        world.page()
    world.grant()
    with fails("STALE_DATA"):
        world.page()
    assert {(d.state, d.rows, d.coverage) for d in world.store.datasets("ann")} == {
        ("stale", None, None)
    }
    world.sync(one, [2], "log", kind="append")
    assert world.ids(dataset="log") == [2]
    assert StaleAuthorityObservation(one.id, "things").maximum_window_ms is None


def test_a_snapshot_stages_and_validates_before_it_publishes(world, fails):
    world.sync(one := world.grant(), [1])
    world.store.stage(job := world.begin(one), [{"id": 2}])
    assert world.ids() == [1]
    for bad in ({"id": 2}, {"id": None}, {"id": 3, "text": "\ud800"}):
        with fails("BAD_ROWS"):
            world.store.stage(job, [{"id": 9}, bad])
    world.store.fail(job, "it was torn")
    [info] = world.store.datasets("ann")
    assert (world.ids(), info.failure, info.generations) == ([1], "it was torn", 1)
    with fails("STALE_FENCE"):
        world.store.publish(job)


def test_an_append_is_idempotent_by_source_identity_and_reports_its_gaps(world):
    one, now = world.grant(), datetime.now(UTC)
    world.sync(one, [1, 2], kind="append", covers_from=now - 30 * DAY)
    cursor = world.page(limit=1).next_cursor
    again = world.sync(one, [3, 2, 2, {"id": 1, "amount": 5}], kind="append")
    assert (again.gaps, again.conflicts, again.checkpoint) == ([], 1, 2)
    assert world.page().rows == [{"id": 1}, {"id": 2}, {"id": 3}]
    assert world.ids(cursor=cursor) == [2]
    world.shift_ms = 40 * 86_400_000
    [(start, end)] = world.sync(one, [9], kind="append", covers_from=now + 10 * DAY).gaps
    assert (start, end) == (again.fetched_at, now + 10 * DAY)
    assert not world.page().pin.is_complete


@pytest.mark.parametrize("change", CHANGES)
def test_a_stale_fence_stops_both_a_success_and_a_failure(world, fails, change):
    one = world.grant()
    succeeding, failing = world.begin(one), world.begin(one)
    world.store.stage(succeeding, [{"id": 7}])
    CHANGES[change](world, one)
    before = [(d.rows, d.coverage, d.failure) for d in world.store.datasets(None)]
    with fails("STALE_FENCE"):
        world.store.publish(succeeding)
    with fails("STALE_FENCE"):
        world.store.fail(failing, "it broke")
    assert [(d.rows, d.coverage, d.failure) for d in world.store.datasets(None)] == before


def test_a_user_job_has_a_resource_fence_and_a_system_job_has_none(world):
    fence = ResourceFence.of(world.grant())
    for authority, resources in [(UserJob("ann"), []), (SystemJob("reference"), [fence])]:
        with pytest.raises(ValueError, match="fences no resource"):
            PublicationFence(authority, resources, 0)


def test_a_corporation_job_fences_exactly_that_corporation(world, fails):
    character = world.grant()
    corporation = world.grant(account="9", kind="corporation", via=character.id)
    authority = CorporationJob("ann", corporation.id)
    with pytest.raises(ValueError, match="nothing else"):
        PublicationFence(authority, list(map(ResourceFence.of, (corporation, character))), 0)
    with fails("STALE_FENCE", "corporation's job"):
        world.begin(corporation)
    job = world.store.begin(authority, corporation.id, SPEC)
    world.grants("revoke", character.id)
    with fails("STALE_FENCE", "revoked"):
        world.store.publish(job)


def test_a_user_job_cannot_promote_itself_and_a_system_job_has_no_users_data(world, fails):
    job = world.begin(one := world.grant())
    promoted = replace(job, fence=PublicationFence(SystemJob(), [], 0))
    world.grants("revoke", one.id)
    with fails("STALE_FENCE"):
        world.store.publish(promoted)
    with fails("AUTHORIZATION_REQUIRED"):
        world.store.begin(SystemJob(), world.grant().id, SPEC)
    with pytest.raises(ValueError, match="at least one"):
        world.store.begin(UserJob("ann"), None, SPEC)


def claimed(world, **asked):
    state = world.consents("begin", "ann", "acme", READING, **asked)
    world.consents("open", state, "browser")
    return state, world.consents("claim", state, "browser").requests


def test_a_consent_binds_one_attempt_to_one_session_while_it_is_pending_and_unexpired(world, fails):
    state, late = (world.consents("begin", "ann", "acme", READING) for _ in range(2))
    for step, attempt, session in [("claim", state, ""), ("open", "guessed", "browser")]:
        with fails("CONSENT_FAILED"):
            world.consents(step, attempt, session)
    world.consents("open", state, "browser")
    for step in ("open", "claim"):
        with fails("CONSENT_FAILED", "another browser"):
            world.consents(step, state, "another")
    world.shift_ms = 600_000
    with fails("CONSENT_FAILED", "expired"):
        world.consents("open", late, "browser")


def test_grants_echo_the_bound_requests_and_are_validated_before_any_is_kept(world, fails):
    accounts = [world.grant(), world.grant(account="2")]
    state, requests = claimed(world, scopes=["mail"], upgrading=accounts)
    first, second = (
        ConsentGrant(r, a.external_id, r.scopes) for r, a in zip(requests, accounts, strict=True)
    )
    for words, wrong in [
        ("one for each", []),
        ("one for each", [replace(second, request=replace(requests[1], grant_revision=5))]),
        ("read was not granted", [replace(second, scopes=frozenset({"mail"}))]),
        ("another account", [replace(second, external_id="3")]),
    ]:
        with fails("CONSENT_FAILED", words):
            world.consents("accept", state, [first, *wrong])
    world.grant(account="2", scopes=("read", "wallet"))
    with fails("CONSENT_FAILED", "has changed"):
        world.consents("accept", state, [first, second])
    assert world.grants("get", accounts[0].id) == accounts[0]


def test_an_unknown_outcome_is_recovery_required_and_a_code_is_never_replayed(world, fails):
    (lost, _), (crashed, _) = claimed(world), claimed(world)
    world.consents("fail", lost, outcome_unknown=True)
    for state in (lost, crashed):
        with fails("RECOVERY_REQUIRED"):
            world.consents("claim", state, "browser")
    world.shift_ms = 600_000
    assert {world.consents("status", state) for state in (lost, crashed)} == {"recovery_required"}


def test_a_capability_separates_required_allowed_and_preserved_scopes(world, fails):
    with fails("CONSENT_FAILED", "cannot be asked for admin"):
        world.consents("begin", "ann", "acme", READING, scopes=["admin"])
    state, [request] = claimed(world, scopes=["mail"], upgrading=[world.grant(scopes=["wallet"])])
    assert (request.requested, request.preserved) == ({"read", "mail"}, {"wallet"})
    given = ConsentGrant(request, "1", frozenset({"read", "wallet", "admin"}))
    assert world.consents("accept", state, [given])[0].scopes == {"read", "wallet"}


def test_transfer_revocation_and_quarantine_are_distinct_states(world, fails):
    sold, revoked, held = (world.grant(account=n, owner_claim="first") for n in "123")
    world.sync(sold, [1])
    world.grant("bob", "1", owner_claim="second")
    world.grants("revoke", revoked.id)
    world.grants("quarantine", held.id)
    for one in (sold, held):
        world.grants("revoke", one.id)
    assert [one.status for one in world.grants("of", "ann")] == [
        "transferred",
        "revoked",
        "quarantined",
    ]
    with fails("UNKNOWN_ID"):
        world.page("bob")
    with fails("AUTHORIZATION_REQUIRED", "quarantined"):
        world.grant(account="3")
    world.grants("lift_quarantine", held.id)
    assert world.grant(account="3").status == "active"


def test_a_cursor_is_opaque_and_having_it_neither_authorizes_nor_retargets(world, fails):
    for user in ("ann", "bob"):
        world.sync(one := world.grant(user), [1, 2])
        world.sync(one, [1, 2], "others")
    cursor = world.page(limit=1).next_cursor
    misuses = [{"user": "bob"}, {"dataset": "others"}, {"where": {"id": 2}}, {"sort": "-id"}]
    for misuse in [*misuses, {"cursor": cursor[:-1]}]:
        with fails("INVALID_CURSOR"):
            world.page(**{"cursor": cursor} | misuse)
    assert world.ids(cursor=cursor) == world.ids(cursor=cursor) == [2]
    world.shift_ms = 3_600_000
    with fails("INVALID_CURSOR", "expired"):
        world.page(cursor=cursor)


def test_a_summary_is_of_all_matching_rows_and_an_after_end_page_keeps_it(world):
    world.sync(world.grant(), [1, 2, 3])
    first = world.page(limit=2, where={"id": {"gt": 1}})
    last = world.page(cursor=first.next_cursor, where={"id": {"gt": 1}})
    assert (last.rows, last.page_state, last.next_cursor) == ([], "after_end", None)
    assert (last.summary.scope, last.summary.rows) == ("all_matching_rows", 2)
    none = world.page(where={"id": 9})
    assert (none.rows, none.page_state, none.summary.rows) == ([], "initial", 0)


def test_a_complete_report_has_exactly_one_complete_pin_for_each_resource_and_dataset(world):
    world.sync(one := world.grant(), [1])
    pin = world.page().pin
    whole = ReportProvenance(state="complete", principals=[one.id], required=["things"], pins=[pin])
    for wrong in (
        {"pins": []},
        {"pins": [pin, pin]},
        {"principals": ["x"]},
        {"public": {"prices": pin}},
    ):
        with pytest.raises(ValueError, match=r"pin|public"):
            ReportProvenance(**msgspec.structs.asdict(whole) | wrong)
    assert ReportProvenance(
        state="partial", principals=[one.id, "x"], required=["things"], pins=[pin]
    ).pins
