import decimal
import json
import math
from decimal import Decimal

import pytest
from authoring import provider, unit_json

from ferrule.core import (
    Auth,
    Input,
    Metering,
    Money,
    Output,
    Price,
    Request,
    RequestParts,
    RunInput,
    Settled,
    Usage,
    charge,
    preset,
    presets,
)


def settle(data, utils):
    dollars = utils.json.optional_num(data.output, "$.cost")
    usage = Usage(
        units={"result": utils.json.len(data.output, "$.results")},
        cost=None if dollars is None else utils.money.from_dollars(dollars),
    )
    return Settled(usage=usage, output=utils.json.omit(data.output, ["cost"]))


METERED = Metering(consolidate=settle, prices={"result": Price(dollars="0.001")})
CHARGED = Usage(units={"result": 2}, cost=Money(value=7000))


@pytest.fixture(autouse=True)
def reply(vendor):
    vendor.answers({"results": [{"id": 1}, {"id": 2}], "cost": 0.007})


async def test_usage_is_read_from_the_raw_reply_and_taken_out_of_it(load):
    shown = Output(from_response=presets.transform.pick(["$.results[0]"]))
    result = await load(usage=METERED, output=shown).run()
    assert json.loads(result.to_json()) == {
        "kind": "COMPLETED",
        "httpStatus": 200,
        "isProviderError": False,
        "output": {"results": [{"id": 1}]},
        "usage": {
            "units": {"result": 2},
            "cost": {"currency": "USD", "value": 7000, "unit": "MICRO_DOLLAR"},
        },
    }


async def test_a_reported_cost_of_zero_bills_zero_and_not_the_list_price(load, vendor):
    search = load(usage=METERED)
    bills = []
    for cost in (0, None):
        vendor.answers({"results": [1, 2], "cost": cost})
        bills.append(charge((await search.run()).usage, search.doc.usage.prices).amount.value)
    assert bills == [0, 2000]


@pytest.mark.parametrize("status", [302, 304, 402, 429, 500])
async def test_a_vendors_error_is_a_free_result_that_no_schema_judges(load, vendor, status):
    vendor.answers(b"", status)
    result = await load(usage=METERED, output=Output(schema=list)).run()
    assert (result.http_status, result.is_provider_error, len(vendor.seen)) == (status, True, 1)
    assert json.loads(result.to_json())["usage"] == {"units": {}}


async def test_from_error_shapes_errors_only_and_sees_the_listed_headers(load, vendor):
    def explain(data, utils):
        return [data.status, data.headers, data.output]

    shaped = load(output=Output(from_error=explain, headers=["Retry-After"]))
    assert "results" in (await shaped.run()).output
    vendor.answers({"why": "slow"}, 429, {"RETRY-AFTER": "3", "Set-Cookie": "a=b"})
    result = await shaped.run()
    assert result.output == [429, {"retry-after": "3"}, {"why": "slow"}]
    assert result.headers == {"retry-after": "3"}


async def test_a_304_to_a_conditional_request_is_not_an_error(load, vendor):
    vendor.answers(b"", 304)
    result = await load(
        request=Request(path="/call", headers={"If-None-Match": '"a"'}),
        usage=Metering(consolidate=presets.usage.per_result("$.results")),
        output=Output(schema=list),
    ).run()
    assert (result.is_provider_error, result.usage.units) == (False, {"result": 0})


def spoil_deep_inside(data, utils):
    data.output["results"][0]["id"] = {1}
    return data.output


@pytest.mark.parametrize(
    ("output", "code", "words"),
    [
        (Output(from_response=lambda data, utils: 1 / 0), "FN_CONTRACT", "ZeroDivisionError"),
        (Output(from_response=lambda data, utils: {"a": {1}}), "FN_CONTRACT", "a set"),
        (Output(from_response=lambda data, utils: [math.nan]), "FN_CONTRACT", "nan"),
        (Output(from_response=lambda data, utils: {1: 2}), "FN_CONTRACT", "keys"),
        (Output(from_response=spoil_deep_inside), "FN_CONTRACT", "a set"),
        (Output(schema=dict[str, list[dict[str, str]]]), "CONTRACT_VIOLATION", "results[0].id"),
    ],
)
async def test_a_failure_after_the_vendor_charged_carries_the_usage(
    load, fails, output, code, words
):
    search = load(usage=METERED, output=output)
    with fails(code, words) as caught:
        await search.run()
    error = caught.value
    assert (error.sent, error.retriable, error.usage) == ("answered", False, CHARGED)
    assert charge(error.usage, search.doc.usage.prices).amount.value == 7000


async def test_a_bad_output_beside_good_usage_keeps_the_usage(load, fails):
    usage = Metering(consolidate=lambda data, utils: Settled(Usage({"call": 1}), {1, 2}))
    with fails("FN_CONTRACT", "a set") as caught:
        await load(usage=usage).run()
    assert caught.value.usage == Usage({"call": 1})


@pytest.mark.parametrize(
    "consolidate",
    [
        lambda data, utils: data.output and Usage(units={"call": 1}),
        lambda data, utils: Settled(usage={"units": {"call": 1}}),
        lambda data, utils: Settled(Usage(units=["call"])),
        lambda data, utils: Settled(Usage(units={"call": -1})),
        lambda data, utils: Settled(Usage(units={"call": 1.5})),
        lambda data, utils: Settled(Usage(units={"call": True})),
        lambda data, utils: Settled(Usage(units={"call": "1"})),
        lambda data, utils: Settled(Usage(units={"call": Decimal("NaN")})),
        lambda data, utils: Settled(Usage(cost=0.007)),
        lambda data, utils: Settled(Usage(cost=Money(value=-1))),
        lambda data, utils: Settled(Usage(evidence={1})),
        presets.usage.per_result("$.resutls"),
    ],
)
async def test_a_call_that_cannot_be_metered_is_never_reported_as_free(load, fails, consolidate):
    with fails("FN_CONTRACT", "usage.consolidate of acme#call") as caught:
        await load(usage=Metering(consolidate=consolidate)).run()
    assert (caught.value.sent, caught.value.usage) == ("answered", None)


@pytest.mark.parametrize(
    "sections",
    [
        {"input": Input(check=lambda data, utils: False)},
        {"input": Input(to_request=lambda data, utils: {"body": 1})},
        {"input": Input(to_request=lambda data, utils: RunInput(body={1}))},
        {"input": Input(to_request=lambda data, utils: RunInput(headers={"a": {1}}))},
        {"auth": Auth(inject=lambda data, utils: None)},
        {"auth": Auth(inject=lambda data, utils: data.request.with_header("Host", "b"))},
        {"auth": Auth(inject=lambda data, utils: data.request.with_query("key", 1))},
        {"auth": Auth(inject=lambda d, utils: RequestParts(method="PUT", url=d.request.url))},
    ],
)
async def test_a_hook_that_would_make_a_bad_request_stops_the_run(load, vendor, fails, sections):
    with fails("FN_CONTRACT") as caught:
        await load(**sections).run()
    assert (caught.value.sent, vendor.seen) == ("no", [])


async def test_no_later_hook_can_change_the_bill(load, vendor):
    def keep(data, utils):
        return Settled(Usage(units=data.output["units"], evidence=data.output))

    def spoil(data, utils):
        data.output["units"]["page"] = 0

    vendor.answers({"units": {"page": 5}})
    result = await load(usage=Metering(consolidate=keep), output=Output(from_response=spoil)).run()
    assert result.usage == Usage({"page": 5}, evidence={"units": {"page": 5}})


async def test_billing_sees_the_callers_input_and_not_what_was_sent(load):
    def rewrite(data, utils):
        data.input.body.pop("n")
        return data.input

    usage = Metering(consolidate=lambda data, utils: Settled(Usage({"n": data.input.body["n"]})))
    endpoint = load(input=Input(body=dict, to_request=rewrite), usage=usage)
    assert (await endpoint.run(RunInput(body={"n": 3}))).usage.units == {"n": 3}


async def test_nothing_carries_over_from_one_run_to_the_next(load):
    @preset
    def growing(seen):
        def present(data, utils):
            seen.append(1)
            return seen

        return present

    endpoint = load(output=Output(from_response=growing([0])))
    assert [(await endpoint.run()).output for _ in range(2)] == [[0, 1], [0, 1]]


async def test_the_callers_decimal_context_does_not_change_a_bill(load):
    usage = Metering(consolidate=lambda data, utils: Settled(Usage({"s": Decimal("1.234") * 2})))
    with decimal.localcontext(prec=1):
        result = await load(usage=usage).run()
    assert b'"units":{"s":2.468}' in result.to_json()


async def test_an_estimate_needs_no_credential_and_sends_nothing(load, vendor, monkeypatch, fails):
    monkeypatch.delenv("ACME_API_KEY")
    body = {"properties": {"n": {"type": "integer", "default": 10}}}
    usage = Metering(estimate=lambda data, utils: Usage({"result": data.input.body["n"]}))
    assert load(input=Input(body=body), usage=usage).estimate().units == {"result": 10}
    assert load().estimate().units == {"call": 1}
    with fails("UNPRICED", "estimate"):
        load(provider(usage=METERED)).estimate()
    assert vendor.seen == []


async def test_the_transform_presets_strip_and_append(load):
    async def output(hook):
        return (await load(output=Output(from_response=hook)).run()).output

    assert await output(presets.transform.strip(["results", "id"])) == {"cost": 0.007}
    assert await output(presets.transform.append({"results": 0})) == {"results": 0, "cost": 0.007}


async def test_a_decimal_from_a_hook_is_validated_as_the_number_that_it_is(load):
    def present(data, utils):
        return [utils.json.num(data.output, "$.cost")]

    schema = {"items": {"minimum": 0.007, "multipleOf": 0.001, "enum": [0.007]}}
    result = await load(output=Output(from_response=present, schema=schema)).run()
    assert result.output == [Decimal("0.007")]


async def test_a_preset_sees_its_keys_in_the_authors_order_however_the_unit_is_stored(engine):
    @preset
    def first_of(tiers):
        return lambda data, utils: [list(tiers), list(tiers["small"])]

    unit = unit_json(output=Output(from_response=first_of({"small": {"z": 1, "a": 2}, "large": 3})))
    result = await engine.load(json.dumps(unit, sort_keys=True)).run()
    assert result.output == [["small", "large"], ["z", "a"]]
