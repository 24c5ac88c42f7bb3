"""The options that commands share, and how their values are read."""

import json
import os
import sys
from decimal import Decimal
from pathlib import Path
from typing import Any

import click
from msgspec import UNSET

from ferrule.core import ErrorCode, FerruleError, Json, RunInput
from ferrule.core.jsonvalue import MAX_BYTES, TooDeepError

from .. import Catalog
from .._policy import parse_micros

endpoint = click.argument("endpoint_id", metavar="ID")
project = click.option(
    "--project",
    "catalog",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    callback=lambda ctx, param, folder: Catalog(folder),
    metavar="DIR",
    help="The folder that holds connectors/. Default: the current one, if it does.",
)


def micros(ctx: click.Context, param: click.Parameter, text: str | None) -> int | None:
    """A callback that gives micro-dollars."""
    try:
        return None if text is None else parse_micros(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def input_parts(command: Any) -> Any:
    for name, what in [
        ("--path-params", "The values for the path's {names}"),
        ("--query-params", "The query parameters"),
        ("--body", "The request body"),
    ]:
        text = f"{what}: JSON, @FILE, or - for standard input."
        command = click.option(name, metavar="JSON", help=text)(command)
    return command


def read_input(body: str | None, query_params: str | None, path_params: str | None) -> RunInput:
    if [body, query_params, path_params].count("-") > 1:
        raise click.UsageError("Only one option can be read from standard input.")
    return RunInput(
        body=UNSET if body is None else read_json("--body", body),
        query_params={} if query_params is None else read_json("--query-params", query_params),
        path_params={} if path_params is None else read_json("--path-params", path_params),
    )


def read_json(option: str, argument: str) -> Json:
    source: str | bytes = argument
    try:
        if argument == "-":
            source = sys.stdin.buffer.read(MAX_BYTES + 1)
        elif argument.startswith("@"):
            option += f" {argument}"
            with Path(os.path.expanduser(argument[1:])).open("rb") as file:  # noqa: PTH111
                source = file.read(MAX_BYTES + 1)
    except OSError as error:
        message = f"{option} cannot be read: {error.strerror}"
        raise FerruleError(ErrorCode.INVALID_INPUT, message) from None
    return parse_json(option, source)


def parse_json(option: str, source: str | bytes, *, quoting: bool = True) -> Json:
    """Without `quoting`, a message has none of the text, which may be a secret."""
    try:
        if len(source) > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
        # The standard parser, because it names a line and column, and reads what Windows saves.
        return json.loads(source, parse_float=Decimal, object_pairs_hook=_without_repeats)
    except UnicodeDecodeError:
        fault = "is not UTF-8. Save it as UTF-8."
    except RecursionError:
        fault = f"is {TooDeepError()}"
    except json.JSONDecodeError as error:
        near = f" ({error.doc[error.pos : error.pos + 20]!r})" * quoting
        fault = f"is not JSON: {error.msg} at line {error.lineno}, column {error.colno}{near}"
    except (ValueError, ArithmeticError) as error:
        fault = f"is refused: {error}"
    raise FerruleError(ErrorCode.INVALID_INPUT, f"{option} {fault}")


def _without_repeats(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    members: dict[str, Json] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key!r} is given twice")
        members[key] = value
    return members
