"""The commands that take one model file: `predict` and `export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fedmolar.cli.options import Device, Force
from fedmolar.cli.preparing import Recipe
from fedmolar.imports import slow_imports

ModelFile = Annotated[Path, typer.Argument(help="A run's model.safetensors, or a file in its models/ folder.")]
AllowImport = Annotated[
    str | None, typer.Option(metavar="MODULE:FUNCTION", help="Run this code of yours, if the model is built by it.")
]


def predict(
    model: ModelFile,
    images: Annotated[
        list[Path],
        typer.Argument(metavar="IMAGE_OR_FOLDER...", help="Crops or, with --locator, radiographs; or folders of them."),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="The table to write, with one row a crop or molar.")],
    gradcam: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also draw Grad-CAM overlays, in this new or empty folder.")
    ] = None,
    locator: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Find the molars of whole radiographs with this locator.")
    ] = None,
    pages: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="With --locator: write a page for each radiograph, in this new or empty folder."
        ),
    ] = None,
    recipe: Annotated[
        Recipe | None, typer.Option(help="With --locator: how the training crops were cut, if the model does not say.")
    ] = None,
    sensitivity: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help="For triage: take the threshold that finds this share of positive cases, such as 0.95.",
        ),
    ] = None,
    allow_import: AllowImport = None,
    force: Force = False,
    device: Device = "auto",
) -> None:
    """Give each crop or molar a calibrated probability and a decision. Exits 2 if an image could not be read."""
    with slow_imports():
        from fedmolar.api import model as api

    unread = api.predict(
        model,
        images,
        out,
        gradcam=gradcam,
        locator=locator,
        pages=pages,
        recipe=recipe,
        allow_import=allow_import,
        force=force,
        device=device,
        sensitivity=sensitivity,
    )
    for image, note in unread:
        typer.echo(f"Error: {image}: {note}.", err=True)
    if unread:
        raise typer.Exit(2)


def export(
    model: ModelFile,
    out: Annotated[Path, typer.Option(help="A .onnx or .safetensors file, or a new folder for a bundle.")],
    format: Annotated[
        Literal["bundle"] | None, typer.Option(help="Write a MONAI bundle. Unset, --out's suffix decides.")
    ] = None,
    allow_import: AllowImport = None,
    force: Force = False,
) -> None:
    """Write a model with its preprocessing and threshold: as ONNX, to stand alone, or as a MONAI bundle."""
    with slow_imports():
        from fedmolar.api import model as api

    api.export(model, out, bundle=format == "bundle", allow_import=allow_import, force=force)
