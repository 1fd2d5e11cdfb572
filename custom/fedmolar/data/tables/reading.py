"""The one reader of manifests, labels, ratings and predictions, from CSV or xlsx."""

from __future__ import annotations

import hashlib
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd

from fedmolar.data.file_names import plain_stem
from fedmolar.data.limits import MAX_TABLE_BYTES, MAX_TABLE_ROWS
from fedmolar.data.tables.cells import as_shown, identifier, map_texts, to_number
from fedmolar.data.tables.csv_files import read_csv_grid
from fedmolar.data.tables.header import SAVE_AS, Expected
from fedmolar.data.tables.roles import column_key
from fedmolar.data.tables.table import InputTable, name_rows
from fedmolar.data.tables.workbooks import read_xlsx_grid
from fedmolar.errors import InputError, suggest

__all__ = ["InputTable", "column_key", "identifier", "map_texts", "read_table"]

_SUMMARY = re.compile(
    r"(?i)((grand |sub)?totals?|sum|summe|gesamt|all|overall|mean|average|avg|median|count|min(imum)?|max(imum)?"
    r"|totaal|totale|somme|suma|mittelwert|moyenne|variance|(cohen.?s |weighted )?kappa|(% |percent )?agreement|auc"
    r"|sd|std(ev)?|(std\.?|standard) dev(iation|\.)?|(25|50|75)%)(:.*| ?\(n ?=.*)?|\(\d+ rows?( affected)?\)"
)
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".sav", ".dta", ".sas7bdat", ".rds", ".rdata", ".parquet")


def read_table(
    path: Path,
    required: Sequence[str] = (),
    max_rows: int = MAX_TABLE_ROWS,
    optional: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    guessed: Sequence[str] = (),
) -> InputTable:
    """Read the table in a file, which is opened once.

    Args:
        path: A CSV or xlsx file.
        required: The roles that it must have a column for, under their own names or other known titles.
        max_rows: The most rows that it may have.
        optional: Further roles that the caller uses. It finds them with `InputTable.find`.
        columns: The titles that the user gave for roles, with "" for a role that no column has.

    Returns:
        The table, with the required roles' columns named after them, and without the rows that the user excludes.
    """
    expected, content = Expected(str(path), required, columns or {}, max_rows), _read_bytes(path)
    roles = [*required, *optional, "exclude", "include", "hidden"]
    if unknown := [role for role in expected.columns if role not in roles]:
        raise InputError(f"--column {unknown[0]}= names no role of this table. {suggest(unknown[0], roles)}")
    is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
    grid, hidden = read_xlsx_grid(content, expected) if is_workbook else (read_csv_grid(content, expected), set())
    grid = pd.DataFrame({place: _cleaned(grid[place]) for place in grid}, index=grid.index, dtype=object)
    filled = grid.to_numpy() != ""
    grid = grid.loc[filled.any(axis=1), filled.any(axis=0)]
    if grid.empty:
        raise InputError(f"{path} is empty.")
    titles = [" ".join(title.split()) or f"column {place + 1}" for place, title in grid.iloc[0].items()]
    names = [column_key(title) for title in titles]
    _refuse_header(f"{path}, row {grid.index[0]}", titles, expected)
    cells, notes = _data_rows(grid.set_axis(names, axis=1))
    expected.refuse_size(rows=len(cells))
    sha256 = hashlib.sha256(content).hexdigest()
    table = InputTable(path, cells, dict(zip(names, titles, strict=True)), expected.columns, sha256, notes)
    table.choose_rows(hidden)
    if missing := [role for role in required if not table.find(role)]:
        raise InputError(
            f"{path}, row {grid.index[0]}: no column named {' or '.join(missing)}. The columns are: "
            f"{', '.join(titles)}. Rename one, or add --column {missing[0]}=TITLE."
        )
    return table


def _read_bytes(path: Path) -> bytes:
    try:
        if not path.is_file():
            cause = "is not a file" if path.exists() else "does not exist"
            raise InputError(f"{path} {cause}. Name a CSV or xlsx file.")
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_TABLE_BYTES:,} bytes.")
        if path.suffix.lower() in _OTHER_FORMATS:
            raise InputError(f"{path}: {path.suffix} files are not read. {SAVE_AS}")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _cleaned(column: pd.Series) -> np.ndarray:
    # Most columns hold few distinct texts, and sharing them keeps a large table small.
    codes, distinct = pd.factorize(column.to_numpy())
    return np.array([as_shown(text) for text in distinct], dtype=object)[codes]


def _refuse_header(where: str, titles: list[str], expected: Expected) -> None:
    if len(titles) == 1 and re.search(r"\w[,;]\w", titles[0]):
        raise InputError(f"{where}: each row lies in a single cell. Part it into columns, as Text to Columns does.")
    numbers = [title for title in titles if math.isfinite(to_number(title))]
    names_file = any(plain_stem(title) != PureWindowsPath(title).name for title in titles)
    if names_file or len(numbers) == len(titles) or (numbers and not expected.fit(titles)):
        raise InputError(
            f"{where}: the header is missing, as this row holds values ({', '.join(titles)}). "
            f"Add a first row with the columns' titles, such as {','.join(expected.roles or ['image', 'A', 'B'])}."
        )
    if repeated := [name for name, count in Counter(map(column_key, titles)).items() if count > 1]:
        raise InputError(f"{where}: two columns are named {repeated[0]}. Rename or remove one.")


def _data_rows(grid: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The rows below the header, less its repeats in joined files and the totals at the end, and notes of those."""
    header, rows, notes = grid.iloc[0], grid.iloc[1:], []
    suspects = rows[rows.iloc[:, -1] == header.iloc[-1]]
    if (repeats := suspects.index[suspects.eq(header).all(axis=1)]).size:
        rows = rows.drop(repeats)
        notes.append(f"Left out, as a repeat of the header: {name_rows(repeats)}.")
    end = len(rows)
    while end > 1 and _sums_up(rows, end - 1):
        end -= 1
    if end < len(rows):
        notes.append(f"Left out, as totals of the rows above: {name_rows(rows.index[end:])}.")
    return rows.iloc[:end], notes


def _sums_up(rows: pd.DataFrame, place: int) -> bool:
    """Whether a row has only numbers after a word such as Total, which its column has nowhere else."""
    filled = [(column, text) for column, text in rows.iloc[place].items() if text]
    (column, word), *rest = filled[1:] if len(filled) > 1 and filled[0][1].isdigit() else filled
    if not _SUMMARY.fullmatch(word) or any(math.isinf(to_number(text)) for _, text in rest):
        return False
    # In a column of notes, which has gaps, the word may be one of the notes.
    return rows[column].eq(word).sum() == 1 and rows[column].iloc[:place].ne("").all()
