"""Builds a manifest by importing a package in a new process."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ferrule.core import ErrorCode, FerruleError

from ._manifest import Manifest

_SECONDS = 300
# The reader is loaded as a top-level package, so that `ferrule` stays unimported there.
_START = """
import pathlib, sys
sys.path.insert(0, sys.argv[1])
import _reading
_reading.main(sys.argv[2], pathlib.Path(sys.argv[3]))
"""


def emit(module: str, *, path: Iterable[Path | str] = (), exclude: Iterable[str] = ()) -> Manifest:
    """Describe `module`, found in `path`, the current folder or `sys.path`, in that order.

    This runs the package's code and its probes, but leaves the calling process as it was.
    `exclude` has names or glob patterns of submodules and exports to leave out.
    """
    if not all(part.isidentifier() for part in module.split(".")):
        message = f"{module!r} is not a module's name. Write it as you would after `import`."
        raise FerruleError(ErrorCode.BAD_MANIFEST, message)
    folders = [str(Path(folder).absolute()) for folder in (*path, ".", *sys.path)]
    request = json.dumps({"module": module, "path": folders, "exclude": list(exclude)})
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as log:
        answer = Path(scratch, "answer.json")
        here = Path(__file__).parent
        try:
            done = subprocess.run(
                [sys.executable, "-B", "-P", "-c", _START, here, request, answer],
                env=os.environ | {"PYTHONHASHSEED": "0"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
                timeout=_SECONDS,
            )
        except subprocess.TimeoutExpired:
            message = f"importing {module} and running its probes took over {_SECONDS} seconds"
            raise FerruleError(ErrorCode.BAD_MANIFEST, message) from None
        if not answer.exists():
            log.seek(0)
            last = log.read().decode(errors="replace").strip()[-1000:]
            message = f"the process that read {module} ended with status {done.returncode}. {last}"
            raise FerruleError(ErrorCode.BAD_MANIFEST, message.strip())
        text = answer.read_bytes()
    if error := json.loads(text).get("error"):
        raise FerruleError(ErrorCode.BAD_MANIFEST, error)
    return Manifest.from_json(text)
