"""The one reader of manifests, labels, ratings and predictions, from CSV or xlsx."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fedmolar.data.limits import MAX_TABLE_BYTES, MAX_TABLE_ROWS
from fedmolar.data.tables.files import column_key, read_csv_grid, read_xlsx_grid, too_many_rows
from fedmolar.errors import InputError
from fedmolar_analysis.files import unescape_cell

_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none"})
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_LISTED_ROWS = 10


@dataclass(frozen=True)
class InputTable:
    """A table that a user brought. Cells are stripped text, under lower-case names and the sheet's row numbers."""

    path: Path
    cells: pd.DataFrame
    titles: dict[str, str]  # Each column's name as it was typed.

    def where(self, rows: Iterable[int]) -> str:
        """The start of a message, such as `labels.csv, rows 3, 8`."""
        return f"{self.path}, {name_rows(rows)}"

    def numbers(self, column: str) -> pd.Series:
        """A column as finite floats, with a decimal point or a decimal comma. An empty or NA cell is NaN."""
        codes, distinct = pd.factorize(self.cells[column].to_numpy())
        if with_comma := [text for text in distinct if "," in text]:
            self._refuse_unclear_commas(column, with_comma, [text for text in distinct if "." in text])
        values = np.fromiter(map(_to_number, distinct), float, len(distinct))[codes]
        if (bad := self.cells[column][np.isinf(values)]).size:
            raise InputError(f"{self.where(bad.index)}: {column} must be a finite number, but is {bad.iloc[0]!r}.")
        return pd.Series(values, index=self.cells.index, name=column)

    def _refuse_unclear_commas(self, column: str, with_comma: list[str], with_point: list[str]) -> None:
        if with_point:
            text, cause = with_point[0], "the column has both points and commas"
        elif all(map(_THOUSANDS.fullmatch, with_comma)):
            text, cause = with_comma[0], "its comma may mark decimals or thousands"
        else:
            return
        raise InputError(
            f"{self.where([self.cells[column].eq(text).idxmax()])}: {column} {text!r} is ambiguous, because {cause}. "
            "Write every number with a decimal point and no thousands mark."
        )


Table = InputTable  # The name that radiographs/label_sheet.py imports.


def read_table(path: Path, required: Sequence[str] = (), max_rows: int = MAX_TABLE_ROWS) -> InputTable:
    """Read the table in a file. `required` names, in lower case, the columns that it must have."""
    grid = _read_grid(path, required, max_rows)
    grid = pd.DataFrame({place: _cleaned(grid[place]) for place in grid}, index=grid.index, dtype=object)
    filled = grid.to_numpy() != ""
    grid = grid.loc[filled.any(axis=1), filled.any(axis=0)]
    if grid.empty:
        raise InputError(f"{path} is empty.")
    titles = [" ".join(title.split()) or f"column {place + 1}" for place, title in grid.iloc[0].items()]
    names = [column_key(title) for title in titles]
    header = f"{path}, row {grid.index[0]}"
    if missing := [name for name in required if name not in names]:
        raise InputError(f"{header}: no column named {' or '.join(missing)}. The columns are: {', '.join(titles)}.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{header}: two columns are named {repeated[0]}. Rename or remove one.")
    if len(grid) == 1:
        raise InputError(f"{path} has a header but no rows.")
    if len(grid) - 1 > max_rows:
        raise too_many_rows(path, max_rows)
    return InputTable(path, grid.iloc[1:].set_axis(names, axis=1), dict(zip(names, titles, strict=True)))


def name_rows(rows: Iterable[int]) -> str:
    """`row 3`, `rows 3, 8`, or the first few and how many more."""
    numbers = list(rows)
    more = f" and {len(numbers) - _LISTED_ROWS:,} more" if len(numbers) > _LISTED_ROWS else ""
    return f"row{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:_LISTED_ROWS]))}{more}"


def plain_integer(text: str) -> str:
    """`1` for `1.0` or `1,00`, as spreadsheets write whole numbers. Other text is unchanged."""
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", text)


def identifier(text: str) -> str:
    """One spelling for names that look alike: accents composed, single spaces, and whole numbers plain."""
    return plain_integer(unicodedata.normalize("NFC", " ".join(text.split())))


def _read_grid(path: Path, required: Sequence[str], max_rows: int) -> pd.DataFrame:
    try:
        if not path.is_file():
            raise InputError(
                f"{path} {'is not a file' if path.exists() else 'does not exist'}. Name a CSV or xlsx file."
            )
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_TABLE_BYTES:,} bytes.")
        if path.suffix.lower() in (".xls", ".ods", ".numbers"):
            raise InputError(f"{path}: {path.suffix} files are not read. Save it as xlsx, or as CSV UTF-8.")
        read = read_xlsx_grid if path.suffix.lower() in (".xlsx", ".xlsm") else read_csv_grid
        return read(path, required, max_rows)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _cleaned(column: pd.Series) -> np.ndarray:
    # Most columns hold few distinct texts, and sharing them keeps a large table small.
    codes, distinct = pd.factorize(column.to_numpy())
    return np.array([unescape_cell(text.strip()) for text in distinct], dtype=object)[codes]


def _to_number(text: str) -> float:
    """NaN for a missing value, and infinity for text that is no number."""
    try:
        return math.inf if "_" in text else float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan if text.lower() in _MISSING else math.inf
