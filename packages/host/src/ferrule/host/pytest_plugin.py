"""The `connectors` fixture. pytest loads this by itself wherever Ferrule is installed."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from ferrule import host

if TYPE_CHECKING:
    from ferrule.core import RunInput
    from ferrule.engine import RunCompleted


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--ferrule-live", action="store_true", help="let connectors.live() call real vendors"
    )


class Connectors:
    """Runs a project's endpoints. The keywords are those of `RunInput`."""

    def __init__(self, catalog: host.Catalog, live: bool) -> None:
        self.catalog = catalog
        self._live = live

    def replay(self, endpoint_id: str, fixture: str | None = None, **input: Any) -> RunCompleted:
        """Run the whole pipeline on a fixture: the named one, or any that matches the request."""
        return host.replay(endpoint_id, _input(input), host.Access(self.catalog), fixture=fixture)

    def estimate(self, endpoint_id: str, **input: Any) -> host.Quote:
        return host.estimate(endpoint_id, _input(input), catalog=self.catalog)

    def live(self, endpoint_id: str, **input: Any) -> host.Run:
        """Call the vendor. The test is skipped without `--ferrule-live`, or without credentials."""
        __tracebackhide__ = True
        from ferrule.core import ErrorCode, FerruleError

        if not self._live:
            pytest.skip("live calls need --ferrule-live")
        try:
            return host.run(endpoint_id, _input(input), host.Access(self.catalog))
        except FerruleError as error:
            if error.code == ErrorCode.MISSING_CREDENTIAL:
                pytest.skip(error.message)
            raise


def _input(parts: dict[str, Any]) -> RunInput | None:
    from ferrule.core import RunInput

    return RunInput(**parts) if parts else None


@pytest.fixture(scope="session")
def _ferrule_catalogs() -> Any:
    return functools.cache(host.Catalog)


@pytest.fixture
def connectors(request: pytest.FixtureRequest, _ferrule_catalogs: Any) -> Connectors:
    """The project is the nearest folder above the test that has connectors in `connectors/`."""
    project = next(filter(_is_project, request.path.parents), None)
    return Connectors(_ferrule_catalogs(project), request.config.getoption("--ferrule-live"))


def _is_project(folder: Path) -> bool:
    return any(folder.glob("connectors/*/provider.py"))
