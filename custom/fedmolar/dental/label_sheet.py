"""A spreadsheet of labels, joined to molars by radiograph and tooth."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from fedmolar.data.tables.cells import identifier, is_missing
from fedmolar.data.tables.labels import UNKNOWN, read_labels
from fedmolar.data.tables.patients import named_patients
from fedmolar.data.tables.sheets import MAX_MANIFEST_ROWS
from fedmolar.data.tables.table import InputTable, read_table
from fedmolar.dental.annotations import Finding, lower_third_molar
from fedmolar.dental.collection import NameIndex, Radiograph
from fedmolar.dental.shapes import ROI_COLUMNS
from fedmolar.errors import InputError
from fedmolar.progress import say
from fedmolar_analysis.task import Task

_WRITTEN_BY_CROP = ("radiograph", "image", "image_roots", "tooth", "label", "crop_recipe", *ROI_COLUMNS)
_UNREADABLE = re.compile(
    r"(un|not|non)[\s_-]*(readable|gradable|gradeable|assessable|interpretable|evaluable|diagnostic)|excluded?",
    re.IGNORECASE,
)
_EXCLUDED = "unreadable"

Molar = tuple[str, int]  # A radiograph's name, and 38 or 48.


@dataclass
class LabelSheet:
    """What a sheet of labels says.

    Attributes:
        file: Its path.
        cells: Each molar's cells of the manifest.
        rows: Each molar's row in the sheet.
        owners: The patient and the site, by `Radiograph.original`.
        skipped: Rows that name no molar of the folder.
    """

    file: str = ""
    cells: dict[Molar, dict[str, str]] = field(default_factory=dict)
    rows: dict[Molar, int] = field(default_factory=dict)
    owners: dict[str, dict[str, str]] = field(default_factory=dict)
    skipped: list[Finding] = field(default_factory=list)

    def excludes(self, molar: Molar) -> bool:
        """Return whether `molar` is labelled unreadable."""
        return self.cells.get(molar, {}).get("label") == _EXCLUDED

    def tells_apart(self, radiograph: str, teeth: Iterable[int]) -> bool:
        """Return whether it matters for the labels of a `radiograph` with these `teeth` which is 38 and which 48."""
        molars = [(radiograph, tooth) for tooth in (38, 48) if tooth in teeth or (radiograph, tooth) in self.cells]
        return len({self.cells.get(molar, {}).get("label") for molar in molars}) > 1

    def unused(self, cut: set[Molar]) -> list[Finding]:
        """Return a finding for each row whose molar is not among those that were `cut`."""
        reasons = {True: "excluded: the tooth is labelled unreadable", False: "the labelled tooth has no crop"}
        return self.skipped + [
            Finding(self.file, reasons[self.excludes((name, tooth))], tooth, f"row {row}: {name}")
            for (name, tooth), row in self.rows.items()
            if (name, tooth) not in cut
        ]


def read_label_sheet(
    path: Path, radiographs: list[Radiograph], numbering: str, task: Task, columns: Mapping[str, str] | None = None
) -> LabelSheet:
    """Read a sheet with one row a molar, and say how it was read.

    Args:
        path: The sheet.
        radiographs: Those that its rows may name.
        numbering: That of its teeth, unless it has a 38 or a 48.
        task: What its labels are classes of.
        columns: The title of the column for each role, where that is open.

    Raises:
        InputError: For unknown or conflicting labels, and names that fit several radiographs.
    """
    table = read_table(path, ("tooth", "label"), MAX_MANIFEST_ROWS, ("radiograph", "image", "patient", "site"), columns)
    if not (column := next(filter(table.find, ("radiograph", "image")), None)):
        raise InputError(
            f"{path} has no column named radiograph, but {', '.join(table.titles.values())}. "
            "Add --column radiograph=TITLE."
        )
    table.find("site")
    patients = named_patients(table)
    # The manifest always has a `patient` column, so `check` could not tell that another was meant.
    replace(table, cells=table.cells.drop(columns=column)).refuse_open("patient")
    cells = _manifest_cells(table, task)
    for text in (*table.notes, *table.warnings):
        say(str(text))
    sheet, index, teeth = LabelSheet(str(path)), NameIndex(radiographs), table.cells["tooth"].map(identifier)
    # 38 and 48 exist only in FDI, so a sheet that has them is FDI whatever the annotations use.
    numbering = "fdi" if any(lower_third_molar(text, "fdi") for text in teeth) else numbering
    for row, values in cells.assign(patient=patients).to_dict("index").items():
        typed, tooth = table.cells.at[row, column], lower_third_molar(teeth[row], numbering)
        found = index.look_up(typed) or index.look_up(re.sub(rf"_{tooth}(\.\w+)?$", "", typed))
        if not tooth:
            sheet.skipped.append(
                Finding(str(path), "the label is not for tooth 38 or 48", detail=f"row {row}: tooth {teeth[row]!r}")
            )
        elif not found:
            sheet.skipped.append(
                Finding(str(path), "the label's radiograph was not found", tooth, f"row {row}: {typed}")
            )
        elif len({radiograph.original for radiograph in found}) > 1:
            names = " or ".join(radiograph.name for radiograph in found)
            table.errors.append(f"{table.where([row])}: {typed} could be {names}. Write one of those.")
        else:
            table.errors += [problem for copy in found for problem in _add(sheet, copy, tooth, values, row, table)][:1]
    if table.errors:
        raise InputError("\n".join(table.errors))
    return sheet


def _manifest_cells(table: InputTable, task: Task) -> pd.DataFrame:
    """Each row's cells of the manifest. What is wrong with the labels joins the table's errors."""
    typed = table.cells["label"]
    own_class = typed.str.casefold().isin([name.casefold() for name in task.classes])
    unreadable = typed.map(_UNREADABLE.fullmatch).notna() & ~own_class
    given = table.cells.assign(label=typed.where(own_class | ~typed.map(is_missing), ""))
    # The copy shares the table's lists of notes and errors, so what `read_labels` adds to them reaches `table`.
    labels = read_labels(replace(table, cells=given[~unreadable]), task)
    if table.errors:
        table.errors.append("`crop` takes your own classes as --classes A B, and leaves out a molar marked unreadable.")
    cells = table.cells.drop(columns=list(_WRITTEN_BY_CROP), errors="ignore")
    if labels["subclass"].ne("").any():
        cells["subclass"] = labels["subclass"].reindex(cells.index, fill_value="")
    known = labels["label"].astype(str).where(labels["label"] != UNKNOWN, "")
    return cells.assign(label=known.reindex(cells.index, fill_value=_EXCLUDED))


def _add(
    sheet: LabelSheet, radiograph: Radiograph, tooth: int, values: dict[str, str], row: int, table: InputTable
) -> list[str]:
    molar, name = (radiograph.name, tooth), radiograph.original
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
