"""Reads a package's surface, in a process of its own.

It imports the standard library alone, so the package may be any release of anything: of msgspec,
or of Ferrule itself.
"""

import json
import os
import sys
import warnings
from pathlib import Path

from ._doors import describe
from ._surface import UnreadableError


def main(request: str, answer: Path) -> None:
    asked = json.loads(request)
    sys.path[:] = asked["path"]
    sys.argv[1:] = []
    warnings.simplefilter("ignore")
    try:
        found = describe(asked["module"], asked["exclude"])
    except UnreadableError as error:
        found = {"error": str(error)}
    answer.write_text(json.dumps(found), encoding="utf-8")
    os._exit(0)  # a thread that the package started must not keep us waiting
