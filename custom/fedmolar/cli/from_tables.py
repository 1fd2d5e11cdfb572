"""The commands that need only a table: `analyze` and `agreement`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.options import Columns, titles_of, with_columns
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

    report_analysis(predictions, out, federated or (), centralized, with_columns(overrides, columns))


def agreement(
    ratings: Annotated[
        Path,
        typer.Argument(
            help="CSV or xlsx with one row an image and one column a rater, or with image, rater and rating."
        ),
    ],
    out: Annotated[Path, typer.Option(help="A new or empty folder for the report.")],
    categories: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="The scale in order, or LOW..HIGH. Unset, the file's numbers.")
    ] = None,
    missing: Annotated[
        str | None, typer.Option(metavar="CODE,...", help="Codes that mean no rating, such as 99, beside empty and NA.")
    ] = None,
    raters: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="The raters to compare. Unset, all that look like raters.")
    ] = None,
    columns: Columns = None,
) -> None:
    """Measure how well raters agree: quadratic-weighted kappa for each pair."""
    from fedmolar.api.from_tables import report_agreement

    report_agreement(ratings, out, _items(categories), _items(missing), _items(raters), titles_of(columns))


def _items(option: str | None) -> list[str]:
    if ends := re.fullmatch(r"(-?\d{1,3})\.\.(\d{1,3})", option or ""):
        return [str(grade) for grade in range(int(ends[1]), int(ends[2]) + 1)]
    return option.split(",") if option else []
