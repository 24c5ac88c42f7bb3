"""What can be learnt of a call with no network, credential or store."""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Iterator

from ferrule.core import EndpointDoc, RunInput, jsonvalue
from ferrule.core.suggest import unknown_id
from ferrule.engine import (
    BlockingEngine,
    Engine,
    Fixture,
    MemoryResources,
    ReplayTransport,
    RunCompleted,
)

from ._access import Access
from ._catalog import Catalog
from ._offers import Offer
from ._wire import Quote


def replay(
    endpoint_id: str,
    input: RunInput | None = None,
    access: Access | None = None,
    *,
    fixture: str | None = None,
) -> RunCompleted:
    """Run an endpoint on its fixtures, with no network, credential, store or waiting.

    `fixture` names one, whose own input is then the default.
    """
    with replaying(endpoint_id, input, access or Access(), fixture) as (run, input):
        return run(input, None)


@contextlib.contextmanager
def replaying(
    endpoint_id: str, input: RunInput | None, access: Access, fixture: str | None
) -> Iterator[tuple[Callable[[RunInput | None, str | None], RunCompleted], RunInput | None]]:
    """Gives a function that runs an input, at any next URL; and the input to begin with."""
    unit, files = access.catalog.seal(endpoint_id), access.catalog.fixtures(endpoint_id)
    if fixture is not None and fixture not in files:
        raise unknown_id("fixture", fixture, files)
    fixtures = {name: Fixture.read(files[name]) for name in files if fixture in (None, name)}
    if fixture is not None and input is None:
        input = fixtures[fixture].input
    chosen = Fixture(RunInput(), [])
    if fixtures and has_history(unit.doc):
        # Its polls, its run id and what it owned belong together, so only one fixture can serve.
        given = jsonvalue.copy(input or RunInput())
        name = min(fixtures, key=lambda name: jsonvalue.copy(fixtures[name].input) != given)
        fixtures = {name: (chosen := fixtures[name])}
    owned = MemoryResources(chosen.resources if access.owned is None else access.owned)
    with BlockingEngine(ReplayTransport(fixtures), resources=owned, sleep=_no_wait) as engine:
        run = functools.partial(engine.engine.load(unit).run, run_id=chosen.run_id)
        yield (lambda given, url: engine.block(run(given, next_url=url))), input


def has_history(doc: EndpointDoc) -> bool:
    return doc.lifecycle is not None or doc.resources is not None


async def _no_wait(seconds: float) -> None:
    await asyncio.sleep(0)


def estimate(
    endpoint_id: str, input: RunInput | None = None, catalog: Catalog | None = None
) -> Quote:
    """Price a call as the host would hold it. One that has no bound or no price is `UNPRICED`."""
    return quoting(catalog or Catalog(), endpoint_id).quote(input)


def quoting(catalog: Catalog, endpoint_id: str) -> Offer:
    """An offer that can price a call, and not make it."""
    return Offer.of(Engine(ReplayTransport({}), resources=MemoryResources()), catalog, endpoint_id)
