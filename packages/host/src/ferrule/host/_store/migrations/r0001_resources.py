"""Owned resources, webhook deliveries, and the units that a relay has served."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "resources",
        sa.Column("id", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("scope", "resource", "status")),
        sa.Column("external_id", sa.Text),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("data", "observed_usage")),
        *(sa.Column(n, sa.BigInteger, nullable=False) for n in ("created_at_ms", "synced_at_ms")),
        sa.Column("released_at_ms", sa.BigInteger),
    )
    op.create_index("resources_by_scope", "resources", ["scope", "resource"])
    active = sa.text("status = 'active'")
    op.create_index(
        "resources_have_one_owner",
        "resources",
        ["resource", "external_id"],
        unique=True,
        sqlite_where=active,
        postgresql_where=active,
    )
    op.create_table(
        "resource_aliases",
        sa.Column("alias", sa.Text, primary_key=True),
        sa.Column("resource_id", sa.Integer, sa.ForeignKey("resources.id"), primary_key=True),
    )
    op.create_table(
        "webhook_deliveries",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("received_at_ms", sa.BigInteger, nullable=False),
    )
    op.create_index("webhook_deliveries_by_age", "webhook_deliveries", ["received_at_ms"])
    op.create_table(
        "sealed_units",
        sa.Column("doc_hash", sa.Text, primary_key=True),
        sa.Column("unit", sa.LargeBinary, nullable=False),
    )
