from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.options import Config, Manifests, Overrides, Resume
from fedmolar.imports import slow_imports


def run(
    manifests: Manifests,
    out: Annotated[Path, typer.Option(help="The run folder: new or empty, unless you resume.")],
    config: Config = "paper",
    overrides: Overrides = None,
    resume: Resume = False,
) -> None:
    """Train every arm on a manifest's sites in NVFlare's simulator, and write the report."""
    simulate(manifests, out, config, overrides or [], resume)


def simulate(manifests: Sequence[Path], out: Path, config: str, overrides: Sequence[str], resume: bool) -> None:
    from fedmolar.runs.folder import RunFolder
    from fedmolar.runs.ownership import refuse_if_taken
    from fedmolar.settings import load_settings

    # Both before the slow imports, so that a slip of the hand is answered at once.
    settings = load_settings(config, overrides)
    refuse_if_taken(RunFolder(out), resume)

    from fedmolar.cli.display import live_progress, show_results

    with live_progress() as show:
        with slow_imports():
            from fedmolar.workflows.run import run_study

        finished = run_study(manifests, out, settings, resume, show)
    show_results(finished)
