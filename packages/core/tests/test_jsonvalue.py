import gc
import json
import random
import sys
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule.core import jsonvalue
from ferrule.core.jsonvalue import MAX_DEPTH, NotJsonError, TooDeepError, canonical

VALUES = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


def test_the_rfc_8785_vectors_pass(corpus):
    vectors = sorted((corpus / "jcs/input").iterdir())
    assert vectors
    for file in vectors:
        expected = (corpus / "jcs/output" / file.name).read_bytes()
        assert canonical(jsonvalue.decode(file.read_bytes())) == expected


@given(VALUES)
def test_the_canonical_form_survives_being_written_and_read(value):
    assert canonical(json.loads(canonical(value))) == canonical(value)
    assert canonical(jsonvalue.copy(value)) == canonical(value)


def test_large_integers_keep_every_digit_in_the_canonical_form():
    value = {"\ufb33": [2**63 - 1], "\U0001f600": 1e16}
    assert (
        canonical(value).decode()
        == '{"\U0001f600":10000000000000000,"\ufb33":[9223372036854775807]}'
    )


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(("opening", "closing"), [(b"[", b"]"), (b'{"a":', b"}")])
def test_the_depth_limit_is_exact(opening, closing, exact):
    def nested(depth):
        return jsonvalue.decode(opening * depth + b"1.5" + closing * depth, exact=exact)

    jsonvalue.check(nested(MAX_DEPTH))
    for depth in (MAX_DEPTH + 1, 100_000):
        with pytest.raises(TooDeepError):
            nested(depth)


def test_exact_numbers_are_written_back_with_their_digits():
    text = b"[1.10,0.1234567890123456789012,123456789012345678901234567890]"
    assert jsonvalue.encode(jsonvalue.decode(text, exact=True)) == text


@pytest.mark.parametrize("value", [float("nan"), [float("inf")], {"a": object()}, Decimal("NaN")])
def test_what_is_not_json_is_refused_and_never_turned_into_null(value):
    with pytest.raises(NotJsonError):
        jsonvalue.copy(value)
    with pytest.raises(NotJsonError):
        jsonvalue.check(value)


LONG_MESSAGES = [{"content": "word " * 400}] * 5


@given(VALUES | st.sampled_from([Decimal(5), Decimal("0.70"), (1, 2), {1: 2}, 2**70, 1.0, b"x"]))
def test_a_long_value_is_copied_as_a_short_one_is(member):
    short = {"first": member, "messages": [[member]], 7: [member]}
    long = short | {"messages": [[member], *LONG_MESSAGES]}
    copied = jsonvalue.copy(long)
    assert copied["messages"][1] is not LONG_MESSAGES[0]
    assert copied["messages"][1:] == LONG_MESSAGES
    del copied["messages"][1:]
    assert repr(copied) == repr(jsonvalue.copy(short))


@pytest.mark.parametrize("member", [float("nan"), Decimal("NaN"), object, "\ud800"], ids=ascii)
def test_a_long_value_that_is_not_json_is_not_copied(member):
    with pytest.raises(NotJsonError):
        jsonvalue.copy({"messages": [*LONG_MESSAGES, member]})


@pytest.mark.parametrize("member", [float("inf"), {1: 2}, {1}, b"x", range(2)], ids=ascii)
def test_a_check_refuses_what_is_not_json(member):
    jsonvalue.check([*LONG_MESSAGES, 1.5])
    with pytest.raises(NotJsonError):
        jsonvalue.check([*LONG_MESSAGES, member])


def test_decoding_leaves_the_garbage_collector_alone():
    calls = []
    sys.setprofile(lambda frame, event, function: event == "c_call" and calls.append(function))
    try:
        jsonvalue.decode(b"[" + b"[1]," * 100_000 + b"[1]]")
    finally:
        sys.setprofile(None)
    assert calls
    assert not {gc.disable, gc.enable, gc.freeze, gc.set_threshold} & set(calls)


@pytest.mark.parametrize(
    "text",
    [
        b'{"a": 1, "a": 1}',
        b'[{"b": {"c": [{"a": 1, "x": ":", "a": {}}]}}]',
        b'{"a": 1, "\\u0061": 2}',
        b'{"a": 1, "a": "\\u003a"}',
        b'{"a": 1, "a": "\\u003A"}',
        b'\xef\xbb\xbf{"a": 1, "a": 2}',
    ],
)
def test_a_repeated_key_in_a_request_is_refused_by_name(text):
    for read in (jsonvalue.decode_request, jsonvalue.require_unique_keys):
        with pytest.raises(jsonvalue.RepeatedKeyError, match="'a' is given twice"):
            read(text)


def test_a_key_may_come_again_in_another_object_or_in_a_string():
    text = b'{"a": {"a": 1}, "b": [{"a": "\\u003a"}, {"a": "\\"a\\": 1, \\"a\\": 2"}]}'
    assert jsonvalue.decode_request(text) == jsonvalue.decode(text)


def test_a_repeated_key_is_found_in_text_that_only_a_lenient_parser_reads():
    with pytest.raises(jsonvalue.RepeatedKeyError):
        jsonvalue.require_unique_keys(b'{"n": NaN, "a": 1, "a": 2}')


def in_pieces(text, size, exact=False):
    """Decode as if `text` were long."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jsonvalue, "_LONG_TEXT_BYTES", 0)
        patch.setattr(jsonvalue, "_MANY_VALUES", 0)
        patch.setattr(jsonvalue, "_PIECE_BYTES", size)
        return outcome(text, exact)


def outcome(text, exact=False):
    try:
        return repr(jsonvalue.decode(text, exact=exact))
    except jsonvalue.NotJsonError as error:
        return type(error)


def awkward_json(pick, depth=0):
    """JSON text whose strings look like syntax, and whose keys repeat."""

    def string():
        return json.dumps("".join(pick.choices('\\",[]{}:é', k=pick.randrange(4))))

    kind = pick.choice("[{" if depth == 0 else "[{s1" if depth < 4 else "s1")
    if kind in "s1":
        return string() if kind == "s" else pick.choice(["1.50", "null", "18446744073709551617"])
    members = [awkward_json(pick, depth + 1) for _ in range(pick.randrange(5))]
    if kind == "[":
        return f"[{' , '.join(members)}]"
    keys = ['"a"', '"b"', string()]
    return "{" + ",".join(f"{pick.choice(keys)}: {member}" for member in members) + "}"


def test_a_text_in_pieces_gives_the_value_or_the_refusal_that_it_gives_whole():
    pick = random.Random(1)
    for _ in range(1500):
        text = awkward_json(pick).encode()
        place = pick.randrange(len(text))
        damaged = (
            text[:place] + pick.choice([b"", b",", b"]", b"}", b'"', b"["]) + text[place + 1 :]
        )
        for sample in (text, damaged):
            exact = pick.random() < 0.5
            assert in_pieces(sample, pick.randrange(2, 40), exact) == outcome(sample, exact), sample


@pytest.mark.parametrize("depth", [200, 201, 5000])
def test_the_depth_limit_is_the_same_in_pieces(depth):
    text = b"[1," * depth + b"1" + b",1]" * depth
    assert in_pieces(text, 50) == outcome(text)


def test_a_fault_in_a_long_text_is_placed_in_the_whole_of_it():
    with pytest.raises(jsonvalue.NotJsonError, match="byte 3000001"):
        jsonvalue.decode(b"[" + b"1234," * 600_000 + b"?]")
