"""The one reader of manifests, labels, ratings and predictions, from CSV or xlsx."""

from __future__ import annotations

import hashlib
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from fedmolar.data.limits import MAX_TABLE_BYTES, MAX_TABLE_ROWS
from fedmolar.data.tables.csv_files import read_csv_grid
from fedmolar.data.tables.header import SAVE_AS, WantedColumns, too_many_rows
from fedmolar.data.tables.missing import is_missing
from fedmolar.data.tables.roles import column_key, likely_columns
from fedmolar.data.tables.workbooks import read_xlsx_grid
from fedmolar.errors import InputError
from fedmolar_analysis.files import unescape_cell

_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_SUMMARY = re.compile(
    r"(?i)((grand |sub)?totals?|sum|summe|gesamt|all|overall|mean|average|avg|median|count|min(imum)?|max(imum)?"
    r"|totaal|totale|somme|suma|mittelwert|moyenne|variance|(cohen.?s |weighted )?kappa|(% |percent )?agreement|auc"
    r"|sd|std(ev)?|(std\.?|standard) dev(iation|\.)?)(:.*| ?\(n ?=.*)?|\(\d+ rows?( affected)?\)"
)
# What a script writes for a number that it never took out of its tensor, array or list.
_WRAPPED_NUMBER = re.compile(r"(?:(?:tensor|array|np\.\w+)\()?\[* *([-+.\deE]+|True|False) *\]*(?:, \w+=[^,]+)*\)?")
_INVISIBLE = "\ufeff\u200b\u200e\u200f\u202a\u202c"  # Left by joining files, and by copying from pages and dialogs.
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".sav", ".dta", ".sas7bdat", ".rds", ".rdata", ".parquet")
_LISTED_ROWS = 10


@dataclass(frozen=True)
class InputTable:
    """A table that a user brought. Cells are stripped text, under lower-case names and the sheet's row numbers.

    Whatever reads the table adds to `notes` how it did so, and to `warnings` what may be wrong.
    """

    path: Path
    cells: pd.DataFrame
    titles: dict[str, str]  # Each column's name as it was typed.
    sha256: str = ""  # Of the bytes that were read.
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def where(self, rows: Iterable[int | str]) -> str:
        """The start of a message, such as `labels.csv, rows 3, 8`."""
        return f"{self.path}, {name_rows(rows)}"

    def listed(self, columns: Iterable[str]) -> str:
        """Some columns' titles, for a message."""
        return ", ".join(repr(self.titles[name]) for name in columns)

    def with_role(self, column: str, role: str) -> InputTable:
        """The table with one column named after the role that was guessed for it, which a note says."""
        self.notes.append(f"{self.path.name}: column {self.listed([column])} is read as {role}.")
        titles = {role if name == column else name: title for name, title in self.titles.items()}
        return replace(self, cells=self.cells.rename(columns={column: role}), titles=titles)

    def numbers(self, column: str) -> pd.Series:
        """A column as finite floats, with a decimal point or a decimal comma. An empty or NA cell is NaN."""
        codes, typed = pd.factorize(self.cells[column].to_numpy())
        values = self._as_numbers(column, typed)[codes]
        if (bad := self.cells[column][np.isinf(values)]).size:
            raise InputError(f"{self.where(bad.index)}: {column} must be a finite number, but is {bad.iloc[0]!r}.")
        return pd.Series(values, index=self.cells.index, name=column)

    def _as_numbers(self, column: str, typed: np.ndarray) -> np.ndarray:
        if "_" not in "".join(typed):
            with suppress(ValueError):  # A program's scores are all plain, and there may be millions of them.
                return np.fromiter(map(float, typed), float, len(typed))
        distinct = [unwrapped(text) for text in typed]
        if with_comma := [text for text in distinct if "," in text and not text.endswith((")", "]"))]:
            self._refuse_unclear_commas(column, with_comma, [text for text in typed if re.search(r"\.\d", text)])
        read = np.fromiter(map(_to_number, distinct), float, len(distinct))
        if any(percent := [text.endswith("%") for text in distinct]) and np.isfinite(read[~np.array(percent)]).any():
            self._refuse_as_ambiguous(column, distinct[percent.index(True)], "other numbers have no percent sign")
        return read

    def _refuse_unclear_commas(self, column: str, with_comma: list[str], with_point: list[str]) -> None:
        if with_point:
            self._refuse_as_ambiguous(column, with_point[0], "the column has both points and commas")
        if all(map(_THOUSANDS.fullmatch, with_comma)):
            self._refuse_as_ambiguous(column, with_comma[0], "its comma may mark decimals or thousands")

    def _refuse_as_ambiguous(self, column: str, text: str, cause: str) -> None:
        raise InputError(
            f"{self.where([self.cells[column].eq(text).idxmax()])}: {column} {text!r} is ambiguous, because {cause}. "
            "Write every number with a decimal point, and no thousands mark or percent sign."
        )


def read_table(
    path: Path, required: Sequence[str] = (), max_rows: int = MAX_TABLE_ROWS, guessed: Sequence[str] = ()
) -> InputTable:
    """Read the table in a file, which is opened once. `required` names, in lower case, the columns that it must have.

    The roles in `guessed` may have their columns under other titles, such as `filename` for `image`.
    """
    content = _read_bytes(path)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        grid, warnings = read_xlsx_grid(path, content, WantedColumns(required, guessed), max_rows)
    else:
        grid, warnings = read_csv_grid(path, content, WantedColumns(required, guessed), max_rows), []
    grid = pd.DataFrame({place: _cleaned(grid[place]) for place in grid}, index=grid.index, dtype=object)
    filled = grid.to_numpy() != ""
    grid = grid.loc[filled.any(axis=1), filled.any(axis=0)]
    if grid.empty:
        raise InputError(f"{path} is empty.")
    titles = [" ".join(title.split()) or f"column {place + 1}" for place, title in grid.iloc[0].items()]
    names = [column_key(title) for title in titles]
    header = f"{path}, row {grid.index[0]}"
    if len(titles) == 1 and re.search(r"\w[,;]\w", titles[0]):
        raise InputError(f"{header}: each row lies in a single cell. Part it into columns, as Text to Columns does.")
    absent = [name for name in required if name not in names]
    if missing := [name for name in absent if name not in guessed or not likely_columns(names, name)]:
        raise InputError(f"{header}: no column named {' or '.join(missing)}. The columns are: {', '.join(titles)}.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{header}: two columns are named {repeated[0]}. Rename or remove one.")
    rows, notes = _data_rows(path, grid)
    if rows.empty:
        raise InputError(f"{path} has a header but no rows.")
    if len(rows) > max_rows:
        raise too_many_rows(path, max_rows)
    sha256 = hashlib.sha256(content).hexdigest()
    cells = rows.set_axis(names, axis=1)
    table = InputTable(path, cells, dict(zip(names, titles, strict=True)), sha256, notes, warnings)
    for role in guessed:
        table = _with_guessed(table, role)
    return table


def name_rows(rows: Iterable[int | str]) -> str:
    """`row 3`, `rows 3, 8`, or the first few and how many more. The rows of a folder are its files, by name."""
    names = list(rows)
    noun = "file" if names and isinstance(names[0], str) else "row"
    more = f" and {len(names) - _LISTED_ROWS:,} more" if len(names) > _LISTED_ROWS else ""
    return f"{noun}{'s' if len(names) > 1 else ''} {', '.join(map(str, names[:_LISTED_ROWS]))}{more}"


def map_texts(column: pd.Series, change: Callable[[str], object]) -> pd.Series:
    """As `Series.map`, but `change` is called once for each distinct text, of which a long column has few."""
    return column.map({text: change(text) for text in column.unique()})


def plain_characters(text: str) -> str:
    """Ordinary characters for the full-width ones of East Asian keyboards, and for a typeset minus."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text).replace("−", "-")


def plain_integer(text: str) -> str:
    """`1` for `1.0` or `1,00`, as spreadsheets write whole numbers, and `0` for SPSS's `.00`. Other text stays."""
    return re.sub(r"^(-?\d+)?[.,]0{1,2}$", lambda number: number[1] or "0", text)


def unwrapped(text: str) -> str:
    """`0.9` for `tensor(0.9)`, `np.float32(0.9)` or `[0.9]`. Other text stays."""
    number = _WRAPPED_NUMBER.fullmatch(text) if text.endswith((")", "]")) else None
    return number[1] if number else text


def identifier(text: str) -> str:
    """One spelling for names that look alike: accents composed, single spaces, and whole numbers plain."""
    return plain_integer(unicodedata.normalize("NFC", " ".join(text.split())))


def _read_bytes(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise InputError(
                f"{path} {'is not a file' if path.exists() else 'does not exist'}. Name a CSV or xlsx file."
            )
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_TABLE_BYTES:,} bytes.")
        if path.suffix.lower() in _OTHER_FORMATS:
            raise InputError(f"{path}: {path.suffix} files are not read. {SAVE_AS}")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _data_rows(path: Path, grid: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The rows below the header, less its repeats in joined files and the totals at the end, and notes of those."""
    header, rows, notes = grid.iloc[0], grid.iloc[1:], []
    suspects = rows[rows.iloc[:, -1] == header.iloc[-1]]
    if (repeats := suspects.index[suspects.eq(header).all(axis=1)]).size:
        rows = rows.drop(repeats)
        notes.append(f"{path.name}, {name_rows(repeats)}: left out, as a repeat of the header.")
    end = len(rows)
    while end > 1 and _sums_up(rows, end - 1):
        end -= 1
    if end < len(rows):
        notes.append(f"{path.name}, {name_rows(rows.index[end:])}: left out, as totals of the rows above.")
    return rows.iloc[:end], notes


def _sums_up(rows: pd.DataFrame, place: int) -> bool:
    """Whether a row starts, after any row number, with a word such as Total that its column has nowhere else."""
    filled = [(column, text) for column, text in rows.iloc[place].items() if text]
    column, text = filled[1] if len(filled) > 1 and filled[0][1].isdigit() else filled[0]
    # As pandas' describe() gives them, between min and max.
    is_quartile = text in ("25%", "50%", "75%") and rows[column].iloc[-1] == "max"
    is_size = text.lower() == "n" and any(other == str(place) for at, other in filled if at != column)
    if not (_SUMMARY.fullmatch(text) or is_quartile or is_size):
        return False
    could_be_name = text.lower() in ("all", "max", "min", "sd")
    if could_be_name and any(math.isinf(_to_number(other)) for at, other in filled if at != column):
        return False
    # In a column of notes, which has gaps, the word may be one of the notes.
    return rows[column].eq(text).sum() == 1 and rows[column].iloc[:place].ne("").all()


def _with_guessed(table: InputTable, role: str) -> InputTable:
    likely = [] if role in table.cells else likely_columns(table.cells, role)
    if role == "label" and len(likely) > 1:  # Any name serves as a case's, but two labels may say different things.
        raise InputError(f"{table.path}: any of {table.listed(likely)} could be the label. Name the right one label.")
    return table.with_role(likely[0], role) if likely else table


def _cleaned(column: pd.Series) -> np.ndarray:
    # Most columns hold few distinct texts, and sharing them keeps a large table small.
    codes, distinct = pd.factorize(column.to_numpy())
    return np.array([_as_shown(text) for text in distinct], dtype=object)[codes]


def _as_shown(text: str) -> str:
    text = text.strip().strip(_INVISIBLE).strip()
    if text.startswith('="') and text.count('"') == 2 and text.endswith('"'):  # How exports keep the zeros of 007.
        return text[2:-1]
    return unescape_cell(text)


def _to_number(text: str) -> float:
    """NaN for a missing value, and infinity for text that is no number."""
    number = plain_characters(text).replace(",", ".")
    try:
        if "_" in number:
            return math.inf
        return float(f"{number[:-1].strip()}e-2" if number.endswith("%") else number)
    except ValueError:
        return math.nan if is_missing(text) or text.lower() == "none" else math.inf
