"""Any endpoint as a dataset, and consent at an authorization server that we did not write."""

import asyncio
import csv
import io
import json
import sqlite3
from datetime import timedelta
from decimal import Decimal
from urllib.parse import parse_qsl, urlsplit

import aiohttp
import httpx2
import oidc_provider_mock
import pytest
from authoring import write
from cryptography.fernet import Fernet
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from ferrule import host
from ferrule.core import RunInput
from ferrule.host._datasets.schedules import Schedules

PROVIDER = """
from ferrule.core import *
provider = Provider(
    name="{name}", meta=Info(display_name="A vendor", summary="Lists things."),
    request=Request(base_url="https://{name}.example"), auth=Auth(inject=presets.auth.{auth}),
    usage=Metering(consolidate=presets.usage.per_call(), prices={{"call": Price(dollars="0.25")}}),
)
"""
ENDPOINT = """
from ferrule.core import *
endpoint = Endpoint(meta=Info(display_name="L", summary="List."), request=Request(path="/{}"), {})
"""
PAGED = """input=Input(query_params={"type": "object", "properties": {"at": {"type": "integer"}}}),
    paging=CursorPages(items="$.rows", cursor="$.next", param="$.queryParams.at")"""
ROWS = [
    {"id": "a", "city": "Oslo", "n": 2**70},
    {"id": "b", "city": "=1+1", "n": 1.5},
    {"id": "c", "city": "Oslo", "n": -3, "tags": ["x"], "@late": True},
]


@pytest.fixture
def shop(site, vendor, tmp_path, monkeypatch):
    """Gives the rows that the vendor lists, two to a page."""
    files = {"provider.py": PROVIDER.format(name="shop", auth="bearer()")}
    files["endpoints/rows/endpoint.py"] = ENDPOINT.format("rows", PAGED)
    write(tmp_path / "shop/connectors/shop", files)
    site.project, site.origins, rows = (
        tmp_path / "shop",
        {"https://shop.example": vendor.url},
        ROWS[:],
    )
    monkeypatch.setenv("SHOP_API_KEY", "the-shop-key")
    monkeypatch.setenv("FERRULE_SECRET_KEY", Fernet.generate_key().decode())

    def page(seen):
        at = int(dict(parse_qsl(urlsplit(seen.target).query)).get("at", 0))
        return {"rows": rows[at : at + 2], "next": at + 2 if rows[at + 2 :] else None}

    vendor.answers(page)
    return rows


@pytest.fixture
def sync(ferrule, site, shop):
    return lambda *args, **more: ferrule("sync", "shop#rows", *args, *site.options, **more)


@pytest.fixture
def query(ferrule, site):
    return lambda *args, **more: ferrule("query", "shop#rows", *args, *site.store, **more)


def ids(result):
    return [json.loads(line)["id"] for line in result.stdout.splitlines()]


def test_a_synced_endpoint_is_read_as_a_table_json_lines_or_csv(sync, query, site):
    assert "$0.50" in sync().stdout
    assert site.money("local") == (0, 0.5)
    assert ids(query("--where", '{"city": "Oslo"}', "--sort=n", "--format=jsonl")) == ["c", "a"]
    assert list(csv.reader(io.StringIO(query("--format=csv").stdout))) == [
        ["id", "city", "n", "tags", "'@late"],
        ["a", "Oslo", str(2**70), "", ""],
        ["b", "'=1+1", "1.5", "", ""],
        ["c", "Oslo", "-3", '["x"]', "true"],
    ]
    first = query("--limit=2")
    assert first.stderr.startswith("3 rows match")
    assert query("--cursor", first.stderr.split()[-1]).stdout.splitlines()[1].startswith("c ")
    assert query("--where", '{"id": {"startsWith": "a"}}', status=1).stderr.startswith(
        "INVALID_QUERY"
    )
    assert query("--scope-key=other", status=1).stderr.startswith("UNKNOWN_ID")


def test_a_sync_that_is_cut_short_leaves_the_dataset_as_it_was(sync, query, shop, site, ferrule):
    site.key(1.25, "local")
    sync()
    shop[:] = [{"id": n} for n in range(6)]
    assert sync("--max-cost=0.25", status=1).stderr.startswith("COST_LIMIT")
    assert sync("--full", status=1).stderr.startswith("BUDGET_EXCEEDED")
    assert ids(query("--format=jsonl")) == ["a", "b", "c"]
    assert "BUDGET_EXCEEDED" in ferrule("datasets", *site.store).stdout


def test_an_append_keeps_what_the_vendor_no_longer_lists(sync, query, shop, site, ferrule):
    sync("--append")
    shop[:] = [{"id": "d"}, ROWS[2]]
    assert json.loads(sync("--append", "--json").stdout)[0]["newRows"] == 1
    assert ids(query("--format=jsonl")) == ["a", "b", "c", "d"]
    assert "0 gaps, 0 conflicts" in ferrule("datasets", *site.store).stdout
    assert "another kind" in sync(status=1).stderr


def test_an_implicit_grant_is_revoked_like_any_other_and_ends_with_its_account(
    sync, query, site, ferrule
):
    sync()
    ferrule("connections", "revoke", "shop", *site.store)
    assert {act(status=1).stderr[:22] for act in (query, sync)} == {"AUTHORIZATION_REQUIRED"}
    ferrule("connect", "shop", *site.store)
    assert query(status=1).stderr.startswith("STALE_DATA")
    sync()
    ferrule("credentials", "set", "local", "shop", *site.store, stdin="another-accounts-key")
    assert query(status=1).stderr.startswith("STALE_DATA")
    assert (
        ferrule("datasets", "prune", "--unauthorized", *site.store).stderr
        == "Deleted 2 generations\n"
    )


async def test_a_schedule_is_made_once_a_period_by_one_of_several_servers(
    sync, query, shop, site, ferrule, serving, until, vendor
):
    await asyncio.to_thread(sync, "--every=6h")
    shop[:], schedules = [{"id": "new"}], Schedules(site.access().database)
    [first] = schedules.all()
    site.shift_ms = 6 * 3_600_000
    async with serving(), serving():
        await until(lambda: len(vendor.seen) > 2)
        await until(
            lambda: site.money("local") == (0, 0.75) and ids(query("--format=jsonl")) == ["new"]
        )
    assert (
        len(vendor.seen),
        round((schedules.all()[0].due_at - first.due_at) / timedelta(hours=1)),
    ) == (3, 6)
    assert "shop#rows" not in ferrule("schedules", "--remove=shop#rows", *site.store).stdout


def test_the_doctor_reports_and_repairs(sync, query, site, ferrule):
    sync()
    (connection := sqlite3.connect(site.db, isolation_level=None)).execute(
        "DELETE FROM ferrule_dataset_index"
    )
    connection.close()
    assert "strand-latch" in ferrule("doctor", *site.store, status=1).stdout
    assert query("--sort=id", status=1).stderr.startswith("NOT_SERVING")
    assert {
        one["verdict"]
        for one in json.loads(ferrule("doctor", "--repair", "--json", *site.store).stdout)
    } == {"pass"}
    assert ids(query("--sort=-id", "--format=jsonl", "--limit=1")) == ["c"]
    (entry,) = host.AuditLog(site.database).page(action="datasets.repair").items
    assert entry.actor.startswith("cli")


async def test_the_admin_api_syncs_schedules_and_repairs_on_the_record(
    site, shop, serving, operator, vendor
):
    key = site.key()
    wanted = {"endpoint": "shop#rows", "name": "rows", "identity": "$.id", "everySeconds": 3600}
    async with serving() as api, host.Client(api.url, key) as client:
        admin = operator(api)
        await admin("POST", "/tenants/teem/syncs", wanted, 404)
        await admin("POST", "/tenants/team/syncs", wanted | {"everySeconds": 59}, 400)
        assert not vendor.seen
        synced = await admin("POST", "/tenants/team/syncs", wanted)
        assert (synced["state"], synced["newRows"], site.money()) == ("published", 3, (0, 0.5))
        (schedule,) = (await admin("GET", "/schedules"))["items"]
        assert (schedule["name"], schedule["everySeconds"]) == ("rows", 3600)
        await admin("DELETE", "/tenants/team/schedules/rows")

        site.execute("DELETE FROM ferrule_dataset_index")
        assert not (await admin("POST", "/datasets/doctor"))["serving"]
        repaired = await admin("POST", "/datasets/doctor", {"repair": True})
        assert repaired == {"serving": True, "faults": []}
        assert (await client.query("rows", {"id": "b"})).rows == ROWS[1:2]
        log = (await admin("GET", "/audit?limit=3"))["items"][::-1]
        assert [(entry["action"], entry["actor"][:9], entry["details"]) for entry in log] == [
            ("schedule.set", "admin:ada", {"everySeconds": 3600}),
            ("schedule.remove", "admin:ada", {}),
            ("datasets.repair", "admin:ada", {"indexes": 1}),
        ]
        await admin("DELETE", "/tenants/team")
        await admin("POST", "/tenants/team/syncs", wanted, 400)


async def test_queries_over_http_and_mcp_are_for_the_owner_alone(site, shop, serving, fails):
    owner, limited, other = site.key(), site.key(allow=["exa"]), site.key(tenant="others")
    async with host.Host(site.access("team")) as running:
        await host.sync(running, await running.operator(), host.SyncPlan("shop#rows"))
    async with serving() as api:
        async with host.Client(api.url, owner) as client:
            assert (await client.query("shop#rows", {"n": {"gt": 2**69}})).rows == ROWS[:1]
            assert [one.rows for one in await client.datasets()] == [3]
        for key in (limited, other):
            async with host.Client(api.url, key) as client:
                assert await client.datasets() == []
                with fails("UNKNOWN_ID"):
                    await client.query("shop#rows")
        for key, count in [(owner, 2), (other, None)]:
            async with (
                httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}) as http,
                Client(streamable_http_client(f"{api.url}/mcp", http_client=http)) as client,
            ):
                found = await client.call_tool(
                    "query", {"dataset": "shop#rows", "where": {"city": "Oslo"}}
                )
                assert found.structured_content.get("summary", {}).get("rows") == count


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("has_identity", [True, False])
@pytest.mark.slow
async def test_the_code_flow_passes_against_anothers_authorization_server(
    site, shop, serving, monkeypatch, has_identity
):
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    monkeypatch.setenv("SSO_CREDENTIALS_CLIENT_ID", "a-client")
    monkeypatch.setenv("SSO_CREDENTIALS_CLIENT_SECRET", "its-secret")
    with oidc_provider_mock.run_server_in_thread(
        access_token_max_age=timedelta(seconds=2)
    ) as server:
        url = site.origins["https://sso.example"] = f"http://localhost:{server.server_port}"
        identity = (
            {"keysUrl": "https://sso.example/jwks", "issuers": [url]} if has_identity else None
        )
        urls = '"https://sso.example/oauth2/token", "https://sso.example/oauth2/authorize"'
        auth = f'authorization_code({urls}, scopes=["openid", "email"], identity={identity})'
        files = {"provider.py": PROVIDER.format(name="sso", auth=auth)}
        write(
            site.project / "connectors/sso",
            files | {"endpoints/me/endpoint.py": ENDPOINT.format("userinfo", "")},
        )
        key, jar = site.key(), aiohttp.CookieJar(unsafe=True)
        async with serving() as api, aiohttp.ClientSession(cookie_jar=jar) as browser:

            def call():
                return api("POST", "/v1/runs", key, json={"endpoint": "sso#userinfo"})

            async def consent(**choice):
                link = (await api("POST", "/v1/connections", key, json={"provider": "sso"}))[1][
                    "url"
                ]
                async with browser.post(link) as form, browser.post(form.url, data=choice) as page:
                    return page.status

            assert (await consent(action="deny"), (await call())[0]) == (400, 403)
            assert await consent(sub="user-1") == 200
            run = (await call())[1]
            assert run["output"]["sub"] == "user-1"
            assert (await api("GET", f"/v1/runs/{run['runId']}", key))[1]["output"] == run["output"]
            await asyncio.sleep(2)
            assert (await call())[1]["output"]["sub"] == "user-1"
            [made] = (await api("GET", "/v1/connections", key))[1]["connections"]
            assert (made["externalId"], made["credentialVersion"] > 2) == (
                "user-1" if has_identity else "account",
                True,
            )


def test_a_faulty_option_is_refused_before_a_page_is_paid_for(sync, vendor, ferrule, site):
    for odd in ("--identity=a[", "--history-days=nan", '--query-params={"at": "\\ud800"}'):
        assert sync("--append", odd, status=1).stderr.startswith("INVALID_INPUT")
    assert vendor.seen == []
    assert "no consent" in ferrule("connect", "shop", "--for=rows", *site.store, status=2).stderr


@pytest.mark.parametrize("field", ["Order ID", "$id"])
def test_an_identity_is_named_as_the_vendor_spells_it(sync, query, shop, field):
    shop[:] = [{field: 2, "id": "b"}, {field: 1, "id": "a"}]
    sync("--identity", field)
    assert ids(query("--format=jsonl")) == ["a", "b"]


def add_endpoint(site, name, more=""):
    file = {f"endpoints/{name}/endpoint.py": ENDPOINT.format(name, more)}
    write(site.project / "connectors/shop", file)


def test_a_304_never_stands_for_rows_that_were_not_kept_by_page(shop, site, vendor, ferrule):
    def serve(handler, seen):
        if "if-none-match" in map(str.lower, dict(seen.headers)):
            return handler.answer(b"", 304)
        return handler.answer(ROWS, 200, {"ETag": '"one"'})

    vendor.behave = serve
    etag = 'output=Output(headers=["ETag"])'
    add_endpoint(site, "all", etag)
    ferrule("sync", "shop#all", *site.options)
    add_endpoint(site, "all", etag + ', input=Input(headers={"properties": {"If-None-Match": {}}})')
    for _ in range(2):
        ferrule("sync", "shop#all", *site.options)
        assert ferrule("query", "shop#all", *site.store).stderr.startswith("3 rows")
    assert "if-none-match" in map(str.lower, dict(vendor.seen[-1].headers))


def test_a_reply_with_no_content_is_no_rows(shop, site, vendor, ferrule):
    add_endpoint(site, "all")
    vendor.behave = lambda handler, seen: handler.answer(b"", 204)
    ferrule("sync", "shop#all", *site.options)
    assert ferrule("query", "shop#all", *site.store).stderr.startswith("0 rows")


async def test_an_input_is_the_same_with_a_float_as_with_its_digits(shop, site):
    del shop[2:]  # the endpoint has no paging
    add_endpoint(site, "near", 'input=Input(query_params={"properties": {"km": {}}})')
    async with host.Host(site.access()) as running:
        for km in (1.5, Decimal("1.5")):
            plan = host.SyncPlan("shop#near", RunInput(query_params={"km": km}))
            assert (await host.sync(running, await running.operator(), plan)).state == "published"


@pytest.mark.usefixtures("db")
async def test_an_account_wide_dataset_is_read_only_while_its_endpoint_is_granted(
    shop, site, serving, fails
):
    add_endpoint(site, "customers", f"account_wide=True, {PAGED}")
    key = site.key()
    site.tenants.grant("team", ["shop"])
    async with host.Host(site.access("team")) as running:
        await host.sync(running, await running.operator(), host.SyncPlan("shop#customers"))
    async with serving() as api, host.Client(api.url, key) as client:
        cursor = (await client.query("shop#customers", limit=1)).next_cursor
        site.tenants.grant("team", remove=["shop"])
        assert await client.datasets() == []
        for given in (None, cursor):
            with fails("UNKNOWN_ID"):
                await client.query("shop#customers", limit=1, cursor=given)
