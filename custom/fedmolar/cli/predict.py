"""`fedmolar predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedmolar.cli.crop import Recipe
from fedmolar.cli.options import Device
from fedmolar.errors import InputError
from fedmolar.imports import slow_imports

if TYPE_CHECKING:
    import pandas as pd

    from fedmolar.models.model_file import ModelInfo

ModelFile = Annotated[Path, typer.Argument(help="A safetensors file from a run's models/ folder.")]
AllowImport = Annotated[
    str | None, typer.Option(metavar="MODULE:FUNCTION", help="Run this code of yours, if the model is built by it.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace --out if it exists.")]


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
    allow_import: AllowImport = None,
    force: Force = False,
    device: Device = "auto",
) -> None:
    """Give each crop or molar a calibrated probability and a decision. Exits 2 if an image could not be scored."""
    from fedmolar.cli.display import working

    if (pages or recipe) and not locator:
        raise InputError("--pages and --recipe are for whole radiographs. Add --locator.")
    with working("Loading the model"):
        with slow_imports():
            from fedmolar.inference.outputs import cautions, claim_file
            from fedmolar.inference.prediction import list_images, predict_images
            from fedmolar.models.model_file import load_model
            from fedmolar.training.hardware import choose_device
            from fedmolar_analysis.files import claim_folder, write_csv

        claim_file(out, ".csv", force)
        paths = list_images(images)
        about_gpus: list[str] = []
        trained = load_model(model, allow_import, choose_device(device, about_gpus.append))
        if locator:
            from fedmolar.inference.radiographs import RadiographPredictor

            predictor = RadiographPredictor(trained, locator, recipe)
    for folder in filter(None, (gradcam, pages)):
        claim_folder(folder)
    for caution in [*about_gpus, *(predictor.cautions if locator else cautions(trained.info))]:
        typer.echo(f"Warning: {caution}", err=True)
    with working("Scoring"):
        table = predictor.predict(paths, gradcam, pages) if locator else predict_images(trained, paths, gradcam)
    write_csv(out, table)
    _summarise(table, trained.info, out)


def _summarise(table: "pd.DataFrame", info: "ModelInfo", out: Path) -> None:
    from fedmolar.inference.prediction import unreadable
    from fedmolar_analysis.render.wording import probability_text

    failed, scored = unreadable(table), table["logit"].notna()
    for note, rows in table[~failed & (table["note"] != "")].groupby("note"):
        more = f" and {len(rows) - 1} more" if len(rows) > 1 else ""
        typer.echo(f"Warning: {rows['image'].iloc[0]}{more}: {note}.", err=True)
    for image, note in table.loc[failed, ["image", "note"]].to_numpy():
        typer.echo(f"Error: {image}: {note}.", err=True)
    amount = f"molars in {table['image'].nunique()} radiographs" if "tooth" in table else f"of {len(table)} images"
    typer.echo(f"Scored {scored.sum()} {amount} with {info.model}; wrote {out}.")
    if (cut_off := info.threshold_probability) is not None:
        typer.echo(f"The model's threshold: {info.classes[1]} from a probability of {probability_text(cut_off)}.")
        counts = [f"Decision {unit} ({info.classes[unit]}): {table['decision'].eq(unit).sum()}." for unit in (1, 0)]
        if undecided := (scored & table["decision"].isna()).sum():
            counts.append(f"No decision: {undecided}.")
        typer.echo(" ".join(counts))
    if not info.appearance:
        typer.echo("This model does not know what its training images looked like, so it rejects none as unlike them.")
    if failed.any():
        raise typer.Exit(2)
