"""From security schemes, or from `--auth`, to the way that each operation is signed."""

import contextlib
import re
from collections import Counter
from typing import Literal, NamedTuple, TypeAlias
from urllib.parse import urljoin

from ferrule.core.http import check_header, split_url
from ferrule.core.suggest import nearest

from ._document import Document, Node
from ._operations import Operation
from ._report import UnusableError, failure
from ._secrets import undeclared

_FORMS = "none, bearer, basic, header:NAME, query:NAME, cookie:NAME, client-credentials:URL"
_FORMS += ", refresh-token:URL"
_BY_PREFERENCE = ("bearer", "header", "client-credentials", "basic", "query", "cookie")


class Scheme(NamedTuple):
    kind: Literal[
        "basic", "bearer", "client-credentials", "cookie", "header", "query", "refresh-token"
    ]
    #: The name of the header, parameter or cookie, or the token URL.
    where: str = ""
    scopes: tuple[str, ...] = ()
    #: The document's name for it, where it is one of several that are sent together.
    label: str = ""

    @property
    def is_oauth(self) -> bool:
        return self.kind in ("client-credentials", "refresh-token")

    @property
    def slot(self) -> tuple[str, str]:
        """The place and the name of the parameter that it fills."""
        is_named = self.kind in ("cookie", "header", "query")
        return (self.kind, self.where.lower()) if is_named else ("header", "authorization")


#: The schemes that are sent together. With none, nothing is sent.
Signing: TypeAlias = tuple[Scheme, ...]


class Security:
    def __init__(
        self, document: Document, operations: list[Operation], base_url: str, option: str | None
    ) -> None:
        self._document = document
        self._base_url = base_url
        self._declared = document.root.at("components").at("securitySchemes").members()
        self._schemes: dict[str, Scheme] = {}
        for name, node in self._declared.items():
            try:
                self._schemes[name] = self._scheme(document.resolve(node))
            except UnusableError as error:
                document.lose(node, error.reason)
        self._option = option
        self._override = None if option is None else self._parse(option)
        #: The parameters that are taken for secrets, though no scheme names them.
        self._guessed: dict[str, Scheme] = {}
        if option is None:
            self._guess(operations)
        lists = [document.root, *(one.node for one in operations)]
        self._is_stated = document.root.at("security").value == [] or any(
            node.at("security").entries() for node in lists
        )
        self._keyed: set[str] = set()
        signings: Counter[Signing] = Counter()
        for operation in operations:
            with contextlib.suppress(UnusableError):
                signings[self.of(operation)] += 1
        #: The provider's: the commonest that sends anything.
        self.usual = next((signing for signing, _ in signings.most_common() if signing), ())
        if len(self._keyed) > 1:
            document.notes.add(
                f"The schemes {', '.join(sorted(self._keyed))} all send the one API key. If their "
                "keys differ, import their operations under different names."
            )

    def _guess(self, operations: list[Operation]) -> None:
        for place, name in undeclared(self._document, operations, bool(self._schemes)):
            if not self.is_secret(place, name):
                is_bearer = (place, name.lower()) == ("header", "authorization")
                label = f"{place} {name}" if name in self._declared | self._guessed else name
                self._guessed[label] = Scheme("bearer") if is_bearer else _placed(place, name)
                self._document.notes.add(
                    f"The {place} parameter {name} is taken for a secret, so it is no input. "
                    "If that is wrong, import again with --auth."
                )

    def is_secret(self, place: str, name: str) -> bool:
        """Whether a parameter is where some scheme, used or not, puts its secret."""
        schemes = (*self._schemes.values(), *self._guessed.values(), *(self._override or ()))
        return any((one.kind, one.where.lower()) == (place, name.lower()) for one in schemes)

    def of(self, operation: Operation) -> Signing:
        listed = operation.node.at("security")
        if listed.value == []:
            is_chosen = self._override is not None
            return () if is_chosen else self._signing(self._completed({}, operation, is_open=True))
        if listed.value is None:
            listed = self._document.root.at("security")
        if isinstance(listed.value, dict):  # one alternative, without its array
            listed = listed._replace(value=[listed.value])
        choices = [
            {name: [str(s.value) for s in scopes.entries()] for name, scopes in members.items()}
            for members in map(Node.members, listed.require(list).entries())
        ]
        if self._override is not None:
            asked = next((one[self._option] for one in choices if self._option in one), [])
            return tuple(_scoped(scheme, asked) for scheme in self._override)
        choices = list(filter(None, choices or self._implied(operation)))
        if not choices:
            return self._signing(self._completed({}, operation))
        if not (usable := [one for one in choices if one.keys() <= self._schemes.keys()]):
            name = next(name for name in choices[0] if name not in self._schemes)
            state = "cannot be used" if name in self._declared else "is not declared"
            raise listed.unusable(f"the security scheme {name!r} {state}: choose one with --auth")
        return self._signing(self._completed(min(usable, key=self._rank), operation))

    def _completed(
        self, choice: dict[str, list[str]], operation: Operation, *, is_open: bool = False
    ) -> dict[str, list[str]]:
        """A secret is no input, so one that the operation needs as a parameter must be signed."""
        required = {
            (p.text("in"), p.text("name").lower()): p.at("required").value is True
            for p in operation.parameters(self._document)
        }
        named = {name: one for name, one in self._schemes.items() if one.slot[0] == one.kind}
        listed = {n: one for n, one in (named | self._guessed).items() if one.slot in required}
        choice, filled = dict(choice), {self._schemes[name].slot for name in choice}
        for name, scheme in listed.items():
            if required[scheme.slot] and scheme.slot not in filled:
                choice[name] = []
                filled.add(scheme.slot)
        optional: list[dict[str, list[str]]] = [{name: []} for name in listed if not is_open]
        return choice or min(optional, key=self._rank, default={})

    def _named(self, name: str) -> Scheme:
        return self._guessed.get(name) or self._schemes[name]

    def _implied(self, operation: Operation) -> list[dict[str, list[str]]]:
        """Documents often declare a scheme, and then list it only as a parameter or not at all."""
        listed = {
            (p.text("in"), p.text("name").lower()) for p in operation.parameters(self._document)
        }
        own = [n for n, one in self._schemes.items() if (one.kind, one.where.lower()) in listed]
        if own:
            return [{name: [] for name in own}]
        if self._is_stated and ("header", "authorization") not in listed:
            return []
        if self._schemes and not self._is_stated:
            note = "No operation asks for the document's security scheme, so all of them send it."
            self._document.notes.add(f"{note} If that is wrong, use --auth none.")
        return [{name: []} for name in self._schemes]

    def _rank(self, choice: dict[str, list[str]]) -> tuple[int, int]:
        return len(choice), max(_BY_PREFERENCE.index(self._named(name).kind) for name in choice)

    def _signing(self, choice: dict[str, list[str]]) -> Signing:
        if len(choice) == 1:
            ((name, scopes),) = choice.items()
            if not (scheme := self._named(name)).is_oauth and scheme.kind != "basic":
                self._keyed.add(name)
            return (_scoped(scheme, scopes),)
        together: dict[tuple[str, str], Scheme] = {}
        for name in sorted(choice):
            if (scheme := self._named(name)).is_oauth:
                reason = "beside another scheme, the token is a credential, and is not fetched"
                self._document.lose(self._declared[name], reason)
                scheme = Scheme("bearer")
            together.setdefault((scheme.kind, scheme.where), scheme._replace(label=name))
        signing = tuple(together.values())
        return (signing[0]._replace(label=""),) if len(signing) == 1 else signing

    def _scheme(self, node: Node) -> Scheme:
        kind = node.text("type").lower()
        try:
            if kind == "apikey":
                return _placed(node.text("in").lower(), node.text("name"))
            if kind == "http" and node.text("scheme").lower() in ("basic", "bearer"):
                return _placed(node.text("scheme").lower(), "")
            if url := node.at("flows").at("clientCredentials").text("tokenUrl"):
                return _placed("client-credentials", urljoin(f"{self._base_url}/", url))
        except ValueError as error:
            raise node.unusable(f"this security scheme is not valid: {error}") from None
        if kind in ("oauth2", "openidconnect"):
            return Scheme("bearer")
        raise node.unusable(
            f"{node.text('scheme') or node.text('type')!r} security is not supported"
        )

    def _parse(self, option: str) -> Signing:
        if option == "none":
            return ()
        if option in self._schemes:
            return (self._schemes[option],)
        try:
            return (_placed(*option.partition(":")[::2]),)
        except ValueError as error:
            forms = ", ".join([_FORMS, *self._schemes])
            hint = nearest(option, forms.split(", "))
            # What follows `bearer:` is likely to be a secret, so the option is not quoted.
            raise failure(f"--auth is not valid: {error}.{hint} It takes {forms}.") from None


def _scoped(scheme: Scheme, scopes: list[str]) -> Scheme:
    return scheme._replace(scopes=tuple(sorted(scopes))) if scheme.is_oauth else scheme


def _placed(kind: str, where: str) -> Scheme:
    match kind:
        case "basic" | "bearer" if not where:
            return Scheme(kind)
        case "header" | "cookie" if where:
            check_header(where, "")
            return Scheme(kind, where)
        case "query" if where:
            return Scheme(kind, where)
        case "client-credentials" | "refresh-token":
            try:
                split_url(re.sub(r"\?[^#]*", "", where))
            except ValueError as error:
                raise ValueError(f"the token URL {error}") from None
            return Scheme(kind, where)
    raise ValueError("it is none of the known forms")
