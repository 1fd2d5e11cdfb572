"""A table named `boxes.csv` or `boxes.xlsx`: one row a tooth, in pixels, with FDI numbers."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from fedmolar.data.tables.cells import identifier
from fedmolar.data.tables.sheets import MAX_MANIFEST_ROWS
from fedmolar.data.tables.table import InputTable, read_table
from fedmolar.dental.annotations import Annotation, Finding, Shape, lower_third_molar, tooth_number
from fedmolar.dental.shapes import Box
from fedmolar.errors import InputError

EDGES = ("x0", "y0", "x1", "y1")
COLUMNS = ("image", "tooth", *EDGES)


def read_files(files: list[Path]) -> tuple[list[Annotation], list[Finding]]:
    """Return the annotations in the boxes tables among `files`. There are no findings: a fault is an InputError."""
    tables: dict[Path, Path] = {}
    for path in (path for path in files if path.name.lower() in ("boxes.csv", "boxes.tsv", "boxes.xlsx")):
        if tables.setdefault(path.parent, path) != path:
            raise InputError(f"{path.parent} holds both {tables[path.parent].name} and {path.name}. Keep one.")
    return [annotation for path in tables.values() for annotation in read_boxes(path)], []


def boxes_table(radiographs: Mapping[str, Mapping[int, Box]]) -> pd.DataFrame:
    """Return the table for the molars of these `radiographs`, by name, with a bare row for one that has neither."""
    rows: list[tuple[object, ...]] = []
    for image, molars in radiographs.items():
        rows += [(image, tooth, *box) for tooth, box in molars.items()] or [(image, *[None] * (len(COLUMNS) - 1))]
    return pd.DataFrame(rows, columns=list(COLUMNS)).convert_dtypes()  # Whole numbers stay so beside empty cells.


def read_boxes(path: Path) -> list[Annotation]:
    """Return an annotation for each image in the boxes table at `path`, or raise InputError for unclear rows."""
    try:
        table = read_table(path, COLUMNS, MAX_MANIFEST_ROWS)
    except InputError as error:  # The `--column` of `crop` is about its sheet of labels.
        advice = " A table of boxes takes no --column, so change the file itself." * ("--column" in str(error))
        raise InputError(f"{error}{advice}") from error
    edges = pd.concat([table.numbers(column) for column in EDGES], axis=1)
    teeth = table.cells["tooth"].map(identifier)
    _refuse_unclear_rows(table, teeth, edges)
    shapes: dict[str, list[Shape]] = {image: [] for image in table.cells["image"]}
    for image, tooth, box in zip(table.cells["image"], teeth, edges.to_numpy().tolist(), strict=True):
        if _names_a_tooth(tooth):
            shapes[image].append((tooth, None if pd.isna(box[0]) else Box(*box)))
    return [Annotation(path, (image,), marked, from_table=True) for image, marked in shapes.items()]


def _names_a_tooth(text: str) -> bool:
    return bool(tooth_number(text, "fdi") or lower_third_molar(text, "fdi"))


def _refuse_unclear_rows(table: InputTable, teeth: pd.Series, edges: pd.DataFrame) -> None:
    given = edges.notna().sum(axis=1)
    faults = {
        "the image is missing. Name it in every row": table.cells["image"] == "",
        "the box has no tooth number. Write 38 or 48": (given > 0) & ~teeth.map(_names_a_tooth).astype(bool),
        "the box lacks some of x0, y0, x1 and y1": given.between(1, 3),
        "x1 or y1 is less than x0 or y0. They are the right and bottom edges, not a width and height": (
            (edges["x1"] < edges["x0"]) | (edges["y1"] < edges["y0"])
        ),
        "the boxes are fractions of the image. Give them in pixels": (given > 0) & (edges.max(axis=None) <= 1),
    }
    if problems := [f"{table.where(rows.index[rows])}: {fault}." for fault, rows in faults.items() if rows.any()]:
        raise InputError("\n".join(problems))
