"""Executed cases, whose answers are in this package's contract manifest."""

from . import Money, Price, Usage, charge, health, jsonvalue, where

_ROWS = [{"v": 1}, {"v": "1"}, {"v": True}, {"v": None}, {"v": [1, 2]}, {"v": {"v": 1.0}}, {}]


def _matching(filter: object) -> list[object]:
    return [row for row in _ROWS if where.matches(filter, row)]


def equality_is_typed() -> object:
    return _matching({"v": 1.0})


def a_dot_walks_into_an_object() -> object:
    return _matching({"v.v": 1})


def a_complement_has_the_rows_without_the_field() -> object:
    return _matching({"v": {"noneOf": [1, "1"]}})


def has_all_of_nothing_needs_only_the_field() -> object:
    return _matching({"v": {"hasAll": []}})


def an_unknown_operator_is_refused() -> object:
    return _matching({"v": {"greaterEqual": 1}})


def a_malformed_operand_is_refused() -> object:
    return _matching({"v": {"between": [1]}})


def only_the_five_invariants_fail() -> object:
    return {name: health.Finding(name, "").verdict for name in [*sorted(health.WITHHOLDING), "x"]}


def a_rebuild_refuses_by_name() -> None:
    health.Health("rows", False, rebuild=health.Rebuild(1, 2)).require_serving()


def a_charge_is_rounded_once_and_half_up() -> object:
    prices = {"a": Price(dollars="0.0000003"), "b": Price(dollars="0.0000002")}
    return jsonvalue.encode(charge(Usage(units={"a": 1, "b": 1}), prices)).decode()


def a_vendors_cost_of_zero_stands() -> object:
    usage = Usage(units={"a": 1}, cost=Money(value=0))
    return jsonvalue.encode(charge(usage, {"a": Price(dollars="1")})).decode()


def canonical_json_is_stable() -> object:
    return jsonvalue.canonical({"b": [1.0, 2**64], "a": "é"}).decode()
