"""A folder of radiographs to crops, a manifest, a contact sheet and a list of what was skipped."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from PIL import Image

from fedmolar.data.images.reading import UnreadableImage
from fedmolar.errors import InputError
from fedmolar.radiographs.annotations import LOWER_THIRD_MOLARS
from fedmolar.radiographs.collection import Radiograph, find_radiographs
from fedmolar.radiographs.contact_sheet import ContactSheet
from fedmolar.radiographs.copies import doubts_about_copies
from fedmolar.radiographs.cutting import Crop, cut_molar
from fedmolar.radiographs.findings import Finding, summarise
from fedmolar.radiographs.formats.reading import FORMATS
from fedmolar.radiographs.label_sheet import LabelSheet, Molar, read_label_sheet
from fedmolar.radiographs.molars import Molars, find_molars, has_molars, labels_of
from fedmolar_analysis.classes import MOLAR_CLASSES
from fedmolar_analysis.files import atomic, claim_folder, safe_name, write_csv

_LISTED_LABELS = 12


@dataclass(frozen=True)
class Cropped:
    molars: pd.DataFrame  # One manifest row a crop, with or without a label.
    skipped: list[Finding]
    doubts: list[Finding]
    contact_sheets: list[Path]
    reading: str


def crop_folder(
    folder: Path,
    out: Path,
    format_name: str,
    labels: Path | None = None,
    recipe: str = "authors",
    numbering: str | None = None,
    classes: tuple[str, str] | None = None,
) -> Cropped:
    numbering = numbering or FORMATS[format_name].NUMBERING
    radiographs, skipped = find_radiographs(folder, format_name)
    sheet = read_label_sheet(labels, radiographs, numbering, classes) if labels else LabelSheet()
    claim_folder(out)
    contact_sheet, rows, doubts = ContactSheet(out), {}, doubts_about_copies(folder, radiographs)
    for radiograph in radiographs:
        crops, molars = _cut(radiograph, numbering, recipe)
        skipped += molars.skipped
        doubts += molars.doubts
        for crop in crops:
            if sheet.excludes(molar := (radiograph.name, crop.tooth)):
                continue
            row = rows[molar] = _manifest_row(radiograph, crop, sheet) | {"crop_recipe": recipe}
            with atomic(out / row["image"]) as partial:
                Image.fromarray(crop.pixels).save(partial)
            contact_sheet.add(crop, _short_name(radiograph), _caption(row, classes or MOLAR_CLASSES))
    unused_labels = _unused_labels(sheet, str(labels), set(rows))
    if not rows:
        raise InputError(_nothing_cut(folder, radiographs, numbering, skipped + unused_labels))
    contact_sheet.finish_page()
    skipped += unused_labels
    manifest = pd.DataFrame(rows.values()).fillna("")
    _write_tables(out, manifest, skipped + doubts)
    return Cropped(manifest, skipped, doubts, contact_sheet.pages, sheet.reading)


def _cut(radiograph: Radiograph, numbering: str, recipe: str) -> tuple[list[Crop], Molars]:
    file = str(radiograph.path)
    if not has_molars(radiograph, numbering):
        return [], Molars(skipped=[Finding(file, "no lower third molar is marked")])
    try:
        image = radiograph.read()
    except UnreadableImage as error:
        return [], Molars(skipped=[Finding(file, "unreadable image", detail=error.reason)])
    height, width = image.shape
    molars = find_molars(radiograph, numbering, width, height)
    return [cut_molar(image, box, tooth, recipe) for tooth, box in molars.boxes.items()], molars


def _unused_labels(sheet: LabelSheet, file: str, cut: set[Molar]) -> list[Finding]:
    findings = list(sheet.skipped)
    for (name, tooth), row in sheet.rows.items():
        if sheet.excludes((name, tooth)):
            findings.append(Finding(file, "excluded: the tooth is labelled unreadable", tooth, f"row {row}: {name}"))
        elif (name, tooth) not in cut:
            findings.append(Finding(file, "the labelled tooth has no crop", tooth, f"row {row}: {name}"))
    return findings


def _manifest_row(radiograph: Radiograph, crop: Crop, sheet: LabelSheet) -> dict[str, str]:
    image = f"crops/{safe_name(radiograph.name)}_{crop.tooth}.png"
    owners = {"patient": radiograph.original} | sheet.owners.get(radiograph.original, {})
    row = {"image": image, "label": "", "patient": "", "tooth": str(crop.tooth), "radiograph": radiograph.name}
    return row | sheet.cells.get((radiograph.name, crop.tooth), {}) | owners


def _short_name(radiograph: Radiograph) -> str:
    """A copy's own name ends in a hash, which would fill the caption."""
    if radiograph.original == radiograph.name:
        return radiograph.name
    return f"{radiograph.original} ({radiograph.stem.rpartition('.')[2][:6]})"


def _caption(row: dict[str, str], classes: tuple[str, str]) -> str:
    if not row["label"]:
        return "no label"
    return classes[int(row["label"])] + (f" ({row['subclass']})" if row.get("subclass") else "")


def _write_tables(out: Path, molars: pd.DataFrame, findings: list[Finding]) -> None:
    write_csv(out / "skipped.csv", pd.DataFrame(findings, columns=list(Finding._fields)))
    labelled = molars["label"] != ""
    if labelled.any() and not labelled.all():
        # Set apart, they leave a manifest that runs as it is.
        write_csv(out / "unlabelled.csv", molars[~labelled])
        molars = molars[labelled]
    write_csv(out / "manifest.csv", molars)


def _nothing_cut(folder: Path, radiographs: list[Radiograph], numbering: str, skipped: list[Finding]) -> str:
    lines = [f"No lower third molar could be cut from {folder}:", *summarise(skipped)]
    seen = sorted({label for radiograph in radiographs for label in labels_of(radiograph)})
    if seen and not any(has_molars(radiograph, numbering) for radiograph in radiographs):
        teeth = " and ".join(map(str, LOWER_THIRD_MOLARS[numbering]))
        other = next(name for name in LOWER_THIRD_MOLARS if name != numbering)
        listed = ", ".join(map(repr, seen[:_LISTED_LABELS])) + (", ..." if len(seen) > _LISTED_LABELS else "")
        lines.append(f"Teeth {teeth} were looked for, and the shapes are labelled {listed}.")
        lines.append(f"If the files number teeth the other way, add --numbering {other}.")
    return "\n".join(lines)
