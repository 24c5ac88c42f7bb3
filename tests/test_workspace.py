"""What must hold across the packages."""

import importlib
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.version import Version

import ferrule.compiler
import ferrule.core
from ferrule.compiler import read_config
from ferrule.engine import ENGINE_VERSION
from ferrule.host._config.engine import EngineSettings
from ferrule.host._config.host import HostConfig

ROOT = Path(__file__).parents[1]


def test_the_repositorys_config_equals_the_defaults(tmp_path):
    stated, default = read_config(ROOT), read_config(tmp_path)
    assert (stated.schema, stated.compiler) == (default.schema, default.compiler)
    assert EngineSettings.read(ROOT) == EngineSettings()
    assert HostConfig.read(ROOT) == HostConfig()


def test_versions_in_code_and_metadata_agree():
    assert version("ferrule-engine") == ENGINE_VERSION
    assert version("ferrule-core") == ferrule.core.__version__
    assert version("ferrule-compiler") == ferrule.compiler.__version__
    for since in (ferrule.core.DOC_FORMAT_SINCE, ferrule.core.FN_ABI_SINCE):
        assert Version(since) <= Version(ENGINE_VERSION)


@pytest.mark.parametrize("folder", sorted((ROOT / "packages").iterdir()), ids=lambda f: f.name)
def test_each_package_exports_what_it_lists_and_pins_core_to_one_minor(folder):
    module = importlib.import_module(f"ferrule.{folder.name}")
    assert all(hasattr(module, name) for name in module.__all__)
    needs = tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"]
    core = Version(ferrule.core.__version__)
    assert folder.name == "core" or f"ferrule-core~={core.major}.{core.minor}.0" in needs


def test_importing_the_engine_reads_only_code():
    script = """
import sys
events = []
watched = ("open", "socket.connect", "subprocess.Popen")
sys.addaudithook(lambda event, args: event in watched and events.append(str(args[0])))
import ferrule.engine
print([name for name in events if ".py" not in name and not name.endswith(".zip")])
"""
    assert subprocess.check_output([sys.executable, "-B", "-c", script], text=True) == "[]\n"


def test_the_guard_refuses_all_but_loopback_here_and_in_children(request, guard_log):
    if request.config.getoption("--ferrule-live"):
        pytest.skip("live tests run without the guard")
    # The audit event is raised by hand, so no socket is ever opened.
    event = "import sys; sys.audit('socket.connect', None, ({!r}, 80))"
    exec(event.format("127.0.0.1"))
    with pytest.raises(BaseException, match="loopback only"):
        exec(event.format("vendor.invalid"))
    child = subprocess.run(
        [sys.executable, "-c", event.format("vendor.invalid")], capture_output=True
    )
    assert b"loopback only" in child.stderr
    assert guard_log.read_text(encoding="utf-8").count("vendor.invalid") == 2
    guard_log.unlink()
