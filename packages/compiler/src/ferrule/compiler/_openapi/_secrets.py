"""Parameters that hold a secret, where only their names say so."""

import contextlib
import re
from collections.abc import Iterable

from ferrule.core.http import is_callers_header

from ._document import Document
from ._operations import Operation
from ._report import UnusableError

LIKE_A_SECRET = re.compile(
    r"(.*[-_])?(authorization|(api|subscription)[-_]?(key|token|secret)|(access|auth)[-_]?token)",
    re.IGNORECASE,
)


def undeclared(
    document: Document, operations: Iterable[Operation], has_schemes: bool
) -> list[tuple[str, str]]:
    """The place and name of each.

    In a query such a name can also be data: another service's key, which has a prefix, or the
    key that an operation is about, which it requires beside the document's own scheme.
    """
    found: dict[tuple[str, str], tuple[str, str]] = {}
    data = set()
    for operation in operations:
        with contextlib.suppress(UnusableError):
            for node in operation.parameters(document):
                place, name = node.text("in"), node.text("name")
                if not (like := LIKE_A_SECRET.fullmatch(name)):
                    continue
                if place == "query":
                    is_data = like[1] or (has_schemes and node.at("required").value is True)
                elif name.lower() == "authorization":
                    is_data = has_schemes
                else:
                    is_data = not is_callers_header(name)
                if is_data or place not in ("query", "header"):
                    data.add((place, name.lower()))
                found.setdefault((place, name.lower()), (place, name))
    return [one for key, one in sorted(found.items()) if key not in data]
