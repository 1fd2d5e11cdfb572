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
from typing import Any

import pandas as pd

from fedmolar.data.limits import MAX_TABLE_BYTES, MAX_TABLE_ROWS
from fedmolar.data.tables.header import HEAD_ROWS, SAVE_AS, Expected, extent
from fedmolar.errors import InputError

_MERGED_CELLS = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]{1,3})(\d+):[A-Z]+(\d+)"')
_HIDDEN_ROWS = re.compile(rb'<(?:\w+:)?row (?=[^>]*\bhidden="(?:1|true)")[^>]*?\br="(\d+)"')
# A script that writes a formula stores no result. Excel stores even an empty text, with its type.
_UNCALCULATED = re.compile(rb'<c r="([A-Z]+\d+)"(?: s="\d+")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_STRICT = b"http://purl.oclc.org/ooxml/"
_LOCKED_OR_OLD = b"\xd0\xcf\x11\xe0"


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
