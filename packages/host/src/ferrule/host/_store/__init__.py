"""The host's durable state, on SQLAlchemy Core."""

from . import tables
from ._bulk import Insert, Select
from ._database import Clock, Database
from ._deliveries import Deliveries
from ._payloads import Payloads
from ._resources import Holding, Resources, milliseconds, moment
from ._units import Units

__all__ = [
    "Clock",
    "Database",
    "Deliveries",
    "Holding",
    "Insert",
    "Payloads",
    "Resources",
    "Select",
    "Units",
    "milliseconds",
    "moment",
    "tables",
]
