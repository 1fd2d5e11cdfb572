"""A spreadsheet of labels, joined to molars by radiograph and tooth."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from fedmolar.data.limits import MAX_MANIFEST_ROWS
from fedmolar.data.tables.labels import UNKNOWN, read_labels
from fedmolar.data.tables.reading import Table, identifier, read_table
from fedmolar.errors import InputError
from fedmolar.radiographs.annotations import lower_third_molar
from fedmolar.radiographs.finding import Finding, Radiograph, name_parts

_RADIOGRAPH_COLUMNS = ("radiograph", "image", "file", "filename", "file name", "file_name")
_WRITTEN_BY_CROP = ("radiograph", "image", "tooth", "label", "crop_recipe")

Molar = tuple[str, int]  # A radiograph's name, and 38 or 48.


@dataclass
class LabelSheet:
    cells: dict[Molar, dict[str, str]] = field(default_factory=dict)  # The molar's cells of the manifest.
    rows: dict[Molar, int] = field(default_factory=dict)
    owners: dict[str, dict[str, str]] = field(default_factory=dict)  # Each radiograph's patient and site.
    skipped: list[Finding] = field(default_factory=list)
    reading: str = ""


def read_label_sheet(
    path: Path, radiographs: list[Radiograph], numbering: str, classes: tuple[str, str] | None
) -> LabelSheet:
    table = read_table(path, ("tooth", "label"), MAX_MANIFEST_ROWS)
    column = next((name for name in _RADIOGRAPH_COLUMNS if name in table.cells), None)
    if column is None:
        raise InputError(f"{path} has no column named radiograph. The columns are: {', '.join(table.titles.values())}.")
    labels = read_labels(table, classes)
    cells = table.cells.drop(columns=[column, *_WRITTEN_BY_CROP], errors="ignore")
    cells["label"] = labels.values.astype(str).where(labels.values != UNKNOWN, "")
    if labels.subclasses.ne("").any():
        cells["subclass"] = labels.subclasses
    sheet, problems, index = LabelSheet(reading=labels.reading), list(labels.problems), _by_stem(radiographs)
    for (row, values), tooth in zip(cells.to_dict("index").items(), _teeth(table, numbering), strict=True):
        typed = table.cells.at[row, column]
        found = _lookup(typed, index) or _lookup(re.sub(rf"_{tooth}(\.\w+)?$", "", typed), index)
        if not tooth:
            detail = f"row {row}: tooth {table.cells.at[row, 'tooth']!r}"
            sheet.skipped.append(Finding(str(path), "the label is not for tooth 38 or 48", detail=detail))
        elif not found:
            sheet.skipped.append(
                Finding(str(path), "the label's radiograph was not found", tooth, f"row {row}: {typed}")
            )
        elif len(found) > 1:
            problems.append(f"{table.where([row])}: {typed} could be {' or '.join(found)}. Write one of those.")
        else:
            problems += _add(sheet, (found[0], tooth), values, row, table)
    if problems:
        raise InputError("\n".join(problems))
    return sheet


def _teeth(table: Table, numbering: str) -> list[int | None]:
    """38 and 48 exist only in FDI, so a sheet that has them is FDI whatever the annotations use."""
    typed = table.cells["tooth"].map(identifier)
    in_fdi = [lower_third_molar(text, "fdi") for text in typed]
    return in_fdi if any(in_fdi) else [lower_third_molar(text, numbering) for text in typed]


def _by_stem(radiographs: list[Radiograph]) -> dict[str, list[Radiograph]]:
    index = defaultdict(list)
    for radiograph in radiographs:
        index[name_parts(radiograph.path.name)[-1].lstrip("0")].append(radiograph)
    return index


def _lookup(typed: str, index: dict[str, list[Radiograph]]) -> list[str]:
    """The radiographs that a cell may mean. Spreadsheets drop zeros, so 7 finds 007.png if there is no 7.png."""
    *folders, stem = name_parts(typed)
    found = index.get(stem.lstrip("0"), []) if stem else []
    found = [one for one in found if name_parts(one.path.name)[-1] == stem] or found
    found = [one for one in found if set(folders) <= set(name_parts(str(one.path))[:-1])] or found
    return [one.name for one in [one for one in found if one.name == typed] or found]


def _add(sheet: LabelSheet, molar: Molar, values: dict[str, str], row: int, table: Table) -> list[str]:
    name, tooth = molar
    if sheet.cells.setdefault(molar, values) != values:
        return [
            f"{table.where([sheet.rows[molar], row])}: tooth {tooth} of {name} is given twice, differently. Keep one."
        ]
    sheet.rows.setdefault(molar, row)
    owners = sheet.owners.setdefault(name, {})
    for column in ("patient", "site"):
        if (owner := identifier(values.get(column, ""))) and owners.setdefault(column, owner) != owner:
            return [f"{table.where([row])}: radiograph {name} belongs to both {owners[column]} and {owner}."]
    return []
