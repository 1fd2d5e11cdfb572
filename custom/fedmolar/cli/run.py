from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.interrupts import interruptible
from fedmolar.cli.options import Config, Manifests, Overrides, Resume


def run(
    manifests: Manifests,
    out: Annotated[Path, typer.Option(help="The run folder: new or empty, unless you resume.")],
    config: Config = "paper",
    overrides: Overrides = None,
    resume: Resume = False,
) -> None:
    """Train every arm on a manifest's sites in NVFlare's simulator, and write the report."""
    simulate(manifests, out, config, overrides or [], resume)


def simulate(manifests: Sequence[Path] | None, out: Path, config: str, overrides: Sequence[str], resume: bool) -> None:
    from fedmolar import run_study
    from fedmolar.cli.display import show_results
    from fedmolar.runs.folder import RunFolder

    with interruptible():
        study = run_study(manifests, out, config=config, settings=overrides, resume=resume)
    show_results(RunFolder(study.path))
