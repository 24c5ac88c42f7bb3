"""The tables as they now are. A change here needs a migration, and a test holds the two equal.

Every name begins with `ferrule_`, since the database may be an application's.
"""

import hashlib
from pathlib import Path

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, MetaData, Table

from .sql import FormerNames, Schema, integers, texts

metadata = MetaData()
SCHEMA = Schema(
    version_table="ferrule_authority_version",
    metadata=metadata,
    revision="0004",
    migrations=Path(__file__).with_name("_migrations"),
    former=FormerNames(
        version_table="authority_version",
        columns={
            "principals": {"owner_claim", "authorization_epoch"},
            "dataset_postings": {"generation", "term", "key"},
        },
    ),
)


def token_digest(token: str) -> str:
    """Return what is stored in place of a token, a session or an OAuth `state`."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _serial() -> Column[int]:
    return Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _bytes(name: str, *, key: bool = False) -> Column[bytes]:
    return Column(name, LargeBinary, nullable=False, primary_key=key)


principals = Table(
    "ferrule_principals",
    metadata,
    *texts("id", key=True),
    *texts("user_id", "provider", "kind", "external_id", "label", "state", "scopes"),
    *texts("reason?", "owner_claim?", "via?"),
    *integers("grant_revision", "credential_version", "authorization_epoch"),
    Index(
        "ferrule_principals_are_one_a_user",
        "provider",
        "external_id",
        "kind",
        "user_id",
        unique=True,
    ),
    Index("ferrule_principals_by_user", "user_id"),
    Index("ferrule_principals_by_sponsor", "via"),
)

consents = Table(
    "ferrule_consents",
    metadata,
    *texts("digest", key=True),
    *texts("status", "binding", "session?"),
)

# `version` rises with each publication. It is what a job's generation fence is held to.
datasets = Table(
    "ferrule_datasets",
    metadata,
    _serial(),
    *texts("principal", "name", "kind", "source", "identity?", "failure?"),
    *integers("head?", "version"),
    Index("ferrule_datasets_by_name", "principal", "name", unique=True),
)

# A generation is one job's rows. It is immutable once it is published: see _generations.py.
generations = Table(
    "ferrule_generations",
    metadata,
    _serial(),
    *integers("dataset", "grant_revision", "authorization_epoch", "touched_at_ms"),
    *texts("state", "fence", "projections", "coverage?", "notes?"),
    *integers("row_count", "byte_count", "known_count", "last_batch"),
    # What the health gate reads.
    *integers("indexed_count", "rebuild_until_ms?"),
    *texts("faults"),
    *integers("base?", "hidden_count", "attempt", "write_count"),
    *texts("runs"),
    Index("ferrule_generations_by_dataset", "dataset"),
    sqlite_autoincrement=True,  # a pin must never come to name another generation
)

# `key` is the row's identity as a term, so that rows are in the order of their ids.
rows = Table(
    "ferrule_dataset_rows",
    metadata,
    *integers("generation", key=True),
    _bytes("key", key=True),
    *integers("batch"),
    _bytes("body"),
    Index("ferrule_dataset_rows_by_batch", "generation", "batch"),
    info={
        "sizes": {
            "sqlite_autoindex_ferrule_dataset_rows_1": (10**7, 10**6, 1),
            "ferrule_dataset_rows_by_batch": (10**7, 10**6, 1000),
        }
    },
)

# What a job has staged, in the order that it came. It is deleted once the job is published.
staged = Table(
    "ferrule_dataset_staged",
    metadata,
    *integers("generation", "number", key=True),
    *integers("batch"),
    *texts("progress?"),
    _bytes("content"),
)

# Sorted blocks of postings, each found by its last one: see _indexing.py.
blocks = Table(
    "ferrule_dataset_index",
    metadata,
    *integers("generation", key=True),
    _bytes("field", key=True),
    *integers("run", key=True),
    _bytes("last_term", key=True),
    _bytes("last_key", key=True),
    _bytes("content"),
)

# The fields that a generation's rows have. `types` has JSON's names, with spaces between.
fields = Table(
    "ferrule_dataset_fields",
    metadata,
    *integers("generation", "position", key=True),
    *texts("name", "types"),
)

# Rows that came with the identity of an earlier one, and other content.
conflicts = Table(
    "ferrule_dataset_conflicts",
    metadata,
    *integers("generation", key=True),
    _bytes("digest", key=True),
    _bytes("body"),
)

# Cursors and reports. A token is stored as its digest. On SQLite, cursors have a file of their own.
pins = Table(
    "ferrule_pins",
    metadata,
    *texts("digest", key=True),
    *texts("kind", "user_id", "state", "pin"),
    *integers("expires_at_ms?"),
    Index("ferrule_pins_by_user", "user_id", "expires_at_ms"),
)
