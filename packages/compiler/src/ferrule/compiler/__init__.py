"""Compiles connectors to a hash-verified JSON bundle."""

from typing import TYPE_CHECKING

from ._config import Config, read_config
from ._ids import check_ids, update_ids
from ._names import check_slug
from ._problems import CompileError, Problem
from ._project import Build, compile_project, load_project
from ._version import __version__ as __version__

if TYPE_CHECKING:
    from ._bundling import compile_definitions
    from ._openapi import ImportReport, import_openapi
else:

    def __getattr__(name):
        # A command that finds its cache warm should not pay for importing the compiler proper.
        if name == "compile_definitions":
            from ._bundling import compile_definitions

            return compile_definitions
        if name in ("ImportReport", "import_openapi"):
            from . import _openapi

            return getattr(_openapi, name)
        raise AttributeError(name)


__contract__ = 1

__all__ = [
    "Build",
    "CompileError",
    "Config",
    "ImportReport",
    "Problem",
    "check_ids",
    "check_slug",
    "compile_definitions",
    "compile_project",
    "import_openapi",
    "load_project",
    "read_config",
    "update_ids",
]
