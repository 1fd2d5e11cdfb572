"""Which row of a sheet is the header."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median_high

from fedmolar.data.limits import MAX_TABLE_COLUMNS
from fedmolar.data.tables.roles import column_key, has_role
from fedmolar.errors import InputError

Rows = Sequence[Sequence[str]]
HEAD_ROWS = 100  # The header is among this many first rows.
SAVE_AS = "Save it as xlsx, or as CSV UTF-8."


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
