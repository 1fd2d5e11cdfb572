"""`fedmolar analyze`."""

from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.options import Columns, with_columns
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
    columns: Columns = None,
) -> None:
    """Compare models from their predictions, whatever trained them: AUCs, tests, thresholds and calibration."""
    with slow_imports():
        from fedmolar.api.from_tables import report_analysis

    lines = report_analysis(predictions, out, federated or (), centralized, with_columns(overrides, columns))
    typer.echo("\n".join(lines))
