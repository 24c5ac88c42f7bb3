"""JSON values as Ferrule reads, writes, checks and hashes them."""

import codecs
import contextlib
import functools
import gc
import hashlib
import json
import math
import sys
from collections.abc import Callable, Container
from decimal import Decimal
from types import GenericAlias
from typing import Annotated, Any, Final, TypeAlias

import msgspec
import rfc8785
import stringzilla

from ._json_pieces import decode_in_pieces

#: None, bool, int, float, Decimal, str, or a list or str-keyed dict of those.
Json: TypeAlias = Any

#: How many arrays and objects may stand inside one another.
MAX_DEPTH: Final = 200

#: The size of the largest input, and by default of the largest reply.
MAX_BYTES: Final = 64 * 1024 * 1024

# A text of this size, with this many values, is decoded in pieces.
_LONG_TEXT_BYTES = 2 * 1024 * 1024
_MANY_VALUES = 20_000
_PIECE_BYTES = 64 * 1024
_CHARACTERS_PER_VALUE = 128
# From this size up, a value is worth copying with `_plain_copy`.
_MEDIUM_TEXT_BYTES = 8 * 1024

_PLAIN = frozenset({str, int, bool, type(None)})
#: As `bytes.count`, but with SIMD instructions.
_count: Callable[[bytes, bytes], int] = stringzilla.count
_decode_floats = msgspec.json.Decoder().decode
_decode_decimals = msgspec.json.Decoder(float_hook=Decimal).decode

#: Compact JSON. A `Decimal` is written as a number, with its own digits.
encode: Final = msgspec.json.Encoder(decimal_format="number").encode


class NotJsonError(ValueError):
    """A value or a text is not JSON."""


class TooDeepError(NotJsonError):
    """A value is nested more than `MAX_DEPTH` levels deep."""

    def __init__(self) -> None:
        super().__init__(f"nested more than {MAX_DEPTH} levels deep")


class RepeatedKeyError(NotJsonError):
    """An object has a key twice. Parsers disagree on which of its values counts."""


def _shallow_type(number: Any) -> Any:
    """Return the type of JSON with at most 8 levels, whose values need no depth check."""
    scalar: Any = bool | int | number | str | None
    value = scalar
    for _ in range(8):  # each level doubles the time that msgspec takes to prepare it
        value = scalar | GenericAlias(list, value) | GenericAlias(dict, (str, value))
    return value


@functools.cache
def _shallow_decoder() -> Callable[[bytes], Json]:
    return msgspec.json.Decoder(_shallow_type(float)).decode


@functools.cache
def _shallow_holder() -> Any:
    """Return a Struct around a shallow value. msgspec prepares only a Struct's types once."""
    finite = Annotated[float, msgspec.Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
    return msgspec.defstruct("Holder", [("value", _shallow_type(finite))], array_like=True)


def decode(text: bytes, *, exact: bool = False) -> Json:
    """Parse UTF-8 JSON. With `exact`, fractions are `Decimal` and keep every digit.

    A long text is parsed in pieces, so that other threads can run meanwhile.
    """
    if len(text) > _LONG_TEXT_BYTES and _has_many_values(text):
        decode_piece = functools.partial(_decode_whole, exact=exact)
        return decode_in_pieces(text, decode_piece, _PIECE_BYTES, MAX_DEPTH)
    return _decode_whole(text, exact)


def decode_each(texts: list[bytes]) -> list[Json]:
    """Parse many texts, as `decode` does with `exact`. It is quicker if they are short."""
    if max(map(len, texts), default=0) <= 2 * MAX_DEPTH:
        with contextlib.suppress(ArithmeticError, ValueError):  # `decode` says what is wrong
            return list(map(_decode_decimals, texts))
    return [decode(text, exact=True) for text in texts]


def _has_many_values(text: bytes) -> bool:
    commas = 0
    for start in range(0, len(text), _PIECE_BYTES):
        commas += text.count(b",", start, start + _PIECE_BYTES)
        if commas > _MANY_VALUES:
            return True
    return False


def _decode_whole(text: bytes, exact: bool) -> Json:
    could_be_deep = len(text) > 2 * MAX_DEPTH
    if could_be_deep and not exact:
        try:
            return _shallow_decoder()(text)
        except ValueError:
            pass
    try:
        value = (_decode_decimals if exact else _decode_floats)(text.removeprefix(codecs.BOM_UTF8))
    except RecursionError:
        raise TooDeepError from None
    except ArithmeticError:
        raise NotJsonError("a number is out of range") from None
    except ValueError as error:
        raise NotJsonError(str(error)) from None
    if could_be_deep and _count(text, b"{") + _count(text, b"[") > MAX_DEPTH:
        _check_depth(value, exact)
    return value


def decode_request(text: bytes) -> Json:
    """Parse a caller's JSON, with exact numbers. A repeated key is a `RepeatedKeyError`."""
    value = decode(text, exact=True)
    if not _kept_every_member(text, value):
        _find_repeated_key(text)
    return value


def require_unique_keys(text: bytes) -> None:
    """Raise `RepeatedKeyError` for a repeated key at any depth, in text that another parser reads.

    Any other fault is left for that parser to report.
    """
    try:
        if _kept_every_member(text, _decode_floats(text)):
            return
    except (ValueError, RecursionError):
        pass  # the other parser may be more lenient, and take NaN for example
    _find_repeated_key(text)


def unique_members(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    """Build an object for the standard parser's `object_pairs_hook`, refusing a repeated key."""
    members: dict[str, Json] = {}
    for key, value in pairs:
        if key in members:
            raise RepeatedKeyError(f"the key {key[:100]!r} is given twice")
        members[key] = value
    return members


def _kept_every_member(text: bytes, value: Json) -> bool:
    """Prove quickly that no key is repeated: a dropped member takes its colon with it."""
    # An escaped colon could make up for it. Most texts are cleared by the first search.
    if stringzilla.contains(text, b"\\u003") and (b"\\u003a" in text or b"\\u003A" in text):
        return False
    return _count(encode(value), b":") == _count(text, b":")


def _find_repeated_key(text: bytes) -> None:
    try:
        json.loads(text, object_pairs_hook=unique_members, parse_int=str)
    except RepeatedKeyError:
        raise
    except (ValueError, RecursionError):
        pass


def _check_depth(value: Json, exact: bool) -> None:
    # get_referents lists the children of a whole level at C speed. It would also follow a
    # Decimal to its class, so those are left out.
    level = [value]
    for _ in range(MAX_DEPTH):
        if exact:
            level = [item for item in level if type(item) is not Decimal]
        level = gc.get_referents(*level)
        if not level:
            return
    if any(isinstance(item, list | dict) for item in level):
        raise TooDeepError


def copy(value: object, *, exact: bool = False) -> Json:
    """Return a JSON copy of `value`, which may also hold Structs, dates and the like."""
    if type(value) is dict and list in map(type, value.values()) and not exact:
        # The bulk, such as a conversation, is in arrays. Their strings need not be written out.
        arrays = _copy_arrays(value)
        if arrays:
            return copy(value | dict.fromkeys(arrays, 0)) | arrays
    try:
        text = encode(value)
    except RecursionError:
        raise TooDeepError from None
    except (TypeError, ValueError) as error:
        raise NotJsonError(str(error)) from None
    if len(text) > MAX_BYTES:
        raise NotJsonError(f"larger than {MAX_BYTES >> 20} MiB")
    copied = decode(text, exact=exact)
    if text.rfind(b"null") >= 0:  # NaN and the infinities are encoded as null; `find` is slower
        check(msgspec.to_builtins(value, str_keys=True))
    return copied


def _copy_arrays(members: dict[Any, Any]) -> dict[str, Json]:
    """Return copies of the members that are plain arrays, if the object is of a medium size."""
    try:
        # MessagePack measures text, and refuses a lone surrogate, ten times as fast as JSON does.
        size = len(msgspec.msgpack.encode(members))
    except (TypeError, ValueError, ArithmeticError, RecursionError):
        return {}
    copies = {}
    if _MEDIUM_TEXT_BYTES < size <= _LONG_TEXT_BYTES:
        for name, member in members.items():
            if type(name) is str and type(member) is list and (copied := _plain_copy(member)):
                copies[name] = copied
    return copies


def _plain_copy(value: object) -> Json:
    """Copy a value at C's speed, sharing its strings. None unless it is plain, shallow JSON."""
    try:
        builtins = msgspec.to_builtins(value)
        if builtins != value:  # it holds a Decimal, a Struct or the like
            return None
        return msgspec.convert((builtins,), _shallow_holder()).value
    except (TypeError, ValueError, ArithmeticError, RecursionError):
        return None


def check(value: object, trusted: Container[int] = (), levels_left: int = MAX_DEPTH) -> None:
    """Raise `NotJsonError` unless `value` is JSON. Members whose id is `trusted` are skipped."""
    if isinstance(value, dict):
        for key in value:
            if type(key) is not str:
                raise NotJsonError(f"an object's keys must be strings, not {type(key).__name__}")
        children: Any = value.values()
    elif isinstance(value, (list, tuple)):
        children = value
    elif isinstance(value, (float, Decimal)):
        if not (value.is_finite() if isinstance(value, Decimal) else math.isfinite(value)):
            raise NotJsonError(f"{value} is not a JSON number")
        return
    elif type(value) in _PLAIN:
        return
    else:
        raise NotJsonError(f"a {type(value).__name__} is not a JSON value")
    if not levels_left:
        raise TooDeepError
    for child in children:
        if type(child) not in _PLAIN and id(child) not in trusted:
            check(child, trusted, levels_left - 1)


def count_values(value: Json, limit: int) -> int:
    """Measure `value` by its members at any depth, and stop once the count is past `limit`.

    A string counts once more for each 128 characters.
    """
    count = 1
    pending = [value]
    for item in pending:  # it grows as it is read
        kind = type(item)
        if kind is str:
            count += len(item) // _CHARACTERS_PER_VALUE
        elif kind is dict or kind is list:
            count += len(item)
            if count > limit:
                break
            pending += item.values() if kind is dict else item
    return count


def pretty(value: object) -> bytes:
    """Return indented JSON with a final newline, for people and for version control."""
    return msgspec.json.format(encode(value), indent=2) + b"\n"


def canonical(value: Json) -> bytes:
    """Return the RFC 8785 form of `value`.

    The RFC leaves out integers from 2**53 up, which schemas use as int64 bounds. They are
    written with all their digits, so that two such bounds never share a hash.
    """
    try:
        return rfc8785.dumps(value)
    except rfc8785.IntegerDomainError:
        if isinstance(value, int):
            return b"%d" % value
        if isinstance(value, dict):
            keys = sorted(value, key=lambda key: key.encode("utf-16be"))
            return b"{%b}" % b",".join(canonical(k) + b":" + canonical(value[k]) for k in keys)
        return b"[%b]" % b",".join(map(canonical, value))


def digest(content: bytes) -> str:
    """Return `sha256:` and the hash in hex, which is the form of every content id."""
    return "sha256:" + hashlib.sha256(content).hexdigest()


def as_encoded(schema: Json) -> Json:
    """Correct a schema from msgspec for `encode`, which writes a `Decimal` as a number."""
    text = encode(schema).replace(b'"type":"string","format":"decimal"', b'"type":"number"')
    return msgspec.json.decode(text)
