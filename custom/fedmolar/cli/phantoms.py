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
    from fedmolar.cli.display import working
    from fedmolar.dental.phantoms import write_cohort
    from fedmolar.dental.phantoms.radiographs import write_radiographs
    from fedmolar.settings.loading import load_settings
    from fedmolar_analysis.files import claim_folder

    settings = load_settings("demo", overrides or ()).phantoms
    claim_folder(out)
    with working("Drawing"):
        table = (write_radiographs if radiographs else write_cohort)(out, settings)
    if radiographs:
        typer.echo(f"Wrote phantom radiographs and LabelMe files in {out}, and their labels in {table}.")
    else:
        typer.echo(f"Wrote phantom crops in {out}, and their manifest in {table}.")
