"""A document's operations, and choosing among them."""

import fnmatch
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ferrule.core.suggest import nearest

from ._document import Document, Node
from ._report import Skipped, UnusableError, failure

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")


class Operation(NamedTuple):
    method: str
    #: As the document writes it, with any query or fragment.
    path: str
    node: Node
    #: The members of its path item.
    item: dict[str, Node]

    @property
    def key(self) -> str:
        return f"{self.method} {self.path}"

    def inherited(self, name: str) -> Node:
        """What its path item says for all of its operations."""
        return self.item.get(name) or self.node.at(name)._replace(value=None)

    def parameters(self, document: Document) -> list[Node]:
        found = {}
        for listed in (self.inherited("parameters"), self.node.at("parameters")):
            for node in map(document.resolve, listed.require(list).entries()):
                name, place = node.text("name"), node.text("in")
                if place in ("query", "header") and node.at("name").value == "":
                    document.lose(node, "this parameter's name is empty")  # an export's blank row
                elif not place or not (name or place == "querystring"):
                    raise node.unusable("a parameter needs a `name` and an `in`")
                else:
                    found[place, name.lower() if place == "header" else name] = node
        return list(found.values())


def list_operations(document: Document) -> tuple[list[Operation], list[Skipped]]:
    """Those that can be read, and those that cannot."""
    operations, skipped = [], []
    for path, node in document.root.at("paths").require(dict).members().items():
        if path.startswith("x-"):
            continue
        try:
            item = document.resolve(node).members() | node.members()
        except UnusableError as error:
            skipped.append(Skipped(f"* {path}", error.place, error.reason))
            continue
        listed = {name: one for name, one in item.items() if name.lower() in _METHODS}
        more = item.get("additionalOperations")
        for method, one in (listed | (more.members() if more else {})).items():
            try:
                operations.append(Operation(method.upper(), path, document.resolve(one), item))
            except UnusableError as error:
                skipped.append(Skipped(f"{method.upper()} {path}", error.place, error.reason))
    for node in document.root.at("webhooks").members().values():
        document.lose(node, "a webhook is the vendor's call to you, and is not imported")
    return operations, skipped


def choose(
    operations: list[Operation], tags: Sequence[str], paths: Sequence[str], ids: Sequence[str]
) -> list[Operation]:
    """Those that any of the filters matches, or all if there is none."""
    filters: list[tuple[str, Sequence[str], Callable[[Operation], Iterable[str]]]] = [
        ("tag", tags, lambda one: [str(tag.value) for tag in one.node.at("tags").entries()]),
        ("path", paths, lambda one: [one.path]),
        ("operation", ids, lambda one: [one.node.text("operationId")]),
    ]
    keys = set()
    for option, words, labels in filters:
        for word in words:
            fits = _is_under if option == "path" else _is_named
            found = {one.key for one in operations if any(fits(n, word) for n in labels(one))}
            if not found:
                known = sorted({name for one in operations for name in labels(one) if name})
                some = f" Some that do: {', '.join(known[:10])}." if known else ""
                hint = nearest(word, known) or some
                raise failure(f"--{option} {word!r} matches no operation.{hint}")
            keys |= found
    return [one for one in operations if not keys or one.key in keys]


def _is_named(name: str, word: str) -> bool:
    return name == word


def _is_under(path: str, word: str) -> bool:
    """The path itself, any below it, or any that a pattern with `*` matches."""
    path, word = f"/{path.strip('/')}/", f"/{word.strip('/')}/"
    return path.startswith(word) or fnmatch.fnmatchcase(path, word)
