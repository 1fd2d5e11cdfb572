"""A folder of radiographs to crops, a manifest, a contact sheet and a list of what was skipped."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from PIL import Image

from fedmolar.errors import InputError
from fedmolar.radiographs.annotations import LOWER_THIRD_MOLARS
from fedmolar.radiographs.contact_sheet import ContactSheet
from fedmolar.radiographs.cutting import Crop, cut_molars
from fedmolar.radiographs.finding import FORMATS, Finding, Radiograph, find_radiographs
from fedmolar.radiographs.label_sheet import LabelSheet, read_label_sheet
from fedmolar_analysis.classes import MOLAR_CLASSES
from fedmolar_analysis.files import atomic, claim_folder, safe_name, write_csv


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
    contact_sheet, rows, doubts = ContactSheet(out), {}, []
    for radiograph in radiographs:
        cuts = cut_molars(radiograph, numbering, recipe)
        skipped += cuts.skipped
        doubts += cuts.doubts
        for crop in cuts.crops:
            row = rows[radiograph.name, crop.tooth] = _manifest_row(radiograph, crop, sheet) | {"crop_recipe": recipe}
            with atomic(out / row["image"]) as partial:
                Image.fromarray(crop.pixels).save(partial)
            contact_sheet.add(crop, radiograph.name, _caption(row, classes or MOLAR_CLASSES))
    if not rows:
        raise InputError(_nothing_cut(folder, numbering, skipped))
    contact_sheet.finish_page()
    skipped += sheet.skipped + [
        Finding(str(labels), "the labelled tooth has no crop", tooth, f"row {row}: {name}")
        for (name, tooth), row in sheet.rows.items()
        if (name, tooth) not in rows
    ]
    molars = pd.DataFrame(rows.values()).fillna("")
    _write_tables(out, molars, skipped + doubts)
    return Cropped(molars, skipped, doubts, contact_sheet.pages, sheet.reading)


def summarise(findings: list[Finding]) -> list[str]:
    """One line a reason, with its count and first example."""
    first = {finding.reason: finding for finding in reversed(findings)}
    return [
        f"{count:>6}  {reason} ({'first: ' * (count > 1)}{_example(first[reason])})"
        for reason, count in Counter(finding.reason for finding in findings).items()
    ]


def _example(finding: Finding) -> str:
    return ", ".join(filter(None, [finding.file, f"tooth {finding.tooth}" if finding.tooth else "", finding.detail]))


def _manifest_row(radiograph: Radiograph, crop: Crop, sheet: LabelSheet) -> dict[str, str]:
    image = f"crops/{safe_name(radiograph.name)}_{crop.tooth}.png"
    owners = {"patient": radiograph.name} | sheet.owners.get(radiograph.name, {})
    row = {"image": image, "label": "", "patient": "", "tooth": str(crop.tooth), "radiograph": radiograph.name}
    return row | sheet.cells.get((radiograph.name, crop.tooth), {}) | owners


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


def _nothing_cut(folder: Path, numbering: str, skipped: list[Finding]) -> str:
    teeth = " and ".join(map(str, LOWER_THIRD_MOLARS[numbering]))
    other = next(name for name in LOWER_THIRD_MOLARS if name != numbering)
    advice = f"Teeth {teeth} were looked for. If the files number teeth the other way, add --numbering {other}."
    return "\n".join([f"No lower third molar could be cut from {folder}:", *summarise(skipped), advice])
