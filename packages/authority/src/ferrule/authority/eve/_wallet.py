"""Wallet balances, each on its own. Nothing adds them up, or says more than a balance does."""

from collections.abc import Sequence
from typing import Literal

import msgspec
import sqlalchemy as sa

from ferrule.core import FerruleError

from .. import money
from .._coverage import DatasetPin
from .._tables import rows
from ..sql import Database
from ._ingest import WALLET, Balance
from ._selecting import Missing, ResultState, select


class WalletBalance(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    kind: Literal["wallet_balance"] = "wallet_balance"
    owner: str
    label: str
    #: Of a corporation's wallet.
    division: int | None
    #: Of an ISK, as a whole number in text.
    hundredths: str
    #: When it was fetched, and under which grant and credential.
    pin: DatasetPin


class WalletBalanceResult(msgspec.Struct, frozen=True, rename="camel"):
    state: ResultState
    components: list[WalletBalance]
    missing: list[Missing]


def balances(database: Database, user: str, owners: Sequence[str]) -> WalletBalanceResult:
    with database.snapshot() as connection:
        try:
            selected = select(connection, user, owners, WALLET, database.now_ms())
        except FerruleError as error:
            missing = Missing.of(WALLET, error)
            return WalletBalanceResult(missing.state, [], [missing])
        by_id, components = {one.id: one for one in selected.owners}, []
        for pin in selected.pins:
            its = sa.select(rows.c.body).where(rows.c.generation == pin.coverage.generation)
            for body in connection.scalars(its.order_by(rows.c.key)):
                one, owner = msgspec.json.decode(body, type=Balance), by_id[pin.principal]
                components.append(
                    WalletBalance(
                        owner=owner.external_id,
                        label=owner.label,
                        division=one.division,
                        hundredths=str(money.parse_signed(str(one.balance))),
                        pin=pin,
                    )
                )
    return WalletBalanceResult(selected.state, components, selected.missing)
