"""The `utils` that every hook is given. The engine implements them."""

import builtins
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Protocol

import msgspec

from ._money import Money
from .jsonvalue import Json


class JsonUtil(Protocol):
    """Readers and transformers. A path is `$` and then any of `.name`, `["key"]` and `[n]`.

    The readers are strict, so that a mistyped path cannot bill zero: they raise where the value
    is absent. The `optional_` ones give None where it is absent or null. Both raise on any other
    wrong type, on the way to the value or at its end.

    The transformers never change their argument, and return one of another shape as it is.
    """

    def get(self, value: Json, path: builtins.str) -> Json:
        """Return the value at `path`."""

    def optional_get(self, value: Json, path: builtins.str) -> Json:
        """Return the value at `path`, or None."""

    def num(self, value: Json, path: builtins.str) -> int | Decimal:
        """Return the number at `path`, never as a float. A boolean is not a number."""

    def optional_num(self, value: Json, path: builtins.str) -> int | Decimal | None:
        """Return the number at `path`, or None."""

    def len(self, value: Json, path: builtins.str) -> int:
        """Return the length of the array at `path`."""

    def optional_len(self, value: Json, path: builtins.str) -> int | None:
        """Return the length of the array at `path`, or None."""

    def str(self, value: Json, path: builtins.str) -> builtins.str:
        """Return the string at `path`."""

    def optional_str(self, value: Json, path: builtins.str) -> builtins.str | None:
        """Return the string at `path`, or None."""

    def size(self, value: Json) -> int:
        """Return the bytes that `value` takes as compact JSON in UTF-8."""

    def omit(self, value: Json, keys: Sequence[builtins.str]) -> Json:
        """Return `value` without these top-level keys, or paths that start with `$`."""

    def pick(self, value: Json, keys: Sequence[builtins.str]) -> Json:
        """Return `value` with only these top-level keys, or paths that start with `$`."""

    def merge(self, value: Json, fields: Mapping[builtins.str, Json]) -> Json:
        """Lay `fields` over `value`. Objects merge at every depth; the rest is replaced."""


class MoneyUtil(Protocol):
    """Conversions to `Money`."""

    def from_dollars(self, dollars: int | Decimal | str) -> Money:
        """Convert dollars, rounding half up to a micro-dollar."""


class TextUtil(Protocol):
    """Encodings of text."""

    def to_base64(self, text: str) -> str:
        """Encode the text's UTF-8 in standard base64."""

    def from_base64(self, encoded: str) -> str:
        """Decode standard base64 to text."""

    def quote(self, text: str) -> str:
        """Percent-encode all but letters, digits and `-._~`."""

    def unquote(self, text: str) -> str:
        """Undo percent-encoding."""

    def parse_json(self, text: str) -> Json:
        """Parse JSON text."""

    def print_json(self, value: Json) -> str:
        """Write a value as compact JSON."""

    def uuid(self, name: str) -> str:
        """Return a UUID in the form of version 4, always the same for the same `name`."""


class Url(msgspec.Struct, frozen=True, kw_only=True):
    """The parts of a URL, as a browser reads them."""

    scheme: str
    #: In lower case and ASCII, with no user, port or trailing dot.
    host: str
    #: None for the scheme's default.
    port: int | None
    #: Percent-encoded, with `.` and `..` resolved.
    path: str
    #: Decoded. A name that is repeated has its first value.
    query: Mapping[str, str]


class UrlUtil(Protocol):
    """Parsing of URLs."""

    def parse(self, text: str) -> Url | None:
        """Read a URL by the WHATWG standard, or give None if it is not one.

        Text with no scheme, such as `example.com/a`, is read as if it began with `http://`.
        """


class Utils(Protocol):
    """The second argument of every hook."""

    @property
    def json(self) -> JsonUtil:
        """Readers and transformers of JSON."""

    @property
    def money(self) -> MoneyUtil:
        """Conversions to `Money`."""

    @property
    def text(self) -> TextUtil:
        """Encodings of text."""

    @property
    def url(self) -> UrlUtil:
        """Parsing of URLs."""
