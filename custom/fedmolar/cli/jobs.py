from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.options import Config, Overrides


def jobs(
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
    manifests: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[MANIFEST]...", help="Without one, each site draws its own phantoms."),
    ] = None,
    config: Config = "paper",
    overrides: Overrides = None,
    client_per_site: Annotated[
        bool,
        typer.Option("--client-per-site", help="Give each site its own client. Give the simulator as many threads."),
    ] = False,
) -> None:
    """Write one NVFlare job folder for each arm, for `nvflare simulator`."""
    from fedmolar.settings import load_settings

    settings = load_settings(config, overrides or [])

    from fedmolar.api.jobs import write_job_folders

    for folder in write_job_folders(manifests or [], out, settings, typer.echo, client_per_site):
        typer.echo(f"Wrote {folder}")
