"""`crop`: from a folder of radiographs to crops, their manifest, a contact sheet and a list of what was skipped."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pandas as pd

from fedmolar.data.images.borders import without_border
from fedmolar.data.images.flaws import is_crushed
from fedmolar.data.images.picture import Picture
from fedmolar.data.images.raster import write_png
from fedmolar.data.images.reading import UnreadableImage
from fedmolar.data.manifest import ASSUMED_PATIENT
from fedmolar.data.tables.patients import with_dicom_ids
from fedmolar.dental.annotations import Finding, summarise
from fedmolar.dental.classes import task_of
from fedmolar.dental.collection import Radiograph, doubts_about_copies, find_radiographs
from fedmolar.dental.contact_sheet import ContactSheet
from fedmolar.dental.cutting import ROOTS, Crop, cut_molar, view_of
from fedmolar.dental.flaws import has_lettering, refuse_negative
from fedmolar.dental.formats import FORMATS
from fedmolar.dental.formats.boxes import boxes_table
from fedmolar.dental.label_sheet import LabelSheet, read_label_sheet
from fedmolar.dental.molars import Molars, find_molars, numbering_advice
from fedmolar.dental.shapes import ROI_COLUMNS, Box
from fedmolar.errors import InputError
from fedmolar.progress import counted, phase
from fedmolar_analysis.files import safe_name, write_csv
from fedmolar_analysis.folders import holding, refuse_taken
from fedmolar_analysis.task import Task

_OPEN_SIDES = (
    "its annotation numbers a molar for the other side, so its labels may be swapped: give the patient's own 38 and "
    "48 in both, with 38 on the picture's right"
)


@dataclass
class Cropped:
    """What `crop` did.

    Attributes:
        rows: The manifest's row for each crop, with or without a label.
        skipped: What was left out.
        doubts: What was cut, but is worth a look.
        contact_sheets: The pages that show the crops.
        boxes: Each radiograph's molars, in its pixels as they are stored.
    """

    rows: list[dict[str, str]] = field(default_factory=list)
    skipped: list[Finding] = field(default_factory=list)
    doubts: list[Finding] = field(default_factory=list)
    contact_sheets: list[Path] = field(default_factory=list)
    boxes: dict[Path, dict[int, Box]] = field(default_factory=dict)


@phase("Reading the folder")
def crop(
    folder: Path,
    out: Path,
    *,
    annotation_format: str | None = None,
    boxes: Path | None = None,
    locator: Path | None = None,
    labels: Path | None = None,
    recipe: str = "authors",
    numbering: str | None = None,
    classes: tuple[str, ...] | None = None,
    columns: Mapping[str, str] | None = None,
    device: str = "auto",
) -> Cropped:
    """Cut the lower third molars out of whole radiographs.

    Args:
        folder: Holds the radiographs and any annotation files, at any depth.
        out: A new or empty folder.
        annotation_format: That of the annotations, a key of `FORMATS`.
        boxes: In place of that, one boxes table, which may lie anywhere.
        locator: In place of either, a locator's file.
        labels: A table with a row for each molar.
        recipe: Which region is cut for the manifest's `image`. The roots are cut as well, for `image_roots`.
        numbering: How teeth are numbered, if not as is usual for the format.
        classes: The user's own labels, if not the paper's.
        columns: The title of the labels' column for each role, where that is open.
        device: Where the locator runs.

    Raises:
        InputError: If the labels are unclear, before anything is written, or if nothing could be cut.
    """
    format_name = annotation_format or "boxes"
    if bool(annotation_format or boxes) == bool(locator) or (boxes and format_name != "boxes"):
        raise InputError("Give either --format or --boxes, for annotated radiographs, or --locator, for bare ones.")
    refuse_taken(out)
    numbering = numbering or FORMATS[format_name].numbering
    radiographs, skipped = find_radiographs(folder, None if locator else format_name, boxes)
    if locator:
        from fedmolar.dental.locator.model import load_locator

        wanted, find = radiographs, load_locator(locator, device).molars
    else:
        wanted, find = [one for one in radiographs if one.has_molars(numbering)], partial(_marked, numbering)
        skipped += [
            Finding(str(one.path), "no lower third molar is marked")
            for one in radiographs
            if not one.has_molars(numbering)
        ]
    task = task_of(classes)
    sheet = read_label_sheet(labels, radiographs, numbering, task, columns) if labels else LabelSheet()
    cropped = Cropped(skipped=skipped, doubts=doubts_about_copies(folder, radiographs))
    with holding(out, "crops"):
        _write_crops(out, wanted, find, recipe, sheet, ContactSheet(out, task), cropped)
        cropped.skipped += sheet.unused({(row["radiograph"], int(row["tooth"])) for row in cropped.rows})
        if not cropped.rows:
            causes = summarise(cropped.skipped + cropped.doubts) + numbering_advice(radiographs, numbering)
            raise InputError("\n".join([f"No lower third molar could be cut from {folder}:", *causes]))
        if locator:
            found = {path.relative_to(folder).as_posix(): molars for path, molars in cropped.boxes.items()}
            write_csv(out / "boxes.csv", boxes_table(found))
        _write_tables(out, cropped, task)
    return cropped


def _marked(numbering: str, radiograph: Radiograph, picture: Picture) -> Molars:
    refuse_negative(without_border(picture.pixels), radiograph.path)
    return find_molars(radiograph, numbering, picture)


def _write_crops(
    out: Path,
    radiographs: list[Radiograph],
    find: Callable[[Radiograph, Picture], Molars],
    recipe: str,
    sheet: LabelSheet,
    contact_sheet: ContactSheet,
    cropped: Cropped,
) -> None:
    ids: dict[str, str] = {}  # DICOM's Patient ID, by `Radiograph.original`.
    for radiograph in counted("Cutting radiographs", radiographs):
        try:
            picture = radiograph.read()
            molars = find(radiograph, picture)
        except UnreadableImage as error:
            cropped.skipped.append(Finding(str(radiograph.path), "unreadable image", detail=error.reason))
            continue
        # A crop is a plain PNG, so no later check could tell that its radiograph can be read in two ways.
        molars.doubts += [Finding(str(radiograph.path), doubt) for doubt in picture.doubts]
        turn = picture.turn, *picture.pixels.shape[::-1]
        cropped.boxes[radiograph.path] = {tooth: box.as_stored(*turn) for tooth, box in molars.boxes.items()}
        ids[radiograph.original] = picture.patient_id
        for molar in _usable_crops(radiograph, picture, molars, recipe, sheet):
            row = _manifest_row(radiograph, molar, recipe, sheet) | molars.cells.get(molar.tooth, {})
            write_png(out / row["image"], molar.pixels, view_of(recipe))
            roots = cut_molar(picture.pixels, molars.boxes[molar.tooth], molar.tooth, ROOTS)
            write_png(out / row[f"image_{ROOTS}"], roots.pixels, ROOTS)
            doubtful = any(doubt.tooth in (molar.tooth, "") for doubt in molars.doubts)
            contact_sheet.add(molar, radiograph.short_name, row, doubtful)
            cropped.rows.append(row)
        cropped.skipped += molars.skipped
        cropped.doubts += molars.doubts
    named = {original: sheet.owners.get(original, {}).get("patient", "") for original in ids}
    patients = with_dicom_ids(pd.Series(named, dtype=object), pd.Series(ids, dtype=object))
    for row in cropped.rows:
        row |= {"patient": known} if (known := patients[row["patient"]]) else {ASSUMED_PATIENT: row["patient"]}
    cropped.contact_sheets = contact_sheet.finish()


def _usable_crops(
    radiograph: Radiograph, picture: Picture, molars: Molars, recipe: str, sheet: LabelSheet
) -> Iterator[Crop]:
    """The others join what `molars` has skipped, unless the sheet lists them."""
    file = str(radiograph.path)
    for tooth, box in molars.boxes.items():
        molar = cut_molar(picture.pixels, box, tooth, recipe)
        if molars.misplaced and sheet.tells_apart(radiograph.name, molars.boxes):
            molars.skipped.append(Finding(file, _OPEN_SIDES, tooth))
        elif is_crushed(molar.pixels) or has_lettering(molar.pixels):
            molars.skipped.append(Finding(file, "a letter or marker is burnt into the crop: export without", tooth))
        elif not sheet.excludes((radiograph.name, tooth)):
            yield molar


def _manifest_row(radiograph: Radiograph, molar: Crop, recipe: str, sheet: LabelSheet) -> dict[str, str]:
    file = f"{safe_name(radiograph.name)}_{molar.tooth}.png"
    height, width = molar.pixels.shape
    roi = molar.tooth_box.scaled(1 / width, 1 / height).within(1, 1)
    # The radiograph stands in for its patient until every header has been read.
    return (
        {"image": f"crops/{file}", "label": "", "patient": "", "tooth": str(molar.tooth), "radiograph": radiograph.name}
        | sheet.cells.get((radiograph.name, molar.tooth), {})
        | sheet.owners.get(radiograph.original, {})
        | {"patient": radiograph.original, "crop_recipe": recipe, f"image_{ROOTS}": f"{ROOTS}/{file}"}
        | {column: f"{edge:.4f}" for column, edge in zip(ROI_COLUMNS, roi, strict=True)}
    )


def _write_tables(out: Path, cropped: Cropped, task: Task) -> None:
    write_csv(out / "skipped.csv", pd.DataFrame(cropped.skipped + cropped.doubts, columns=list(Finding._fields)))
    molars = pd.DataFrame(cropped.rows).fillna("")
    if not task.binary or {"0", "1"} & set(task.classes):  # A manifest's digits would then be read as names.
        molars["label"] = molars["label"].map(lambda label: label and task.classes[int(label)])
    labelled = molars["label"] != ""
    if labelled.any() and not labelled.all():
        # Set apart, they leave a manifest that runs as it is.
        write_csv(out / "unlabelled.csv", molars[~labelled])
        molars = molars[labelled]
    write_csv(out / "manifest.csv", molars)
