"""The `backup`, `restore` and `move` commands."""

from pathlib import Path

import click

from coterie.cli.commands import options
from coterie.storage.backends.sqlite import DATABASE_FILE
from coterie.storage.connection import DATABASE_URL_VARIABLE, get_database_url, open_shared_database
from coterie.storage.migrations.schema import open_database


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@options.data
def backup(file: Path, data: Path) -> None:
    """Back up the data directory to FILE. The service may be running."""
    from coterie.storage.maintenance import backups

    _require_sqlite()
    for name in backups.write_backup(data, file):
        click.echo(f"{name} is missing from the data directory, and so from the backup.", err=True)
    click.echo(f"Backed up {data} to {file} ({file.stat().st_size / 1e6:,.1f} MB).")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@options.data
@click.option(
    "--original",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The data directory that was backed up, if it has moved. Its erasures are applied.",
)
@click.option(
    "--keep-deleted-sites", is_flag=True, help="Restore sites that were deleted after the backup."
)
def restore(file: Path, data: Path, original: tuple[Path, ...], keep_deleted_sites: bool) -> None:
    """Restore the backup FILE into a new or empty data directory.

    Later erasures, key revocations and site deletions are applied, from newer backups beside FILE
    and from the original data directory.
    """
    from coterie.service import clock
    from coterie.service.privacy.restore_replay import restore_backup

    _require_sqlite()
    report = restore_backup(file, data, original, keep_deleted_sites)
    click.echo(f"Restored {file} to {data}.")
    if report.sources:
        click.echo(
            f"Applied later changes from {', '.join(map(str, report.sources))}. "
            f"Events erased: {report.erased_events:,}. Keys revoked: {report.revoked_keys:,}."
        )
    for name in report.deleted_sites:
        click.echo(f"The site {name} stays deleted. --keep-deleted-sites restores it.")
    for name in report.replaced_secrets:
        click.echo(f"{name} was replaced after the backup, and keeps its newer value.")
    click.echo(
        f"No erasures or key revocations are known after {clock.format_iso(report.known_until)}. "
        "Repeat any that were made later."
    )
    for warning in report.warnings:
        click.echo(warning, err=True)


def _require_sqlite() -> None:
    if get_database_url():
        raise click.ClickException(
            f"{DATABASE_URL_VARIABLE} is set, so the database holds everything. Use pg_dump."
        )


@click.command()
@options.data
def move(data: Path) -> None:
    """Copy the data directory into the empty database at COTERIE_DATABASE_URL."""
    if not get_database_url():
        raise click.ClickException(f"Set {DATABASE_URL_VARIABLE} to the database to move to.")
    if not (data / DATABASE_FILE).is_file():
        raise click.ClickException(f"{data} is not a data directory. Check --data.")
    source = open_database(data)
    if source.has_job_worker():
        raise click.ClickException("Stop the service first, or its later writes would be lost.")
    target = open_shared_database(data, get_database_url())
    from coterie.storage.maintenance import transfer

    transfer.copy_database(source, target, lambda name, count: click.echo(f"{count:>14,} {name}"))
    click.echo(f"Moved. {data} still holds everything: delete it once the new nodes serve.")
