"""The commands. Each imports its dependencies lazily, to keep start-up fast."""

import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import click
import orjson
from marshmallow import fields

from coterie import __version__
from coterie.cli import reports
from coterie.cli.commands import backups, keys, options
from coterie.service.errors import RequestError
from coterie.service.fields import validate_input
from coterie.service.imports.options import ImportOptions
from coterie.storage.backends.database import Database
from coterie.storage.connection import DATABASE_URL_VARIABLE, open_store
from coterie.storage.errors import StorageError
from coterie.storage.files.secret_files import get_or_create_secret
from coterie.storage.migrations.schema import open_database

ADMIN_KEY_FILE = "admin.key"


def _add_import_options[Command: Callable[..., Any]](command: Command) -> Command:
    for name, field in reversed(ImportOptions().fields.items()):
        help = field.metadata["description"]
        if choices := getattr(field.validate, "choices", None):
            help += f" One of: {', '.join(choices)}."
        option, is_flag = f"--{name.replace('_', '-')}", isinstance(field, fields.Boolean)
        command = click.option(option, help=help, is_flag=is_flag or None, default=None)(command)
    return command


def _create_choice_option(name: str, help: str, default: str, *others: str) -> Callable[..., Any]:
    choice = click.Choice([default, *others], case_sensitive=False)
    return options.create_option(name, help, default=default, type=choice)


class _CommandGroup(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except (RequestError, StorageError) as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_CommandGroup, commands=[keys.commands, backups.backup, backups.restore, backups.move]
)
@click.version_option(__version__)
def main() -> None:
    """Coterie: communities, directories and recommendations from usage."""


@main.command()
@options.data
@options.host
@options.port
@options.create_option(
    "workers", "Web workers; by default one per core, up to 8.", type=click.IntRange(1, 256)
)
@_create_choice_option("log-level", "At info, each request is logged.", "info", "warning", "error")
@_create_choice_option("role", "Run only the API, or only the job worker.", "all", "api", "jobs")
def serve(data: Path, host: str, port: int, workers: int | None, log_level: str, role: str) -> None:
    """Run the API and the job worker.

    The key is COTERIE_ADMIN_KEY, or else the one in admin.key in the data directory.
    """
    from coterie.cli.server import supervisor

    os.environ["COTERIE_LOG_LEVEL"] = log_level
    listener = None if role == "jobs" else supervisor.create_listener(host, port)
    db = open_store(data)
    key = _load_admin_key(db) if listener else ""
    if listener and not os.environ.get("COTERIE_ADMIN_KEY"):
        with suppress(OSError):  # The output may be a file on a full disk.
            click.echo(f"The admin key is in {db.data_directory / ADMIN_KEY_FILE}")
    workers = workers or min(os.cpu_count() or 1, 8)
    supervisor.run_supervisor(listener, db.data_directory, key, workers, runs_jobs=role != "api")


@main.command("import")
@click.argument("files", nargs=-1, required=True, type=click.File("rb", lazy=True))
@options.data
@options.site
@_add_import_options
@options.as_json
def import_files(
    files: Iterable[BinaryIO], data: Path, site: str, as_json: bool, **flags: str | None
) -> None:
    """Import files, plain or compressed. - is standard input. A missing site is created."""
    from coterie.cli.job_progress import follow_job
    from coterie.service import sites
    from coterie.service.imports import import_jobs

    provided = {name: value for name, value in flags.items() if value is not None}
    import_options = validate_input(ImportOptions(), provided)
    db = open_store(data)
    sites.save_site(db, site, {})
    for file in files:
        stored_site = sites.get_site(db, site)
        with file:
            chunks = iter(partial(file.read, 1 << 20), b"")
            job = import_jobs.enqueue_import(stored_site, import_options, chunks)
        result = follow_job(stored_site, job, file.name)
        lines = reports.format_import_result(file.name, result)
        click.echo(orjson.dumps(result) if as_json else "\n".join(lines))


@main.command()
@options.data
@options.site
@click.option("--recipe", default="{}", help="A recipe as JSON, or @FILE. By default, automatic.")
@options.as_json
def build(data: Path, site: str, recipe: str, as_json: bool) -> None:
    """Build a model, and activate it unless it is far worse than the active one."""
    from coterie.cli.job_progress import follow_job
    from coterie.service import sites
    from coterie.service.models import registry
    from coterie.service.models.recipes import RecipeSchema
    from coterie.service.training import builds

    try:
        parsed = orjson.loads(Path(recipe[1:]).read_bytes() if recipe.startswith("@") else recipe)
    except (OSError, orjson.JSONDecodeError) as error:
        raise click.BadParameter(str(error), param_hint="--recipe") from None
    db = open_store(data)
    stored_site = sites.get_site(db, site)
    job = builds.enqueue_build(stored_site, validate_input(RecipeSchema(), parsed))
    number = follow_job(stored_site, job, "build")["model"]
    model = registry.describe_model(sites.get_site(db, site), number)
    click.echo(orjson.dumps(model) if as_json else "\n".join(reports.format_model_report(model)))


@main.command()
@options.data
@options.site
@click.argument("number", type=click.IntRange(1, 2**31))
def activate(data: Path, site: str, number: int) -> None:
    """Activate a stored model: an older one, or one that a build rejected."""
    from coterie.service import sites
    from coterie.service.models import registry

    model = registry.activate_model(sites.get_site(open_store(data), site), number)
    click.echo("\n".join(reports.format_model_report(model)))


@main.command()
@options.create_option(
    "data",
    "The data directory for the site `demo`; by default a temporary one.",
    type=options.DIRECTORY_TYPE,
)
@options.host
@options.port
@click.option("--no-serve", is_flag=True, help="Stop after printing the results.")
def demo(data: Path | None, host: str, port: int, no_serve: bool) -> None:
    """Try Coterie on a small synthetic portal."""
    from coterie.cli.demo.portal import KEY_VARIABLE
    from coterie.cli.demo.walkthrough import create_portal_key, format_instructions, run_demo
    from coterie.cli.server import supervisor

    os.environ.pop(DATABASE_URL_VARIABLE, None)  # Keep synthetic data out of a shared database.
    listener = None if no_serve else supervisor.create_listener(host, port)
    with tempfile.TemporaryDirectory(prefix="coterie-demo-") as temporary_directory:
        db = open_database(data or Path(temporary_directory))
        run_demo(db)
        if listener:
            key = _load_admin_key(db)
            os.environ[KEY_VARIABLE] = create_portal_key(db)
            click.echo("\n".join(format_instructions(supervisor.get_listener_url(listener), key)))
            supervisor.run_supervisor(listener, db.data_directory, key, workers=1)


@main.command()
def openapi() -> None:
    """Print the OpenAPI document as YAML."""
    import yaml

    from coterie.api.app import build_openapi_document

    document = build_openapi_document()
    click.echo(yaml.safe_dump(document, sort_keys=False, allow_unicode=True), nl=False)


def _load_admin_key(db: Database) -> str:
    key = os.environ.get("COTERIE_ADMIN_KEY", "").strip()
    return key or get_or_create_secret(db, ADMIN_KEY_FILE)
