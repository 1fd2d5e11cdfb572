"""A CSV file or an xlsx workbook as a grid of text, from its header down."""

from __future__ import annotations

import codecs
import csv
import io
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from itertools import islice
from statistics import median_high
from typing import Any

import pandas as pd

from fedmolar.data.tables.roles import column_key, has_role
from fedmolar.errors import InputError

Rows = Sequence[Sequence[str]]
HEAD_ROWS = 100  # The header is among this many first rows.
SAVE_AS = "Save it as xlsx, or as CSV UTF-8."
MAX_TABLE_ROWS, MAX_TABLE_COLUMNS, MAX_TABLE_BYTES = 20_000_000, 2_000, 2 * 1024**3
MAX_MANIFEST_ROWS = 1_000_000
_DELIMITERS = "\t;,|"
_SPARE_COLUMNS = 2  # Room for delimiters that trail a row.
_SHEET_ROWS = 2**20  # As many empty rows as Excel can leave.
_MERGED_CELLS = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]{1,3})(\d+):[A-Z]+(\d+)"')
_HIDDEN_ROWS = re.compile(rb'<(?:\w+:)?row (?=[^>]*\bhidden="(?:1|true)")[^>]*?\br="(\d+)"')
# A script that writes a formula stores no result. Excel stores even an empty text, with its type.
_UNCALCULATED = re.compile(rb'<c r="([A-Z]+\d+)"(?: s="\d+")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_STRICT = b"http://purl.oclc.org/ooxml/"
_LOCKED_OR_OLD = b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class Expected:
    """What a table must be like.

    Attributes:
        source: Its file, for messages.
        roles: Those that its header must have a column for.
        columns: The titles that the user gave for roles.
        max_rows: The most rows that it may have.
    """

    source: str
    roles: Sequence[str]
    columns: Mapping[str, str]
    max_rows: int

    def fit(self, row: Sequence[str]) -> int:
        """Return 0 for a `row` that lacks a role, and otherwise more the more columns have their exact titles."""
        names = set(map(column_key, row))
        absent = [role for role in self.roles if column_key(self.columns.get(role) or role) not in names]
        found = all(any(has_role(name, role) for name in names) for role in absent)
        return 1 + len(self.roles) - len(absent) if found else 0

    def find_header(self, rows: Rows) -> int | None:
        """Return the place of the first of the `rows` that fit best and, unlike a title, is as wide as the table."""
        filled = [place for place, row in enumerate(rows) if extent(row)]
        if not filled:
            return None
        usual = median_high(extent(rows[place]) for place in filled)
        return max(filled, key=lambda place: (self.fit(rows[place]), extent(rows[place]) >= usual))

    def refuse_size(self, rows: int = 0, width: int = 0) -> None:
        """Raise InputError if this many `rows`, or columns of this `width`, are past the limits."""
        if rows > self.max_rows:
            raise InputError(f"{self.source} has more rows than the limit of {self.max_rows:,}.")
        if width > MAX_TABLE_COLUMNS:
            raise InputError(f"{self.source} has {width:,} columns; the limit is {MAX_TABLE_COLUMNS:,}.")


def extent(row: Sequence[str]) -> int:
    """Return the width of `row`, up to its last filled cell."""
    return max((place for place, text in enumerate(row, 1) if text.strip()), default=0)


def read_csv_grid(content: bytes, expected: Expected) -> pd.DataFrame:
    """Return the header and the rows below it, from the `content` of a file that must be as `expected`."""
    path, content = expected.source, content.removeprefix(codecs.BOM_UTF8)
    expected.refuse_size(rows=_line_ends(content) - _SHEET_ROWS - HEAD_ROWS)
    try:
        lines = list(islice(_text(content), HEAD_ROWS))
        if any("\0" in line for line in lines):
            raise InputError(f"{path} is not UTF-8 text. {SAVE_AS}")
        delimiter = _find_delimiter(lines, expected)
        if _has_untitled_row_names(lines, delimiter):
            content, lines[0] = delimiter.encode() + content, delimiter + lines[0]
        head = list(_records(iter(lines), delimiter))
        header = expected.find_header(head)
        return pd.DataFrame() if header is None else _parse(expected, content, delimiter, head, header)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. {SAVE_AS}") from error
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). {SAVE_AS}") from error


def _text(content: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8")


def _records(lines: Iterator[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")


def _parse(expected: Expected, content: bytes, delimiter: str, head: Rows, header: int) -> pd.DataFrame:
    path, text = expected.source, _text(content)
    width, widest = len(head[header]), max(map(len, head[header:]))
    expected.refuse_size(width=widest)
    for _ in islice(_records(text, delimiter), header):
        pass
    try:
        grid = pd.read_csv(
            text,
            sep=delimiter,
            names=range(widest + _SPARE_COLUMNS),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=delimiter != " ",
        )
    except pd.errors.ParserError as error:
        if line := re.search(r"fields in line (\d+)", str(error)):
            raise _too_many_cells(path, int(line[1]) + header, delimiter) from error
        raise InputError(f"{path} has a quotation mark that is never closed. Remove it or close it.") from error
    grid.index += header + 1
    if b'"' in content and grid.index[-1] <= _line_ends(content):
        _refuse_swallowed_rows(
            path, grid, head[header], delimiter, spaced=f"{head[header][0]}{delimiter} ".encode() in content
        )
    if (stray := grid.index[grid.iloc[:, width:].ne("").any(axis=1)]).size:
        raise _too_many_cells(path, stray[0], delimiter)
    return grid.iloc[:, :width]


def _find_delimiter(lines: Sequence[str], expected: Expected) -> str:
    """The one that shows the wanted columns, or else gives the most rows of one width."""

    def fit(delimiter: str) -> tuple[int, int]:
        rows = list(_records(iter(lines), delimiter))
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(map(expected.fit, rows), default=0), max(widths.values(), default=0)

    # R's write.table parts cells by spaces.
    undelimited = sum(bool(line.strip()) and not set(line) & set(_DELIMITERS) for line in lines)
    return max(_DELIMITERS + " " if undelimited > len(lines) / 2 else _DELIMITERS, key=fit)


def _has_untitled_row_names(lines: Sequence[str], delimiter: str) -> bool:
    """R's write.table starts every row with its name, and gives the header no cell for that."""
    titles, *rows = list(_records(iter(lines), delimiter)) or [[]]
    if len(rows) < 2 or any(len(row) != len(titles) + 1 for row in rows) or all(extent(row) < len(row) for row in rows):
        return False
    names = {row[0] for row in rows}
    # Between commas, a cell too many may as well be a decimal comma.
    marked = all(line.startswith('"') for line in lines) or (delimiter != "," and all(map(str.isdigit, names)))
    return marked and len(names) == len(rows)


def _refuse_swallowed_rows(path: str, grid: pd.DataFrame, titles: Sequence[str], delimiter: str, spaced: bool) -> None:
    """A quotation mark at the start of a cell takes in everything up to the next one, whole rows included."""
    # In a note of several lines a comma has a space after it, which between cells it seldom has.
    mark = re.escape(delimiter) + ("" if spaced else "(?! )")
    for place, title in enumerate(titles):
        for row, cell in grid[place][grid[place].str.contains("\n", regex=False)].items():
            first, *middle, last = (len(re.findall(mark, line)) for line in cell.split("\n"))
            whole_ends = first + last and min(place + first, last + len(titles) - 1 - place) >= len(titles) - 1
            if whole_ends or max(middle, default=0) >= max(len(titles) // 2, 1):
                raise InputError(
                    f"{path}, row {row}, column {title.strip() or place + 1}: the quotation mark before "
                    f"{cell.splitlines()[0][:40]!r} is never closed on its line, so the cell swallows the "
                    f"{len(middle) + 1:,} rows below. Remove that mark, or double it and quote the whole cell."
                )


def _line_ends(content: bytes) -> int:
    return content.count(b"\n") + content.count(b"\r") - content.count(b"\r\n")


def _too_many_cells(path: str, row: int, delimiter: str) -> InputError:
    return InputError(
        f"{path}, row {row}: more cells than the header has. Quote any value that holds {delimiter!r}, "
        "close every quotation mark, and give every column a title, R's row names too."
    )


@dataclass(frozen=True)
class _Sheet:
    rows: dict[int, list[str]]  # The filled rows, by number.
    # openpyxl tells merged cells and hidden rows only if it loads every cell at once, which no limit could stop.
    xml: bytes


def read_xlsx_grid(content: bytes, expected: Expected) -> tuple[pd.DataFrame, set[int]]:
    """Read the one sheet that holds the table, from the `content` of a file that must be as `expected`.

    Returns:
        The header and the rows below it, and the numbers of the rows that are hidden or filtered out.
    """
    sheets = {name: sheet for name, sheet in _read_sheets(content, expected).items() if sheet.rows}
    if not sheets:
        return pd.DataFrame(), set()
    heads = {name: list(islice(sheet.rows.values(), HEAD_ROWS)) for name, sheet in sheets.items()}
    best = [name for name, head in heads.items() if any(map(expected.fit, head))]
    if not expected.roles:  # Any sheet fits then, but one of notes has a column or two.
        best = [name for name in best if max(map(len, sheets[name].rows.values())) > 2] or best
    if len(best) > 1:
        raise InputError(f"{expected.source} has a table on several sheets ({', '.join(best)}). Keep one in a file.")
    name = (best or list(sheets))[0]
    if formula := _UNCALCULATED.search(sheets[name].xml):
        raise InputError(
            f"{expected.source}: formulas, from cell {formula[1].decode()}, were never calculated. "
            "Open the file in a spreadsheet, and save it."
        )
    return _grid(sheets[name], expected.find_header(heads[name]), expected), set(
        map(int, _HIDDEN_ROWS.findall(sheets[name].xml))
    )


def _read_sheets(content: bytes, expected: Expected) -> dict[str, _Sheet]:
    from openpyxl import load_workbook

    path = expected.source
    if content.startswith(_LOCKED_OR_OLD):
        raise InputError(f"{path} has a password, or is an .xls file under another name. {SAVE_AS} Set no password.")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, warnings.catch_warnings(action="ignore"):
            if sum(member.file_size for member in archive.infolist()) > MAX_TABLE_BYTES:
                raise InputError(f"{path} unpacks to more than the limit of {MAX_TABLE_BYTES:,} bytes.")
            if _STRICT in archive.read("_rels/.rels"):
                raise InputError(f"{path} is a Strict Open XML workbook. Save it as an ordinary Excel Workbook (xlsx).")
            return {
                sheet.title: _Sheet(_filled_rows(sheet, expected), archive.read(sheet._worksheet_path))
                for sheet in load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets
                if sheet.sheet_state == "visible"
            }
    except InputError:
        raise
    except Exception as error:  # openpyxl raises many kinds for a damaged file.
        raise InputError(f"{path} is not a whole xlsx workbook ({error}). {SAVE_AS}") from error


def _filled_rows(sheet: Any, expected: Expected) -> dict[int, list[str]]:
    sheet.reset_dimensions()  # Some programs record a wrong size, which would drop rows.
    rows = {}
    for number, cells in enumerate(sheet.rows, 1):
        if cells and (width := extent(texts := [_cell_text(cell) for cell in cells])):
            rows[number] = texts[:width]
        expected.refuse_size(rows=(number if number > MAX_TABLE_ROWS else len(rows)) - HEAD_ROWS)
    return rows


def _grid(sheet: _Sheet, header: int | None, expected: Expected) -> pd.DataFrame:
    """A merged cell holds for all its rows, as a patient's does over two images."""
    from openpyxl.utils import column_index_from_string

    rows = dict(islice(sheet.rows.items(), header, None))
    width, numbers = max(map(len, rows.values())), list(rows)
    expected.refuse_size(width=width)
    cells = [row + [""] * (width - len(row)) for row in rows.values()]
    for letters, first, last in _MERGED_CELLS.findall(sheet.xml):
        column, top = column_index_from_string(letters.decode()) - 1, bisect_left(numbers, int(first))
        if top and int(first) in rows and column < width:
            for row in cells[top : bisect_right(numbers, int(last))]:
                row[column] = cells[top][column]
    return pd.DataFrame(cells, numbers, dtype=object)


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("0+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # An id that the sheet shows with leading zeros.
    return "" if value is None else str(value)
