"""A CSV file as a grid of text whose index is the spreadsheet's row number."""

from __future__ import annotations

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import pandas as pd

from fedmolar.data.tables.header import HEAD_ROWS, SAVE_AS, Expected, Rows, extent
from fedmolar.errors import InputError

_DELIMITERS = "\t;,|"
_SPARE_COLUMNS = 2  # Room for delimiters that trail a row.
_SHEET_ROWS = 2**20  # As many empty rows as Excel can leave.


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
        _refuse_swallowed_rows(path, content, delimiter, header)
        if line := re.search(r"fields in line (\d+)", str(error)):
            raise _too_many_cells(path, int(line[1]) + header, delimiter) from error
        raise InputError(f"{path} has a quotation mark that is never closed. Remove it or close it.") from error
    grid.index += header + 1
    if b'"' in content and grid.index[-1] <= _line_ends(content):
        _refuse_swallowed_rows(path, content, delimiter, header)
    for spare in grid.columns[width:]:
        if stray := [text for text in grid[spare].unique() if text.strip()]:
            raise _too_many_cells(path, grid[spare].eq(stray[0]).idxmax(), delimiter)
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
    rows = list(_records(iter(lines), delimiter))
    if len(rows) < 3 or any(len(row) != len(rows[0]) + 1 for row in rows[1:]):
        return False
    names = [row[0] for row in rows[1:]]
    if len(set(names)) < len(names) or all(extent(row) < len(row) for row in rows[1:]):
        return False
    # Between commas, a cell too many may as well be a decimal comma.
    return all(line.startswith('"') for line in lines) or (delimiter != "," and all(map(str.isdigit, names)))


def _refuse_swallowed_rows(path: str, content: bytes, delimiter: str, header: int) -> None:
    """A quotation mark at the start of a cell takes in everything up to the next one, whole rows included."""
    records = islice(_records(_text(content), delimiter), header, None)
    titles, row = next(records), header + 1
    # In a note of several lines a comma has a space after it, which between cells it seldom has.
    spaced = f"{delimiter} " in next(islice(_text(content), header, None))
    mark = re.compile(re.escape(delimiter) + ("" if spaced else "(?! )"))
    advice = 'Remove that mark, or put the whole cell in quotes with the mark doubled ("").'
    try:
        for row, cells in enumerate(records, header + 2):
            for place, cell in enumerate(cells[: len(titles)]):
                if "\n" in cell and _holds_rows(cell, mark, place, len(cells) - 1 - place, len(titles)):
                    first, *swallowed = cell.split("\n")
                    raise InputError(
                        f"{path}, row {row}, column {titles[place].strip() or place + 1}: the quotation mark before "
                        f"{first[:40]!r} is never closed on its line, so the cell swallows the {len(swallowed):,} "
                        f"row{'s' if len(swallowed) > 1 else ''} below. {advice}"
                    )
    except csv.Error as error:  # The cell has outgrown the csv module's limit.
        raise InputError(
            f"{path}, row {row + 1}: a quotation mark is never closed, so a cell swallows the rows below. {advice}"
        ) from error


def _holds_rows(cell: str, delimiter: re.Pattern[str], cells_before: int, cells_after: int, width: int) -> bool:
    """Whether a cell's lines, with the cells around it, would make rows of the table."""
    first, *middle, last = (len(delimiter.findall(line)) for line in cell.split("\n"))
    if any(count >= max(width // 2, 1) for count in middle):
        return True
    return first + last > 0 and min(cells_before + first, last + cells_after) >= max(width - 1, 1)


def _line_ends(content: bytes) -> int:
    return content.count(b"\n") + content.count(b"\r") - content.count(b"\r\n")


def _too_many_cells(path: str, row: int, delimiter: str) -> InputError:
    return InputError(
        f"{path}, row {row}: more cells than the header has. Quote any value that holds {delimiter!r}, "
        "and give every column a title, R's row names too."
    )
