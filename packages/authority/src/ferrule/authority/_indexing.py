"""Building a generation's index from its rows.

A posting is a field's term and the key of a row that has it. The rows are taken in key order and
cut into runs that fit in memory. Within a run, each field's postings are sorted and stored in
blocks. One database row for each posting would take many times as long to write.
"""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from operator import itemgetter
from typing import Any, Final, NamedTuple, TypeAlias, TypeVar

import msgspec

from ferrule.core import ErrorCode, FerruleError, Json, jsonvalue

from . import _terms
from ._generations import DELETED, StoredRow
from ._packing import pack, unpack
from ._tables import blocks, fields
from .sql import Insert, batched

#: Under these two ids, each run lists the keys of its rows, and of those that it deletes.
ROW_KEYS: Final = b"rows"
DELETED_KEYS: Final = b"deleted"

#: A generation lists at most this many fields. Any others are indexed all the same.
MAX_LISTED_FIELDS: Final = 5000

_RUN_ROWS = 50_000
_RUN_POSTINGS = 400_000
_BLOCK_POSTINGS = 256
_PIECE_ROWS = 2000
_PIECE_BYTES = 1 << 20
_TYPE_NAMES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    Decimal: "number",
    str: "string",
    list: "array",
    dict: "object",
}

_Item = TypeVar("_Item")
_Record = TypeVar("_Record", bound=tuple[Any, ...])
#: Terms, and the key that goes with each.
Postings: TypeAlias = tuple[list[bytes], list[bytes]]

_POSTINGS = msgspec.msgpack.Decoder(Postings)
insert_blocks = Insert(blocks, blocks.c.keys())
insert_fields = Insert(fields, fields.c.keys())


class Block(NamedTuple):
    """A row of the table `blocks`."""

    generation: int
    field: bytes
    run: int
    last_term: bytes
    last_key: bytes
    content: bytes


def decode_block(content: bytes) -> Postings:
    """Return the postings in a block's content, or raise `msgspec.DecodeError`."""
    return unpack(content, _POSTINGS)


class IndexBuilder:
    """Turns rows, which must come in key order, into blocks."""

    def __init__(self, generation_id: int) -> None:
        self._generation_id = generation_id
        self.row_count = 0
        self._last_key = b""
        self._last_key_by_run: list[bytes] = []
        self._types_by_path: dict[tuple[str, ...], set[type]] = {}
        # The run that is being gathered.
        self._postings_by_field: dict[bytes, Postings] = {}
        self._integer_terms: dict[Json, bytes] = {}
        self._posting_count = 0
        self._run_start = 0

    def add(self, rows: Sequence[StoredRow]) -> list[Block]:
        """Index some rows. If they complete a run, return its blocks."""
        deleted_keys = [key for key, _, body in rows if body == DELETED]
        keys = [key for key, _, body in rows if body != DELETED]
        self._post(DELETED_KEYS, [b""] * len(deleted_keys), deleted_keys)
        self._post(ROW_KEYS, [b""] * len(keys), keys)
        try:
            values = jsonvalue.decode_each([body for _, _, body in rows if body != DELETED])
            for name, (positions, members) in _members(values).items():
                self._add_field((name,), members, _pick(keys, positions))
        except (OverflowError, jsonvalue.NotJsonError) as error:
            raise FerruleError(ErrorCode.BAD_ROWS, f"a row cannot be indexed: {error}") from None
        self.row_count += len(rows)
        self._last_key = rows[-1][0]
        if self.row_count - self._run_start >= _RUN_ROWS or self._posting_count >= _RUN_POSTINGS:
            return self.end_run()
        return []

    def end_run(self) -> list[Block]:
        """Return the blocks of the rows that have been added since the last run."""
        if self.row_count == self._run_start:
            return []
        run_blocks = [
            block
            for field, postings in sorted(self._postings_by_field.items())
            for block in self._blocks(field, postings)
        ]
        self._last_key_by_run.append(self._last_key)
        self._postings_by_field = {}
        self._integer_terms = {}
        self._posting_count = 0
        self._run_start = self.row_count
        return run_blocks

    def runs(self) -> str:
        """Return the value of the generation's column `runs`."""
        return msgspec.json.encode(self._last_key_by_run).decode()

    def field_rows(self) -> list[tuple[int, int, str, str]]:
        """Return the generation's rows of the table `fields`."""
        return [
            (
                self._generation_id,
                position,
                ".".join(path),
                " ".join(map(_TYPE_NAMES.__getitem__, types)),
            )
            for position, (path, types) in enumerate(self._types_by_path.items())
        ]

    def _add_field(
        self, path: tuple[str, ...], values: list[Json], keys: list[bytes]
    ) -> list[bytes]:
        """Index one field's values and all that is inside them, and return their terms."""
        field = _terms.path_field(path)
        types = set(map(type, values))
        if path in self._types_by_path or len(self._types_by_path) < MAX_LISTED_FIELDS:
            self._types_by_path.setdefault(path, set()).update(types)
        if types <= {int, type(None)}:
            terms = _scalar_terms(values, self._integer_terms)
        elif types <= {int, str, type(None)} or types <= {bool, type(None)}:
            terms = _scalar_terms(values, {})  # a whole run's strings could fill the memory
        elif types.isdisjoint((dict, list)):
            terms = list(map(_terms.term, values))
        else:
            terms = [b"" if type(value) in (dict, list) else _terms.term(value) for value in values]
        if dict in types:
            self._add_objects(path, values, keys, terms)
        if list in types:
            self._add_arrays(field, values, keys, terms)
        self._post(field, terms, keys)
        return terms

    def _add_objects(
        self, path: tuple[str, ...], values: list[Json], keys: list[bytes], terms: list[bytes]
    ) -> None:
        """Index the members of those values that are objects, and fill in their `terms`."""
        parts: dict[int, list[bytes]] = {
            position: [] for position, value in enumerate(values) if type(value) is dict
        }
        for name, (positions, members) in _members(values).items():
            member_terms = self._add_field((*path, name), members, _pick(keys, positions))
            name_id = _terms.member_field(b"", name)
            for position, member_term in zip(positions, member_terms, strict=True):
                parts[position].append(name_id + member_term)
        for position, object_parts in parts.items():
            terms[position] = _terms.object_term(object_parts)

    def _add_arrays(
        self, field: bytes, values: list[Json], keys: list[bytes], terms: list[bytes]
    ) -> None:
        """Index the elements of those values that are arrays, and fill in their `terms`."""
        element_terms: list[bytes] = []
        element_keys: list[bytes] = []
        for position, value in enumerate(values):
            if type(value) is list:
                elements = list(map(_terms.term, value))
                terms[position] = _terms.array_term(elements)
                distinct = set(elements)
                element_terms += distinct
                element_keys += [keys[position]] * len(distinct)
        self._post(_terms.elements_field(field), element_terms, element_keys)

    def _post(self, field: bytes, terms: list[bytes], keys: list[bytes]) -> None:
        field_terms, field_keys = self._postings_by_field.setdefault(field, ([], []))
        field_terms += terms
        field_keys += keys
        self._posting_count += len(keys)

    def _blocks(self, field: bytes, postings: Postings) -> Iterator[Block]:
        terms, keys = postings
        # The sort is stable, so the keys of one term stay in order.
        order = sorted(range(len(terms)), key=terms.__getitem__)
        for positions in batched(order, _BLOCK_POSTINGS):
            block_terms = [terms[position] for position in positions]
            block_keys = [keys[position] for position in positions]
            yield Block(
                generation=self._generation_id,
                field=field,
                run=len(self._last_key_by_run),
                last_term=block_terms[-1],
                last_key=block_keys[-1],
                content=pack((block_terms, block_keys)),
            )


def _members(values: list[Json]) -> dict[str, tuple[Sequence[int], list[Json]]]:
    """Turn objects into columns: by name, the positions of those that have it, and its values."""
    if set(map(type, values)) == {dict} and set(map(len, values)) == {len(values[0])}:
        with contextlib.suppress(KeyError):  # nearly always, they all have the same members
            everywhere = range(len(values))
            return {name: (everywhere, list(map(itemgetter(name), values))) for name in values[0]}
    positions_by_shape: dict[tuple[str, ...], list[int]] = {}
    for position, value in enumerate(values):
        if type(value) is dict:
            positions_by_shape.setdefault(tuple(value), []).append(position)
    positions_by_name: dict[str, list[int]] = {}
    for shape, positions in positions_by_shape.items():
        for name in shape:
            positions_by_name.setdefault(name, []).extend(positions)
    for positions in positions_by_name.values():
        positions.sort()
    return {
        name: (positions, [value[name] for value in _pick(values, positions)])
        for name, positions in positions_by_name.items()
    }


def _pick(items: list[_Item], positions: Sequence[int]) -> list[_Item]:
    """Return the items at some positions, which are distinct and in order."""
    return items if len(positions) == len(items) else [items[position] for position in positions]


def _scalar_terms(values: list[Json], known: dict[Json, bytes]) -> list[bytes]:
    """Return the terms of values that are equal only if their terms are, making each just once."""
    new_values = set(values).difference(known)
    if len(new_values) == len(values):  # such as ids, which will not come again
        return list(map(_terms.term, values))
    known.update(zip(new_values, map(_terms.term, new_values), strict=True))
    return list(map(known.__getitem__, values))


def in_pieces(records: Iterable[_Record]) -> Iterator[list[_Record]]:
    """Group records into lists that are quick to write. Each record ends with its content."""
    iterator = iter(records)
    while True:
        piece = []
        size = 0
        for record in itertools.islice(iterator, _PIECE_ROWS):
            piece.append(record)
            size += len(record[-1])
            if size >= _PIECE_BYTES:
                break
        if not piece:
            return
        yield piece
