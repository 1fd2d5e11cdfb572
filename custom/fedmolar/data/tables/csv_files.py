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
