"""Metered, durable runs, and the charges that time brings."""

from ._carrier import Carrier
from ._endings import describe, read_usage
from ._host import Host
from ._order import Order
from ._upkeep import charge_resources, upkeep

__all__ = [
    "Carrier",
    "Host",
    "Order",
    "charge_resources",
    "describe",
    "read_usage",
    "upkeep",
]
