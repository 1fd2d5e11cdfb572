"""An xlsx workbook as a grid of text whose index is the spreadsheet's row number."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from fedmolar.data.limits import MAX_TABLE_BYTES, MAX_TABLE_ROWS
from fedmolar.data.tables.header import HEAD_ROWS, SAVE_AS, WantedColumns, allowed_width, extent, too_many_rows
from fedmolar.errors import InputError

_MERGED_CELLS = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]{1,3})(\d+):[A-Z]+(\d+)"')
_HIDDEN_ROWS = re.compile(rb'<(?:\w+:)?row (?=[^>]*\bhidden="(?:1|true)")[^>]*?\br="(\d+)"')
# A script that writes a formula stores no result. Excel stores even an empty text, with its type.
_UNCALCULATED = re.compile(rb'<c r="([A-Z]+\d+)"(?: s="\d+")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_LOCKED_OR_OLD = b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class _Sheet:
    rows: dict[int, list[str]]  # The filled rows, by number.
    merged: list[tuple[int, int, int]]  # Each merged cell's first row, last row and column, the last from 0.
    hidden: set[int]
    uncalculated: list[str]  # Cells, such as C2.

    def doubts(self, path: Path) -> list[str]:
        """Where the file holds other things than its owner sees."""
        doubts = []
        if hidden := sorted(self.hidden & set(self.rows)):
            doubts.append(
                f"{path}: {len(hidden):,} of the rows, from row {hidden[0]}, are hidden or filtered out, but are read "
                "all the same. To leave them out, delete them."
            )
        if self.uncalculated:
            doubts.append(
                f"{path}: formulas, from cell {self.uncalculated[0]}, were never calculated and count as empty. "
                "Open the file in a spreadsheet, and save it."
            )
        return doubts

    def grid(self, path: Path, header: int) -> pd.DataFrame:
        """The filled rows from the header on. A merged cell holds for all its rows, as a patient's over two teeth."""
        rows = dict(islice(self.rows.items(), header, None))
        width, numbers = allowed_width(path, max(map(len, rows.values()))), list(rows)
        cells = [row + [""] * (width - len(row)) for row in rows.values()]
        for first, last, column in self.merged:
            if first > numbers[0] and first in rows and column < width:
                top = bisect_left(numbers, first)
                for row in cells[top : bisect_right(numbers, last)]:
                    row[column] = cells[top][column]
        return pd.DataFrame(cells, numbers, dtype=object)


def read_xlsx_grid(path: Path, content: bytes, wanted: WantedColumns, max_rows: int) -> tuple[pd.DataFrame, list[str]]:
    """The header and the rows below it, from the one sheet that holds the table, and warnings about that sheet."""
    if content.startswith(_LOCKED_OR_OLD):
        raise InputError(f"{path} has a password, or is an .xls file under another name. {SAVE_AS} Set no password.")
    sheets, headers, fits = _read_sheets(path, content, max_rows), {}, {}
    for name, sheet in sheets.items():
        head = list(islice(sheet.rows.values(), HEAD_ROWS))
        if (header := wanted.find_header(head)) is not None:
            headers[name], fits[name] = header, wanted.fit(head[header])
    if not headers:
        return pd.DataFrame(), []
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    if not wanted.required:  # Any sheet fits then, but one of notes has a column or two.
        best = [name for name in best if max(map(len, sheets[name].rows.values())) > 2] or best
    if len(best) > 1 and fits[best[0]]:
        raise InputError(f"{path} has a table on several sheets ({', '.join(best)}). Keep one sheet in a file.")
    return sheets[best[0]].grid(path, headers[best[0]]), sheets[best[0]].doubts(path)


def _read_sheets(path: Path, content: bytes, max_rows: int) -> dict[str, _Sheet]:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, warnings.catch_warnings(action="ignore"):
            if sum(member.file_size for member in archive.infolist()) > MAX_TABLE_BYTES:
                raise InputError(f"{path} unpacks to more than the limit of {MAX_TABLE_BYTES:,} bytes.")
            sheets = load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets
            return {
                sheet.title: _Sheet(_filled_rows(path, sheet, max_rows), *_markup(archive.read(sheet._worksheet_path)))
                for sheet in sheets
                if sheet.sheet_state == "visible"
            }
    except InputError:
        raise
    except Exception as error:  # openpyxl raises many kinds for a damaged file.
        raise InputError(f"{path} is not a whole xlsx workbook ({error}). {SAVE_AS}") from error


def _markup(xml: bytes) -> tuple[list[tuple[int, int, int]], set[int], list[str]]:
    """Merged cells, hidden rows and uncalculated formulas.

    openpyxl tells these only when it loads every cell at once, which no limit on the rows could stop.
    """
    from openpyxl.utils import column_index_from_string

    merged = [
        (int(first), int(last), column_index_from_string(column.decode()) - 1)
        for column, first, last in _MERGED_CELLS.findall(xml)
    ]
    return merged, set(map(int, _HIDDEN_ROWS.findall(xml))), [cell.decode() for cell in _UNCALCULATED.findall(xml)]


def _filled_rows(path: Path, sheet: Any, max_rows: int) -> dict[int, list[str]]:
    sheet.reset_dimensions()  # Some programs record a wrong size, which would drop rows.
    rows = {}
    for number, cells in enumerate(sheet.rows, 1):
        if cells and (width := extent(texts := [_cell_text(cell) for cell in cells])):
            rows[number] = texts[:width]
        if len(rows) >= max_rows + HEAD_ROWS or number >= MAX_TABLE_ROWS + HEAD_ROWS:
            raise too_many_rows(path, max_rows)
    return rows


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("0+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # An id that the sheet shows with leading zeros.
    return "" if value is None else str(value)
