"""Alembic's entry point. It runs inside the transaction that `Schema` has opened."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
