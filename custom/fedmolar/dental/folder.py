"""A folder of radiographs to crops, a manifest, a contact sheet and a list of what was skipped."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import pandas as pd
from PIL import Image

from fedmolar.data.images.reading import UnreadableImage
from fedmolar.dental.collection import Radiograph, find_radiographs
from fedmolar.dental.contact_sheet import ContactSheet
from fedmolar.dental.copies import doubts_about_copies
from fedmolar.dental.cutting import Crop, cut_molar
from fedmolar.dental.findings import Finding, summarise
from fedmolar.dental.formats.reading import FORMATS
from fedmolar.dental.label_sheet import LabelSheet, Molar, read_label_sheet
from fedmolar.dental.molars import Molars, find_molars, has_molars, numbering_advice
from fedmolar.errors import InputError
from fedmolar.phases import counted
from fedmolar_analysis.classes import MOLAR_CLASSES
from fedmolar_analysis.files import atomic, claim_folder, safe_name, write_csv


@dataclass(frozen=True)
class Cropped:
    molars: pd.DataFrame  # One manifest row a crop, with or without a label.
    skipped: list[Finding]
    doubts: list[Finding]
    contact_sheets: list[Path]
    reading: str


class MolarSource(Protocol):
    """A folder's radiographs, and something that knows where their molars are: annotations, or a locator."""

    radiographs: list[Radiograph]
    skipped: list[Finding]
    numbering: str

    def cut(self, radiograph: Radiograph, recipe: str) -> tuple[list[Crop], Molars]: ...

    def finish(self, out: Path) -> None:
        """Write whatever else belongs beside the crops."""


class AnnotatedFolder:
    def __init__(self, folder: Path, format_name: str, numbering: str | None = None) -> None:
        self.numbering = numbering or FORMATS[format_name].NUMBERING
        self.radiographs, self.skipped = find_radiographs(folder, format_name)

    def cut(self, radiograph: Radiograph, recipe: str) -> tuple[list[Crop], Molars]:
        if not has_molars(radiograph, self.numbering):
            return [], Molars(skipped=[Finding(str(radiograph.path), "no lower third molar is marked")])
        picture = radiograph.read()
        height, width = picture.pixels.shape
        molars = find_molars(radiograph, self.numbering, width, height)
        molars.doubts += radiograph.doubts_about(picture)
        return [cut_molar(picture.pixels, box, tooth, recipe) for tooth, box in molars.boxes.items()], molars

    def finish(self, out: Path) -> None:
        """The annotations stay where they are."""


def crop_folder(
    folder: Path,
    out: Path,
    source: MolarSource,
    labels: Path | None = None,
    recipe: str = "authors",
    classes: tuple[str, str] | None = None,
) -> Cropped:
    radiographs, skipped = source.radiographs, list(source.skipped)
    sheet = read_label_sheet(labels, radiographs, source.numbering, classes) if labels else LabelSheet()
    claim_folder(out)
    contact_sheet, rows, doubts = ContactSheet(out), {}, doubts_about_copies(folder, radiographs)
    for radiograph in counted("Cutting radiographs", radiographs):
        crops, molars = _cut(source, radiograph, recipe)
        skipped += molars.skipped
        doubts += molars.doubts
        for crop in crops:
            if sheet.excludes(molar := (radiograph.name, crop.tooth)):
                continue
            row = rows[molar] = _manifest_row(radiograph, crop, sheet) | {"crop_recipe": recipe}
            row |= molars.cells.get(crop.tooth, {})
            with atomic(out / row["image"]) as partial:
                Image.fromarray(crop.pixels).save(partial)
            doubtful = any(doubt.tooth in (crop.tooth, "") for doubt in molars.doubts)
            contact_sheet.add(crop, _short_name(radiograph), _caption(row, classes or MOLAR_CLASSES), doubtful)
    unused_labels = _unused_labels(sheet, str(labels), set(rows))
    if not rows:
        lines = [f"No lower third molar could be cut from {folder}:", *summarise(skipped + unused_labels + doubts)]
        raise InputError("\n".join(lines + numbering_advice(radiographs, source.numbering)))
    contact_sheet.finish_page()
    source.finish(out)
    skipped += unused_labels
    manifest = pd.DataFrame(rows.values()).fillna("")
    _write_tables(out, manifest, skipped + doubts)
    return Cropped(manifest, skipped, doubts, contact_sheet.pages, sheet.reading)


def _cut(source: MolarSource, radiograph: Radiograph, recipe: str) -> tuple[list[Crop], Molars]:
    try:
        return source.cut(radiograph, recipe)
    except UnreadableImage as error:
        return [], Molars(skipped=[Finding(str(radiograph.path), "unreadable image", detail=error.reason)])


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
