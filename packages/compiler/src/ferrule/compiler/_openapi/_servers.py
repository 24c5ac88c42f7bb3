"""Where an operation is sent."""

from collections import Counter
from urllib.parse import urljoin

from ferrule.core.http import PLACEHOLDER, split_url

from ._document import Document, Node
from ._operations import Operation
from ._report import failure


class Servers:
    """`override` replaces every server in the document."""

    def __init__(self, document: Document, operations: list[Operation], override: str | None):
        self._override = override
        self._listed = document.root.at("servers")
        if override is not None:
            try:
                split_url(override)
            except ValueError as error:
                raise failure(f"--base-url {error}") from None
        self._root = override or _first_usable(self._listed, "")
        common = Counter(filter(None, map(self._find, operations))).most_common(1)
        if not (base_url := self._root or (common and common[0][0])):
            raise failure(f"{self._listed.place}: {self._lack(self._listed)}")
        #: The provider's.
        self.base_url = base_url.rstrip("/")

    def of(self, operation: Operation) -> str:
        if not (url := self._find(operation)):
            listed = _own(operation) or self._listed
            raise listed.unusable(self._lack(listed))
        return url.rstrip("/")

    def _find(self, operation: Operation) -> str | None:
        own = None if self._override else _own(operation)
        return _first_usable(own, self._root or "") if own else self._root

    def _lack(self, listed: Node) -> str:
        urls = [server.text("url") for server in listed.entries()]
        found = f"the server {urls[0]!r} is not a whole URL" if urls else "no server is named"
        return f"{found}. Give the API's address, as in --base-url https://api.acme.example/v1"


def _own(operation: Operation) -> Node | None:
    lists = (operation.node.at("servers"), operation.inherited("servers"))
    return next((listed for listed in lists if listed.entries()), None)


def _first_usable(listed: Node, base: str) -> str | None:
    urls = list(filter(None, (_address(server, base) for server in listed.entries())))
    if not urls:
        return None
    secure = urls[0].replace("http://", "https://", 1)
    return secure if secure in urls else urls[0]


def _address(server: Node, base: str) -> str | None:
    variables = server.at("variables")
    defaults = {
        name: variable.text("default")
        for name, variable in variables.members().items()
        if variable.at("default").value is not None
    }
    url = PLACEHOLDER.sub(
        lambda found: defaults.get(found[1], found[0]), server.text("url").strip()
    )
    try:
        url = f"https:{url}" if url.startswith("//") else urljoin(base, url)
        split_url(url)
    except ValueError:
        return None
    return url
