"""The reference matcher, against answers worked out by hand."""

from decimal import Decimal

import pytest

from ferrule.core import health, where

ROW = {
    "n": 5,
    "one": 1.0,
    "big": 2**53 + 1,
    "price": Decimal("0.10"),
    "s": "abc",
    "yes": True,
    "null": None,
    "tags": ["a", 1, {"k": 2}],
    "o": {"p": {"q": 3}},
}
MATCHING = [
    {},
    {"allOf": []},
    {"n": 5.0, "one": 1, "price": 0.1, "null": None, "o.p.q": 3, "tags": ["a", 1.0, {"k": 2}]},
    {"n": {"gt": 1, "lt": 10, "gte": 5, "lessThanOrEqual": 5, "between": [5, 5]}},
    {"s": {"greaterThan": "ABC", "between": ["a", "b"], "in": ["x", "abc"]}},
    {"s": {"startsWith": "ab", "endsWith": "", "matches": "^a.c$", "excludes": "a"}},
    {"big": {"gt": 2**53, "notEquals": float(2**53)}},
    {"tags": {"contains": {"k": 2}, "hasAll": [1, "a"], "length": 3, "excludes": True}},
    {"n": {"hasAll": []}, "null": {"exists": True, "missing": False}},
    {"absent": {"ne": 1, "noneOf": [None], "excludes": 1, "missing": True, "exists": False}},
    {"o": {"eq": {"p": {"q": 3}}}, "not": {"absent": {"gt": 1}}},
    {"anyOf": [{"n": 6}, {"not": {"anyOf": []}}]},
]
MISSING = [
    {"anyOf": []},
    {"not": {}},
    {"n": "5"},
    {"s": "ABC"},
    {"yes": 1},
    {"one": True},
    {"big": 2**53},
    {"absent": None},
    {"tags": "a"},
    {"tags.0": "a"},
    {"s": {"contains": "a"}},
    {"s": {"length": 3}},
    {"absent": {"hasAll": []}},
    {"n": {"gt": 1, "lt": 5}},
    {"n": {"between": [6, 4]}},
    *({name: {"gt": 0}} for name in ("s", "yes", "null", "tags")),
    {"n": {"lt": "z"}},
    {"n": {"startsWith": "5"}},
    {"allOf": [{"n": 5}], "s": "x"},
    {"n.x": {"exists": True}},
]


@pytest.mark.parametrize("filter", MATCHING + MISSING, ids=str)
def test_a_filter_matches_as_the_language_says(filter):
    is_right = any(filter is one for one in MATCHING)
    assert (where.matches(filter, ROW), where.matches({"not": filter}, ROW)) == (
        is_right,
        not is_right,
    )


def nested(depth):
    return {"not": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("filter", "words"),
    [
        ([], "must be an object"),
        ({"o": {"p": 1}}, "'p' on 'o' is not an operator"),
        ({"n": {"greaterEqual": 1}}, "greaterThanOrEqual"),
        ({"a..b": 1}, "not a field"),
        ({"n": float("nan")}, "must be JSON"),
        ({"n": {"length": 1.5}}, "whole number"),
        (nested(30), "20 levels"),
        ({"n": {"oneOf": [0] * 10_001}}, "10000 values"),
    ],
)
def test_a_faulty_filter_is_refused_whatever_the_row(fails, filter, words):
    with fails("INVALID_QUERY", words):
        where.matches(filter, {})


def test_a_filter_from_the_network_may_not_use_a_regular_expression(fails):
    with fails("INVALID_QUERY", "'matches' on 's'"):
        where.matcher({"anyOf": [{}, {"s": {"matches": "a"}}]}, from_network=True)


def test_a_providers_word_on_serving_is_final_and_a_rebuild_tells_its_progress(fails):
    broken, odd = health.Finding("strand-latch", "set"), health.Finding("counts", "off by one")
    assert (broken.verdict, odd.verdict) == ("fail", "warn")
    health.Health("rows", True, [broken]).require_serving()
    with fails("NOT_SERVING", "strand-latch: set"):
        health.Health("rows", False, [odd, broken]).require_serving()
    with fails("REBUILDING", "3 of 9"):
        health.Health("rows", False, rebuild=health.Rebuild(3, 9)).require_serving()


def test_nan_is_in_no_range():
    assert not where.matches({"n": {"gt": 1}}, {"n": float("nan")})
