"""`ferrule credentials`."""

import sys

import click

from ferrule.compiler.cli import Reporting
from ferrule.core import ErrorCode, FerruleError
from ferrule.core.suggest import unknown_id

from .. import Access, Tenants, Vault, reseal
from .._sealing import new_secret_key
from ._access import with_store
from ._options import parse_json
from ._printing import as_json, fields, print_listing, say


@click.group()
def credentials() -> None:
    """Store a tenant's own vendor credentials, encrypted under FERRULE_SECRET_KEY."""


@credentials.command("new-key")
def new_key() -> None:
    """Print a value for FERRULE_SECRET_KEY. Keep it apart from the database and its backups."""
    click.echo(new_secret_key())


@credentials.command("reseal", cls=Reporting)
@with_store
def reseal_all(access: Access) -> None:
    """Encrypt every stored secret under the first key in FERRULE_SECRET_KEY=NEW,OLD."""
    changed, in_all = reseal(access.database)
    say(
        f"Resealed {changed} of {in_all} secrets in {access.database}. All are under the first key."
    )


@credentials.command("set", cls=Reporting)
@click.argument("tenant")
@click.argument("provider")
@with_store
def set_credential(tenant: str, provider: str, access: Access) -> None:
    """Read a credential from standard input: the bare key, or a JSON object of its fields."""
    known = access.catalog.credential_fields(provider)
    needed = [name for name, field in known.items() if not field.optional]
    if sys.stdin.isatty():
        given = {
            name: click.prompt(name, "", hide_input=True, show_default=False, err=True)
            for name in known
        }
    elif (text := sys.stdin.buffer.read().decode("utf-8-sig", "replace").strip()).startswith("{"):
        given = parse_json("the credential", text, quoting=False)
    else:
        given = dict.fromkeys(needed, text) if len(needed) == 1 else {}
    for name in given.keys() - known.keys():
        raise unknown_id(f"credential field of {provider} called", name, known)
    values = {name: v.strip() for name, v in given.items() if isinstance(v, str) and v.strip()}
    if not values or not values.keys() >= set(needed):
        wanted = ", ".join(needed or known) or "nothing"
        message = f"{provider} takes a JSON object with text for: {wanted}"
        raise FerruleError(ErrorCode.INVALID_INPUT, message)
    if not all(
        "".join(v.splitlines()).isprintable() and "\ufffd" not in v for v in values.values()
    ):
        message = "the credential has an invisible character, or is not saved as UTF-8"
        raise FerruleError(ErrorCode.INVALID_INPUT, message)
    if tenant == access.scope and tenant not in (tenants := Tenants(access.database)).names():
        tenants.create(tenant, None)
    Vault(access.database).set(tenant, provider, values)
    say(f"{tenant} now calls {provider} with its own credential")


@credentials.command("list", cls=Reporting)
@as_json
@with_store
def list_credentials(as_json: bool, access: Access) -> None:
    """List who has a credential for what. No value is ever shown."""
    entries = [fields(one) for one in Vault(access.database).stored()]
    print_listing(entries, as_json, "tenant", "provider", "updatedAt")


@credentials.command(cls=Reporting)
@click.argument("tenant")
@click.argument("provider")
@with_store
def remove(tenant: str, provider: str, access: Access) -> None:
    """Have a tenant use the operator's credential again."""
    Vault(access.database).remove(tenant, provider)
