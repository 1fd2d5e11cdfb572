"""`fedmolar crop`."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.options import Device
from fedmolar.errors import InputError

Format = StrEnum("Format", ["labelme", "dentex", "supervisely", "tufts", "coco", "yolo", "boxes"])
Recipe = StrEnum("Recipe", ["authors", "paper"])
Numbering = StrEnum("Numbering", ["fdi", "universal"])
OtherNumbering = Annotated[
    Numbering | None, typer.Option(case_sensitive=False, help="Tooth numbering, if not the format's usual one.")
]


def crop(
    folder: Annotated[Path, typer.Argument(help="Holds the radiographs and any annotation files, at any depth.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    annotation_format: Annotated[
        Format | None, typer.Option("--format", case_sensitive=False, help="The annotations' format.")
    ] = None,
    locator: Annotated[
        Path | None, typer.Option(metavar="FILE", help="In place of --format: find the molars with this locator.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="CSV or xlsx with the columns radiograph, tooth and label.")
    ] = None,
    recipe: Annotated[
        Recipe, typer.Option(help="authors: extended towards the canal, with 48 mirrored. paper: centred on the tooth.")
    ] = Recipe.authors,
    numbering: OtherNumbering = None,
    classes: Annotated[
        tuple[str, str] | None, typer.Option(metavar="NEGATIVE POSITIVE", help="Your own two labels, if not overlap.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Cut the lower third molars from whole radiographs, and write their manifest."""
    from fedmolar.cli.display import working
    from fedmolar.dental.findings import summarise
    from fedmolar.dental.folder import AnnotatedFolder, MolarSource, crop_folder

    if bool(annotation_format) == bool(locator):
        raise InputError("Give either --format, for annotated radiographs, or --locator, for bare ones.")
    with working("Reading the folder"):
        if locator:
            from fedmolar.dental.locator.cropping import LocatedFolder

            source: MolarSource = LocatedFolder(folder, locator, numbering, device)
        else:
            source = AnnotatedFolder(folder, str(annotation_format), numbering)
        cropped = crop_folder(folder, out, source, labels, recipe, classes)
    molars, manifest = cropped.molars, out / "manifest.csv"
    lines = [cropped.reading, f"Molars cut: {len(molars)}, from radiographs: {molars['radiograph'].nunique()}."]
    for title, findings in (("Skipped", cropped.skipped), ("Worth a look", cropped.doubts)):
        lines += [f"{title} (all are in {out / 'skipped.csv'}):", *summarise(findings)] if findings else []
    first, *others = cropped.contact_sheets
    lines.append(f"Check the crops in {first}{f' to {others[-1].name}' if others else ''}.")
    if locator:
        lines.append(f"The boxes are in {out / 'boxes.csv'}.")
    unlabelled = molars["label"].eq("").sum()
    if unlabelled == len(molars):
        lines.append(f"No crop has a label. Fill in the label column of {manifest}, then run `fedmolar check` on it.")
        command = shlex.join(["fedmolar", "label", str(out), "--radiographs", str(folder)])
        lines.append(f"Or have dentists label them: {command} --raters A,B --out DIR")
    else:
        lines += [f"Crops without a label: {unlabelled}, listed in {out / 'unlabelled.csv'}."] if unlabelled else []
        lines.append(f"Wrote {manifest}. Next, run `fedmolar check` on it.")
    typer.echo("\n".join(filter(None, lines)))
