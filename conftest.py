import contextlib
import os
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest
from authoring import PROJECTS
from hypothesis import settings
from postgres import Postgres, find_programs
from standin import StandIn

from ferrule.compiler import load_project
from ferrule.core import FerruleError

ROOT = Path(__file__).parent
SUPPORT = ROOT / "tests/support"
GUARD = SUPPORT / "guard"
NO_CORPUS = "FERRULE_CORPUS does not name the folder of third-party test files"
SLOW_TIMEOUT_SECONDS = 900

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    # Many containers turn bytecode off. Each child process would then compile all that it imports.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    if config.getoption("--ferrule-live"):
        return
    runpy.run_path(str(GUARD / "sitecustomize.py"))
    os.environ["PYTHONPATH"] = str(GUARD)
    share_import_path_with_children()
    for name in list(os.environ):
        if re.search(r"_proxy$|_api_key$|_credentials_|^ferrule_(?!corpus)", name, re.IGNORECASE):
            del os.environ[name]


def share_import_path_with_children():
    """A compile's cache is keyed by the import path, less its first entry.

    With the same path here as in a child `ferrule`, neither compiles what the other already has.
    """
    first = [str(SUPPORT), str(GUARD)]
    start_folders = ["", str(Path.cwd()), str(Path(sys.executable).parent)]
    sys.path[:] = first + [entry for entry in sys.path if entry not in first + start_folders]


def pytest_terminal_summary(terminalreporter):
    """Say how many tests lacked the corpus. On GitHub, that is a warning on the run's page."""
    skipped = terminalreporter.stats.get("skipped", [])
    count = sum("FERRULE_CORPUS" in str(report.longrepr) for report in skipped)
    if count:
        prefix = "::warning title=No test corpus::" if "GITHUB_ACTIONS" in os.environ else ""
        terminalreporter.write_line(f"{prefix}{count} tests were skipped: {NO_CORPUS}", yellow=True)


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers(config):
    """Run the whole suite in parallel, and named files or folders in one process."""
    workers = yield
    return 0 if config.args_source is pytest.Config.ArgsSource.ARGS else workers


def uses_postgresql(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return "postgres_server" in item.fixturenames or parameters.get("db") == "postgresql"


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(items):
    for item in items:
        if uses_postgresql(item):
            item.add_marker(pytest.mark.slow)
        if item.get_closest_marker("slow") and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(SLOW_TIMEOUT_SECONDS))


@pytest.fixture(scope="session", autouse=True)
def user_folders(tmp_path_factory):
    """Keeps the tests out of the user's own cache and data folders."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session", autouse=True)
def guard_log(tmp_path_factory):
    """The file where the guard lists its refusals, in this process and its children."""
    log = tmp_path_factory.mktemp("guard") / "refusals.txt"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOOPBACK_GUARD_LOG", str(log))
        yield log


@pytest.fixture(autouse=True)
def guard_refused_nothing(guard_log):
    yield
    if guard_log.exists():
        refusals = guard_log.read_text(encoding="utf-8")
        guard_log.unlink()
        pytest.fail(refusals)


@pytest.fixture(scope="session")
def seed_shipped(tmp_path_factory):
    """Fills a cache folder with one compile of the shipped connectors, if it has none."""
    compiled = tmp_path_factory.mktemp("shipped")

    def seed(cache):
        if not cache.exists():
            load_project(ROOT, compiled)  # which compiles only if something has changed
            with contextlib.suppress(OSError):  # some tests make their project read-only
                shutil.copytree(compiled, cache)

    return seed


@pytest.fixture(scope="session", autouse=True)
def shipped_connectors_compile_once(seed_shipped):
    """Each project has its own cache of them. The product still checks the seeded copy."""

    def load(root, cache=None, provider=None):  # the whole build serves for any one provider
        if root == ROOT and cache:
            seed_shipped(cache)
        return load_project(root, cache)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ferrule.host._catalog.sources.load_project", load)
        yield


@pytest.fixture(scope="session")
def interop():
    """The folder with other people's MCP servers and clients, and the embedding model."""
    folder = Path(__file__).parent / ".output" / "interop"
    if not (folder / "node_modules").is_dir():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("run `bash tools/install_interop.sh` first")
    return folder


@pytest.fixture
def corpus():
    if "FERRULE_CORPUS" not in os.environ:
        pytest.skip(NO_CORPUS)
    return Path(os.environ["FERRULE_CORPUS"])


@pytest.fixture(scope="session")
def postgres_server():
    if (programs := find_programs()) is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("PostgreSQL's server (initdb and postgres) is not installed")
    with Postgres(programs) as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """The session's server. A test may stop it, and the databases that it makes are dropped."""
    yield postgres_server
    postgres_server.reset()


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request, tmp_path):
    """Where to keep a new store, on each back end in turn."""
    if request.param == "sqlite":
        return str(tmp_path / "state.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def vendor():
    with StandIn() as server:
        yield server


@pytest.fixture
def bystander():
    """A second origin, for tests of where a request must not go."""
    with StandIn() as server:
        yield server


@pytest.fixture
def fails():
    """`with fails("CODE", "words") as caught:` expects that code, with those words in it."""

    @contextlib.contextmanager
    def expect(code, words=""):
        with pytest.raises(FerruleError) as caught:
            yield caught
        assert caught.value.code == code, caught.value
        assert words in caught.value.message

    return expect


@pytest.fixture
def project(tmp_path):
    """A copy of the acme project that the test may change."""
    return Path(shutil.copytree(PROJECTS / "acme", tmp_path / "project"))
