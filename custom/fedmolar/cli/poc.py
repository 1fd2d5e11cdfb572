from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.demo import new_folder
from fedmolar.cli.options import Config, Overrides


def poc(
    out: Annotated[Path | None, typer.Option(help="A new or empty folder. Without it, a new one under runs/.")] = None,
    sharing: Annotated[str, typer.Option(help="The sites' level: summaries, histograms or cases.")] = "histograms",
    config: Config = "demo",
    overrides: Overrides = None,
) -> None:
    """Try a real federation on this machine: a server and three phantom sites on loopback, with mutual TLS."""
    from fedmolar.api.poc import run_trial
    from fedmolar.cli.display import live_progress, show_results

    with live_progress() as show:
        run = run_trial(out or new_folder(Path("runs"), "poc"), sharing, config, overrides or [], show)
    show_results(run)
