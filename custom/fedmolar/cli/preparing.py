"""The commands that prepare data: from radiographs to a checked manifest."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.options import (
    Classes,
    Columns,
    Config,
    Device,
    Force,
    Manifests,
    MoreClasses,
    Overrides,
    all_classes,
    titles_of,
    with_columns,
)
from fedmolar.errors import InputError
from fedmolar.progress import phase, say

Format = StrEnum("Format", "labelme coco yolo voc cvat via labelstudio supervisely dentex tufts boxes")
Recipe = StrEnum("Recipe", ["authors", "paper", "roots"])
Numbering = StrEnum("Numbering", ["fdi", "universal"])
AnnotationFormat = Annotated[
    Format | None, typer.Option("--format", case_sensitive=False, help="The annotations' format.")
]
Boxes = Annotated[Path | None, typer.Option(metavar="FILE", help="In place of --format: read only this boxes table.")]
OtherNumbering = Annotated[
    Numbering | None, typer.Option(case_sensitive=False, help="Tooth numbering, if not the format's usual one.")
]
EncoderName = StrEnum("EncoderName", ["dinov2", "untrained"])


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
        Recipe,
        typer.Option(
            help="authors: extended towards the canal, with 48 mirrored. paper: centred on the tooth. "
            "roots: a square on the root tips, which is also cut beside each of the others."
        ),
    ] = Recipe.authors,
    numbering: OtherNumbering = None,
    classes: Classes = None,
    more_classes: MoreClasses = None,
    columns: Columns = None,
    device: Device = "auto",
) -> None:
    """Cut the lower third molars from whole radiographs, and write their manifest."""
    from fedmolar.data.manifest import ASSUMED_PATIENT
    from fedmolar.dental.annotations import summarise
    from fedmolar.dental.cropping import crop

    cropped = crop(
        folder,
        out,
        annotation_format=annotation_format,
        boxes=boxes,
        locator=locator,
        labels=labels,
        recipe=str(recipe),
        numbering=numbering,
        classes=all_classes(classes, more_classes) or None,
        columns=titles_of(columns),
        device=device,
    )
    rows, manifest = cropped.rows, out / "manifest.csv"
    sources, patients = (len({row[column] for row in rows}) for column in ("radiograph", "patient"))
    lines = [f"Molars cut: {len(rows)}, from radiographs: {sources}, of patients: {patients}."]
    if unnamed := {row["patient"] for row in rows if ASSUMED_PATIENT in row}:
        lines.append(
            f"Radiographs with no known patient: {len(unnamed)}. Before a study, correct `patient` in the manifest "
            "or, if nobody has two radiographs, add --set data.one_image_per_patient=true."
        )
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


@phase("Learning")
def locator(
    folders: Annotated[
        list[Path], typer.Argument(metavar="FOLDER...", help="Each holds radiographs and their annotations.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The locator to write, as a safetensors file.")],
    annotation_format: AnnotationFormat = None,
    boxes: Boxes = None,
    numbering: OtherNumbering = None,
    encoder: Annotated[
        EncoderName,
        typer.Option(help="dinov2 is downloaded once. untrained needs no download, and suits only phantoms."),
    ] = EncoderName.dinov2,
    device: Device = "auto",
    seed: Annotated[int, typer.Option(help="Of every random draw.")] = 0,
    force: Force = False,
) -> None:
    """Learn to find the lower third molars, for `crop --locator` and `predict --locator`."""
    from fedmolar.dental.annotations import summarise
    from fedmolar.dental.locator.examples import count_molars, read_examples
    from fedmolar.dental.locator.fitting import TrainingSet
    from fedmolar.dental.locator.model import save_locator
    from fedmolar.dental.locator.network import locator_hardware, new_encoder
    from fedmolar.training.hardware import configure_process
    from fedmolar_analysis.folders import refuse_taken_file

    if (annotation_format not in (None, "boxes") or len(folders) > 1) if boxes else not annotation_format:
        raise InputError("Give either --format, or --boxes with one folder.")
    refuse_taken_file(out, None, force)
    hardware = locator_hardware(device)
    examples, skipped = read_examples(folders, annotation_format or "boxes", numbering, boxes)
    if skipped:
        say("\n".join(["Skipped:", *summarise(skipped)]))
    say(f"Learning from {count_molars(examples)} molars in {len(examples)} radiographs, on {hardware.name}.")
    configure_process(hardware.device, threads=None)
    training_set = TrainingSet(examples, new_encoder(encoder, hardware, seed), seed)
    trial = training_set.trial()
    say(
        f"In a trial with a fifth of the radiographs held out, it found {trial.hits} of their {trial.marked} molars, "
        f"and drew {trial.found - trial.hits} wrong boxes. Now learning from all."
    )
    learned = training_set.locator()
    refuse_taken_file(out, None, force)  # Another command may have written it in these minutes.
    save_locator(out, learned)
    say(f"Wrote {out}.")


def phantoms(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    radiographs: Annotated[
        bool, typer.Option("--radiographs", help="Draw whole radiographs, with LabelMe files and a sheet of labels.")
    ] = False,
    overrides: Overrides = None,
) -> None:
    """Draw synthetic data to try the other commands on. phantoms.sites, .scale and .seed shape it."""
    from fedmolar.dental.phantoms import write_cohort, write_radiographs
    from fedmolar.settings.loading import load_settings
    from fedmolar_analysis.folders import holding

    settings = load_settings("demo", overrides).phantoms
    with holding(out, "phantoms"):
        if radiographs:
            table = write_radiographs(out, settings)
            typer.echo(f"Wrote phantom radiographs and LabelMe files in {out}, and their labels in {table}.")
        else:
            typer.echo(f"Wrote phantom crops in {out}, and their manifest in {write_cohort(out, settings)}.")


def check(manifests: Manifests, config: Config = "paper", overrides: Overrides = None, columns: Columns = None) -> None:
    """Count a manifest's cases by site and class, and list every problem. Exits 2 if any would stop a run."""
    from fedmolar.api.check import check_study
    from fedmolar.settings.loading import load_settings
    from fedmolar_analysis.render.wording import count

    manifest = check_study(manifests, load_settings(config, with_columns(overrides, columns)))
    for error in manifest.errors:
        typer.echo(f"Error: {error}", err=True)
    verdict = "Mend the errors before a run." if manifest.errors else "The data can be run."
    typer.echo(f"{count(len(manifest.errors), 'error')}, {count(len(manifest.warnings), 'warning')}. {verdict}")
    if manifest.errors:
        raise typer.Exit(2)
