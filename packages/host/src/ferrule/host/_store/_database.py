"""The host's database."""

from pathlib import Path

from ferrule import authority
from ferrule.authority import sql
from ferrule.engine import EngineError

from .tables import SCHEMA


class Database(sql.Database):
    """Opening it brings the host's tables up to date."""

    error = EngineError  # it fails inside runs too, as their store of resources and tokens

    def __init__(self, location: str | Path, clock: sql.Clock | None = None) -> None:
        super().__init__(location, clock)
        SCHEMA.ensure(self)
        authority.SCHEMA.ensure(self)
