"""Where a walk stands: the input and the URL that ask for its next page."""

import contextlib
import hashlib
import re
from collections.abc import Callable, Mapping
from urllib.parse import urljoin, urlsplit

import msgspec

from ferrule.core import (
    EndpointDoc,
    ErrorCode,
    Json,
    NumberedPages,
    OffsetPages,
    Paging,
    RunInput,
    jsonpath,
    jsonvalue,
    paging_names,
)
from ferrule.core.http import split_url
from ferrule.core.schema import Schema

from ._errors import EngineError
from ._page_contents import as_count, value_at
from ._request import own_address


class Position:
    """The request for a walk's next page. It never comes back to one that has been made.

    `origins` are the transport's, so that a self-hosted vendor may name itself.
    """

    def __init__(
        self,
        doc: EndpointDoc,
        paging: Paging,
        input: RunInput | None,
        validate: Callable[[RunInput | None], RunInput],
        origins: Mapping[str, str],
    ) -> None:
        self._doc = doc
        self._paging = paging
        self._validate = validate
        self._origin = split_url(doc.request.url)[0]
        self._alias = origins.get(self._origin)
        self._param = jsonpath.steps(getattr(paging, "param", "$"))
        self._visited: set[bytes] = set()
        self._convert: Callable[[Json], Json] | None = None
        self.url: str | None = None
        if input is None:
            input = RunInput()
        if not isinstance(input, RunInput):
            validate(input)  # it raises the usual error
        self.input = input
        #: Whether the walk begins at the first page, and not at one that the caller chose.
        self.from_start = self._is_first_page()
        #: Whether it begins by asking for a page 0 that the list may not have.
        self.tries_page_zero = False
        self._send_start_values()
        self.input = validate(self.input)

    @property
    def value(self) -> Json:
        """The cursor, number or offset that the request sends, or None."""
        return value_at(_parts(self.input), self._param) if self._param else None

    def restore(self, value: Json, url: str | None) -> None:
        """Go back to the `value` and `url` that an earlier walk had reached."""
        if value != self.value:
            self.input = _with_value(self.input, self._param, value)
        self.url = url

    def move_to_value(self, value: Json) -> None:
        """Ask for the page at a cursor, a number or an offset."""
        if self._convert is None:
            self._convert = self._conversion(self._param, value)
        value = self._convert(value)
        self._require_new(self.value, value)
        self.input = _with_value(self.input, self._param, value)

    def move_to_url(self, url: Json) -> None:
        """Ask for the page at an address that the vendor gave."""
        address = self._resolve(url)
        self._require_new(self.url, address)
        self.url = address

    def is_at_url(self, url: Json) -> bool:
        """Whether an address that the vendor gave is that of the current request."""
        return self._resolve(url) == self.url

    def _is_first_page(self) -> bool:
        parts = _parts(self.input)
        chosen: dict[jsonpath.Steps, Json] = {}
        for part in ("queryParams", "body", "headers"):
            if isinstance(parts[part], dict):
                chosen |= {(part, name): value for name, value in parts[part].items()}
        if self._param:
            chosen[self._param] = self.value
        start = {jsonpath.steps(path): value for path, value in self._paging.start.items()}
        return all(
            value in (None, "", start.get(path)) or self._selects_first_page(path, value)
            for path, value in chosen.items()
        )

    def _selects_first_page(self, path: jsonpath.Steps, value: Json) -> bool:
        """Whether a value that the caller gave leaves the walk at the first page."""
        if path == self._param:
            if isinstance(self._paging, NumberedPages | OffsetPages):
                return as_count(value) == (self._paging.first or 0)
            return False
        name = paging_names.normalize(str(path[-1]))
        if name in paging_names.PAGE_PARAMETERS:
            return as_count(value) in (0, 1)
        if name in paging_names.OFFSET_PARAMETERS:
            return as_count(value) == 0
        # With another cursor declared, a name such as `after` is more likely to be a filter.
        return bool(self._param) or name not in paging_names.CURSOR_PARAMETERS

    def _send_start_values(self) -> None:
        start = {jsonpath.steps(path): value for path, value in self._paging.start.items()}
        if isinstance(self._paging, NumberedPages | OffsetPages) and self._is_required():
            first = self._paging.first
            if first is None and self.value is None and self._param not in start:
                self.tries_page_zero = self._takes_zero()
                first = 0 if self.tries_page_zero else 1
            start.setdefault(self._param, first or 0)
        missing = [path for path in start if value_at(_parts(self.input), path) is None]
        for path in missing:
            self.input = _with_value(self.input, path, start[path])
        for path in missing:
            convert = self._conversion(path, start[path])
            self.input = _with_value(self.input, path, convert(start[path]))

    def _is_required(self) -> bool:
        schema = Schema(self._doc.input.parts()[str(self._param[0])])
        return len(self._param) == 2 and self._param[1] in schema.required()

    def _takes_zero(self) -> bool:
        for zero in (0, "0"):
            with contextlib.suppress(EngineError):
                self._validate(_with_value(self.input, self._param, zero))
                return True
        return False

    def _conversion(self, path: jsonpath.Steps, value: Json) -> Callable[[Json], Json]:
        """Return how to write values at `path`: a reply may have text where it takes a number."""
        for convert in (_unchanged, _to_text, _to_integer):
            with contextlib.suppress(EngineError):
                self._validate(_with_value(self.input, path, convert(value)))
                return convert
        return _unchanged

    def _require_new(self, current: Json, following: Json) -> None:
        self._visited.add(_fingerprint(current))
        if _fingerprint(following) in self._visited:
            raise EngineError(ErrorCode.PAGE_REPEATED, "it leads back to one that has been read")

    def _resolve(self, url: Json) -> str:
        try:
            if not isinstance(url, str):
                raise ValueError("is not text")
            if self._doc.lifecycle or self._doc.resources:
                raise ValueError("cannot be followed through a lifecycle or an ownership gate")
            base = self.url or own_address(self._doc, self.input.path_params)
            parts = urlsplit(urljoin(base, url))
            origin, path = split_url(parts._replace(query="", fragment="").geturl())
            current_path = urlsplit(base).path
            if url.startswith(path) and path != "/" and current_path.endswith(path):
                path = current_path  # the vendor has left out its base path, as Confluence does
        except ValueError as error:
            raise EngineError(ErrorCode.BAD_PAGE, f"its next URL {error}") from None
        if origin not in (self._origin, self._alias):
            message = f"its next URL is on {origin}, and credentials go only to {self._origin}"
            raise EngineError(ErrorCode.BAD_PAGE, message)
        return f"{self._origin}{path}?{parts.query}"


def _parts(input: RunInput) -> dict[str, Json]:
    """Return an input's parts by their JSON names."""
    names = RunInput.__struct_encode_fields__
    return dict(zip(names, msgspec.structs.astuple(input), strict=True))


def _with_value(input: RunInput, path: jsonpath.Steps, value: Json) -> RunInput:
    parts = jsonpath.with_value(_parts(input), path, value)
    return RunInput(**dict(zip(RunInput.__struct_fields__, parts.values(), strict=True)))


def _fingerprint(value: Json) -> bytes:
    return hashlib.sha256(jsonvalue.encode(value)).digest()[:12]


def _unchanged(value: Json) -> Json:
    return value


def _to_text(value: Json) -> Json:
    return str(value) if type(value) is int else value


def _to_integer(value: Json) -> Json:
    return int(value) if re.fullmatch("-?[0-9]{1,30}", str(value)) else value
