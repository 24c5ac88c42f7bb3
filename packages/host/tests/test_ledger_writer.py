"""When the ledger's writer commits, and which commands share a transaction."""

import asyncio
import time

import pytest

from ferrule.host._ledger.batch import LedgerCommand
from ferrule.host._runs.runtime import HostRuntime


class WhichBatch(LedgerCommand):
    """Changes nothing, and gives the batch that it was in."""

    def partitions(self):
        return ()

    def apply(self, batch):
        return batch


@pytest.fixture
async def writer(site):
    async with HostRuntime(site.access()) as running:
        yield running.writer


async def busy_turn():
    """Use a millisecond of CPU, and let the event loop go round once."""
    until = time.thread_time() + 0.001
    while time.thread_time() < until:
        pass
    await asyncio.sleep(0)


async def test_commands_from_busy_turns_share_a_transaction(writer, monkeypatch):
    monkeypatch.setattr("ferrule.host._ledger.writer._GATHER_SECONDS", 3600)
    posted = []
    for _ in range(50):
        posted.append(writer.post(WhichBatch()))
        await busy_turn()
    assert len(set(await asyncio.gather(*posted))) == 1


async def test_a_loop_that_is_never_idle_still_commits(writer):
    posted = writer.post(WhichBatch())
    for _ in range(10_000):
        if posted.done():
            break
        await busy_turn()
    assert posted.done()
