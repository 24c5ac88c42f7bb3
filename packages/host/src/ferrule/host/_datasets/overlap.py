"""Tells the harmless repeats in an append's pages from those that show a missed row."""

from collections.abc import Sequence

from ferrule.core import ErrorCode, FerruleError, Json, jsonvalue
from ferrule.engine import Walk


def repeated_row_error() -> FerruleError:
    """Return the refusal of a read in which a row came on two pages."""
    message = (
        "a row came on two pages, so another may be missing. If the list changed "
        "meanwhile, try again. Otherwise check the identity, and ask for a stable order."
    )
    return FerruleError(ErrorCode.PAGE_REPEATED, message)


class OverlapCheck:
    """Follows the pages of one append.

    A new row at the head of a list pushes known rows onto the start of the next page, and nothing
    is missed. Any other repeat shows that the order is not stable.
    """

    def __init__(self, walk: Walk) -> None:
        self._walk = walk
        self._seen: set[int] = set()
        self._repeat_count = 0
        self._least_total: int | None = None

    def observe(self, rows: Sequence[Json]) -> None:
        """Take note of the page that the walk has just given. Raise if a row may be missing."""
        hashes = [hash(jsonvalue.encode(row)) for row in rows]
        repeats = [position for position, key in enumerate(hashes) if key in self._seen]
        self._seen.update(hashes)
        self._repeat_count += len(repeats)
        if repeats != list(range(len(repeats))):
            raise repeated_row_error()
        total = self._walk.total_items
        if total is None:
            return
        if self._least_total is None or total < self._least_total:
            self._least_total = total
        distinct_count = self._walk.item_count - self._repeat_count
        if self._walk.is_over and distinct_count < self._least_total:
            raise repeated_row_error()
