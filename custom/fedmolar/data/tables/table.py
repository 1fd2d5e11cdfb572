"""A table that a user brought: which column has which role, and which rows count."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from fedmolar.data.file_names import plain_stem
from fedmolar.data.tables.cells import is_missing, map_texts, plain_integer, split_of, to_number
from fedmolar.data.tables.roles import column_key, likeliest_columns, may_have_role
from fedmolar.data.warnings import DataWarning
from fedmolar.errors import InputError, suggest

_LISTED_ROWS = 10
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_FLAGS = dict.fromkeys(("1", "true", "yes", "y", "x", "selected"), True) | dict.fromkeys(
    ("0", "false", "no", "n", "not selected"), False
)
_MEANINGS = {
    "site": "name the sites",
    "split": "say which rows are for training and which for testing",
    "exclude": "mark rows to leave out",
    "include": "mark the rows to use",
    "patient": "say whose the cases are",
    "case": "name the cases",
    "model": "name the models",
}


@dataclass
class InputTable:
    """The cells of a table, and how they were read.

    Attributes:
        path: Its file.
        cells: Stripped text, by the sheet's row number. A column is named by its role, or by its title in lower case.
        titles: Each column's title as it was typed.
        columns: The titles that the user gave for roles, with "" for a role that no column has.
        sha256: Of the bytes that were read.
        notes: How it was read, in sentences that name no patient or file.
        warnings: What its user should look at.
    """

    path: Path
    cells: pd.DataFrame
    titles: dict[str, str]
    columns: Mapping[str, str] = field(default_factory=dict)
    sha256: str = ""
    notes: list[str] = field(default_factory=list)
    warnings: list[DataWarning] = field(default_factory=list)

    def where(self, rows: Iterable[int | str]) -> str:
        """Return the start of a message about these `rows`, such as `labels.csv, rows 3, 8`."""
        return f"{self.path}, {name_rows(rows)}"

    def listed(self, names: Iterable[str]) -> str:
        """Return the titles of the columns with these `names`, for a message."""
        return ", ".join(repr(self.titles[name]) for name in names)

    def option(self, role: str, name: str) -> str:
        """Return the `--column` that gives `role` to the column of this `name`, as it is typed in a shell."""
        return f"--column {shlex.quote(f'{role}={self.titles[name]}')}"

    def find(self, role: str) -> bool:
        """Name a column `role` if the user gave its title or it has a known one, and return whether there is one."""
        title = self.columns.get(role)
        if title is None:
            found = [role] if role in self.cells else likeliest_columns(self.cells, role)
        else:
            found = [name for name, typed in self.titles.items() if column_key(typed) == column_key(title)]
        if title and not found:
            raise InputError(f"{self.path} has no column {title!r} for {role}. {suggest(title, self.titles.values())}")
        if len(found) > 1:
            raise InputError(
                f"{self.path}: any of {self.listed(found)} could be the {role}. "
                f"Say which, as with {self.option(role, found[0])}."
            )
        if found != [role] and role in self.cells:
            self.rename(role, f"manifest_{role}")
        if found and found != [role]:
            self.notes.append(f"Column {self.listed(found)} is read as {role}.")
            self.rename(found[0], role)
        return bool(found)

    def rename(self, name: str, new: str) -> None:
        """Give the column of this `name` a `new` one. A column that had it moves on to `manifest_NEW`."""
        if new in self.cells:
            self.rename(new, f"manifest_{new}")
        self.cells = self.cells.rename(columns={name: new})
        self.titles = {new if each == name else each: title for each, title in self.titles.items()}

    def refuse_open(self, role: str, names: Sequence[str] | None = None) -> None:
        """Raise InputError if no column has `role`, but one may, and the user has not said.

        Args:
            role: One that changes the result, such as `site`.
            names: The columns that may have it. Unset, those whose title suggests it and whose cells differ.
        """
        if role in self.columns or (names is None and role in self.cells):
            return
        if names is None:
            names = [name for name in self.cells if self._may_have(name, role)]
        if names:
            raise InputError(
                f"{self.path}: column {self.listed(names[:1])} may {_MEANINGS[role]}. "
                f"If it does, add {self.option(role, names[0])}. If no column does, add --column {role}="
            )

    def _may_have(self, name: str, role: str) -> bool:
        if (
            role == "split"
            and len({split_of(text) for text in self.cells[name].iloc[:10_000].unique()} - {"", None}) > 1
        ):
            return True
        return may_have_role(name, role) and self.cells[name].nunique() > 1

    def choose_rows(self, hidden: Iterable[int] = ()) -> None:
        """Leave out the rows that the user excludes, by a column or as `hidden` ones. Refuse where that is open."""
        for role in ("exclude", "include"):
            self.refuse_open(role, [name for name in self.cells if self._may_have(name, role)])
            if self.columns.get(role) and self.find(role):
                typed = self.cells.pop(role)
                flags = map_texts(typed, lambda text: not is_missing(text) and _FLAGS.get(plain_integer(text).lower()))
                if (bad := typed[flags.isna()]).size:
                    raise InputError(f"{self.where(bad.index)}: {role} is {bad.iloc[0]!r}. Write yes or no.")
                self._leave_out(typed.index[flags.eq(role == "exclude")], f"by column {self.titles.pop(role)!r}")
        rows = self.cells.index.intersection(list(hidden))
        if self.columns.get("hidden") == "exclude":
            self._leave_out(rows, "as they are hidden")
        elif rows.size and self.columns.get("hidden") != "include":
            raise InputError(
                f"{self.where(rows)}: hidden or filtered out. Delete or show them, or add --column hidden=exclude "
                "or --column hidden=include."
            )
        if self.cells.empty:
            raise InputError(f"{self.path} has a header but no rows{' that count' if self.notes else ''}.")

    def _leave_out(self, rows: pd.Index, why: str) -> None:
        self.cells = self.cells.drop(rows)
        self.notes.append(f"{len(rows):,} of the rows are left out, {why}.")

    def refuse_summaries(self, role: str) -> None:
        """Raise InputError for rows whose id, in the column of this `role`, is a word among numbered ones."""
        ids = self.cells[role].drop_duplicates()
        words = ids[ids.map(_is_word).astype(bool)]
        if 0 < len(words) < len(ids) / 2 and role not in self.columns:
            raise InputError(
                f"{self.where(words.index)}: {words.iloc[0]!r} is unlike the other names in {self.listed([role])}. "
                f"If such a row sums up others, remove it. If it is a case, add {self.option(role, role)}."
            )

    def numbers(self, name: str) -> pd.Series:
        """Return the column of this `name` as finite floats, with a decimal point or comma. A missing one is NaN."""
        codes, typed = pd.factorize(self.cells[name].to_numpy())
        values = self._as_numbers(name, typed)[codes]
        if (bad := self.cells[name][np.isinf(values)]).size:
            raise InputError(f"{self.where(bad.index)}: {name} must be a finite number, but is {bad.iloc[0]!r}.")
        return pd.Series(values, index=self.cells.index, name=name)

    def _as_numbers(self, name: str, typed: np.ndarray) -> np.ndarray:
        if "_" not in "".join(typed):
            with suppress(ValueError):  # A program's scores are all plain, and there may be millions of them.
                return np.fromiter(map(float, typed), float, len(typed))
        values = np.fromiter(map(to_number, typed), float, len(typed))
        commas = [text for text in typed if "," in text and not text.endswith((")", "]"))]
        points = [text for text in typed if re.search(r"\.\d", text)]
        percents = [text for text in typed if text.endswith("%")]
        causes = {
            "the column has both points and commas": commas and points,
            "its comma may mark decimals or thousands": all(map(_THOUSANDS.fullmatch, commas)) and commas,
            "other numbers have no percent sign": len(percents) < np.isfinite(values).sum() and percents,
        }
        for cause, texts in causes.items():
            if texts:
                raise InputError(
                    f"{self.where([self.cells[name].eq(texts[0]).idxmax()])}: {name} {texts[0]!r} is ambiguous, as "
                    f"{cause}. Write every number with a decimal point, and no thousands mark or percent sign."
                )
        return values


def name_rows(rows: Iterable[int | str]) -> str:
    """Return `row 3`, `rows 3, 8`, or the first few `rows` and how many more. A folder's rows are its files."""
    names = list(rows)
    noun = "file" if names and isinstance(names[0], str) else "row"
    more = f" and {len(names) - _LISTED_ROWS:,} more" if len(names) > _LISTED_ROWS else ""
    return f"{noun}{'s' if len(names) > 1 else ''} {', '.join(map(str, names[:_LISTED_ROWS]))}{more}"


def _is_word(text: str) -> bool:
    """An image's file name is none, nor is a hash that happens to have no digit."""
    numbered = re.search(r"\d|^[a-f-]{6,}$", re.sub(r"\(.*|\bn ?=.*", "", text))
    return plain_stem(text) == text and not (numbered and not re.search(r"(?i)\b(sub)?total\b|\bmean\b", text))
