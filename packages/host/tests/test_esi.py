"""From consent to an inventory, against stand-ins for ESI and its login service."""

import asyncio
import contextlib
import json
import re
import socket
import threading
import time
import urllib.request
import zipfile
from decimal import Decimal
from email.utils import formatdate
from urllib.parse import urlsplit

import aiohttp
import esi as stand_ins
import eve_data
import pytest
from authoring import write
from cryptography.fernet import Fernet
from esi import CORPORATION, PILOT, documented_operation
from eve_data import BLUEPRINT, CONTAINER, FORGE, FRIGATE, HUB, JITA, asset

from ferrule import host
from ferrule.authority import Datasets, Query, eve
from ferrule.core import RunInput
from ferrule.host._accounts.connections import Connections
from ferrule.host._datasets.schedules import Schedules, sync_due
from ferrule.host._eve.sync import sync_eve
from ferrule.host._runs.runtime import HostRuntime

OWN, THEIRS = f"/characters/{PILOT}", f"/corporations/{CORPORATION}"
ASSETS, SHIP, DEPOT = f"{OWN}/assets", 10**12 + 1, 10**12 + 900


class Player:
    """One tenant of a running server, with a browser."""

    def __init__(self, site, api, browser, esi, login):
        self.site, self.api, self.browser, self.esi, self.login = site, api, browser, esi, login
        self.key = site.key()

    async def ask(self, method, path, key=None, **body):
        return await self.api(
            method, f"/v1/{path}", key or self.key, json=body if method == "POST" else None
        )

    async def connect(self, *capabilities, key=None, **more):
        link = (
            await self.ask(
                "POST", "connections", key, provider="esi", capabilities=capabilities, **more
            )
        )[1]
        async with self.browser.post(link["url"]) as page:
            self.callback = page.url
            return page.status, await page.text()

    async def sync(self, hours_later=0, **options):
        self.site.shift_ms += round(hours_later * 3_600_000)
        async with HostRuntime(self.site.access("team")) as running:
            done = await sync_eve(running, await running.operator(), **options)
        return {one.dataset: one.error or one.state for one in done}

    async def inventory(self, **query):
        return (await self.ask("POST", "eve/inventory", query=query))[1]

    async def items(self, field="itemId", **query):
        return [row[field] for row in (await self.inventory(**query))["rows"]]

    async def having(self, *pages, capabilities=()):
        self.esi.pages[ASSETS] = pages
        assert (await self.connect(*capabilities))[0] == 200
        return await self.sync()

    def grants(self, tenant="team"):
        return Connections(self.site.access().database).of(tenant)

    def rows(self, dataset, **query):
        return (
            Datasets(self.site.access().database)
            .query("team", Query(dataset=dataset, **query))
            .rows
        )


@pytest.fixture
def universe(site, vendor, bystander, monkeypatch, tmp_path):
    monkeypatch.setenv("ESI_CREDENTIALS_CLIENT_ID", stand_ins.CLIENT)
    monkeypatch.setenv("FERRULE_SECRET_KEY", Fernet.generate_key().decode())
    site.origins = {stand_ins.API: vendor.url, stand_ins.LOGIN: bystander.url}
    esi = stand_ins.Esi(vendor)
    yield esi, stand_ins.Login(bystander), eve_data.write_static_data(tmp_path / "sde")
    assert esi.faults == []


@pytest.fixture
def playing(site, serving, universe):
    @contextlib.asynccontextmanager
    async def play():
        eve.Eve(Datasets(site.access().database)).ingest.import_static_data(universe[2])
        async with (
            serving() as api,
            aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser,
        ):
            yield Player(site, api, browser, *universe[:2])

    return play


@pytest.mark.usefixtures("db")
async def test_after_a_revocation_the_cursor_the_report_and_a_job_in_flight_are_refused(
    playing, until
):
    async with playing() as player:
        done = await player.having([asset(n) for n in (1, 2, 3)], [asset(4, quantity=100)])
        assert done == dict.fromkeys(("eve-prices", "eve-assets", "eve-blueprints"), "published")
        first = (await player.ask("POST", "eve/inventory", limit=2, report=True))[1]
        second = (await player.ask("POST", "eve/inventory", limit=2, cursor=first["nextCursor"]))[1]
        assert [row["itemId"] for row in first["rows"] + second["rows"]] == [1, 2, 3, 4]
        assert (second["state"], second["summary"]["valueHundredths"]) == ("ready", "41303")
        report, stranger = f"reports/{first['reportId']}", player.site.key(tenant="others")
        assert [(await player.ask("GET", report, key))[0] for key in (None, stranger)] == [200, 404]
        assert (await player.ask("POST", "eve/inventory", stranger, cursor=first["nextCursor"]))[
            0
        ] == 400
        assert (await player.ask("DELETE", f"connections/{PILOT}", stranger))[0] == 403

        asked, proceed = [], threading.Event()
        player.esi.pages[ASSETS] = [[asset(5)]]
        player.esi.before[ASSETS] = lambda page: (asked.append(page), proceed.wait(20))
        in_flight = asyncio.create_task(player.sync(hours_later=1.1))
        await until(lambda: asked)
        player.site.shift_ms = 0  # so that the cursor has not expired
        assert (await player.ask("DELETE", f"connections/{PILOT}"))[1]["status"] == "revoked"
        proceed.set()
        assert (await in_flight)["eve-assets"].startswith("AUTHORIZATION_REQUIRED")
        refused = (await player.ask("POST", "eve/inventory", cursor=first["nextCursor"]))[1]
        assert (refused["state"], refused["rows"], refused["summary"]) == (
            "authorization-required",
            [],
            None,
        )
        assert (await player.ask("GET", report))[1]["error"]["code"] == "AUTHORIZATION_REQUIRED"
        assert (player.login.refresh_tokens, len(player.login.revoked)) == ({}, 1)
        for run in player.site.runs():
            assert "output" not in (await player.ask("GET", f"runs/{run.id}"))[1]
        await player.connect()
        assert (await player.inventory())["state"] == "stale"


def test_the_commands_connect_sync_and_show(site, universe, ferrule, spawn, tmp_path):
    esi, _, static_data = universe
    esi.pages |= {
        ASSETS: [[asset(1, quantity=1000), asset(2, FRIGATE)]],
        f"{OWN}/wallet": [Decimal("1234.5")],
    }
    calling = [*site.store, *(f"--origin={a}={b}" for a, b in site.origins.items())]
    process, _ = spawn(
        "connect", "esi", "--for=assets", "--for=wallet", "--port=0", *calling, until="browser"
    )
    browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor)
    with browser.open(process.stdout.readline()) as page:
        assert b"is connected to local" in page.read()
    assert process.wait(20) == 0
    assert ferrule("eve", "inventory", *site.store, status=1).stderr.startswith("NOT_SERVING")
    ferrule("eve", "import-sde", static_data, *site.store)
    assert ferrule("eve", "sync", *calling).stdout.count("published") == 4
    shown = ferrule("eve", "inventory", "--name=trit", "--region", FORGE, "--report", *site.store)
    assert "Jita IV - Moon 4 - Example Navy Assembly Plant  4,010.00" in shown.stdout
    assert "1,234.50" in ferrule("eve", "wallet", *site.store).stdout
    assert (
        '"valueHundredths": "401000"'
        in ferrule("eve", "report", shown.stderr.split()[-1], *site.store).stdout
    )
    called = ferrule(
        "run", "esi#character-wallet", "--path-params", f'{{"character_id": {PILOT}}}', *calling
    )
    assert json.loads(called.stdout)["output"] == 1234.5
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("state.db*"))
    assert b"refresh-" not in stored
    assert b"eyJhbGci" not in stored
    ferrule("connections", "quarantine", "esi", "--reason=it is shared", *calling)
    assert "quarantined" in ferrule("connections", "list", *site.store).stdout
    assert (
        "it is shared" in ferrule("eve", "wallet", "--owner", PILOT, *site.store, status=1).stderr
    )


@pytest.mark.parametrize(
    ("second", "headers"),
    [
        ([2, 3], {"Last-Modified": "Sat, 12 Sep 2026 10:45:00 GMT"}),
        ([3], {"X-Pages": 3}),
        ([2, 3], {}),
    ],
)
async def test_a_torn_read_leaves_the_previous_generation_serving(playing, second, headers):
    async with playing() as player:
        await player.having([asset(9)])
        player.esi.pages[ASSETS] = [[asset(1), asset(2)], list(map(asset, second))]
        player.esi.headers[ASSETS, 2] = headers
        assert "torn" in (await player.sync(hours_later=2))["eve-assets"]
        assert await player.items() == [9]


async def test_a_short_or_empty_page_is_not_the_end(playing):
    async with playing() as player:
        await player.having([asset(1)], [], [asset(2), asset(3)])
        assert await player.items() == [1, 2, 3]


async def test_a_missing_parent_a_cycle_and_a_huge_id_are_kept_exactly_at_unknown_places(playing):
    huge = 9001359308000569359
    async with playing() as player:
        odd = [
            asset(1, location_id=SHIP),
            asset(2, location_id=huge),
            asset(5, location_id=2004, location_type="solar_system"),
        ]
        await player.having([*odd, asset(3, location_id=4), asset(4, location_id=3)])
        places = [(one["kind"], one["id"]) for one in await player.items("location")]
        assert places == [*(("unknown", id) for id in (SHIP, huge, 4, 3)), ("asset_safety", 2004)]
        assert (await player.inventory())["summary"]["valueHundredths"] == str(5 * 401)


async def test_structure_look_ups_are_capped_and_refusals_are_remembered(playing):
    async with playing() as player:
        player.esi.pages[f"/universe/structures/{SHIP}"] = [
            {"name": "Depot", "owner_id": 1, "solar_system_id": JITA}
        ]
        await player.having([asset(n + 1, location_id=SHIP + n) for n in range(101)])
        assert (await player.inventory())["summary"]["rows"] == 101
        [place] = await player.items("location", regionIds=[FORGE])
        assert (place["kind"], place["name"]) == ("structure", "Depot")
        await player.sync(hours_later=2)
        asked = [seen.target for seen in player.esi.server.seen if "structures" in seen.target]
        assert len(asked) == len(set(asked)) == 20
        assert await player.items(systemIds=[JITA]) == [1]


async def test_a_negative_quantity_is_in_no_sum_and_blueprint_codes_each_mean_one(playing):
    async with playing() as player:
        rest = {"type_id": BLUEPRINT, "location_id": HUB, "location_flag": "Hangar", "runs": 1}
        rest |= {"material_efficiency": 0, "time_efficiency": 0}
        player.esi.pages[f"{OWN}/blueprints"] = [
            [{"item_id": n, "quantity": q} | rest for n, q in enumerate((-1, -2, 7))]
        ]
        await player.having([asset(1, quantity=-1_500_000), asset(2, quantity=3)])
        total = (await player.inventory())["summary"]
        assert (total["quantity"], total["valueHundredths"], total["invalidQuantityRows"]) == (
            3,
            "1203",
            1,
        )
        assert await player.items("quantity") == [None, 3]
        await player.sync(hours_later=2)
        decoded = [
            (row["quantity"], row["is_blueprint_copy"]) for row in player.rows("eve-blueprints")
        ]
        assert decoded == [(1, False), (1, True), (7, False)]


async def test_a_copy_is_not_priced_as_its_original(playing):
    async with playing() as player:
        player.esi.pages["/markets/prices"] = [
            [{"type_id": BLUEPRINT, "average_price": Decimal("1.3e9")}]
        ]
        await player.having([asset(1, BLUEPRINT), asset(2, BLUEPRINT, is_blueprint_copy=True)])
        assert await player.items("valueHundredths") == ["130000000000", None]
        assert (await player.inventory())["summary"]["unpricedRows"] == 1


async def test_isk_is_read_from_its_digits_and_the_journal_need_not_add_up(playing):
    def entry(id, amount, **more):
        when = {"date": "2026-09-01T12:00:00Z", "ref_type": "market_escrow", "description": ""}
        return {"id": id, "amount": Decimal(amount), **when, **more}

    async with playing() as player:
        journal = player.esi.pages[f"{OWN}/wallet/journal"] = [
            [entry(1, "9524708758.7564", context_id=404)]
        ]
        player.esi.pages[f"{OWN}/wallet"] = [Decimal("1.005")]
        await player.having([], capabilities=["wallet"])
        [wallet] = (await player.ask("POST", "eve/wallets"))[1]["components"]
        assert wallet["hundredths"] == "101"
        journal[0] = [entry(2, "-5"), entry(1, "7")]
        await player.sync(hours_later=2)
        assert [str(row["amount"]) for row in player.rows("eve-journal")] == [
            "9524708758.7564",
            "-5",
        ]
        journal[0] = [entry(3, "1")]
        await player.sync(hours_later=24 * 31)
        kept = {
            one["name"]: one["coverage"]
            for one in (await player.ask("GET", "datasets"))[1]["datasets"]
        }
        assert (kept["eve-journal"]["conflicts"], len(kept["eve-journal"]["gaps"])) == (1, 1)


async def test_only_ships_and_containers_are_named_and_names_never_block_a_snapshot(playing):
    async with playing() as player:
        names = f"{ASSETS}/names"
        player.esi.pages[names] = [
            [{"item_id": 1, "name": "Swift"}, {"item_id": 2, "name": "None"}]
        ]
        assembled = [
            asset(n + 1, kind, is_singleton=True)
            for n, kind in enumerate((FRIGATE, CONTAINER, BLUEPRINT))
        ]
        await player.having([*assembled, asset(4, FRIGATE)])
        assert (sorted(player.esi.asked(names)[0].json), await player.items("name")) == (
            [1, 2],
            ["Swift", None, None, None],
        )
        player.esi.refusals[names] = 404
        assert (await player.sync(hours_later=2))["eve-assets"] == "published"


async def test_nothing_is_asked_before_the_cache_expires_and_each_page_has_its_own_etag(playing):
    async with playing() as player:
        player.esi.headers["/markets/prices"] = {"Cache-Control": None}
        player.esi.headers[f"{OWN}/blueprints"] = {
            "Cache-Control": None,
            "Expires": formatdate(time.time() + 60, usegmt=True),
        }
        await player.having([asset(1)], [asset(2)])
        assert await player.sync(0.9) == {
            "eve-prices": "fresh",
            "eve-assets": "fresh",
            "eve-blueprints": "published",
        }
        player.esi.pages[ASSETS] = [[asset(1)], [asset(3)], [asset(4)]]
        await player.sync(0.2)
        assert [bool(seen.headers["If-None-Match"]) for seen in player.esi.asked(ASSETS)] == [
            0,
            0,
            1,
            1,
            0,
        ]
        assert await player.items() == [1, 3, 4]


@pytest.mark.parametrize(
    ("headers", "stopped"),
    [
        ({"X-Ratelimit-Remaining": 4}, ["eve-assets"]),
        (
            {"X-ESI-Error-Limit-Remain": 9, "X-ESI-Error-Limit-Reset": 50},
            ["eve-assets", "eve-blueprints"],
        ),
    ],
)
async def test_a_bucket_holds_back_its_group_and_the_error_limit_every_route(
    playing, headers, stopped
):
    async with playing() as player:
        player.esi.headers[ASSETS] = headers
        done = await player.having([asset(1)], [asset(2)])
        assert [name for name, state in done.items() if state.startswith("RATE_LIMITED")] == stopped
        assert len(player.esi.asked(ASSETS)) == 1


async def test_a_corporations_data_lasts_only_while_its_character_has_the_role(playing):
    async with playing() as player:
        player.esi.pages |= {
            f"{THEIRS}/assets": [[asset(7)]],
            f"{THEIRS}/wallets": [[{"division": 1, "balance": 2}]],
        }
        await player.having(
            [asset(1)], capabilities=["assets", "corporation", "corporation-wallet"]
        )
        assert await player.items("owner") == [str(PILOT)]
        assert set((await player.sync(corporations=True)).values()) == {"fresh", "published"}
        assert await player.items("owner") == [str(PILOT), str(CORPORATION)]
        player.esi.pages[f"{OWN}/roles"] = [{"roles": ["Accountant"]}]
        await player.sync(2)
        assert await player.items("owner") == [str(PILOT)]
        assert [
            one["division"] for one in (await player.ask("POST", "eve/wallets"))[1]["components"]
        ] == [1]
        player.esi.pages["/characters/affiliation"] = [
            [{"character_id": PILOT, "corporation_id": 1000001}]
        ]
        await player.sync(2)
        assert [one.status for one in player.grants()] == ["active", "revoked"]


async def wallet_calls(site, count=1, hosts=1):
    async def call(running):
        order = host.Order("esi#character-wallet", RunInput(path_params={"character_id": PILOT}))
        run = await running.run(await running.operator(), order)
        return run.error.code if run.error else run.http_status

    async with contextlib.AsyncExitStack() as stack:
        opened = [
            await stack.enter_async_context(host.Host(site.access("team"))) for _ in range(hosts)
        ]
        return set(await asyncio.gather(*(call(running) for running in opened * count)))


async def expired(player):
    player.login.expires_in = 0
    await player.having([asset(1)], capabilities=["assets", "wallet"])
    player.login.forms.clear()
    return player.grants()[0]


async def test_parallel_calls_make_one_refresh_which_commits_with_its_credential_version(playing):
    async with playing() as player:
        before, player.login.expires_in = await expired(player), 1200
        assert await wallet_calls(player.site, 10, hosts=2) == {200}
        assert (len(player.login.forms), player.grants()[0].credential_version) == (
            1,
            before.credential_version + 1,
        )
        assert (player.grants()[0].grant_revision, await player.items()) == (1, [1])


async def test_an_account_that_is_dropped_from_memory_keeps_its_tokens(playing, monkeypatch):
    monkeypatch.setattr("ferrule.host._upstream.transports._MOST_ACCOUNTS", 0)
    async with playing() as player:
        await expired(player)
        player.login.expires_in = 1200
        assert (await wallet_calls(player.site, 5), len(player.login.forms)) == ({200}, 1)
        async with HostRuntime(player.site.access("team")) as running:
            doc = running.snapshot.endpoint("esi#character-wallet").doc
            caller = await running.operator()
            first, second = (running.transports.account(caller, doc) for _ in range(2))
        assert first is not second


async def test_an_outage_is_not_a_revocation_and_a_lost_rotated_token_is(playing):
    async with playing() as player:
        await expired(player)
        for status, error in [(500, "invalid_grant"), (401, "invalid_client")]:
            player.login.mishaps = [
                lambda handler, form, s=status, e=error: handler.answer({"error": e}, s)
            ]
            assert (await wallet_calls(player.site), await player.items()) == (
                {"TOKEN_FAILED"},
                [1],
            )

        def rotate_and_hang_up(handler, form):
            handler.connection.shutdown(socket.SHUT_RDWR)
            player.login.issue(handler, form)

        player.login.mishaps = [rotate_and_hang_up]
        assert await wallet_calls(player.site) == {"TOKEN_FAILED"}
        assert await wallet_calls(player.site) == {"AUTHORIZATION_REQUIRED"}
        assert (player.grants()[0].status, await player.items()) == ("revoked", [])


async def test_a_refresh_that_gives_fewer_scopes_is_a_new_revision(playing, fails):
    async with playing() as player:
        await expired(player)
        assert await wallet_calls(player.site) == {200}
        [before] = player.grants()
        assert (before.grant_revision, await player.items()) == (1, [1])
        player.login.claims = {"scp": (wallet := "esi-wallet.read_character_wallet.v1")}
        with fails("STALE_DATA"):  # the call that learns of it was admitted under the old one
            await wallet_calls(player.site)
        [after] = player.grants()
        assert (after.scopes, after.grant_revision, await player.items()) == ({wallet}, 2, [])
        assert await wallet_calls(player.site) == {200}


@pytest.mark.parametrize("seen_at", ["refresh", "login"])
async def test_a_changed_owner_claim_is_a_transfer(playing, seen_at):
    async with playing() as player:
        await expired(player)
        player.login.owner = "second-owner"
        if seen_at == "refresh":
            assert await wallet_calls(player.site) == {"AUTHORIZATION_REQUIRED"}
        else:
            await player.connect(key=(buyer := player.site.key(tenant="buyer")))
            assert (await player.ask("POST", "eve/inventory", buyer))[1]["state"] == "unavailable"
        assert (
            player.grants()[0].status,
            await player.items(),
            player.esi.asked("/wallet")[1:],
        ) == ("transferred", [], [])


@pytest.mark.parametrize(
    ("claims", "status"),
    [
        ({"iss": "login.eveonline.com"}, 200),
        ({"iss": "https://login.eveonline.com/"}, 200),
        ({"iss": "https://login.eveonline.com.example"}, 400),
        ({"aud": [stand_ins.CLIENT]}, 400),
        ({"aud": ["another-client", "EVE Online"]}, 400),
        ({"exp": 1}, 400),
        ({"sub": "USER:1"}, 400),
        ({"scp": None}, 400),
        (None, 400),
    ],
)
async def test_a_token_is_trusted_only_with_the_right_key_issuer_audience_and_scopes(
    playing, claims, status
):
    async with playing() as player:
        player.login.claims, player.login.key = (
            claims or {},
            stand_ins.signing_key(0 if claims else 1),
        )
        assert ((await player.connect("assets"))[0], len(player.grants())) == (
            status,
            status == 200,
        )


async def test_a_code_whose_outcome_is_unknown_is_never_sent_again(playing):
    async with playing() as player:
        player.login.mishaps = [lambda handler, form: handler.answer({}, 502)]
        status, text = await player.connect()
        async with player.browser.get(player.callback) as again:
            assert (status, again.status, len(player.login.forms)) == (409, 409, 1)
        assert "RECOVERY_REQUIRED" in text


async def test_a_link_says_whose_it_is_and_serves_only_the_browser_that_opened_it(playing):
    async with playing() as player:
        url = (await player.ask("POST", "connections", provider="esi"))[1]["url"]
        async with player.browser.get(url) as page:
            assert "“team”" in await page.text()
        async with player.browser.post(url, headers={"Sec-Fetch-Site": "cross-site"}) as page:
            assert page.status == 403
        async with player.browser.post(url, allow_redirects=False) as page:
            consent_page = page.headers["Location"]
        async with player.api.session.get(consent_page) as page:
            assert "another browser" in await page.text()
        assert player.login.forms == []
        refused = await player.ask(
            "POST", "connections", provider="esi", scopes=["esi-mail.send_mail.v1"]
        )
        assert refused[1]["error"]["code"] == "CONSENT_FAILED"


async def test_an_upgrade_keeps_the_scopes_and_the_account(playing):
    async with playing() as player:
        await player.connect("assets")
        player.login.pilot += 1
        assert "another account" in (await player.connect("wallet", upgrade=str(PILOT)))[1]
        player.login.pilot = PILOT
        await player.connect("wallet", upgrade=str(PILOT))
        assert [(len(one.scopes), one.grant_revision) for one in player.grants()] == [(2, 2)]


async def test_an_amount_that_no_double_can_hold_is_no_isk(playing):
    absurd = Decimal("9" * 4000 + "e900")
    async with playing() as player:
        player.esi._check = lambda *reply: None  # ESI's document does not allow it either
        player.esi.pages["/markets/prices"] = [[{"type_id": 34, "average_price": absurd}]]
        player.esi.pages[f"{OWN}/wallet"] = [absurd]
        done = await player.having([asset(1)], capabilities=["assets", "wallet"])
        assert done["eve-wallet"].startswith("BAD_ROWS")
        assert await player.items("valueHundredths") == [None]


def test_an_archive_that_cannot_be_unpacked_is_named(universe, ferrule, site, tmp_path):
    with zipfile.ZipFile(file := tmp_path / "sde.zip", "w") as archive:
        archive.writestr("_sde.jsonl", "{}")
        archive.getinfo("_sde.jsonl").compress_type = 9  # Deflate64, as Windows packs large files
    assert ferrule("eve", "import-sde", file, *site.store, status=1).stderr.startswith("FILE_ERROR")


async def test_a_sync_after_rows_were_lost_trusts_neither_the_cache_nor_a_304(playing):
    async with playing() as player:
        await player.having([asset(1)], [asset(2)])
        player.site.execute("DELETE FROM ferrule_dataset_rows WHERE batch = 2")
        Datasets(player.site.access().database).health(deep=True)
        assert (await player.inventory())["state"] == "unavailable"
        assert (await player.sync())["eve-assets"] == "published"
        assert await player.items() == [1, 2]


async def test_a_schedule_keeps_to_its_character_and_each_account_has_its_own(playing, ferrule):
    async with playing() as player:
        await player.connect("assets")
        player.login.pilot += 1
        await player.connect("assets")
    site = player.site
    origins = [f"--origin={a}={b}" for a, b in site.origins.items()]
    options = ["--every=2h", "--scope-key=team", *site.store, *origins]
    await asyncio.to_thread(ferrule, "eve", "sync", f"--character=Pilot {PILOT}", *options)
    site.shift_ms = 2 * 3_600_000
    async with HostRuntime(site.access()) as running:
        await sync_due(running)
    assert [seen.target.split("?")[0] for seen in player.esi.asked("/assets")] == [ASSETS] * 2
    for pilot in (PILOT, PILOT + 1):
        given = [f"--connection={pilot}", f'--path-params={{"character_id": {pilot}}}']
        await asyncio.to_thread(ferrule, "sync", "esi#character-assets", *given, *options)
    assert {one.name for one in Schedules(site.access().database).all()} == {
        f"eve@{PILOT}",
        *(f"esi#character-assets@{one.id}" for one in player.grants()),
    }


async def test_the_admin_api_syncs_a_character_and_schedules_it(playing, serving, operator):
    async with playing() as player:
        await player.connect("assets")
    async with serving() as api:
        admin = operator(api)
        wanted = {"characters": [f"Pilot {PILOT}"], "everySeconds": 7200, "prune": True}
        synced = (await admin("POST", "/tenants/team/eve/syncs", wanted))["datasets"]
        assert [result["state"] for result in synced] == ["published"] * 2
        (entry,) = (await admin("GET", "/audit?action=schedule.set"))["items"]
        assert (entry["subject"], entry["actor"][:9]) == (f"eve@{PILOT}", "admin:ada")


JOB = """
from ferrule.core import *
async def start(data, utils):
    return Running("begun")
async def poll(data, utils):
    reply = await utils.request()
    return Completed(200, reply.body) if reply.body else Running("begun")
endpoint = Endpoint(
    meta=Info(display_name="Export", summary="Export."), request=Request(path="/export"),
    lifecycle=Lifecycle(start=start, poll=poll, poll_every_ms=20),
)
"""
DIARY = f"""
from ferrule.core import *
urls = [f"{stand_ins.LOGIN}/v2/oauth/{{end}}" for end in ("token", "authorize")]
provider = Provider(
    name="diary", meta=Info(display_name="Diary", summary="A diary."),
    request=Request(base_url="{stand_ins.API}"),
    auth=Auth(inject=presets.auth.authorization_code(*urls, scopes=["read"])),
    usage=Metering(consolidate=presets.usage.per_call(), prices={{"call": Price(dollars="0")}}),
)
"""


@pytest.mark.usefixtures("db")
async def test_a_long_run_and_its_result_end_with_the_consent(
    playing, site, vendor, tmp_path, monkeypatch, until
):
    site.project, entries = tmp_path / "diary", ["a secret"]
    files = {"provider.py": DIARY, "endpoints/export/endpoint.py": JOB}
    write(site.project / "connectors/diary", files)
    monkeypatch.setenv("DIARY_CREDENTIALS_CLIENT_ID", stand_ins.CLIENT)
    vendor.answers(lambda seen: entries)
    async with playing() as player:
        link = (await player.ask("POST", "connections", provider="diary"))[1]
        async with player.browser.post(link["url"]) as page:
            assert page.status == 200
        over = (await player.ask("POST", "runs?wait=20", endpoint="diary#export"))[1]["runId"]
        assert (await player.ask("GET", f"runs/{over}"))[1]["output"] == ["a secret"]
        entries.clear()
        going = (await player.ask("POST", "runs", endpoint="diary#export"))[1]["runId"]
        await until(lambda: len(vendor.seen) > 2)
        await player.ask("DELETE", "connections/diary")
        assert (await player.ask("GET", f"runs/{over}"))[0] == 403
        ended = (await player.ask("GET", f"runs/{going}?wait=5"))[1]
        assert (ended["kind"], ended["error"]["code"]) == ("UNRESOLVED", "AUTHORIZATION_REQUIRED")


async def test_a_result_that_arrives_after_a_revocation_is_not_served(playing, until):
    async with playing() as player:
        await player.connect("wallet")
        proceed, call = threading.Event(), {"pathParams": {"character_id": PILOT}}
        player.esi.before[f"{OWN}/wallet"] = lambda page: proceed.wait(20)
        asking = asyncio.create_task(
            player.ask("POST", "runs", endpoint="esi#character-wallet", input=call)
        )
        await until(lambda: player.esi.asked("/wallet"))
        await player.ask("DELETE", "connections/esi")
        proceed.set()
        status, run = await asking
        await player.connect("wallet")
        again = await player.ask("GET", f"runs/{run['runId']}")
        assert (status, "output" in run, again[0], "output" in again[1]) == (403, False, 409, False)


def test_every_endpoint_is_an_operation_of_esis_own_document(corpus):
    """Without the corpus, the stand-in checks no request against that document."""
    docs = host.Catalog().endpoints(provider="esi")
    for doc in docs:
        path = re.sub(r"\{\w+\}", "1", urlsplit(doc.request.url).path)
        assert documented_operation(doc.request.method, path)["responses"]
    assert docs
