"""`fedmolar analyze`."""

from pathlib import Path
from typing import Annotated

import typer

from fedmolar.imports import slow_imports


def analyze(
    predictions: Annotated[
        list[Path],
        typer.Argument(
            metavar="PREDICTIONS|RUN...",
            help="CSV or xlsx with case, label, model, and logit or score, or with one column a model. "
            "Or finished runs that share their test cases.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="A new or empty folder for the report.")],
    federated: Annotated[
        list[str] | None, typer.Option(metavar="MODEL", help="A federated model; the first is primary. Repeatable.")
    ] = None,
    centralized: Annotated[str | None, typer.Option(metavar="MODEL", help="The model trained on pooled data.")] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change data.classes or an analysis.* setting. Repeatable."),
    ] = None,
) -> None:
    """Compare models from their predictions, whatever trained them: AUCs, tests, thresholds and calibration."""
    from fedmolar.cli.display import working

    with slow_imports():
        from fedmolar.api.from_tables import report_predictions, report_runs

    choices = (out, federated or (), centralized, overrides or ())
    is_table = len(predictions) == 1 and not (predictions[0] / "run.json").exists()
    with working("Writing the report"):
        lines = report_predictions(predictions[0], *choices) if is_table else report_runs(predictions, *choices)
    typer.echo("\n".join(lines))
