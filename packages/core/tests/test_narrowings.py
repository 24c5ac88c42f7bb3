"""Comparing schemas."""

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ferrule.core.schema import narrowings

TEXT, NULL = {"type": "string"}, {"type": "null"}


def record(required=(), **fields):
    return {
        "type": "object",
        "properties": fields,
        "required": [*required],
        "additionalProperties": False,
    }


def tree(name, leaf):
    pointer = {"$ref": f"#/$defs/{name}"}
    return pointer | {"$defs": {name: record(value=leaf, children={"items": pointer})}}


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        (record(a=TEXT), record(a=TEXT, b=TEXT), []),
        (record(a=TEXT), record(["a"], a=TEXT), ["x.a is required"]),
        (record(a=TEXT), record(), ["x.a is not accepted"]),
        (
            {"properties": {"a": TEXT}, "unevaluatedProperties": False},
            {"unevaluatedProperties": False},
            ["x.a is not accepted"],
        ),
        ({"contains": TEXT, "minContains": 0}, {"contains": TEXT}, ["x has another `minContains`"]),
        ({"type": "object"}, record(), ["x.* is not accepted"]),
        ({"type": "integer"}, {"type": "number"}, []),
        ({"type": "number"}, {"type": "integer"}, ["x cannot be number"]),
        ({"type": ["string", "null"]}, {"anyOf": [TEXT, NULL]}, []),
        ({"anyOf": [TEXT, NULL]}, TEXT, ["x cannot be null"]),
        ({"enum": ["a", "b"]}, {"enum": ["b", "c"]}, ['x cannot be "a"']),
        ({"maximum": 100}, {"maximum": 50}, ["x has the maximum 50"]),
        (TEXT | {"description": "a"}, TEXT | {"maximum": 1}, []),
        (tree("A", TEXT), tree("B", TEXT), []),
        (tree("A", TEXT), tree("B", TEXT | {"minLength": 1}), ["x.value has `minLength` 1"]),
    ],
)
def test_each_narrowing_is_named_and_a_respelling_is_nothing(old, new, found):
    assert narrowings(old, new, "x") == found


def test_a_default_that_changes_is_found_at_any_depth():
    old, new = (
        record(options={"anyOf": [NULL, {"items": record(n={"default": n})}]}) for n in (1, True)
    )
    assert narrowings(old, new, "x") == narrowings(old, old, "x", defaults=True) == []
    assert narrowings(old, new, "x", defaults=True) == ["x.options[].n defaults to true, not 1"]
    old, new = (tree("A", {"default": n}) for n in (1, 2))
    assert narrowings(old, new, "x", defaults=True) == ["x.value defaults to 2, not 1"]


small = st.integers(0, 2)
values = st.recursive(
    st.sampled_from([None, True, 0, 1, 1.5, 2, "", "a", "aa"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=3,
)
kinds = st.sampled_from(["null", "boolean", "object", "array", "number", "string", "integer"])


def combined(inner):
    rules = dict.fromkeys(("minimum", "exclusiveMaximum", "maxLength", "minItems"), small)
    rules |= dict.fromkeys(("items", "additionalProperties", "not"), inner)
    rules |= {name: st.lists(inner, min_size=1, max_size=2) for name in ("anyOf", "oneOf", "allOf")}
    rules |= {"type": kinds, "enum": st.lists(values, max_size=2), "required": st.just(["a"])}
    rules["properties"] = st.dictionaries(st.sampled_from("ab"), inner)
    one = st.one_of(*(rule.map(lambda v, name=name: (name, v)) for name, rule in rules.items()))
    return st.lists(one, max_size=3).map(dict)


schemas = st.recursive(st.booleans(), combined, max_leaves=4)


@settings(max_examples=300)
@given(schemas, schemas, st.lists(values, min_size=8, max_size=8))
def test_no_narrowing_means_that_no_value_is_lost(old, new, tried):
    assert narrowings(old, old, "x") == []
    if not narrowings(old, new, "x"):
        before, after = (jsonschema.Draft202012Validator(one).is_valid for one in (old, new))
        assert all(after(value) for value in tried if before(value))
