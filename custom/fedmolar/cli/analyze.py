"""`fedmolar analyze`."""

from pathlib import Path
from typing import Annotated

import typer


def analyze(
    predictions: Annotated[
        Path,
        typer.Argument(help="CSV or xlsx with case, label, model, and logit or score; or with one column a model."),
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
    from fedmolar.workflows.from_tables import report_predictions

    typer.echo("\n".join(report_predictions(predictions, out, federated or (), centralized, overrides or ())))
