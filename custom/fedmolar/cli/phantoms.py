"""`fedmolar phantoms`."""

from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.options import Overrides


def phantoms(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    radiographs: Annotated[
        bool, typer.Option("--radiographs", help="Draw whole radiographs, with LabelMe files and a sheet of labels.")
    ] = False,
    overrides: Overrides = None,
) -> None:
    """Draw synthetic data to try the other commands on. phantoms.sites, .scale and .seed shape it."""
    from fedmolar.api.phantoms import draw_phantoms
    from fedmolar.settings.loading import load_settings

    table = draw_phantoms(out, load_settings("demo", overrides or ()).phantoms, radiographs=radiographs)
    if radiographs:
        typer.echo(f"Wrote phantom radiographs and LabelMe files in {out}, and their labels in {table}.")
    else:
        typer.echo(f"Wrote phantom crops in {out}, and their manifest in {table}.")
