"""The operator kit passes right back ends, and fails one with each known fault."""

import inspect
import struct

import pytest

from ferrule.conformance.kit import OperatorKit
from ferrule.core import FerruleError, where


def scanning(rewrite=lambda filter: filter, reshape=lambda row: row, refuse=()):
    """The reference matcher, on a filter or on rows that a faulty index has changed."""

    def load(self, rows):
        def find(filter):
            where.parse(filter, refuse=refuse)
            holds = where.matcher(rewrite(filter))
            return [row["key"] for row in rows if holds(reshape(row))]

        return find

    return load


class TestTheReferenceMatcher(OperatorKit):
    may_refuse = ()
    load = scanning()


class TestABackEndThatRefusesWhatNoIndexServes(OperatorKit):
    may_refuse = where.UNINDEXED
    load = scanning(refuse=where.UNINDEXED)


def each_test(change):
    """Rewrites the operators of each field at a filter's top."""
    return lambda filter: {
        key: value
        if key in where.COMBINATORS
        else change(value if isinstance(value, dict) else {"eq": value})
        for key, value in filter.items()
    }


def each_value(change):
    return lambda row: {key: value if key == "key" else change(value) for key, value in row.items()}


def to_float32(value):
    return struct.unpack("f", struct.pack("f", value))[0] if type(value) is int else value


def swallowing(self, rows):
    def find(filter):
        try:
            return scanning()(self, rows)(filter)
        except FerruleError:
            return []

    return find


def nameless(self, rows):
    def find(filter):
        raise FerruleError("INVALID_QUERY", "this filter cannot be run")

    return find


FAULTS = {
    "a refusal names nothing": (nameless, "is"),
    "only the first operator": (
        scanning(each_test(lambda tests: dict([next(iter(tests.items()))]))),
        "every operator on a field applies",
    ),
    "a field beside allOf is dropped": (
        scanning(lambda f: {"allOf": f["allOf"]} if "allOf" in f else f),
        "every key applies",
    ),
    "not is dropped": (
        scanning(lambda f: {k: v for k, v in f.items() if k != "not"} or f),
        "every key applies",
    ),
    "an empty filter finds nothing": (
        scanning(lambda f: {"anyOf": []} if f in ({}, {"allOf": []}) else f),
        "an empty filter matches every row",
    ),
    "digits are numbers": (
        scanning(reshape=each_value(lambda v: int(v) if isinstance(v, str) and v.isdigit() else v)),
        "equality is typed and has case",
    ),
    "case is folded": (
        scanning(reshape=each_value(lambda v: v.lower() if isinstance(v, str) else v)),
        "equality is typed and has case",
    ),
    "large integers are rounded": (
        scanning(
            each_test(lambda tests: {name: to_float32(v) for name, v in tests.items()}),
            each_value(to_float32),
        ),
        "large integers are exact",
    ),
    "only ten elements are indexed": (
        scanning(reshape=each_value(lambda v: v[:10] if isinstance(v, list) else v)),
        "a long array is searched to its end",
    ),
    "eq looks inside an array": (
        scanning(reshape=each_value(lambda v: v[0] if isinstance(v, list) and len(v) == 1 else v)),
        "an array is not its element",
    ),
    "contains takes a scalar": (
        scanning(
            lambda f: (
                {"anyOf": [f, {"v": {"eq": f["v"]["contains"]}}]}
                if isinstance(f.get("v"), dict) and "contains" in f["v"]
                else f
            )
        ),
        "an array is not its element",
    ),
    "a range takes true and null for numbers": (
        scanning(reshape=each_value(lambda v: int(v or 0) if v is None or v is True else v)),
        "a range stays within its type",
    ),
    "a refusal is an empty answer": (swallowing, "is"),
    "it refuses what it must serve": (scanning(refuse={"eq"}), "eq"),
}


class Cases:
    """Stands in for pytest, to learn a test's parameters from the kit."""

    def __init__(self, test):
        self.fixturenames, self.values = list(inspect.signature(test).parameters), []

    def parametrize(self, name, values):
        self.values = values


@pytest.mark.parametrize("fault", FAULTS)
def test_the_kit_fails_a_back_end_with_this_fault(fault):
    load, case = FAULTS[fault]
    kit, failures = type("Kit", (OperatorKit,), {"load": load})(), 0
    for name in (name for name in dir(kit) if name.startswith("test_")):
        kit.pytest_generate_tests(cases := Cases(getattr(kit, name)))
        if case in cases.values:
            with pytest.raises(AssertionError):
                getattr(kit, name)(case)
            failures += 1
    assert failures == 1
