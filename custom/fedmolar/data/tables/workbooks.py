"""An xlsx workbook as a grid of text whose index is the spreadsheet's row number."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from fedmolar.data.limits import MAX_TABLE_BYTES, MAX_TABLE_ROWS
from fedmolar.data.tables.header import HEAD_ROWS, SAVE_AS, WantedColumns, allowed_width, extent, too_many_rows
from fedmolar.errors import InputError

Sheet = dict[int, list[str]]  # The filled rows, by number.


def read_xlsx_grid(path: Path, content: bytes, wanted: WantedColumns, max_rows: int) -> pd.DataFrame:
    """The header and the rows below it, from the one sheet that holds the table. `path` is for messages."""
    tables, fits = {}, {}
    for name, sheet in _read_sheets(path, content, max_rows).items():
        head = list(islice(sheet.values(), HEAD_ROWS))
        if (header := wanted.find_header(head)) is not None:
            tables[name], fits[name] = dict(islice(sheet.items(), header, None)), wanted.fit(head[header])
    if not tables:
        return pd.DataFrame()
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1 and fits[best[0]]:
        raise InputError(f"{path} has a table on several sheets ({', '.join(best)}). Keep one sheet in a file.")
    rows = tables[best[0]]
    width = allowed_width(path, max(map(len, rows.values())))
    return pd.DataFrame([row + [""] * (width - len(row)) for row in rows.values()], list(rows), dtype=object)


def _read_sheets(path: Path, content: bytes, max_rows: int) -> dict[str, Sheet]:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_TABLE_BYTES:
                raise InputError(f"{path} unpacks to more than the limit of {MAX_TABLE_BYTES:,} bytes.")
        with warnings.catch_warnings(action="ignore"):
            sheets = load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets
            return {each.title: _filled_rows(path, each, max_rows) for each in sheets if each.sheet_state == "visible"}
    except InputError:
        raise
    except Exception as error:  # openpyxl raises many kinds for a damaged file.
        raise InputError(f"{path} is not a whole xlsx workbook ({error}). {SAVE_AS}") from error


def _filled_rows(path: Path, sheet: Any, max_rows: int) -> Sheet:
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
