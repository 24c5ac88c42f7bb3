"""The bundle, which holds a whole catalog, and the sealed unit, which holds one endpoint."""

from collections.abc import Callable
from typing import Self, TypeVar

import msgspec

from ._docs import (
    CategoryDoc,
    Doc,
    EndpointDoc,
    FnEntry,
    ProviderDoc,
    ResourceDoc,
    SchemaDoc,
    SealableDoc,
    Version,
    WebhookDoc,
)
from ._errors import ErrorCode, FerruleError
from .jsonvalue import Json, canonical, digest, encode
from .schema import with_shared
from .suggest import unknown_id

_D = TypeVar("_D", bound=SealableDoc)


class Sealed(Doc, frozen=True):
    """All that an engine needs for one doc: the doc with its schemas in place, and its hooks."""

    doc: SealableDoc
    fns: dict[str, FnEntry]

    def to_json(self) -> bytes:
        return encode(self)


class SealedUnit(Sealed, frozen=True):
    doc: EndpointDoc


class SealedResource(Sealed, frozen=True):
    doc: ResourceDoc


class SealedWebhook(Sealed, frozen=True):
    doc: WebhookDoc


class Bundle(Doc, frozen=True, kw_only=True):
    """A compiled project. Each distinct hook and schema is stored once, under its hash."""

    min_engine_version: Version
    #: What compiled it. This is a record, never a gate.
    toolchain: dict[str, str]
    providers: dict[str, ProviderDoc]
    endpoints: dict[str, EndpointDoc]
    resources: dict[str, ResourceDoc] = {}
    taxonomy: dict[str, CategoryDoc]
    fn_table: dict[str, FnEntry]
    #: Each is decoded only when it is needed.
    schema_table: dict[str, msgspec.Raw]
    #: By endpoint: the key of a schema that describes its output, and is not enforced.
    descriptions: dict[str, str] = {}

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        try:
            return msgspec.json.decode(text, type=cls)
        except (ValueError, RecursionError) as error:
            raise FerruleError(
                ErrorCode.BAD_DOC, f"this is not a bundle that this release can read: {error}"
            ) from None

    def to_json(self) -> bytes:
        return encode(self) + b"\n"

    def webhooks(self) -> dict[str, WebhookDoc]:
        """Those of its providers and of its resources, by id."""
        owners: list[ProviderDoc | ResourceDoc] = [*self.providers.values()]
        owners += self.resources.values()
        return {doc.id: doc for owner in owners for doc in owner.webhooks.values()}

    def seal(self, endpoint_id: str) -> SealedUnit:
        """The endpoint with exactly the hooks and schemas that it uses."""
        return SealedUnit(*self._seal("endpoint", endpoint_id, self.endpoints))

    def seal_resource(self, resource_id: str) -> SealedResource:
        return SealedResource(*self._seal("resource", resource_id, self.resources))

    def seal_webhook(self, webhook_id: str) -> SealedWebhook:
        return SealedWebhook(*self._seal("webhook", webhook_id, self.webhooks()))

    def _seal(self, kind: str, name: str, docs: dict[str, _D]) -> tuple[_D, dict[str, FnEntry]]:
        if name not in docs:
            raise unknown_id(kind, name, docs)
        keys = sorted({use.key for use in docs[name].hooks().values()})
        try:
            return expand_schemas(docs[name], self._schema), {k: self.fn_table[k] for k in keys}
        except KeyError as error:
            raise FerruleError(
                ErrorCode.BAD_DOC, f"{name} needs {error}, which the bundle lacks"
            ) from None

    def description(self, endpoint_id: str) -> SchemaDoc | None:
        """What the endpoint's output is said to look like."""
        if (key := self.descriptions.get(endpoint_id)) is None:
            return None
        shared = self.providers[self.endpoints[endpoint_id].provider].schemas
        return with_shared(
            self._schema(key), lambda n: self._schema(shared[n]) if n in shared else None
        )

    def _schema(self, key: str) -> Json:
        return msgspec.json.decode(self.schema_table[key])


def expand_schemas(doc: _D, find: Callable[[str], Json]) -> _D:
    """A bundle's doc with its schemas in place. `find` gives a new copy of one, by its key."""

    def expand(pointer: SchemaDoc) -> SchemaDoc:
        schema: SchemaDoc = find(pointer["$ref"])
        if "$defs" in pointer:
            schema["$defs"] = {name: find(one["$ref"]) for name, one in pointer["$defs"].items()}
        return schema

    return doc.with_schemas(expand)


def intern_schema(schema: Json, table: dict[str, msgspec.Raw]) -> str:
    key = digest(canonical(schema))
    if key not in table:
        table[key] = msgspec.Raw(encode(schema))
    return key


def intern_schemas(doc: _D, table: dict[str, msgspec.Raw]) -> _D:
    """Move a sealed doc's schemas into `table`, each of their `$defs` as an entry of its own."""

    def store(schema: Json) -> SchemaDoc:
        return {"$ref": intern_schema(schema, table)}

    def point(schema: SchemaDoc) -> SchemaDoc:
        pointer = store({key: value for key, value in schema.items() if key != "$defs"})
        if "$defs" in schema:
            pointer["$defs"] = {name: store(part) for name, part in schema["$defs"].items()}
        return pointer

    return doc.with_schemas(point)
