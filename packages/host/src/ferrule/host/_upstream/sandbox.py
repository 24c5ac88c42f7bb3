"""What takes the place of the vendors and their credentials in a sandbox project."""

import functools
from collections.abc import Mapping, Sequence

from ferrule.core import CredentialField
from ferrule.engine import Fixture, HttpRequest, Reply

from .._catalog.catalog import Catalog

_NO_FIXTURE = Reply(
    404,
    {"content-type": "application/json"},
    b'{"error": "No vendor was called, and no fixture has this method and URL."}',
)


class FixtureReplies:
    """Answers each request from the first fixture that has its method and URL.

    A fixture whose `stream` field agrees with the request's is preferred.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    @functools.cached_property
    def _replies(self) -> dict[tuple[str, str, bool], Reply]:
        replies: dict[tuple[str, str, bool], Reply] = {}
        for doc in self._catalog.endpoints():
            for fixture in map(Fixture.read, self._catalog.fixtures(doc.id).values()):
                # Within a fixture the last reply counts, so that a job ends at its first poll.
                replies = {
                    (call.request.method, call.request.url, _asks_for_stream(call.request.body)): (
                        call.response.reply()
                    )
                    for call in fixture.calls
                    if call.response.status < 400
                } | replies
        return replies

    async def fetch(self, request: HttpRequest) -> Reply:
        """Answer one request, as an engine's `Fetch`."""
        parts = request.unsigned
        is_stream = _asks_for_stream(parts.body)
        other_kind = self._replies.get((parts.method, parts.url, not is_stream), _NO_FIXTURE)
        return self._replies.get((parts.method, parts.url, is_stream), other_kind)


def _asks_for_stream(body: object) -> bool:
    return isinstance(body, dict) and body.get("stream") is True


async def placeholder_credentials(
    provider: str, fields: Sequence[CredentialField]
) -> Mapping[str, str]:
    """Give every field a made-up value, as an engine's `Credentials`."""
    return {field.name: f"placeholder-for-{field.name}" for field in fields}
