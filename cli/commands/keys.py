"""The `coterie keys` commands."""

from pathlib import Path

import click
import orjson

from coterie.cli.commands import options
from coterie.service import keys
from coterie.service.errors import NotFoundError
from coterie.service.fields import validate_input
from coterie.storage.connection import open_store
from coterie.storage.repositories import sites
from coterie.storage.repositories.sites import Site


@click.group("keys")
def commands() -> None:
    """Create, list and revoke a site's keys."""


@commands.command("create")
@options.data
@options.site
@click.option(
    "--scope",
    "scopes",
    multiple=True,
    required=True,
    help="read, write or build, repeated or with commas; or public, for browsers.",
)
@click.option("--name", default="", help="The key's purpose.")
@options.as_json
def create_key(data: Path, site: str, scopes: tuple[str, ...], name: str, as_json: bool) -> None:
    """Create a key and print it. It cannot be shown again."""
    scope_names = [scope.strip().lower() for scope in ",".join(scopes).split(",")]
    fields = validate_input(keys.NewKeySchema(), {"scopes": scope_names, "name": name})
    key = keys.create_key(_open_site(data, site), **fields)
    click.echo(orjson.dumps(key) if as_json else key["key"])
    if "signing_secret" in key and not as_json:
        click.echo(f"Its signing secret, for your server only: {key['signing_secret']}", err=True)


@commands.command("list")
@options.data
@options.site
@options.as_json
def list_keys(data: Path, site: str, as_json: bool) -> None:
    """List the keys, without their secrets."""
    listing = keys.list_keys(_open_site(data, site))
    lines = [
        f"{key['id']:>4}  {key['hint']}...  {','.join(key['scopes']):<16}  {key['created'][:10]}  "
        f"{key['name']!r}"
        for key in listing["keys"]
    ]
    click.echo(orjson.dumps(listing) if as_json else "\n".join(lines) or "The site has no keys.")


@commands.command("revoke")
@click.argument("key_id", metavar="ID", type=click.IntRange(1, 2**53))
@options.data
@options.site
def revoke_key(key_id: int, data: Path, site: str) -> None:
    """Revoke a key, with effect from the next request."""
    click.echo(f"Revoked {keys.revoke_key(_open_site(data, site), key_id)['hint']}...")


def _open_site(data: Path, name: str) -> Site:
    if site := sites.find_site(open_store(data), name):
        return site
    raise NotFoundError(f"There is no site {name!r}. `coterie import` creates one.")
