"""The `ferrule-compiler` command. `ferrule` mounts the same subcommands."""

from pathlib import Path
from typing import Any

import click

from ferrule.core import FerruleError, jsonvalue

from . import __version__, check_ids, compile_project, load_project, update_ids

_project = click.option(
    "--project",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    metavar="DIR",
    help="The folder that holds connectors/. Default: the current one.",
)


class Reporting(click.Command):
    """A command that prints a failure as `CODE: message` and exits with 1."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FerruleError as error:
            click.echo(str(error), err=True)
            ctx.exit(1)


@click.group()
@click.version_option(__version__)
def main() -> None:
    """Compile Ferrule connectors."""


@main.command("compile", cls=Reporting)
@_project
@click.option("--force", is_flag=True, help="Compile even if nothing has changed.")
@click.option("--frozen-meta", is_flag=True, help="Record 0.0.0 for the toolchain's versions.")
@click.option("--publish", "tag", metavar="TAG", help="Also write the release catalog-vX.Y.Z.")
def compile_command(project: Path, force: bool, frozen_meta: bool, tag: str | None) -> None:
    """Compile the project to .output/catalog.json."""
    if tag is not None:
        from . import publish

        made = publish(project, tag, force=force, frozen_meta=frozen_meta)
        click.echo(f"{tag} has the manifest {made.digest}", err=True)
        click.echo(f"{made.tree}\n{made.tarball}")
        return
    build = compile_project(project, force=force, frozen_meta=frozen_meta)
    count = len(build.bundle.endpoints)
    state = "up to date" if build.from_cache else "compiled"
    click.echo(f"{count} endpoint{'s' * (count != 1)} {state}", err=True)
    click.echo(build.file)


@main.group()
def ids() -> None:
    """Guard the ids that callers rely on."""


@ids.command(cls=Reporting)
@_project
@click.option("--update", is_flag=True, help="Write the lock from the compiled ids.")
def check(project: Path, update: bool) -> None:
    """Compare the compiled ids with connectors/ids.lock.json."""
    build = load_project(project)
    (update_ids if update else check_ids)(build)
    click.echo("connectors/ids.lock.json holds every id")


@main.group("import")
def import_group() -> None:
    """Write a connector from an API's description."""


@import_group.command(cls=Reporting)
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--name", required=True, metavar="PROVIDER", help="What to call the provider.")
@click.option("--base-url", metavar="URL", help="Replaces every server in the document.")
@click.option(
    "--auth",
    metavar="HOW",
    help="Replaces the document's security: none, bearer, basic, header:NAME, query:NAME, "
    "cookie:NAME, client-credentials:URL, refresh-token:URL, or the name of one of its schemes.",
)
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Take the operations with it.")
@click.option(
    "--path", "paths", multiple=True, metavar="PATH", help="Take those at or below it; * is any."
)
@click.option("--operation", "operations", multiple=True, metavar="ID", help="Take this one.")
@click.option(
    "--project",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    metavar="DIR",
    help="Where connectors/ is, or is to be. Default: the current folder.",
)
@click.option("--force", is_flag=True, help="Replace files that you have edited.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def openapi(as_json: bool, **options: Any) -> None:
    """Import FILE, an OpenAPI 3.0 to 3.2 document in JSON or YAML.

    --tag, --path and --operation can be repeated, and each adds to what is taken.
    """
    from . import import_openapi

    report = import_openapi(**options)
    click.echo(jsonvalue.pretty(report) if as_json else f"{report}\n", nl=False)
