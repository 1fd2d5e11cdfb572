"""Which row of a sheet is the header."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_high

from fedmolar.data.limits import MAX_TABLE_COLUMNS
from fedmolar.data.tables.roles import column_key, has_role
from fedmolar.errors import InputError

Rows = Sequence[Sequence[str]]
HEAD_ROWS = 100  # The header is among this many first rows.
SAVE_AS = "Save it as xlsx, or as CSV UTF-8."


@dataclass(frozen=True)
class WantedColumns:
    required: Sequence[str]
    guessed: Sequence[str]  # Roles, required or not, whose column may have another title.

    def fit(self, row: Sequence[str]) -> int:
        """0 for a row that lacks a required column. It is higher the more columns have their own names."""
        names = set(map(column_key, row))
        for role in set(self.required) - names:
            if role not in self.guessed or not any(has_role(name, role) for name in names):
                return 0
        return 1 + len(names & {*self.required, *self.guessed})

    def find_header(self, rows: Rows) -> int | None:
        """The first row that fits best. Among equals it is one as wide as the table, which a title is not."""
        filled = [place for place, row in enumerate(rows) if extent(row)]
        if not filled:
            return None
        usual = median_high(extent(rows[place]) for place in filled)
        return max(filled, key=lambda place: (self.fit(rows[place]), extent(rows[place]) >= usual))


def extent(row: Sequence[str]) -> int:
    """A row's width, up to its last filled cell."""
    return max((place for place, text in enumerate(row, 1) if text.strip()), default=0)


def allowed_width(path: Path, width: int) -> int:
    if width > MAX_TABLE_COLUMNS:
        raise InputError(f"{path} has {width:,} columns; the limit is {MAX_TABLE_COLUMNS:,}.")
    return width


def too_many_rows(path: Path, max_rows: int) -> InputError:
    return InputError(f"{path} has more rows than the limit of {max_rows:,}.")
