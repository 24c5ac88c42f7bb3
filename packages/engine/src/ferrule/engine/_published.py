"""Reading a published catalog, on disk or over HTTP: only what is asked for, and all verified."""

import asyncio
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ferrule.core import ErrorCode, RequestParts, jsonvalue, published
from ferrule.core.http import parse_base
from ferrule.core.suggest import unknown_id

from ._errors import EngineError
from ._gates import require_supported
from ._pooled import Pooled
from ._transport import HttpRequest

_T = TypeVar("_T")


class PublishedCatalog(Pooled):
    """`location` is a folder or a URL. Use it in `async with`, or `close` it.

    It reads the latest release, or that of `tag`, and keeps to it. A catalog is code, so give the
    manifest's `digest` unless you trust whoever can write to `location`.
    """

    def __init__(
        self, location: str | Path, *, digest: str | None = None, tag: str | None = None
    ) -> None:
        super().__init__(max_connections=16)
        self._location = location
        try:
            if "://" in str(location):
                self._location = parse_base(str(location))
            self._digest: str | None = msgspec.convert(digest, published.Digest | None)
        except ValueError as error:
            raise EngineError(
                ErrorCode.BAD_CONFIG, f"the catalog's URL or digest: {error}"
            ) from None
        self._tag = tag
        self._manifest: published.Manifest | None = None
        self._objects: dict[str, bytes] = {}
        self._opening = asyncio.Lock()

    async def manifest(self) -> published.Manifest:
        async with self._opening:
            if self._manifest is None:
                found = _parse(await self._manifest_bytes(), published.Manifest)
                if self._tag not in (None, found.tag):
                    message = f"the manifest is that of {found.tag}, not of {self._tag}"
                    raise EngineError(ErrorCode.LINK_INTEGRITY, message)
                self._manifest = found
        return self._manifest

    async def _manifest_bytes(self) -> bytes:
        if self._digest is not None:
            return await self._object(self._digest)
        if self._tag is not None:
            # It is also an object, unless it has been damaged since it was published.
            content = await self._read(path := published.manifest_path(self._tag))
            try:
                return await self._object(jsonvalue.digest(content))
            except EngineError as error:
                if error.code != ErrorCode.FILE_ERROR or error.retriable:
                    raise
                message = f"{self._location}/{path} is not a manifest that was published there"
                raise EngineError(ErrorCode.LINK_INTEGRITY, message) from error
        return await self._object(
            _parse(await self._read(published.LATEST), published.Pointer).manifest
        )

    async def unit(self, name: str) -> bytes:
        """The sealed unit of an endpoint, a resource or a webhook, for an `Engine` to load."""
        manifest = await self.manifest()
        kinds: tuple[published.Kind, ...] = ("endpoints", "resources", "webhooks")
        if (kind := next((k for k in kinds if name in getattr(manifest, k)), None)) is None:
            raise unknown_id("endpoint", name, manifest.endpoints)
        content = await self._object(getattr(manifest, kind)[name])
        require_supported(_parse(content, dict[str, Any]).get("minEngineVersion"))
        entry = _parse(content, published.Entry)
        for outcome in await asyncio.gather(
            *map(self._object, entry.needs()), return_exceptions=True
        ):
            if isinstance(outcome, BaseException):
                raise outcome
        try:
            return entry.sealed(kind, self._objects)
        except (ValueError, KeyError, TypeError) as error:
            raise EngineError(
                ErrorCode.BAD_DOC, f"the published {name} is faulty: {error}"
            ) from None

    async def _object(self, name: str) -> bytes:
        if name not in self._objects:
            content = await self._read(path := published.object_path(name))
            if jsonvalue.digest(content) != name:
                message = f"{self._location}/{path} does not match its digest"
                raise EngineError(ErrorCode.LINK_INTEGRITY, message)
            self._objects[name] = content
        return self._objects[name]

    async def _read(self, path: str) -> bytes:
        where = f"{self._location}/{path}"
        if "://" not in where:
            try:
                return await asyncio.to_thread(Path(where).read_bytes)
            except OSError as error:
                raise EngineError(ErrorCode.FILE_ERROR, f"{where}: {error.strerror}") from None
        request = HttpRequest(
            method="GET",
            url=where,
            headers={},
            body=None,
            timeout_ms=30_000,
            max_reply_bytes=jsonvalue.MAX_BYTES,
            unsigned=RequestParts(method="GET", url=where),
        )
        if (reply := await self._pooled()(request)).status != 200:
            again = reply.status >= 500
            raise EngineError(
                ErrorCode.FILE_ERROR, f"{where} answered {reply.status}", retriable=again
            )
        return reply.body


def _parse(content: bytes, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(content, type=kind)
    except (ValueError, RecursionError) as error:
        message = f"this is not a published catalog that this engine can read: {error}"
        raise EngineError(ErrorCode.BAD_DOC, message) from None
