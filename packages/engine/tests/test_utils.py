import json
from decimal import Decimal

import pytest

from ferrule.core import Output, preset

REPLY = {
    "n": 2,
    "f": 0.1,
    "yes": True,
    "none": None,
    "a.b": {"list": [{"id": 1, "n": 5}, {"id": 2}]},
    "s": "é",
    "$x": 1,
}


@preset
def reading(method, argument):
    def present(data, utils):
        j = utils.json
        methods = {"get": j.get, "num": j.num, "len": j.len, "str": j.str}
        methods |= {"?get": j.optional_get, "?num": j.optional_num}
        methods |= {"?len": j.optional_len, "?str": j.optional_str}
        methods |= {"omit": j.omit, "pick": j.pick, "merge": j.merge}
        return [methods[method](data.output, argument), data.output]

    return present


@pytest.fixture
def use(load, vendor):
    async def run(method, argument, reply=REPLY):
        vendor.answers(reply)
        result = await load(output=Output(from_response=reading(method, argument))).run()
        assert result.output[1] == reply
        return result.output[0]

    return run


@pytest.mark.parametrize(
    ("method", "path", "expected"),
    [
        ("get", "$", REPLY),
        ("get", "$.none", None),
        ("num", '$["a.b"].list[1].id', 2),
        ("num", "$.f", Decimal("0.1")),
        ("len", '$["a.b"].list', 2),
        ("str", "$.s", "é"),
        ("?get", '$["a.b"].list[2].id', None),
        ("?num", "$.none", None),
        ("?num", "$.none.total", None),
        ("?num", "$.f", Decimal("0.1")),
        ("?len", "$.absent", None),
        ("?str", "$.none", None),
    ],
)
async def test_readers_find_values_and_never_give_a_float(use, method, path, expected):
    found = await use(method, path)
    assert (found, type(found)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("method", "path", "words"),
    [
        ("get", "$.absent", "$.absent is absent"),
        ("num", "$.none", "is null, not a number"),
        ("num", "$.yes", "is a boolean, not a number"),
        ("?num", "$.s", "is a string, not a number"),
        ("?num", "$.n.total", "in a number"),
        ("?len", "$.s", "not an array"),
        ("len", "$", "not an array"),
        ("?str", "$.n", "not a string"),
        ("?num", "n", "not a path"),
        ("?num", "$..n", "not a path"),
        ("?len", "$.list[*]", "not a path"),
        ("omit", "n", "a list of keys"),
    ],
)
async def test_readers_raise_rather_than_guess(use, fails, method, path, words):
    with fails("FN_CONTRACT", words):
        await use(method, path)


async def test_omit_reaches_deeper_only_by_a_path(use):
    reply = {"n": 1, "$x": 2, "in": {"n": 3, "list": [{"n": 4}, 5, 6]}}
    assert await use("omit", ["n", "$x", "absent"], reply) == {"in": reply["in"]}
    deep = await use("omit", ["$.in.list[0].n", "$.in.list[1]", "$.n.x"], reply)
    assert deep == {"n": 1, "$x": 2, "in": {"n": 3, "list": [{}, 6]}}


async def test_pick_keeps_each_value_in_its_place(use):
    picked = await use("pick", ["n", '$["a.b"].list[1].id', "$.s.x", "absent"])
    assert picked == {"n": 2, "a.b": {"list": [{"id": 2}]}}


async def test_merge_joins_objects_at_every_depth(use):
    merged = await use("merge", {"a": {"y": 2}, "b": [2]}, {"a": {"x": 1}, "b": [1]})
    assert merged == {"a": {"x": 1, "y": 2}, "b": [2]}


@pytest.mark.parametrize("reply", [[1], "text", None])
async def test_transformers_leave_another_shape_as_it_is(use, reply):
    for method, argument in [("omit", ["a"]), ("pick", ["a"]), ("merge", {"a": 1})]:
        assert await use(method, argument, reply) == reply


async def test_the_size_of_a_value_is_that_of_its_compact_utf_8(load):
    def present(data, utils):
        return utils.json.size({"é": [1, None, "a\n"]})

    result = await load(output=Output(from_response=present)).run()
    assert result.output == len('{"é":[1,null,"a\\n"]}'.encode())


async def test_text_is_encoded_and_decoded(load):
    def present(data, utils):
        text = utils.text
        encoded = [text.to_base64("é?"), text.quote("a /é"), text.print_json({"a": Decimal("1.0")})]
        return (
            encoded,
            text.from_base64(encoded[0]),
            text.unquote(encoded[1]),
            text.parse_json("[1]"),
        )

    result = await load(output=Output(from_response=present)).run()
    encoded = ["w6k/", "a%20%2F%C3%A9", '{"a":1.0}']
    assert json.loads(result.to_json())["output"] == [encoded, "é?", "a /é", [1]]


async def test_parsed_text_may_not_repeat_a_key(load, fails):
    def present(data, utils):
        return utils.text.parse_json('[{"model": "cheap", "model": "dear"}]')

    with fails("FN_CONTRACT", "'model' is given twice"):
        await load(output=Output(from_response=present)).run()
