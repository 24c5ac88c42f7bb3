"""Asking a user's consent: the code flow, and its pages."""

from ._flow import Consenting
from ._routes import ConsentRoutes, connect

__all__ = ["ConsentRoutes", "Consenting", "connect"]
