"""An incremental sync's rules: what to ask for, how far it has seen, and which rows are deleted."""

import contextlib
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import TypeAlias

import msgspec

from ferrule.core import (
    CursorPages,
    EndpointDoc,
    ErrorCode,
    FerruleError,
    Json,
    RunInput,
    jsonpath,
    jsonvalue,
    where,
)
from ferrule.core.schema import Schema
from ferrule.core.suggest import nearest

from .overlap import repeated_row_error
from .plan import Incremental

_Rank: TypeAlias = float | int | Decimal

_DAY_SECONDS = 86_400
#: A date ends this long after its midnight in UTC, in the time zone that is furthest behind.
_LONGEST_DAY_SECONDS = 36 * 3600
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?")
_NOT_DELETED = (None, False, "", "false", "0")


class HighWaterMark(msgspec.Struct, frozen=True):
    """The latest value of `field` that a dataset is whole up to, exactly as the vendor wrote it."""

    field: str
    param: str
    #: As JSON, which keeps its digits.
    value: str


def _steps(path: str) -> jsonpath.Steps:
    try:
        return jsonpath.steps(path)
    except (jsonpath.PathError, ValueError) as error:
        raise FerruleError(ErrorCode.INVALID_INPUT, f"{path!r} is not a path: {error}") from None


def _values(rows: Sequence[Json], path: jsonpath.Steps) -> Sequence[Json]:
    """Return each row's value at a path, or None where it has none."""
    for step in path:
        rows = [row.get(step) if type(row) is dict else None for row in rows]
    return rows


def _find_param(doc: EndpointDoc, param: str) -> jsonpath.Steps:
    """Return the path into the input of a parameter that is given by its path or its name."""
    schemas = {part: Schema(schema) for part, schema in doc.input.parts().items()}
    if param.startswith(("$.", "$[")):
        candidates = [_steps(param)]
    else:
        candidates = [(part, *names) for names in ([param], param.split(".")) for part in schemas]
    for path in candidates:
        schema = schemas.get(str(path[0]))
        if schema and len(path) > 1 and schema.names(path[1:]):
            return path
    names = [name for schema in schemas.values() for name in schema.fields()]
    message = f"{doc.id} takes no {param!r}.{nearest(param, names)}"
    raise FerruleError(ErrorCode.INVALID_INPUT, message)


class ChangeTracker:
    """Follows one incremental read, which began at `began_ms`."""

    def __init__(
        self, settings: Incremental, doc: EndpointDoc, identity: Sequence[str], began_ms: int
    ) -> None:
        self._settings = settings
        self._doc = doc
        self._field = _steps(settings.field)
        self._param = _find_param(doc, settings.param)
        self._deleted = _steps(settings.deleted) if settings.deleted else None
        self._identity = list(map(_steps, identity))
        # In whole seconds, since most vendors' times have no more.
        self._began = began_ms // 1000
        self._latest: Json = None
        #: By the hash of its identity, when each row of this read last changed.
        self._rank_by_key: dict[int, _Rank | None] = {}
        self._has_seen_field = False

    @property
    def mark(self) -> HighWaterMark | None:
        """Where the next sync can begin, once this one is published."""
        if self._latest is None:
            return None
        value = jsonvalue.encode(self._latest).decode()
        return HighWaterMark(self._settings.field, self._settings.param, value)

    def advance_to(self, mark: HighWaterMark | None) -> None:
        """Go on from an earlier mark, unless that was of another field or parameter."""
        if mark and (mark.field, mark.param) == (self._settings.field, self._settings.param):
            self._latest = jsonvalue.decode(mark.value.encode(), exact=True)
            self._has_seen_field = True

    def narrow(self, input: RunInput) -> RunInput:
        """Return the input that asks only for what has changed since the mark."""
        if self._latest is None:
            return input
        part, *inner = self._param
        schema = Schema(self._doc.input.parts()[str(part)])
        # A reply may have a number where the request takes text, or the other way round.
        value = self._latest
        declared = schema.fields().get(str(inner[0])) if len(inner) == 1 else None
        wanted = declared.get("type") if isinstance(declared, dict) else None
        if wanted == "string":
            value = str(value)
        elif wanted in ("integer", "number") and _NUMBER.fullmatch(str(value)):
            value = int(Decimal(value)) if wanted == "integer" else Decimal(value)
        name = RunInput.__struct_fields__[RunInput.__struct_encode_fields__.index(str(part))]
        changed = jsonpath.with_value(getattr(input, name), inner, value)
        return msgspec.structs.replace(input, **{name: changed})

    def is_deleted(self, row: Json) -> bool:
        """Whether the vendor marks a row as deleted."""
        if self._deleted is None:
            return False
        [mark] = _values([row], self._deleted)
        if self._settings.deleted_value is None:
            return mark not in _NOT_DELETED
        return where.comparable(mark) == where.comparable(self._settings.deleted_value)

    def observe(self, rows: Sequence[Json]) -> Sequence[Json]:
        """Take note of a page's rows, and return those to merge.

        It raises if they show that the read is not whole.
        """
        values = _values(rows, self._field)
        self._has_seen_field |= any(value is not None for value in values)
        if rows and not self._has_seen_field:
            names = rows[0] if isinstance(rows[0], dict) else ()
            field = self._settings.field.removeprefix("$.")
            message = f"no row says when it changed at {field!r}.{nearest(field, names)}"
            raise FerruleError(ErrorCode.BAD_ROWS, message)
        ranks = [None if value is None else self._rank(value) for value in values]
        latest = None if self._latest is None else self._rank(self._latest)
        for value, rank in zip(values, ranks, strict=True):
            if rank is None:
                continue
            if (latest is None or rank > latest) and not self._is_after_start(value, rank):
                latest = rank
                self._latest = value
        return self._latest_versions(rows, ranks)

    def _rank(self, value: Json) -> _Rank:
        """Return a number by which values are ordered. For a time, it is seconds since 1970."""
        if type(value) in (int, float, Decimal):
            return value  # type: ignore[no-any-return]
        if type(value) is str:
            if _NUMBER.fullmatch(value):
                return Decimal(value)
            with contextlib.suppress(ValueError, OverflowError):
                when = datetime.fromisoformat(value)
                return (when if when.tzinfo else when.replace(tzinfo=UTC)).timestamp()
        message = f"{self._settings.field} is {str(value)[:50]!r}: not an ISO 8601 time or a number"
        raise FerruleError(ErrorCode.BAD_ROWS, message)

    def _is_after_start(self, value: Json, rank: _Rank) -> bool:
        """Whether a value is a time since the read began.

        A row on an earlier page may have changed just before it, so it cannot be the mark.
        """
        if type(value) is str and _DATE.fullmatch(value):
            return rank >= self._began - _LONGEST_DAY_SECONDS  # more may change on that day
        if type(value) is str and not _NUMBER.fullmatch(value):
            return rank >= self._began
        # A number may be a counter, or a Unix time in seconds or in finer units.
        return any(
            self._began * unit <= rank < (self._began + _DAY_SECONDS) * unit
            for unit in (1, 10**3, 10**6, 10**9)
        )

    def _latest_versions(self, rows: Sequence[Json], ranks: list[_Rank | None]) -> Sequence[Json]:
        """Leave out each row that is older than another with its identity.

        `ranks` say when each row changed. It raises for a repeat that the paging does not allow.
        """
        columns = [_values(rows, path) for path in self._identity]
        keys = [hash(repr(parts)) for parts in zip(*columns, strict=True)]
        page = dict(zip(keys, ranks, strict=True))
        if len(page) == len(keys) and self._rank_by_key.keys().isdisjoint(page):
            self._rank_by_key |= page
            return rows
        if not (self._doc.paging and self._doc.paging.allow_repeats):
            self._refuse_repeats(rows, keys, ranks)
        latest = []
        for row, key, rank in zip(rows, keys, ranks, strict=True):
            known = self._rank_by_key.get(key)
            if known is None or rank is None or rank >= known:
                self._rank_by_key[key] = rank
                latest.append(row)
        return latest

    def _refuse_repeats(
        self, rows: Sequence[Json], keys: list[int], ranks: list[_Rank | None]
    ) -> None:
        """Raise if an identity comes twice. Under a cursor, a row that has changed may."""
        has_cursor = isinstance(self._doc.paging, CursorPages)
        row_by_key: dict[int, Json] = {}
        for row, key, rank in zip(rows, keys, ranks, strict=True):
            if row_by_key.setdefault(key, row) != row:
                names = ", ".join(map(jsonpath.format_path, self._identity))
                message = (
                    f"two different rows of one page have the same {names}, or lack it. Name an "
                    "identity that tells them apart. If they are versions of one row, set "
                    "`allow_repeats=True` in the endpoint's `paging=`."
                )
                raise FerruleError(ErrorCode.BAD_ROWS, message)
            if key in self._rank_by_key and (not has_cursor or rank == self._rank_by_key[key]):
                raise repeated_row_error()
