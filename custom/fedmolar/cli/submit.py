from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.options import Config, Overrides, Resume
from fedmolar.imports import slow_imports


def submit(
    kit: Annotated[Path, typer.Argument(help="The coordinator's startup kit.")],
    out: Annotated[Path, typer.Option(help="The run folder: new or empty, unless you resume.")],
    site: Annotated[
        list[str] | None, typer.Option(help="A site that takes part. Repeatable. Without it, all that are connected.")
    ] = None,
    config: Config = "paper",
    overrides: Overrides = None,
    resume: Resume = False,
) -> None:
    """Run a study on a running federation of real sites, follow it, and write its report."""
    from fedmolar.cli.display import live_progress, show_results
    from fedmolar.settings import load_settings

    settings = load_settings(config, overrides or [])
    with live_progress() as show:
        with slow_imports():
            from fedmolar.api.submit import submit_study

        run = submit_study(kit, out, settings, site or [], resume, show)
    show_results(run)
