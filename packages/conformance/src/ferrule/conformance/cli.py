"""The `ferrule-conformance` command. `ferrule` mounts it as `ferrule contract`."""

import json
import shlex
import textwrap
import typing
from pathlib import Path
from typing import Any

import click

from ferrule.core import ErrorCode, FerruleError
from ferrule.core.files import require_new, write_whole
from ferrule.core.jsonvalue import pretty

from . import Manifest, Requirements, __version__, check_versions, diff, emit, report, verify
from ._manifest import read
from ._report import Style
from ._repository import contracts_of
from ._required import names_only

__all__ = ["main", "version"]

_FILE = click.Path(dir_okay=False, path_type=Path)
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_project = click.option(
    "--project",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    metavar="DIR",
    help="The folder of the pyproject.toml that lists the contracts. Default: the current one.",
)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FerruleError as error:
            click.echo(str(error), err=True)
            raise SystemExit(1) from None


def _manifest(file: Path) -> Manifest:
    return Manifest.from_json(read(file), str(file))


def _requirements(file: Path) -> Requirements:
    return Requirements.from_json(read(file), str(file))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Record a package's contract, and tell what a change breaks."""


@main.command("emit")
@click.argument("module")
@click.option("--out", type=_FILE, help="The manifest's file. Default: standard output.")
@click.option("--check", is_flag=True, help="Write nothing, and fail if --out is stale.")
@click.option(
    "--path",
    multiple=True,
    type=click.Path(exists=True, file_okay=False),
    help="A folder to look in first, such as src.",
)
@click.option("--exclude", multiple=True, metavar="GLOB", help="A submodule or name to leave out.")
def _emit(
    module: str, out: Path | None, check: bool, path: tuple[str, ...], exclude: tuple[str, ...]
) -> None:
    """Import MODULE, run its probes, and write its manifest."""
    if check and not out:
        raise click.UsageError("--check needs --out, the file to check.")
    built = emit(module, path=path, exclude=exclude)
    if not out:
        click.echo(built.to_json(), nl=False)
    else:
        options = [f"--path={one}" for one in path] + [f"--exclude={one}" for one in exclude]
        _keep(built, out, check, [module, "--out", str(out), *options])


@main.command("refresh")
@_project
@click.option("--check", is_flag=True, help="Write nothing, and fail if one is stale.")
def _refresh(project: Path, check: bool) -> None:
    """Emit each manifest that pyproject.toml lists under [[tool.ferrule.contracts]]."""
    for contract in contracts_of(project):
        _keep(contract.emit(project), project / contract.manifest, check, [])


def _keep(built: Manifest, out: Path, check: bool, arguments: list[str]) -> None:
    """`arguments` make the current command write the file."""
    if not check:
        write_whole(out, built.to_json())
        click.echo(f"{out}: {len(built.doors)} doors, {len(built.probes)} probes", err=True)
    elif (kept := _manifest(out) if out.exists() else None) and kept.to_json() == built.to_json():
        click.echo(f"{out} is current", err=True)
    else:
        command = f"{click.get_current_context().command_path} {shlex.join(arguments)}".strip()
        changes = kept and f"no longer matches {built.module}.\n{report(diff(kept, built))}"
        remedy = f"If that is meant, run `{command}`, commit the file and announce the change."
        raise FerruleError(ErrorCode.CONTRACT_DRIFT, f"{out} {changes or 'is missing.'}\n{remedy}")


@main.command("diff")
@click.argument("old", type=_FILE)
@click.argument("new", type=_FILE)
@click.option("--required", type=_FILE, help="Which doors are required. Default: all.")
@click.option("--old-required", type=_FILE, help="That file as it was at OLD.")
@click.option("--format", "style", type=click.Choice(typing.get_args(Style)), default="text")
@_json
@click.option("--fail-on", type=click.Choice(["major", "minor"]), help="Exit 1 from this bump up.")
def _diff(
    old: Path,
    new: Path,
    required: Path | None,
    old_required: Path | None,
    style: Style,
    as_json: bool,
    fail_on: str | None,
) -> None:
    """Explain each change from the manifest OLD to NEW, and give the bump that they need."""
    promises = [_requirements(file) if file else None for file in (required, old_required)]
    verdict = diff(_manifest(old), _manifest(new), *promises)
    click.echo(report(verdict, "json" if as_json else style))
    if fail_on and verdict.bump in ("major", fail_on):
        raise FerruleError(ErrorCode.CONTRACT_DRIFT, f"the changes need a {verdict.bump} release")


@main.command("verify")
@click.argument("manifest", type=_FILE)
@click.option("--required", type=_FILE, required=True, help="Which doors are required.")
@_json
def _verify(manifest: Path, required: Path, as_json: bool) -> None:
    """Check that MANIFEST, from any repository, has every required door."""
    found = verify(names_only(read(manifest), str(manifest)), _requirements(required))
    if as_json:
        click.echo(pretty(found), nl=False)
    else:
        for one in found.known_divergences:
            text = one if isinstance(one, str) else json.dumps(one, ensure_ascii=False)
            click.echo(f"known divergence: {text}")
        for name in found.missing_optional:
            click.echo(f"optional, and absent: {name}")
        if not found.missing:
            click.echo("every required door is there")
    if found.missing:
        message = f"{manifest} lacks required doors: {', '.join(found.missing)}"
        raise FerruleError(ErrorCode.MISSING_DOOR, message)


@main.command("require")
@click.argument("manifest", type=_FILE)
@click.option("--out", type=_FILE, required=True, help="The file to create.")
def _require(manifest: Path, out: Path) -> None:
    """Write a first requirements file, in which every door of MANIFEST is required."""
    require_new(out, "It holds promises, so edit it by hand.")
    write_whole(out, Requirements.of(names_only(read(manifest), str(manifest))).to_json())


@main.group(cls=_Commands)
def version() -> None:
    """Hold versions to what has changed."""


@version.command("check")
@_project
@click.option("--base", metavar="REF", help="Default: the latest release's tag, or else main.")
@_json
def _check(project: Path, base: str | None, as_json: bool) -> None:
    """Fail if a contract has changed since the base without a sufficient bump."""
    checks = check_versions(project, base)
    if as_json:
        click.echo(pretty(checks), nl=False)
    for one in () if as_json else checks:
        changes = report(one.verdict) if one.verdict else "new: the base has no manifest of it"
        click.echo(f"{one.module}, since {one.base}\n{textwrap.indent(changes, '  ')}")
    if remedies := dict.fromkeys(remedy for one in checks for remedy in one.remedies):
        raise FerruleError(ErrorCode.VERSION_TOO_LOW, "; ".join(remedies))
