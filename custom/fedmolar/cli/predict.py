"""`fedmolar predict`."""

from pathlib import Path
from typing import Annotated

import typer

ModelFile = Annotated[Path, typer.Argument(help="A safetensors file from a run's models/ folder.")]
AllowImport = Annotated[
    str | None, typer.Option(metavar="MODULE:FUNCTION", help="Run this code of yours, if the model is built by it.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace --out if it exists.")]


def predict(
    model: ModelFile,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE_OR_FOLDER...", help="Crops, or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="The table to write, with one row an image.")],
    gradcam: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also draw Grad-CAM overlays, in this new or empty folder.")
    ] = None,
    allow_import: AllowImport = None,
    force: Force = False,
) -> None:
    """Give each crop a calibrated probability and a decision. Exits 2 if an image could not be scored."""
    from fedmolar.inference.outputs import cautions, claim_file
    from fedmolar.inference.prediction import list_images, predict_images
    from fedmolar.models.model_file import load_model
    from fedmolar_analysis.files import claim_folder, write_csv

    claim_file(out, ".csv", force)
    paths = list_images(images)
    trained = load_model(model, allow_import)
    info = trained.info
    if gradcam:
        claim_folder(gradcam)
    for caution in cautions(info):
        typer.echo(f"Warning: {caution}", err=True)
    table = predict_images(trained, paths, gradcam)
    write_csv(out, table)

    failed = table["logit"].isna()
    for note, rows in table[~failed & (table["note"] != "")].groupby("note"):
        more = f" and {len(rows) - 1} more" if len(rows) > 1 else ""
        typer.echo(f"Warning: {rows['image'].iloc[0]}{more}: {note}.", err=True)
    for image, note in table.loc[failed, ["image", "note"]].to_numpy():
        typer.echo(f"Error: {image}: {note}.", err=True)
    typer.echo(f"Scored {(~failed).sum()} of {len(table)} images with {info.model}; wrote {out}.")
    if info.threshold is not None:
        typer.echo(f"Decision 1 ({info.classes[1]}): {table['decision'].eq(1).sum()}.", nl=False)
        typer.echo(f" Decision 0 ({info.classes[0]}): {table['decision'].eq(0).sum()}.")
    if failed.any():
        raise typer.Exit(2)
