"""The Temporal worker. It needs the extra `temporal`."""

from .. import _workflows  # noqa: F401  (first, for its message if the extra is missing)
from ._definitions import WORKFLOWS
from ._worker import working

__all__ = ["WORKFLOWS", "working"]
