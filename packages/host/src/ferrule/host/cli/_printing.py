"""Tables, JSON and progress."""

import csv
import io
import re
import shutil
import sys
from datetime import datetime
from decimal import Decimal
from typing import Any

import click
import msgspec

from ferrule.core import Json, Money, jsonvalue

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, not a table.")


def print_json(value: object) -> None:
    click.echo(jsonvalue.pretty(value), nl=False)


def say(line: str) -> None:
    click.echo(_plain(line), err=True)


def print_listing(entries: list[Json], as_json: bool, *columns: str) -> None:
    if as_json:
        print_json(entries)
        return
    rows = [[re.sub("(?=[A-Z])", " ", name).upper() for name in columns]]
    rows += [[_cell(entry.get(name)) for name in columns] for entry in entries]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def print_csv(entries: list[Json], *columns: str) -> None:
    """Money is in dollars, as a number."""
    text = io.StringIO()
    rows = ([_field(entry.get(name)) for name in columns] for entry in entries)
    csv.writer(text).writerows([columns, *rows])
    click.echo(text.getvalue().encode(), nl=False)


def _field(value: Json) -> object:
    if isinstance(value, Money):
        return f"{Decimal(value.value).scaleb(-6):f}"
    # A spreadsheet would take these for a formula or a number.
    if isinstance(value, str) and re.match(r"\s*[=+@-]|[\t\r]|[0-9.,]+([eE][+-]?[0-9]+)?$", value):
        return f"'{value}"
    return value


def fields(value: msgspec.Struct) -> dict[str, Any]:
    """By their names in JSON, with `Money` left whole for a table to print."""
    return dict(zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True))


def _cell(value: Json) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return "" if value is None else _plain(str(len(value) if isinstance(value, list) else value))


def _plain(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)  # no terminal escapes


class StatusLine:
    """One line that is rewritten on a terminal. In a log it gets a line only when it has news."""

    def __init__(self) -> None:
        self._news: str | None = None
        self._rewrites = sys.stderr.isatty()

    def show(self, seconds: int, news: str) -> None:
        line = _plain(f"{seconds // 60}:{seconds % 60:02} {news}")
        if self._rewrites:
            width = shutil.get_terminal_size().columns - 1
            click.echo(f"\r{line[:width]}\x1b[K", nl=False, err=True)
        elif news != self._news:
            click.echo(line, err=True)
        self._news = news

    def clear(self) -> None:
        if self._rewrites and self._news is not None:
            click.echo("\r\x1b[K", nl=False, err=True)
