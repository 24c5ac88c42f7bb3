"""EVE's queries, on a dataset store."""

from collections.abc import Sequence

from .._store import Datasets
from ._ingest import Ingest
from ._inventory import inventory
from ._reference import ReferenceReader, ReferenceReaderPort
from ._shapes import InventoryQuery, InventoryQueryResult
from ._wallet import WalletBalanceResult, balances


class Eve:
    """Opening it brings its tables up to date. A `user` is one that the server has identified."""

    def __init__(self, datasets: Datasets) -> None:
        self._database = datasets.database
        self.ingest = Ingest(datasets)
        self.reference: ReferenceReaderPort = ReferenceReader(self._database)

    def inventory(
        self,
        user: str,
        query: InventoryQuery,
        limit: int = 100,
        cursor: str | None = None,
        *,
        keeps_report: bool = False,
    ) -> InventoryQueryResult:
        """A kept report is the query, its summary and its provenance, for `Datasets.report`."""
        return inventory(self._database, user, query, limit, cursor, keeps_report)

    def wallets(self, user: str, owners: Sequence[str] = ()) -> WalletBalanceResult:
        return balances(self._database, user, owners)
