"""Shared options. Each can also be set by a COTERIE_ environment variable."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

DIRECTORY_TYPE = click.Path(file_okay=False, path_type=Path)


def create_option[Command: Callable[..., Any]](
    name: str, help: str, **settings: Any
) -> Callable[[Command], Command]:
    variable = "COTERIE_" + name.upper().replace("-", "_")
    return click.option(
        f"--{name}", help=help, envvar=variable, show_envvar=True, show_default=True, **settings
    )


data = create_option("data", "The data directory.", default="coterie-data", type=DIRECTORY_TYPE)
site = create_option("site", "The site.", default="default")
host = create_option("host", "The address to listen on.", default="127.0.0.1")
port = create_option("port", "0 selects a free port.", default=8000, type=click.IntRange(0, 65535))
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
