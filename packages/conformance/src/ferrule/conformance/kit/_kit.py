"""The kit's tests. They need pytest to run them, and do not import it."""

import copy
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeAlias

from ferrule.core import Json, where

from ._cases import KNOWN_FAULTS, MALFORMED, ROWS, generated, operands

#: From a filter to the `key` of each row that matches, in any order.
Find: TypeAlias = Callable[[Json], Iterable[str]]

_CASES: dict[str, Collection[str]] = {
    "token": sorted(where.OPERATORS),
    "impostor": ("is", "isNot", "greaterEqual", "lessEqual"),
    "rule": KNOWN_FAULTS,
}


def _refusal(find: Find, filter: Json) -> str | None:
    try:
        list(find(copy.deepcopy(filter)))
    except Exception as error:
        if getattr(error, "code", None) != "INVALID_QUERY":
            raise
        return str(error)
    return None


def _require_right(find: Find, filter: Json) -> None:
    found = sorted(find(copy.deepcopy(filter)))
    right = sorted(row["key"] for row in _matching(filter))
    if found != right:
        wrong = [row for row in ROWS if found.count(row["key"]) != right.count(row["key"])]
        what = "misses" if wrong and wrong[0]["key"] not in found else "wrongly gives"
        raise AssertionError(f"{filter} {what} {wrong[0] if wrong else found}")


def _matching(filter: Json) -> Iterable[dict[str, Json]]:
    holds = where.matcher(filter)
    return (row for row in ROWS if holds(row))


def _names(said: str, token: str) -> bool:
    return token in re.findall(r"\w+", said)


def _require(holds: object, message: str) -> None:
    if not holds:
        raise AssertionError(message)


class OperatorKit:
    """Subclass it as `TestSomething`, and write `load`.

    A refusal is any exception whose `code` is `INVALID_QUERY`.
    """

    #: The tokens that the back end may refuse by name. It must serve the rest.
    may_refuse: Collection[str] = where.OPERATORS.keys() - {"eq", "equals"}
    #: How many generated filters to compare with the reference matcher.
    generated_filters = 500

    def load(self, rows: list[dict[str, Json]]) -> Find:
        """Put these rows in a new, empty store, and give a function that searches it."""
        raise NotImplementedError

    def pytest_generate_tests(self, metafunc: Any) -> None:
        for name in _CASES.keys() & metafunc.fixturenames:
            metafunc.parametrize(name, list(_CASES[name]))

    def _loaded(self) -> Find:
        return self.load(copy.deepcopy(ROWS))

    def _served(self, find: Find) -> list[str]:
        return [
            t for t in sorted(where.OPERATORS) if _refusal(find, {"v": {t: operands(t)[0]}}) is None
        ]

    def test_the_refusal_of_an_unknown_operator_lists_exactly_the_25_tokens(self) -> None:
        said = _refusal(self._loaded(), {"v": {"nonsense": 1}}) or ""
        _require("nonsense" in said, f"an unknown operator must be refused by name, not: {said!r}")
        lists = re.findall(r"\w+(?:, *\w+)+", re.sub("['\"`]", "", said))
        listed = set(re.findall(r"\w+", max(lists, key=len, default="")))
        odd = sorted(listed ^ where.OPERATORS.keys())
        _require(not odd, f"its list of operators, with commas between, is wrong about {odd}")

    def test_a_token_that_is_not_in_the_language_is_refused(self, impostor: str) -> None:
        said = _refusal(self._loaded(), {"v": {impostor: 1}})
        _require(_names(said or "", impostor), f"{impostor!r} must be refused by name")

    def test_an_operator_is_right_or_is_refused_by_name(self, token: str) -> None:
        find = self._loaded()
        filters: list[Json] = [
            {field: {token: one}} for field in ("v", "v.v") for one in operands(token)
        ]
        if (said := _refusal(find, filters[0])) is None:
            for filter in filters:
                _require_right(find, filter)
            return
        _require(token in self.may_refuse, f"{token!r} must be served, and is refused: {said}")
        _require(_names(said, token), f"the refusal of {token!r} does not name it: {said}")
        hidden = [{"anyOf": [{}, filters[0]]}, {"absent": 1, "not": filters[0]}]
        for store, filter in [
            (self.load([]), filters[0]),
            *((find, f) for f in (*filters, *hidden)),
        ]:
            _require(_refusal(store, filter), f"{filter} is answered, though {token!r} is refused")

    def test_a_rule_that_other_back_ends_have_broken_holds(self, rule: str) -> None:
        find = self._loaded()
        refused = where.OPERATORS.keys() - self._served(find)
        for filter in KNOWN_FAULTS[rule]:
            if refused.isdisjoint(re.findall(r"\w+", str(filter))):
                _require_right(find, filter)

    def test_a_malformed_filter_is_refused_and_is_never_an_empty_answer(self) -> None:
        for find in (self._loaded(), self.load([])):
            for filter in MALFORMED:
                _require(_refusal(find, filter), f"{filter} is malformed, and must be refused")

    def test_generated_filters_agree_with_the_reference_matcher(self) -> None:
        find = self._loaded()
        for filter in generated(self._served(find), self.generated_filters):
            _require_right(find, filter)
