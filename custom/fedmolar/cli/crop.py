"""`fedmolar crop`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

Format = StrEnum("Format", ["labelme", "dentex", "supervisely", "tufts", "coco", "yolo", "boxes"])
Recipe = StrEnum("Recipe", ["authors", "paper"])
Numbering = StrEnum("Numbering", ["fdi", "universal"])


def crop(
    folder: Annotated[Path, typer.Argument(help="Holds the radiographs and annotation files, at any depth.")],
    annotation_format: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="The annotations' format.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="CSV or xlsx with the columns radiograph, tooth and label.")
    ] = None,
    recipe: Annotated[
        Recipe, typer.Option(help="authors: extended towards the canal, with 48 mirrored. paper: centred on the tooth.")
    ] = Recipe.authors,
    numbering: Annotated[
        Numbering | None, typer.Option(case_sensitive=False, help="Tooth numbering, if not the format's usual one.")
    ] = None,
    classes: Annotated[
        tuple[str, str] | None, typer.Option(metavar="NEGATIVE POSITIVE", help="Your own two labels, if not overlap.")
    ] = None,
) -> None:
    """Cut the lower third molars from whole radiographs, and write their manifest."""
    from fedmolar.radiographs.findings import summarise
    from fedmolar.radiographs.folder import crop_folder

    cropped = crop_folder(folder, out, annotation_format, labels, recipe, numbering, classes)
    molars, manifest = cropped.molars, out / "manifest.csv"
    lines = [cropped.reading, f"Molars cut: {len(molars)}, from radiographs: {molars['radiograph'].nunique()}."]
    for title, findings in (("Skipped", cropped.skipped), ("Worth a look", cropped.doubts)):
        lines += [f"{title} (all are in {out / 'skipped.csv'}):", *summarise(findings)] if findings else []
    first, *others = cropped.contact_sheets
    lines.append(f"Check the crops in {first}{f' to {others[-1].name}' if others else ''}.")
    unlabelled = molars["label"].eq("").sum()
    if unlabelled == len(molars):
        lines.append(f"No crop has a label. Fill in the label column of {manifest}, then run `fedmolar check` on it.")
    else:
        lines += [f"Crops without a label: {unlabelled}, listed in {out / 'unlabelled.csv'}."] if unlabelled else []
        lines.append(f"Wrote {manifest}. Next, run `fedmolar check` on it.")
    typer.echo("\n".join(filter(None, lines)))
