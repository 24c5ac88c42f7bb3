"""Fetching a sync's pages: conditional requests, and repeating a page after a passing fault."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import TypeAlias

from ferrule.authority.sql import Clock
from ferrule.core import Json, Money, RunInput
from ferrule.engine import Page, Walk

from .._catalog.priced_endpoint import PricedEndpoint
from .._ledger.records import has_no_price
from .._models.responses import Run
from .http_cache import Cached, condition_header, fresh_for, with_header

#: Makes one metered call, given an endpoint's id, its input and, if the vendor named one, a URL.
Call: TypeAlias = Callable[[str, RunInput, str | None], Awaitable[Run]]

_PASSING_FAULTS = (502, 503, 504)
#: The wait before each repeat of a page, unless the vendor asks for a longer one.
_RETRY_SECONDS = (0.5, 2, 8)
_MAX_RETRY_AFTER_SECONDS = 60


class PageReader:
    """Reads the pages of one walk.

    `etags` are those that the pages had last time, and `earlier_rows` gives such a page's rows.
    A reply that says nothing of caching stays fresh for `cache_seconds`.
    """

    def __init__(
        self,
        priced: PricedEndpoint,
        walk: Walk,
        call: Call,
        *,
        etags: Sequence[str | None],
        earlier_rows: Callable[[int], Awaitable[list[Json]]],
        now_ms: Clock,
        cache_seconds: int,
    ) -> None:
        self._priced = priced
        self.walk = walk
        self._call = call
        self._etags = etags
        self._earlier_rows = earlier_rows
        self._now_ms = now_ms
        self._cache_seconds = cache_seconds
        self._condition = None if walk.needs_bodies else condition_header(priced.doc)
        #: Whether the next sync could ask for these pages by their ETags.
        self.is_conditional = self._condition is not None
        # Without paging, only a whole reply's `Link` shows that the next page is still there.
        if priced.doc.paging is None and len(etags) > 1:
            self._condition = None
        self.cached = Cached(etags=[None] * walk.pages)
        self.cost = Money(value=0)

    def pages(self) -> AsyncIterator[list[Json]]:
        """Yield the rows of each page."""
        return self.walk.run(self._fetch, lambda input: self._priced.quote(input).charge)

    async def _fetch(self, input: RunInput, url: str | None) -> Page:
        index = self.walk.pages
        etag = self._etags[index] if index < len(self._etags) else None
        run = await self._call_if_changed(input, url, etag)
        is_unchanged = run is not None and run.http_status == 304 and not run.is_provider_error
        run = run or await self._call_with_retries(input, url)
        if not run.is_provider_error:
            self._note_cache_headers(run, etag if is_unchanged else None)
        return Page(
            status=200 if is_unchanged else run.http_status or 0,
            output=await self._earlier_rows(index + 1) if is_unchanged else run.output,
            headers=run.headers,
            cost=Money(value=self.cost.value - self.walk.cost.value),
            is_error=bool(run.is_provider_error),
            is_unpriced=has_no_price(run.flags),
        )

    async def _call_if_changed(
        self, input: RunInput, url: str | None, etag: str | None
    ) -> Run | None:
        """Make a conditional request. Return None if the page has to be asked for plainly."""
        if not (etag and self._condition):
            return None
        run = await self._call_with_retries(with_header(input, self._condition, etag), url)
        # An ETag stands for one body. It does not say that no page was added after it.
        paging = self._priced.doc.paging
        needed_headers = {place.lower() for place in paging.places()} if paging else set()
        if run.http_status == 304 and not needed_headers <= run.headers.keys():
            self._condition = None
            return None
        return run

    async def _call_with_retries(self, input: RunInput, url: str | None) -> Run:
        """Call, and again after a passing fault. Each try is a run of its own in the ledger."""
        doc = self._priced.doc
        waits = list(_RETRY_SECONDS)
        can_renew = doc.auth.oauth is not None
        while True:
            run = await self._call(doc.id, input, url)
            self.cost = Money(value=self.cost.value + (run.held or run.charge).value)
            if run.http_status == 401 and can_renew:
                can_renew = False  # the transport has dropped that token, and will get another
            elif run.http_status in _PASSING_FAULTS and waits:
                await asyncio.sleep(max(waits.pop(0), _retry_after(run)))
            else:
                return run

    def _note_cache_headers(self, run: Run, known_etag: str | None) -> None:
        now_ms = self._now_ms()
        seconds = fresh_for(run.headers, now_ms)
        fresh_until_ms = now_ms + 1000 * (self._cache_seconds if seconds is None else seconds)
        self.cached.fresh_until_ms = max(self.cached.fresh_until_ms, fresh_until_ms)
        # Otherwise the rows are not kept by page, and a later 304 could not give them back.
        etag = run.headers.get("etag", known_etag) if self.is_conditional else None
        self.cached.etags.append(etag)


def _retry_after(run: Run) -> int:
    header = run.headers.get("retry-after", "")
    return min(int(header), _MAX_RETRY_AFTER_SECONDS) if re.fullmatch("[0-9]{1,9}", header) else 0
