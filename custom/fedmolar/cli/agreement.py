"""`fedmolar agreement`."""

from pathlib import Path
from typing import Annotated

import typer


def agreement(
    ratings: Annotated[
        Path,
        typer.Argument(help="CSV or xlsx with one row an image, named in the first column, and one column a rater."),
    ],
    out: Annotated[Path, typer.Option(help="A new or empty folder for the report.")],
    categories: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="The scale in order. Unset, the file's values, sorted.")
    ] = None,
) -> None:
    """Measure how well raters agree: quadratic-weighted kappa for each pair."""
    from fedmolar.workflows.from_tables import report_agreement

    typer.echo("\n".join(report_agreement(ratings, out, categories.split(",") if categories else ())))
