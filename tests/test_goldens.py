"""What earlier releases compiled must still run, with the same results."""

import asyncio
import json
from pathlib import Path

import pytest

from ferrule.engine import ENGINE_VERSION, Engine, Fixture, MemoryResources, ReplayTransport

UNITS = Path(__file__).parents[1] / "goldens" / "units"


def test_this_engines_minor_version_has_goldens():
    assert list(UNITS.glob(f"{ENGINE_VERSION.rpartition('.')[0]}.*/*/unit.json"))


@pytest.mark.parametrize(
    "folder", sorted(UNITS.glob("*/*")), ids=lambda f: f"{f.parent.name}/{f.name}"
)
async def test_a_golden_unit_gives_its_result(folder):
    fixture = Fixture.read(folder / "fixture.json")
    engine = Engine(
        ReplayTransport({"golden": fixture}),
        resources=MemoryResources(fixture.resources),
        sleep=lambda seconds: asyncio.sleep(0),
    )
    endpoint = engine.load((folder / "unit.json").read_bytes())
    result = await endpoint.run(fixture.input, run_id=fixture.run_id)
    assert json.loads(result.to_json()) == json.loads((folder / "result.json").read_bytes())
