"""Schemas that a provider's endpoints share, and that each names as `#/$defs/NAME`."""

from collections.abc import Callable, Iterator
from urllib.parse import unquote

from ..jsonvalue import Json

_PREFIX = "#/$defs/"


def shared_names(schema: Json) -> Iterator[str]:
    """The names that `schema` itself refers to."""
    pending = [schema]
    while pending:
        if isinstance(part := pending.pop(), list):
            pending += part
        elif isinstance(part, dict):
            pending += part.values()
            if isinstance(ref := part.get("$ref"), str) and ref.startswith(_PREFIX):
                name = unquote(ref.removeprefix(_PREFIX)).partition("/")[0]
                yield name.replace("~1", "/").replace("~0", "~")


def with_shared(schema: dict[str, Json], find: Callable[[str], Json | None]) -> dict[str, Json]:
    """`schema`, with exactly the shared schemas that it reaches among its `$defs`."""
    own = schema.get("$defs", {})
    if not isinstance(own, dict):
        return schema
    reached: dict[str, Json] = {}
    pending = list(shared_names(schema))
    while pending:
        name = pending.pop()
        if name not in own and name not in reached and (found := find(name)) is not None:
            reached[name] = found
            pending += shared_names(found)
    return schema | {"$defs": own | dict(sorted(reached.items()))} if reached else schema
