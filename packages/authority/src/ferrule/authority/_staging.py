"""Staging a job's rows: they are checked in its spool, and logged in the store in small pieces."""

import contextlib
import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import msgspec
import sqlalchemy as sa

from ferrule.core import ErrorCode, FerruleError, Json, jsonpath, jsonvalue

from . import _generations, _jobs, _terms
from ._generations import DELETED
from ._indexing import in_pieces
from ._packing import pack, unpack
from ._port import Job
from ._spool import Spool
from ._tables import conflicts, generations, staged
from .sql import Database, Insert, Select, execute

#: A row's key and its JSON.
_Pair: TypeAlias = tuple[bytes, bytes]

_PIECES_AT_ONCE = 8
_INSERT_PIECE = f"INSERT INTO {staged.name} ({', '.join(staged.c.keys())}) VALUES (?, ?, ?, ?, ?)"
_READ_PIECES = (
    f"SELECT number, batch, content FROM {staged.name}"
    " WHERE generation = ? AND number >= ? ORDER BY number LIMIT ?"
)
_PIECE = msgspec.msgpack.Decoder(list[_Pair])
_select_conflicts = Select(conflicts, ["digest"], "generation", "digest")
insert_conflicts = Insert(conflicts, conflicts.c.keys(), replace=["body"])


def _bad_rows(message: str) -> FerruleError:
    return FerruleError(ErrorCode.BAD_ROWS, message)


def _unpack_piece(content: bytes) -> list[_Pair]:
    try:
        return unpack(content, _PIECE)
    except msgspec.DecodeError:
        raise _bad_rows("the rows staged so far are damaged in the store: sync again") from None


class StagedJob:
    """A job whose fence has just been checked, with a spool that has all that it has staged."""

    def __init__(self, database: Database, job: Job, spool: Spool, *, credentials: bool) -> None:
        self.database = database
        self.job = job
        self.spool = spool
        with database.reading() as connection:
            self.generation, self.dataset = _jobs.require_fence(
                connection, job, credentials=credentials
            )
            #: What it adds to, from the top.
            self.base = _generations.load_stack(connection, self.generation.base)
            self._write_count: int = self.generation.write_count
            self._catch_up(connection)

    def _catch_up(self, connection: sa.Connection) -> None:
        """Give the spool the pieces that were staged without it."""
        while self.spool.next_piece <= self._write_count:
            values = [self.job.id, self.spool.next_piece, _PIECES_AT_ONCE]
            pieces = execute(connection, _READ_PIECES, values)
            if not pieces:
                return
            for number, batch, content in pieces:
                self.spool.put(_unpack_piece(content), batch)
                self.spool.next_piece = number + 1

    @contextlib.contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """Yield a background transaction for one small piece of the job's work."""
        with self.database.writing_in_background() as connection:
            self.count_write(connection)
            yield connection

    def count_write(self, connection: sa.Connection) -> None:
        """Raise unless the job is under way, and nobody else has written for it meanwhile."""
        self._write_count += 1
        if _jobs.count_write(connection, self.database.now_ms(), self.job) != self._write_count:
            raise _bad_rows("another process is staging or publishing this job at the same time")

    def stage(
        self,
        rows: Sequence[Json],
        batch: int,
        is_deleted: Callable[[Json], bool] | None,
        progress: Json,
    ) -> int:
        """Do the work of `DatasetStore.stage`."""
        kind = self.dataset.kind
        if is_deleted and kind != "merge":
            raise FerruleError(ErrorCode.INVALID_INPUT, "only a merge can delete rows")
        try:
            keys = self._keys(rows)
            bodies = list(map(jsonvalue.encode, rows))
        except (OverflowError, UnicodeError, TypeError, RecursionError) as error:
            raise _bad_rows(f"a row is not JSON that can be stored: {error}") from None
        if is_deleted:
            bodies = [
                DELETED if is_deleted(row) else body for row, body in zip(rows, bodies, strict=True)
            ]
        if kind == "append":
            batch = 0  # its rows are numbered when they are published
        add = {"snapshot": self._add_all, "append": self._add_new, "merge": self._add_changes}[kind]
        pieces = list(in_pieces(zip(keys, bodies, strict=True))) or [[]]
        new_count = 0
        for piece in pieces:
            accepted = add(piece, batch)
            self._log(accepted, batch, progress if piece is pieces[-1] else None)
            new_count += len(accepted)
        return new_count

    def _keys(self, rows: Sequence[Json]) -> list[bytes]:
        paths = _jobs.identity_paths(self.dataset.identity)
        if not paths:
            first = self.spool.row_count + 1
            return list(map(_terms.term, range(first, first + len(rows))))
        columns = [_identity_terms(rows, path) for path in paths]
        if len(columns) == 1:
            return columns[0]
        return list(map(_terms.compound_key, zip(*columns, strict=True)))

    def _log(self, pairs: list[_Pair], batch: int, progress: Json) -> None:
        """Record in the store the rows that the spool has just been given."""
        if not pairs and progress is None:
            return
        content = pack(pairs)
        progress_text = None if progress is None else _jobs.as_text(progress)
        with self.writing() as connection:
            values = [self.job.id, self._write_count, batch, progress_text, content]
            execute(connection, _INSERT_PIECE, values)
        self.spool.next_piece = self._write_count + 1

    def published_bodies(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """Return, by key, the rows that the job's base shows."""
        if not self.base:
            return {}
        with self.database.reading() as connection:
            return _generations.visible_bodies(connection, self.base, keys)

    def _add_all(self, pairs: list[_Pair], batch: int) -> list[_Pair]:
        """For a snapshot: spool every row, unless an identity comes twice."""
        seen = set(self.spool.bodies([key for key, _ in pairs]))
        for key, body in pairs:
            if key in seen:
                cause = f"two rows have the same {self.dataset.identity}, so the read was torn"
                raise _bad_rows(f"{cause}: {body[:200]!r}")
            seen.add(key)
        self.spool.put(pairs, batch)
        return pairs

    def _add_changes(self, pairs: list[_Pair], batch: int) -> list[_Pair]:
        """For a merge: spool the last row of each identity, unless it changes nothing."""
        latest = dict(pairs)
        published = self.published_bodies(list(latest))
        as_published = [key for key, body in latest.items() if body == published.get(key, DELETED)]
        staged_bodies = self.spool.bodies(as_published)
        for key in as_published:
            if key not in staged_bodies:  # otherwise it undoes a change that this job has staged
                del latest[key]
        changes = list(latest.items())
        self.spool.put(changes, batch)
        return changes

    def _add_new(self, pairs: list[_Pair], batch: int) -> list[_Pair]:
        """For an append: spool the first row of each identity, and set aside any that differ."""
        keys = [key for key, _ in pairs]
        published = self.published_bodies(keys)
        seen = self.spool.bodies(keys) | published
        new_pairs = []
        conflicting = {}
        for key, body in pairs:
            if key not in seen:
                seen[key] = body
                new_pairs.append((key, body))
            elif body != seen[key]:
                term = _content_term(body)
                if term != _content_term(seen[key]):
                    conflicting[hashlib.sha256(term).digest()] = body
        if published or conflicting:
            self._note_known_rows(len(published), conflicting)
        self.spool.put(new_pairs, batch)
        return new_pairs

    def _note_known_rows(self, count: int, conflicting: dict[bytes, bytes]) -> None:
        with self.database.reading() as connection:
            for generation in self.base:
                for (digest,) in _select_conflicts(connection, [generation.id], list(conflicting)):
                    del conflicting[digest]
        with self.writing() as connection:
            _jobs.update(connection, self.job.id, known_count=generations.c.known_count + count)
            insert_conflicts(
                connection, [(self.job.id, digest, body) for digest, body in conflicting.items()]
            )


def _identity_terms(rows: Sequence[Json], path: str) -> list[bytes]:
    values = rows
    for step in jsonpath.steps(path):
        values = [value.get(step) if type(value) is dict else None for value in values]
    if not set(map(type, values)) <= {int, str}:
        raise _bad_rows(f"a row has no string or integer at {path}, which is to be its identity")
    return list(map(_terms.term, values))


def _content_term(body: bytes) -> bytes:
    """Return a term that is the same however a row's members are ordered or its numbers spelled."""
    try:
        return _terms.term(jsonvalue.decode(body, exact=True))
    except (OverflowError, jsonvalue.NotJsonError) as error:
        raise _bad_rows(f"a row is not JSON that can be stored: {error}") from None
