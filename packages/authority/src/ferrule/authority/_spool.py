"""A job's rows in a temporary file, where they are checked and sorted outside the store's locks.

The store keeps what was staged in the order that it came, which is quick to write. A spool is a
working copy of that, and any process can make it again.
"""

import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from itertools import chain

import msgspec

from ._generations import StoredRow
from ._indexing import in_pieces
from .sql import batched

# One statement for many rows gives up the GIL once, and not for each of them.
_ROWS_PER_STATEMENT = 250
_decode_piece = msgspec.msgpack.Decoder(list[StoredRow]).decode


class Spool:
    """Rows by key. Hold `lock` while using it. A method may raise `sqlite3.Error`."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        #: It has the job's staged pieces that are numbered below this.
        self.next_piece = 0
        #: How many rows it has been given, counting those that were replaced.
        self.row_count = 0
        #: What `row_count` was when `sort` last went through them.
        self._sorted_count: int | None = None
        # Keys seldom come twice, so the table gets an index only once one seems to have.
        # The garbage collector would go through a set of them, and leaves such a dict alone.
        self._key_hashes: dict[int, None] = {}
        self._connection = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._connection.close)
        self._connection.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -16384;"
            "CREATE TABLE rows (key, batch, body); CREATE TABLE sorted_pieces (content); BEGIN"
        )

    def bodies(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """Return, by key, the bodies that it has for these keys."""
        return dict(self._run_on_known("SELECT key, body", keys))

    def put(self, rows: Sequence[tuple[bytes, bytes]], batch: int) -> None:
        """Add pairs of a distinct key and a body. Each replaces any earlier row with its key."""
        keys = [key for key, _ in rows]
        self._run_on_known("DELETE", keys)
        self._key_hashes.update(dict.fromkeys(map(hash, keys)))
        for pairs in batched(rows, _ROWS_PER_STATEMENT):
            placeholders = ", ".join(["(?, ?)"] * len(pairs))
            sql = f"INSERT INTO rows SELECT column1, ?, column2 FROM (VALUES {placeholders})"
            # Python's driver binds a bytearray more quickly than bytes.
            values = map(bytearray, chain.from_iterable(pairs))
            self._connection.execute(sql, [batch, *values])
        self.row_count += len(rows)

    def _run_on_known(self, verb: str, keys: Sequence[bytes]) -> list[tuple[bytes, bytes]]:
        """Run a statement on the rows that have these keys, and return its result."""
        if self._key_hashes.keys().isdisjoint(map(hash, keys)):
            return []
        known = [key for key in keys if hash(key) in self._key_hashes]
        result: list[tuple[bytes, bytes]] = []
        for batch in batched(known, _ROWS_PER_STATEMENT):
            self._connection.execute("CREATE INDEX IF NOT EXISTS by_key ON rows (key)")
            placeholders = ", ".join(["?"] * len(batch))
            sql = f"{verb} FROM rows WHERE key IN ({placeholders})"
            result += self._connection.execute(sql, batch)
        return result

    def in_key_order(self) -> Iterator[StoredRow]:
        """Yield every row."""
        if self._sorted_count == self.row_count:
            pieces = self._connection.execute("SELECT content FROM sorted_pieces ORDER BY rowid")
            return chain.from_iterable(_decode_piece(content) for (content,) in pieces)
        return self._connection.execute("SELECT key, batch, body FROM rows ORDER BY key")

    def sort(self) -> Iterator[list[StoredRow]]:
        """Yield every row in key order, in pieces, and keep them so for `in_key_order`."""
        self._sorted_count = None
        self._connection.execute("DELETE FROM sorted_pieces")
        for piece in in_pieces(self.in_key_order()):
            content = msgspec.msgpack.encode(piece)
            self._connection.execute("INSERT INTO sorted_pieces VALUES (?)", [content])
            yield piece
        self._sorted_count = self.row_count
