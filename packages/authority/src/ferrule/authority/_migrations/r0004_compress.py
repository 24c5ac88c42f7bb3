"""Compress index blocks and staged rows."""

import zstandard
from alembic import op

from ferrule.authority.sql import execute

revision = "0004"
down_revision = "0003"

_KEYS = {
    "ferrule_dataset_index": ("generation", "field", "run", "last_term", "last_key"),
    "ferrule_dataset_staged": ("generation", "number"),
}
_ROWS_AT_ONCE = 64


def upgrade() -> None:
    """Compress each row, unless the previous migration has just written it compressed."""
    connection = op.get_bind()
    compress = zstandard.ZstdCompressor(write_checksum=True).compress
    for table, columns in _KEYS.items():
        key = ", ".join(columns)
        values = ", ".join("?" * len(columns))
        select = f"SELECT content, {key} FROM {table}"
        in_order = f"ORDER BY {key} LIMIT {_ROWS_AT_ONCE}"
        update = f"UPDATE {table} SET content = ? WHERE ({key}) = ({values})"
        rows = execute(connection, f"{select} {in_order}")
        while rows:
            for content, *row_key in rows:
                if not content.startswith(zstandard.FRAME_HEADER):
                    execute(connection, update, [compress(content), *row_key])
            after = f"{select} WHERE ({key}) > ({values}) {in_order}"
            rows = execute(connection, after, rows[-1][1:])
