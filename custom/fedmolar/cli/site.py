from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.options import Config, Overrides


def site(
    kit: Annotated[Path, typer.Argument(help="The site's startup kit.")],
    config: Config = "paper",
    overrides: Overrides = None,
) -> None:
    """Check a real site before it joins, and print what would leave it. Sends nothing."""
    from fedmolar.settings import load_settings
    from fedmolar.workflows.site_check import check_site

    for line in check_site(kit, load_settings(config, overrides or [])):
        typer.echo(line)
