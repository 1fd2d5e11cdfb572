"""`fedmolar finalize`."""

from pathlib import Path
from typing import Annotated

import typer

from fedmolar.imports import slow_imports


def finalize(
    run: Annotated[Path, typer.Argument(help="A finished run with split.fold=all.")],
    out: Annotated[Path, typer.Option(help="A new or empty folder for the model and its card.")],
    manifests: Annotated[
        list[Path] | None, typer.Argument(metavar="[MANIFEST]...", help="The data that the run was made from.")
    ] = None,
    kit: Annotated[Path | None, typer.Option(help="The coordinator's kit, if the run was at real sites.")] = None,
    arm: Annotated[str | None, typer.Option(help="Unset, the arm that leads the run's report.")] = None,
    variant: Annotated[str | None, typer.Option(help="Unset, the best on validation data.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the unfinished work in --out.")] = False,
) -> None:
    """After cross-validation, train the one model to use on all the data."""
    from fedmolar.cli.display import live_progress

    with live_progress() as show:
        with slow_imports():
            from fedmolar.api.finalize import CARD_FILE, finalize_study

        model = finalize_study(run, manifests or [], kit, out, arm, variant, resume, show)
    typer.echo(f"Model: {model}\nCard: {model.with_name(CARD_FILE)}")
