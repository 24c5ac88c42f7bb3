"""Tenants' own vendor credentials, encrypted under a key that only the environment has."""

import os
from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Final

import msgspec
import sqlalchemy as sa

from ferrule.core import ErrorCode, FerruleError
from ferrule.engine import EngineError

from ._ledger import Selection
from ._store import Database, moment
from ._store.tables import IS_OPEN, credentials, resources, runs
from ._tenants import revise

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

SECRET_KEY: Final = "FERRULE_SECRET_KEY"


class _Plain(msgspec.Struct):
    """It names its place, so that it is worth nothing if copied to another row."""

    tenant: str
    provider: str
    fields: Mapping[str, str]


class Stored(msgspec.Struct, frozen=True, rename="camel"):
    tenant: str
    provider: str
    updated_at: datetime


def new_secret_key() -> str:
    from cryptography.fernet import Fernet

    return Fernet.generate_key().decode()


def _cipher() -> "Fernet":
    from cryptography.fernet import Fernet

    try:
        return Fernet(os.environ.get(SECRET_KEY, "").strip())
    except ValueError:
        message = (
            f"stored credentials need {SECRET_KEY}, as `ferrule credentials new-key` prints it"
        )
        raise EngineError(ErrorCode.MISSING_CREDENTIAL, message) from None


def unseal(tenant: str, provider: str, sealed: bytes) -> Mapping[str, str]:
    from cryptography.fernet import InvalidToken

    try:
        plain = msgspec.json.decode(_cipher().decrypt(sealed), type=_Plain)
    except InvalidToken:
        plain = None
    if plain is None or (plain.tenant, plain.provider) != (tenant, provider):
        message = f"{SECRET_KEY} does not open the credential of {tenant} for {provider}"
        raise EngineError(ErrorCode.MISSING_CREDENTIAL, message)
    return plain.fields


class Vault:
    def __init__(self, database: Database) -> None:
        self._database = database

    def set(self, tenant: str, provider: str, fields: Mapping[str, str]) -> None:
        """Replaces any earlier one, which must be for the same vendor account."""
        sealed = _cipher().encrypt(msgspec.json.encode(_Plain(tenant, provider, fields)))
        row = {"sealed": sealed, "updated_at_ms": self._database.now_ms()}
        with self._database.writing() as connection:
            revise(connection, tenant)
            place = _place(tenant, provider)
            # Under a second key, half of the store would be closed to each server.
            if other := connection.execute(credentials.select().where(~place).limit(1)).first():
                unseal(other.tenant, other.provider, other.sealed)
            newer = credentials.update().where(place).values(version=credentials.c.version + 1)
            if not connection.execute(newer.values(row)).rowcount:
                _require_idle(connection, tenant, provider)
                named = {"tenant": tenant, "provider": provider, "version": 1}
                connection.execute(credentials.insert().values(row | named))

    def remove(self, tenant: str, provider: str) -> None:
        with self._database.writing() as connection:
            revise(connection, tenant)
            if not connection.execute(
                credentials.delete().where(_place(tenant, provider))
            ).rowcount:
                message = f"{tenant} has no credential of its own for {provider}"
                raise FerruleError(ErrorCode.UNKNOWN_ID, message)
            _require_idle(connection, tenant, provider)

    def stored(self) -> list[Stored]:
        with self._database.reading() as connection:
            rows = connection.execute(credentials.select().order_by("tenant", "provider"))
            return [Stored(row.tenant, row.provider, moment(row.updated_at_ms)) for row in rows]


def _place(tenant: str, provider: str) -> sa.ColumnElement[bool]:
    return (credentials.c.tenant == tenant) & (credentials.c.provider == provider)


def _require_idle(connection: sa.Connection, tenant: str, provider: str) -> None:
    """An id from one vendor account means nothing in another, or names someone else's thing."""
    its = Selection(tenant=tenant, endpoint=provider).conditions(runs)
    running = sa.exists().where(sa.text(IS_OPEN), *its)
    owning = sa.exists().where(
        resources.c.scope == tenant,
        resources.c.resource.startswith(f"{provider}/", autoescape=True),
        resources.c.due_at_ms.is_not(None),
    )
    if connection.scalar(sa.select(running | owning)):
        message = (
            f"{tenant} has resources or unsettled runs at {provider}, so it cannot change to "
            "another account there until those are released and settled"
        )
        raise FerruleError(ErrorCode.INVALID_INPUT, message)
