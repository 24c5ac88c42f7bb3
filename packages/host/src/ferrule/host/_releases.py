"""A catalog's docs, from any of the forms in which one is kept."""

import asyncio
from pathlib import Path

import msgspec

from ferrule.compiler import load_project
from ferrule.core import (
    Bundle,
    ErrorCode,
    FerruleError,
    SealableDoc,
    SealedResource,
    SealedUnit,
    SealedWebhook,
)
from ferrule.engine import PublishedCatalog


def read_docs(location: str) -> dict[str, SealableDoc]:
    """Sealed docs by id. `location` is a bundle's file, a project, or a publish tree or its URL."""
    path = Path(location)
    if "://" not in location and (path / "connectors").is_dir():
        bundle = load_project(path).bundle
    elif "://" in location or path.is_dir():
        return asyncio.run(_published(location))
    else:
        try:
            bundle = Bundle.from_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
        except OSError as error:
            raise FerruleError(ErrorCode.FILE_ERROR, f"{path}: {error.strerror}") from None
        except FerruleError as error:
            raise FerruleError(error.code, f"{path}: {error.message}") from None
    sealed = [*map(bundle.seal, bundle.endpoints), *map(bundle.seal_resource, bundle.resources)]
    return {unit.doc.id: unit.doc for unit in sealed} | bundle.webhooks()


async def _published(location: str) -> dict[str, SealableDoc]:
    async with PublishedCatalog(location) as catalog:
        manifest = await catalog.manifest()
        kinds = (SealedUnit, SealedResource, SealedWebhook)
        names = (manifest.endpoints, manifest.resources, manifest.webhooks)
        return {
            name: msgspec.json.decode(await catalog.unit(name), type=kind).doc
            for kind, ids in zip(kinds, names, strict=True)
            for name in ids
        }
