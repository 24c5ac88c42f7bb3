"""What an import tells its user."""

import textwrap
from collections.abc import Iterator

import msgspec

from ferrule.core import ErrorCode, FerruleError


def failure(message: str) -> FerruleError:
    return FerruleError(ErrorCode.IMPORT_FAILED, _plain(message))


class UnusableError(Exception):
    """One part of a document cannot be used. The rest still can."""

    def __init__(self, place: str, reason: str) -> None:
        super().__init__(f"{place}: {reason}")
        self.place, self.reason = place, reason


class Imported(msgspec.Struct, frozen=True):
    id: str
    #: The method and the path, as in `GET /pets`.
    operation: str
    file: str
    paged: bool


class Skipped(msgspec.Struct, frozen=True):
    operation: str
    place: str
    reason: str


class Loss(msgspec.Struct, frozen=True, order=True):
    """Something that the document says and the connector does not keep."""

    reason: str
    place: str


class ImportReport(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """Its `str` is for people. Files are relative to `folder`."""

    provider: str
    folder: str
    imported: list[Imported]
    skipped: list[Skipped]
    not_kept: list[Loss]
    notes: list[str]
    written: list[str]
    removed: list[str]
    #: Files that the user changed, and that the import therefore left as they were.
    edited: list[str]
    #: Every origin that requests go to, token requests included. The provider's own is first.
    origins: list[str]
    #: The environment variables that hold the credentials.
    variables: list[str]

    def __str__(self) -> str:
        return "\n".join(map(_plain, self._lines()))

    def _lines(self) -> Iterator[str]:
        if self.not_kept:
            yield f"Not kept ({len(self.not_kept)}):"
        for before, loss in zip([None, *self.not_kept], self.not_kept, strict=False):
            if before is None or before.reason != loss.reason:
                yield f"  {loss.reason}"
            yield f"    {loss.place}"
        skipped = [f"{one.operation}: {one.reason} ({one.place})" for one in self.skipped]
        yield from _section("Skipped", skipped)
        yield from _section("Removed", self.removed)
        yield from _section("Edited by you, so left alone; --force replaces them", self.edited)
        yield from _section("Notes", self.notes)
        count, paged = len(self.imported), sum(one.paged for one in self.imported)
        yield (
            f"Imported {count} of {count + len(self.skipped)} operations into {self.folder}, "
            f"{paged} with paging. Prices go in its prices.py."
        )
        yield f"Requests go to {self.origins[0]}."
        if self.origins[1:]:
            yield f"Some go, with any credentials, to {', '.join(self.origins[1:])}."
        if self.variables:
            yield from textwrap.wrap(f"Set {', '.join(self.variables)}.", 100)
        else:
            yield "It sends no credentials. If the API needs some, import again with --auth."


def _section(title: str, lines: list[str]) -> list[str]:
    return [f"{title} ({len(lines)}):", *(f"  {line}" for line in lines)] if lines else []


def _plain(text: str) -> str:
    """A document's text must not steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
