"""`fedmolar agreement`."""

from pathlib import Path
from typing import Annotated

import typer


def agreement(
    ratings: Annotated[
        Path,
        typer.Argument(
            help="CSV or xlsx with one row an image and one column a rater, or with image, rater and rating."
        ),
    ],
    out: Annotated[Path, typer.Option(help="A new or empty folder for the report.")],
    categories: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="The scale in order. Unset, the file's values, sorted.")
    ] = None,
    missing: Annotated[
        str | None, typer.Option(metavar="CODE,...", help="Codes that mean no rating, such as 99, beside empty and NA.")
    ] = None,
    raters: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="The raters to compare. Unset, all that look like raters.")
    ] = None,
) -> None:
    """Measure how well raters agree: quadratic-weighted kappa for each pair."""
    from fedmolar.api.from_tables import report_agreement

    typer.echo("\n".join(report_agreement(ratings, out, _items(categories), _items(missing), _items(raters))))


def _items(option: str | None) -> list[str]:
    return option.split(",") if option else []
