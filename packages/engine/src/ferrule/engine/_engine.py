"""The engine: it loads what is sealed, over the ports that it was given."""

import asyncio

from ferrule.core import SealedResource, SealedUnit, SealedWebhook

from ._endpoint import LoadedEndpoint
from ._gates import Source, admit
from ._ownership import ResourceReader
from ._resource import LoadedResource
from ._transport import Sleep, Transport
from ._webhook import LoadedWebhook


class Engine:
    """`resources` is one scope's view of what it owns. `sleep` replaces waiting, as in a replay."""

    def __init__(
        self,
        transport: Transport,
        *,
        resources: ResourceReader | None = None,
        sleep: Sleep = asyncio.sleep,
    ) -> None:
        self._transport = transport
        self._resources = resources
        self._sleep = sleep

    def load(self, unit: Source) -> LoadedEndpoint:
        """Check and link one endpoint. Load it once, and run it as often as you like."""
        sealed, linked = admit(unit, SealedUnit)
        return LoadedEndpoint(linked, sealed.doc, self._transport, self._resources, self._sleep)

    def load_resource(self, unit: Source) -> LoadedResource:
        sealed, linked = admit(unit, SealedResource)
        return LoadedResource(linked, sealed.doc, self._transport, self._sleep)

    def load_webhook(self, unit: Source) -> LoadedWebhook:
        sealed, linked = admit(unit, SealedWebhook)
        return LoadedWebhook(linked, sealed.doc, self._transport, self._sleep)
