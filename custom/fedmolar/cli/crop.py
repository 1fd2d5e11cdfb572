"""`fedmolar crop`."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.options import Columns, Device, with_columns
from fedmolar.dental.formats import FORMATS

Format = StrEnum("Format", list(FORMATS))
Recipe = StrEnum("Recipe", ["authors", "paper"])
Numbering = StrEnum("Numbering", ["fdi", "universal"])
AnnotationFormat = Annotated[
    Format | None, typer.Option("--format", case_sensitive=False, help="The annotations' format.")
]
Boxes = Annotated[Path | None, typer.Option(metavar="FILE", help="In place of --format: read only this boxes table.")]
OtherNumbering = Annotated[
    Numbering | None, typer.Option(case_sensitive=False, help="Tooth numbering, if not the format's usual one.")
]


def crop(
    folder: Annotated[Path, typer.Argument(help="Holds the radiographs and any annotation files, at any depth.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    annotation_format: AnnotationFormat = None,
    boxes: Boxes = None,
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
    columns: Columns = None,
    device: Device = "auto",
) -> None:
    """Cut the lower third molars from whole radiographs, and write their manifest."""
    from fedmolar.api.crop import crop
    from fedmolar.dental.findings import summarise
    from fedmolar.settings.loading import load_settings

    cropped = crop(
        folder,
        out,
        annotation_format=annotation_format,
        boxes=boxes,
        locator=locator,
        labels=labels,
        recipe=str(recipe),
        numbering=numbering,
        classes=classes,
        columns=load_settings("paper", with_columns(None, columns)).data.columns,
        device=device,
    )
    rows, manifest = cropped.rows, out / "manifest.csv"
    sources, patients = (len({row[column] for row in rows}) for column in ("radiograph", "patient"))
    lines = [f"Molars cut: {len(rows)}, from radiographs: {sources}, of patients: {patients}."]
    if unnamed := {row["radiograph"] for row in rows if row["patient"] == row["radiograph"]}:
        lines.append(f"Radiographs that count as a patient each: {len(unnamed)}. If anybody has two, set `patient`.")
    for title, findings in (("Skipped", cropped.skipped), ("Worth a look", cropped.doubts)):
        lines += [f"{title} (all are in {out / 'skipped.csv'}):", *summarise(findings)] if findings else []
    first, *others = cropped.contact_sheets
    lines.append(f"Check the crops in {first}{f' to {others[-1].name}' if others else ''}.")
    if locator:
        lines.append(f"The boxes are in {out / 'boxes.csv'}.")
    unlabelled = sum(not row["label"] for row in rows)
    if unlabelled == len(rows):
        lines.append(f"No crop has a label. Fill in the label column of {manifest}, then run `fedmolar check` on it.")
        command = shlex.join(["fedmolar", "label", str(out), "--radiographs", str(folder)])
        lines.append(f"Or have dentists label them: {command} --raters A,B --out DIR")
    else:
        lines += [f"Crops without a label: {unlabelled}, listed in {out / 'unlabelled.csv'}."] if unlabelled else []
        lines.append(f"Wrote {manifest}. Next, run `fedmolar check` on it.")
    typer.echo("\n".join(lines))
