"""The database that the stores share, and how each brings its own tables up to date."""

from ._bulk import Insert, Select, execute
from ._schema import Schema, integers, texts
from ._sqlite import Clock, Database, milliseconds, moment

__all__ = [
    "Clock",
    "Database",
    "Insert",
    "Schema",
    "Select",
    "execute",
    "integers",
    "milliseconds",
    "moment",
    "texts",
]
