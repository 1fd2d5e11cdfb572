from pathlib import Path
from typing import Annotated

import typer

from fedmolar.imports import slow_imports


def report(
    run: Annotated[Path, typer.Argument(help="A run folder, a simulator workspace or a downloaded job.")],
    pictures: Annotated[
        bool | None,
        typer.Option(help="Show Grad-CAM, which holds pictures of patients. Unset, as the run's settings say."),
    ] = None,
    allow_import: Annotated[
        list[str] | None, typer.Option(metavar="MODULE:NAME", help="A model of your own that Grad-CAM may import.")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Ask a new question with an analysis.* setting. Repeatable."),
    ] = None,
) -> None:
    """Build the tables, figures and report again."""
    from fedmolar.cli.display import show_results, working

    with working("Reading the run"):
        with slow_imports():
            from fedmolar.api.report import rebuild_report

        folder = rebuild_report(run, pictures, allow_import or [], overrides or [])
    show_results(folder)
