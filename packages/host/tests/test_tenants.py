"""Keys, credentials, and what one tenant can learn of another."""

import asyncio
import json

import mart as mart_module
import pytest

OWN = "the-tenants-own-vendor-key"

pytestmark = pytest.mark.usefixtures("db")


@pytest.fixture
def secret_key(ferrule, monkeypatch):
    monkeypatch.setenv("FERRULE_SECRET_KEY", ferrule("credentials", "new-key").stdout)


def test_a_first_key_states_the_budget_and_only_the_budget_command_changes_it(do, site):
    assert "--budget" in do("keys", "create", "team", status=2).stderr
    first = do("keys", "create", "team", "--budget", "$5.00", "--per", "month").stdout
    assert (first.count("\n"), first.strip().encode() in site.stored()) == (1, False)
    do("keys", "create", "team", "--name", "bot", "--cap", "0.5", "--allow", "mart")
    assert "ferrule budget" in do("keys", "create", "team", "--unlimited", status=1).stderr
    assert "mart" in do("keys", "create", "team", "--allow", "mrat", status=1).stderr
    assert "team" in do("budget", "taem", "7", status=1).stderr
    assert "team" in do("keys", "list", "taem", status=1).stderr
    balance = json.loads(do("budget", "team", "7", "--json").stdout)
    assert (balance["budget"]["value"], balance["period"]) == (7_000_000, "month")
    assert [key["name"] for key in json.loads(do("keys", "list", "--json").stdout)] == ["", "bot"]
    assert "unlimited" in do("budget", "team", "--unlimited").stdout


@pytest.mark.parametrize("amount", ["1,000", "-1", "NaN", "1e3", "0.0000001", "five"])
def test_a_doubtful_amount_is_wrong_usage(do, amount):
    do("keys", "create", "team", f"--budget={amount}", status=2)


def test_the_operators_own_calls_can_have_a_budget(do, ferrule, site):
    do("budget", "local", "1")
    ferrule("run", "mart#buy", *site.options)
    assert ferrule("run", "mart#buy", *site.options, status=1).stderr.startswith("BUDGET_EXCEEDED")


async def test_a_revoked_key_is_refused_at_once(do, site, serving, vendor):
    keys = [site.key() for _ in range(3)]
    async with serving() as api:
        assert [(await api.run(key, once="k"))[0] for key in keys] == [200] * 3
        do("keys", "revoke", keys[0])
        do("keys", "revoke", json.loads(do("keys", "list", "--json").stdout)[1]["id"])
        assert (await api("GET", "/v1/balance", keys[0]))[0] == 401
        assert [(await api.run(key, once="k"))[0] for key in (*keys, "", "é")] == [
            *(401, 401, 200, 401, 401)
        ]
    assert len(vendor.seen) == 1


async def test_a_limited_key_sees_and_calls_only_what_it_names(site, serving):
    limited, whole = site.key(allow=["mart#look", "wikipedia"]), site.key()
    async with serving() as api:
        _, bought = await api.run(whole, "box")
        assert [(await api.run(limited, name))[0] for name in ("look", "buy")] == [200, 403]
        _, found = await api("GET", "/v1/endpoints", limited)
        assert [one["id"][:9] for one in found["endpoints"]] == ["mart#look", *["wikipedia"] * 2]
        _, used = await api("GET", "/v1/usage", limited)
        assert [row["endpoint"] for row in used["usage"]] == ["mart#look"]
        assert "buy" not in json.dumps(await api.run(limited, "bay"))
        assert (await api("GET", f"/v1/runs/{bought['runId']}", limited))[0] == 404
        assert (await api("DELETE", "/v1/resources/mart/box/box_0", limited))[0] == 403


async def test_a_tenant_finds_nothing_of_anothers(site, serving, mart):
    mine, theirs = site.key(), site.key(tenant="other")
    async with serving() as api:
        _, bought = await api.run(mine, "box")
        _, job = await api.run(mine, "jobs")
        for method, path, real in [
            ("GET", "/v1/runs/{}", bought["runId"]),
            ("POST", "/v1/runs/{}/stop", job["runId"]),
            ("GET", "/v1/resources/mart/box/{}", "box_0"),
            ("DELETE", "/v1/resources/mart/box/{}", "box_0"),
        ]:
            foreign, absent = [await api(method, path.format(n), theirs) for n in (real, "none")]
            assert foreign[0] == 404
            assert json.dumps(foreign).replace(real, "none") == json.dumps(absent)
        assert await api("GET", "/v1/resources", theirs) == (200, {"resources": []})
        assert await api("GET", "/v1/usage?by=key,day", theirs) == (200, {"usage": []})
        assert (await api.run(theirs, "jobs", {"box": "box_0"}))[1]["httpStatus"] == 404
        own = [bought, await api("GET", "/v1/resources", mine), await api("GET", "/v1/usage", mine)]
    assert (mart.owned, mart.jobs["job_0"]["status"]) == ({"box_0": True}, "running")
    assert not any(word in json.dumps(own) for word in ("account-7", "markup", "vendorCost"))


async def test_no_header_of_the_callers_reaches_the_vendor_and_no_secret_comes_back(
    site, serving, vendor
):
    key = site.key()
    vendor.answers(lambda seen: {"used": {}, "echo": seen.headers["x-api-key"]})
    async with serving() as api:
        _, run = await api.run(key, once="k")
        call = {"endpoint": "mart#buy", "input": {"headers": {"Authorization": "mine"}}}
        assert (await api("POST", "/v1/runs", key, json=call))[0] == 400
    (seen,) = vendor.seen
    assert [seen.headers[name] for name in ("Authorization", "Idempotency-Key")] == [None, None]
    assert (run["output"]["echo"], mart_module.KEY.encode() in site.stored()) == (
        "[REDACTED]",
        False,
    )


async def test_an_account_wide_endpoint_needs_a_grant_or_the_tenants_own_credential(
    do, site, serving, vendor, secret_key
):
    key = site.key()
    async with serving() as api:
        statuses = []
        for command in [
            ("budget",),
            ("grant", "team", "mart#account"),
            ("grant", "team", "mart#account", "--remove"),
            ("credentials", "set", "team", "mart"),
            ("credentials", "remove", "team", "mart"),
        ]:
            do(*command, stdin=OWN)
            statuses.append((await api.run(key, "account"))[0])
        assert (await api.run(key, "inbound"))[0] == 403
    assert statuses == [403, 200, 403, 200, 403]
    assert [seen.headers["x-api-key"] for seen in vendor.seen] == [mart_module.KEY, OWN]


@pytest.mark.parametrize("text", [f"\ufeff{OWN}\r\n", json.dumps({"apiKey": OWN})])
async def test_each_tenants_calls_carry_its_own_credential_which_is_stored_encrypted(
    do, site, serving, vendor, secret_key, text
):
    keys = {"own": site.key(100, "own"), "shared": site.key(100, "shared")}
    do("credentials", "set", "own", "mart", stdin=text)
    async with serving() as api:
        await asyncio.gather(*(api.run(keys[who], body={"who": who}) for who in [*keys] * 20))
    assert {(seen.json["who"], seen.headers["x-api-key"]) for seen in vendor.seen} == {
        ("own", OWN),
        ("shared", mart_module.KEY),
    }
    assert OWN.encode() not in site.stored() + do("credentials", "list").stdout.encode()


@pytest.mark.parametrize("fault", ["no key", "another key", "another row"])
async def test_a_credential_that_cannot_be_opened_never_falls_back_to_the_operators(
    do, ferrule, site, serving, vendor, secret_key, monkeypatch, fault
):
    key, _ = site.key(), site.key(tenant="other")
    do("credentials", "set", "other" if fault == "another row" else "team", "mart", stdin=OWN)
    site.execute("UPDATE credentials SET tenant = 'team'")
    if fault != "another row":
        other = ferrule("credentials", "new-key").stdout
        monkeypatch.setenv("FERRULE_SECRET_KEY", other * (fault == "another key"))
    async with serving() as api:
        assert ((await api.run(key))[0], vendor.seen) == (424, [])


def test_a_faulty_credential_is_refused_without_being_shown(do, site, secret_key):
    site.key()
    for text in ["", f'{{"apiKey": {OWN}}}', f'{{"key": "{OWN}"}}', f"{OWN}\u200b"]:
        assert OWN[:8] not in do("credentials", "set", "team", "mart", stdin=text, status=1).stderr


def test_a_tenant_cannot_change_vendor_account_while_it_owns_something_there(
    do, ferrule, site, secret_key
):
    site.key()
    ferrule("run", "mart#box", "--scope-key", "team", *site.options)
    assert "released" in do("credentials", "set", "team", "mart", stdin=OWN, status=1).stderr
