"""Metered, durable runs, and the charges that time brings."""

from ._carrier import Carrier
from ._chores import CHORES, charge_resources, do_chore
from ._endings import describe, read_usage
from ._host import Host
from ._order import Order
from ._turns import take_turn
from ._upkeep import upkeep

__all__ = [
    "CHORES",
    "Carrier",
    "Host",
    "Order",
    "charge_resources",
    "describe",
    "do_chore",
    "read_usage",
    "take_turn",
    "upkeep",
]
