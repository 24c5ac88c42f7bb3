"""ESI's two limits. A reply tells of one or the other."""

from ferrule.core import Allowance, Request
from ferrule.core.http import Method

#: After 100 errors in a minute, every route answers 420 to this address.
ERRORS = Allowance(
    remaining="X-ESI-Error-Limit-Remain", reset="X-ESI-Error-Limit-Reset", reserve=10, shared=True
)


def in_bucket(group: str, path: str, method: Method = "GET") -> Request:
    """A character has one bucket of tokens for each group of routes. A request costs up to 5."""
    bucket = Allowance(remaining="X-Ratelimit-Remaining", reserve=5, group=group)
    return Request(method=method, path=path, allowances=[ERRORS, bucket])
