"""The commands that prepare data: from radiographs to a checked manifest."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fedmolar.cli.options import Columns, Config, Device, Force, Manifests, Overrides, titles_of, with_columns
from fedmolar.errors import InputError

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
Classes = Annotated[
    tuple[str, str] | None,
    typer.Option(metavar="A B [C...]", help="Your own labels, if not the paper's; of two, the negative first."),
]
MoreClasses = Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")]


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
    from fedmolar.api.crop import crop
    from fedmolar.data.manifest import ASSUMED_PATIENT
    from fedmolar.dental.annotations import summarise

    cropped = crop(
        folder,
        out,
        annotation_format=annotation_format,
        boxes=boxes,
        locator=locator,
        labels=labels,
        recipe=str(recipe),
        numbering=numbering,
        classes=_all_classes(classes, more_classes) or None,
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
    from fedmolar.api.locator import train_locator

    train_locator(
        folders,
        out,
        annotation_format=annotation_format,
        boxes=boxes,
        numbering=numbering,
        encoder=encoder,
        device=device,
        seed=seed,
        force=force,
    )
    typer.echo(f"Wrote {out}.")


def label(
    source: Annotated[
        Path, typer.Argument(help="A manifest of crops, or what `crop` or `review` wrote. With --boxes, radiographs.")
    ],
    raters: Annotated[str, typer.Option(metavar="A,B,...", help="Who labels. Each gets a pack.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    radiographs: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="The radiographs that were cut, to show where each crop lies.")
    ] = None,
    classes: Classes = None,
    more_classes: MoreClasses = None,
    ordered: Annotated[bool, typer.Option("--ordered", help="The --classes are grades, the mildest first.")] = False,
    boxes: Annotated[
        bool, typer.Option("--boxes", help="Draw boxes around the lower third molars on whole radiographs.")
    ] = False,
    correct: Annotated[
        Path | None, typer.Option(metavar="FILE", help="As --boxes, starting from those in this boxes.csv.")
    ] = None,
    calibration: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="How many all raters share. Unset: 50 crops, 10 radiographs.")
    ] = None,
    repeats: Annotated[
        int | None,
        typer.Option(min=0, max=50, metavar="PERCENT", help="How many a rater sees twice. Unset: 10, or 0 for boxes."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Decides who gets which, and in what order.")] = 0,
    keep_burned_in: Annotated[
        bool, typer.Option("--keep-burned-in", help="Also pack DICOM files marked as showing identifying text.")
    ] = False,
    columns: Columns = None,
) -> None:
    """Write a pack for each dentist: a page that opens in a browser, to label crops or draw boxes."""
    from fedmolar.api import label as api

    boxes = boxes or correct is not None
    usual_calibration, usual_repeats = (10, 0) if boxes else (50, 10)
    dealing = api.Dealing(
        [name.strip() for name in raters.split(",")],
        usual_calibration if calibration is None else calibration,
        usual_repeats if repeats is None else repeats,
        seed,
    )
    api.label(
        source,
        out,
        dealing,
        radiographs=radiographs,
        classes=_all_classes(classes, more_classes),
        ordered=ordered,
        columns=titles_of(columns),
        boxes=boxes,
        to_correct=correct,
        keep_burned_in=keep_burned_in,
    )


def _all_classes(first: tuple[str, str] | None, more: list[str] | None) -> tuple[str, ...]:
    """An option takes a fixed number of values, so the third class and those after it arrive as arguments."""
    if more and not first:
        raise InputError(f"Name one manifest or folder. {more[0]} is a second.")
    return *(first or ()), *(more or ())


def review(
    run: Annotated[Path, typer.Argument(help="A finished run, or a hospital's own folder of a study.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder, for doubtful.csv.")],
    top: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="How many to read again, among as many others. Unset: a tenth."),
    ] = None,
) -> None:
    """Rank a run's cases by how firmly their held-out score contradicts their label, for `label` to pack."""
    from fedmolar.api import review as api

    api.review(run, out, top)


def merge_labels(
    labelling: Annotated[Path, typer.Argument(help="The folder that `fedmolar label` wrote.")],
    answers: Annotated[list[Path], typer.Argument(help="The files that came back, or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    majority: Annotated[
        bool, typer.Option("--majority", help="Where raters disagree, take what more than half of them say.")
    ] = False,
    settler: Annotated[str | None, typer.Option(metavar="NAME", help="Who has the newest settling pack.")] = None,
) -> None:
    """Merge the dentists' answers into a manifest or a boxes table, with a report of their agreement."""
    from fedmolar.api import label as api

    api.merge_labels(labelling, answers, out, majority, settler)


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

    found = check_study(manifests, load_settings(config, with_columns(overrides, columns)))
    manifest, counts = found.manifest, found.counts
    rows = [["site", *counts.columns], *counts.itertuples(), ("total", *counts.sum())]
    table = "" if counts.empty else _aligned([list(map(str, row)) for row in rows])
    warnings = "\n".join(f"Warning: {warning}" for warning in manifest.warnings)
    typer.echo("\n\n".join(filter(None, ["\n".join(manifest.notes), table, found.power, warnings])))
    for error in manifest.errors:
        typer.echo(f"Error: {error}", err=True)
    verdict = "Mend the errors before a run." if manifest.errors else "The data can be run."
    typer.echo(f"{count(len(manifest.errors), 'error')}, {count(len(manifest.warnings), 'warning')}. {verdict}")
    if manifest.errors:
        raise typer.Exit(2)


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([site.ljust(widths[0]), *map(str.rjust, numbers, widths[1:])]) for site, *numbers in rows
    )
