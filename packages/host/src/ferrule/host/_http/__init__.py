"""The HTTP front: `ferrule serve`."""

from ._app import hosting

__all__ = ["hosting"]
