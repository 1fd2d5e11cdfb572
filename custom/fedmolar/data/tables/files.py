"""The two kinds of table file, each as a grid of text whose index is the spreadsheet's row number."""

from __future__ import annotations

import csv
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from statistics import median_high
from typing import Any

import pandas as pd

from fedmolar.data.limits import MAX_TABLE_BYTES, MAX_TABLE_COLUMNS, MAX_TABLE_ROWS
from fedmolar.errors import InputError

Rows = Sequence[Sequence[str]]
_DELIMITERS = "\t;,|"
_HEAD_ROWS = 100
_SPARE_COLUMNS = 2  # Room for delimiters that trail a row.
_SAVE_AS = "Save it as xlsx, or as CSV UTF-8."


def column_key(title: str) -> str:
    """A header as it is matched: lower case, with no stray spaces."""
    return " ".join(title.split()).lower()


def read_csv_grid(path: Path, required: Sequence[str], max_rows: int = MAX_TABLE_ROWS) -> pd.DataFrame:
    """The header and the rows below it."""
    _refuse_long_file(path, max_rows)
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = list(islice(file, _HEAD_ROWS))
            if any("\0" in line for line in lines):
                raise InputError(f"{path} is not UTF-8 text. {_SAVE_AS}")
            delimiter, head = _split_head(lines, required)
            header = _find_header(head, required)
            if header is None:
                return pd.DataFrame()
            width = len(head[header])
            file.seek(0)
            for _ in islice(csv.reader(file, delimiter=delimiter, skipinitialspace=True), header):
                pass
            grid = pd.read_csv(
                file,
                sep=delimiter,
                names=range(_allowed_width(path, max(map(len, head[header:]))) + _SPARE_COLUMNS),
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. {_SAVE_AS}") from error
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). {_SAVE_AS}") from error
    except pd.errors.ParserError as error:
        if line := re.search(r"fields in line (\d+)", str(error)):
            raise _too_many_cells(path, int(line[1]) + header, delimiter) from error  # type: ignore[operator]
        raise InputError(f"{path} has a quotation mark that is never closed. Remove it or close it.") from error
    grid.index += header + 1
    for spare in grid.columns[width:]:
        if stray := [text for text in grid[spare].unique() if text.strip()]:
            raise _too_many_cells(path, grid[spare].eq(stray[0]).idxmax(), delimiter)
    return grid.iloc[:, :width]


def read_xlsx_grid(path: Path, required: Sequence[str], max_rows: int = MAX_TABLE_ROWS) -> pd.DataFrame:
    """The header and the rows below it, from the one sheet that holds the table."""
    sheets = _read_sheets(path, max_rows)
    headers = {name: _find_header(rows[:_HEAD_ROWS], required) for name, rows in sheets.items()}
    tables = {name: header for name, header in headers.items() if header is not None}
    matching = [name for name, header in tables.items() if _has_columns(sheets[name][header], required)]
    if len(matching) > 1:
        raise InputError(f"{path} has a table on several sheets ({', '.join(matching)}). Keep one sheet in a file.")
    if not tables:
        return pd.DataFrame()
    name = (matching or list(tables))[0]
    rows = sheets[name][tables[name] :]
    width = _allowed_width(path, max(map(len, rows)))
    grid = pd.DataFrame([row + [""] * (width - len(row)) for row in rows], dtype=object)
    grid.index += tables[name] + 1
    return grid


def _read_sheets(path: Path, max_rows: int) -> dict[str, list[list[str]]]:
    from openpyxl import load_workbook

    sheets = {}
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_TABLE_BYTES:
                raise InputError(f"{path} unpacks to more than the limit of {MAX_TABLE_BYTES:,} bytes.")
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some programs record a wrong size, which would drop rows.
                    sheets[sheet.title] = [_row_text(row) for row in islice(sheet.rows, max_rows + _HEAD_ROWS)]
    except InputError:
        raise
    except Exception as error:  # openpyxl raises many kinds for a damaged file.
        raise InputError(f"{path} is not a whole xlsx workbook ({error}). {_SAVE_AS}") from error
    if any(len(rows) >= max_rows + _HEAD_ROWS for rows in sheets.values()):
        raise too_many_rows(path, max_rows)
    return sheets


def _row_text(row: Sequence[Any]) -> list[str]:
    texts = [_cell_text(cell) for cell in row]
    return texts[: _extent(texts)]


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("0+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))  # An id that the sheet shows with leading zeros.
    return "" if value is None else str(value)


def _split_head(lines: Sequence[str], required: Sequence[str]) -> tuple[str, Rows]:
    """The delimiter that shows the required columns, or else gives the most rows of one width, and those rows."""

    def fit(candidate: tuple[str, Rows]) -> tuple[bool, int]:
        rows = candidate[1]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return any(_has_columns(row, required) for row in rows), max(widths.values(), default=0)

    splits = ((mark, list(csv.reader(lines, delimiter=mark, skipinitialspace=True))) for mark in _DELIMITERS)
    return max(splits, key=fit)


def _find_header(rows: Rows, required: Sequence[str]) -> int | None:
    """The first row with the required columns, or else the first as wide as the table, which a title is not."""
    filled = [place for place, row in enumerate(rows) if _extent(row)]
    if not filled:
        return None
    named = [place for place in filled if required and _has_columns(rows[place], required)]
    usual = median_high(_extent(rows[place]) for place in filled)
    return (named or [place for place in filled if _extent(rows[place]) >= usual])[0]


def _has_columns(row: Sequence[str], required: Sequence[str]) -> bool:
    return set(required) <= set(map(column_key, row))


def _extent(row: Sequence[str]) -> int:
    return max((place for place, text in enumerate(row, 1) if text.strip()), default=0)


def _allowed_width(path: Path, width: int) -> int:
    if width > MAX_TABLE_COLUMNS:
        raise InputError(f"{path} has {width:,} columns; the limit is {MAX_TABLE_COLUMNS:,}.")
    return width


def _refuse_long_file(path: Path, max_rows: int) -> None:
    with path.open("rb") as file:
        lines = sum(block.count(b"\n") for block in iter(lambda: file.read(2**22), b""))
    if lines > max_rows + _HEAD_ROWS:
        raise too_many_rows(path, max_rows)


def too_many_rows(path: Path, max_rows: int) -> InputError:
    return InputError(f"{path} has more rows than the limit of {max_rows:,}.")


def _too_many_cells(path: Path, row: int, delimiter: str) -> InputError:
    return InputError(f"{path}, row {row}: more cells than the header has. Quote any value that holds {delimiter!r}.")
