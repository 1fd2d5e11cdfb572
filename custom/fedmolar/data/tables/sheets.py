"""A CSV file or an xlsx workbook as a grid of text, from its header down and indexed by the sheet's row numbers."""

from __future__ import annotations

import codecs
import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median_high
from typing import Any

import pandas as pd

from fedmolar.data.tables.roles import column_key, has_role
from fedmolar.errors import InputError

MAX_TABLE_ROWS, MAX_TABLE_COLUMNS, MAX_TABLE_BYTES = 20_000_000, 2_000, 2 * 1024**3
MAX_MANIFEST_ROWS = 1_000_000
_HEAD_ROWS = 100  # The header is among this many first rows.
_SHEET_ROWS = 2**20  # As many empty rows as Excel can leave.
_DELIMITERS = "\t;,|"
_SAVE_AS = "Save it as xlsx, or as CSV UTF-8."
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".sav", ".dta", ".sas7bdat", ".rds", ".rdata", ".parquet")
# openpyxl tells these only if it loads every cell at once, which no limit could stop.
_MERGED_CELLS = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]{1,3})(\d+):[A-Z]+(\d+)"')
_HIDDEN_ROWS = re.compile(rb'<(?:\w+:)?row (?=[^>]*\bhidden="(?:1|true)")[^>]*?\br="(\d+)"')
# A script that writes a formula stores no result. Excel stores even an empty text, with its type.
_UNCALCULATED = re.compile(rb'<c r="([A-Z]+\d+)"(?: s="\d+")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')

_Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Expected:
    """What a table must be like.

    Attributes:
        path: Its file.
        roles: Those that its header must have a column for.
        columns: The titles that the user gave for roles.
        max_rows: The most rows that it may have.
    """

    path: Path
    roles: Sequence[str]
    columns: Mapping[str, str]
    max_rows: int

    def fit(self, row: Sequence[str]) -> int:
        """Return 0 for a `row` that lacks a role, and otherwise more the more columns have their exact titles."""
        names = set(map(column_key, row))
        absent = [role for role in self.roles if column_key(self.columns.get(role) or role) not in names]
        found = all(any(has_role(name, role) for name in names) for role in absent)
        return 1 + len(self.roles) - len(absent) if found else 0

    def find_header(self, rows: _Rows) -> int:
        """Return the place of the first of the `rows` that fit best and, unlike a title, is as wide as the table."""
        usual = median_high(list(filter(None, map(_extent, rows))) or [0])
        return max(range(len(rows)), key=lambda place: (self.fit(rows[place]), _extent(rows[place]) >= usual))

    def refuse_size(self, rows: int = 0, width: int = 0) -> None:
        """Raise InputError if this many `rows`, or columns of this `width`, are past the limits."""
        if rows > self.max_rows or width > MAX_TABLE_COLUMNS:
            raise InputError(
                f"{self.path} is past the limit of {self.max_rows:,} rows or {MAX_TABLE_COLUMNS:,} columns."
            )


def read_grid(expected: Expected) -> tuple[pd.DataFrame, list[int], bytes]:
    """Read the file that must be as `expected`, opening it once.

    Returns:
        The header and the rows below it, the numbers of the rows that are hidden, and the file's bytes.
    """
    path, suffix = expected.path, expected.path.suffix.lower()
    try:
        if not path.is_file():
            raise InputError(
                f"{path} {'is not a file' if path.exists() else 'does not exist'}. Name a CSV or xlsx file."
            )
        if suffix in _OTHER_FORMATS:
            raise InputError(f"{path}: {path.suffix} files are not read. {_SAVE_AS}")
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_TABLE_BYTES:,} bytes.")
        content = path.read_bytes()
        if suffix in (".xlsx", ".xlsm"):
            return *_read_workbook(content, expected), content
        return _read_csv(content.removeprefix(codecs.BOM_UTF8), expected), [], content
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not UTF-8 text that holds a table. {_SAVE_AS}") from error


def _extent(row: Sequence[str]) -> int:
    return max((place for place, text in enumerate(row, 1) if text.strip()), default=0)


def _read_csv(content: bytes, expected: Expected) -> pd.DataFrame:
    line_ends = max(content.count(b"\n"), content.count(b"\r"))
    expected.refuse_size(rows=line_ends - _SHEET_ROWS - _HEAD_ROWS)
    lines = list(islice(io.TextIOWrapper(io.BytesIO(content), encoding="utf-8"), _HEAD_ROWS))
    delimiter = _find_delimiter(lines, expected)
    head = _records(lines, delimiter) or [[]]
    if _has_untitled_row_names(head, delimiter, is_quoted=all(line.startswith('"') for line in lines)):
        content, head[0] = delimiter.encode() + content, ["", *head[0]]
    header = expected.find_header(head)
    titles, widest = head[header], max(map(len, head[header:]))
    expected.refuse_size(width=widest)
    advice = f"Quote any value that holds {delimiter!r}, close every quotation mark, and give every column a title."
    try:
        grid = pd.read_csv(
            io.TextIOWrapper(io.BytesIO(content), encoding="utf-8"),
            sep=delimiter,
            skiprows=header,
            names=range(widest + 2),  # Room for delimiters that trail a row.
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=delimiter != " ",
        )
    except pd.errors.ParserError as error:
        line = re.search(r"fields in line (\d+)", str(error))
        cause = f", row {line[1]}: more cells than the header has" if line else ": a quotation mark is never closed"
        raise InputError(f"{expected.path}{cause}. {advice}") from error
    grid.index += header + 1
    if b'"' in content and header + len(grid) <= line_ends:
        # In a note of several lines a comma has a space after it, which between cells it seldom has.
        spaced = f"{titles[0]}{delimiter} ".encode() in content
        _refuse_swallowed_rows(expected.path, grid, titles, re.escape(delimiter) + ("" if spaced else "(?! )"))
    if (stray := grid.index[grid.iloc[:, len(titles) :].ne("").any(axis=1)]).size:
        raise InputError(f"{expected.path}, row {stray[0]}: more cells than the header has. {advice}")
    return grid.iloc[:, : len(titles)]


def _records(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " "))


def _find_delimiter(lines: Sequence[str], expected: Expected) -> str:
    """The one that shows the wanted columns, or else gives the most rows of one width."""

    def fit(delimiter: str) -> tuple[int, int]:
        rows = _records(lines, delimiter)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(map(expected.fit, rows), default=0), max(widths.values(), default=0)

    # R's write.table parts cells by spaces.
    undelimited = sum(bool(line.strip()) and not set(line) & set(_DELIMITERS) for line in lines)
    return max(_DELIMITERS + " " if undelimited > len(lines) / 2 else _DELIMITERS, key=fit)


def _has_untitled_row_names(head: _Rows, delimiter: str, is_quoted: bool) -> bool:
    """R's write.table starts every row with its name, and gives the header no cell for that."""
    titles, *rows = head
    names = {row[0] for row in rows if len(row) == len(titles) + 1}
    # Between commas, a cell too many may as well be a decimal comma.
    marked = is_quoted or (delimiter != "," and all(map(str.isdigit, names)))
    return marked and len(names) == len(rows) > 1 and any(row[-1].strip() for row in rows)


def _refuse_swallowed_rows(path: Path, grid: pd.DataFrame, titles: Sequence[str], delimiter: str) -> None:
    """A quotation mark at the start of a cell takes in everything up to the next one, whole rows included."""
    for place, title in enumerate(titles):
        for row, cell in grid[place][grid[place].str.contains("\n", regex=False)].items():
            first, *middle, last = (len(re.findall(delimiter, line)) for line in cell.split("\n"))
            whole_ends = first + last and min(place + first, last + len(titles) - 1 - place) >= len(titles) - 1
            if whole_ends or max(middle, default=0) >= max(len(titles) // 2, 1):
                raise InputError(
                    f"{path}, row {row}, column {title.strip() or place + 1}: the quotation mark before "
                    f"{cell.splitlines()[0][:40]!r} is never closed on its line, so the cell swallows the "
                    f"{len(middle) + 1:,} rows below. Remove that mark, or double it and quote the whole cell."
                )


def _read_workbook(content: bytes, expected: Expected) -> tuple[pd.DataFrame, list[int]]:
    from openpyxl import load_workbook
    from openpyxl.utils import column_index_from_string

    path = expected.path
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, warnings.catch_warnings(action="ignore"):
            if sum(member.file_size for member in archive.infolist()) > MAX_TABLE_BYTES:
                raise InputError(f"{path} unpacks to more than the limit of {MAX_TABLE_BYTES:,} bytes.")
            if b"http://purl.oclc.org/ooxml/" in archive.read("_rels/.rels"):
                raise InputError(f"{path} is a Strict Open XML workbook. Save it as an ordinary Excel Workbook (xlsx).")
            sheets = load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets
            sheet, rows = _sheet_with_table([each for each in sheets if each.sheet_state == "visible"], expected)
            xml = archive.read(sheet._worksheet_path)
    except InputError:
        raise
    except Exception as error:  # openpyxl raises many kinds for a damaged file.
        raise InputError(f"{path} is not a whole xlsx workbook, or has a password ({error}). {_SAVE_AS}") from error
    if formula := _UNCALCULATED.search(xml):
        raise InputError(
            f"{path}: formulas, from cell {formula[1].decode()}, were never calculated. "
            "Open the file in a spreadsheet, and save it."
        )
    grid = pd.DataFrame([dict(enumerate(row)) for row in rows.values()], list(rows), dtype=object).fillna("")
    grid = grid.iloc[expected.find_header(list(rows.values())[:_HEAD_ROWS]) :].copy()
    for letters, first, last in _MERGED_CELLS.findall(xml):  # As a patient's cell holds for two images.
        column, top = column_index_from_string(letters.decode()) - 1, int(first)
        if top in grid.index[1:] and column in grid:
            grid.loc[top : int(last), column] = grid.at[top, column]
    return grid, list(map(int, _HIDDEN_ROWS.findall(xml)))


def _sheet_with_table(sheets: Sequence[Any], expected: Expected) -> tuple[Any, dict[int, list[str]]]:
    """The one sheet that fits, and its filled rows by number."""
    if not (filled := {sheet: rows for sheet in sheets if (rows := _filled_rows(sheet, expected))}):
        raise InputError(f"{expected.path} is empty.")
    best = [sheet for sheet, rows in filled.items() if any(map(expected.fit, islice(rows.values(), _HEAD_ROWS)))]
    if not expected.roles:  # Any sheet fits then, but one of notes has a column or two.
        best = [sheet for sheet in best if max(map(len, filled[sheet].values())) > 2] or best
    sheet, *others = best or list(filled)[:1]
    if others:
        titles = ", ".join(each.title for each in best)
        raise InputError(f"{expected.path} has a table on several sheets ({titles}). Keep one in a file.")
    return sheet, filled[sheet]


def _filled_rows(sheet: Any, expected: Expected) -> dict[int, list[str]]:
    sheet.reset_dimensions()  # Some programs record a wrong size, which would drop rows.
    rows = {}
    for number, cells in enumerate(sheet.rows, 1):
        if width := _extent(texts := [_cell_text(cell) for cell in cells]):
            rows[number] = texts[:width]
        expected.refuse_size((number if number > MAX_TABLE_ROWS else len(rows)) - _HEAD_ROWS, width)
    return rows


def _cell_text(cell: Any) -> str:
    value = cell.value
    if type(value) in (int, float) and value % 1 == 0:  # The sheet may show an id with leading zeros.
        return str(int(value)).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format or "") else 0)
    return "" if value is None else str(value).removesuffix(" 00:00:00")  # A date shows no time.
