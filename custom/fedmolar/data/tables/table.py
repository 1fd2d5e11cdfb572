"""A table that a user brought: which column has which role, and which rows count."""

from __future__ import annotations

import hashlib
import math
import re
import shlex
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd

from fedmolar.data.file_names import plain_stem
from fedmolar.data.tables.cells import as_shown, is_missing, map_texts, plain_integer, split_of, to_number
from fedmolar.data.tables.roles import column_key, likeliest_columns, may_have_role
from fedmolar.data.tables.sheets import MAX_TABLE_ROWS, Expected, read_grid
from fedmolar.errors import InputError, suggest

_SUMMARY = re.compile(
    r"(?i)((grand |sub)?totals?|sum|summe|gesamt|all|overall|mean|average|avg|median|count|min(imum)?|max(imum)?"
    r"|totaal|totale|somme|suma|mittelwert|moyenne|variance|(cohen.?s |weighted )?kappa|(% |percent )?agreement|auc"
    r"|sd|std(ev)?|(std\.?|standard) dev(iation|\.)?|(25|50|75)%)(:.*| ?\(n ?=.*)?|\(\d+ rows?( affected)?\)"
)
_LISTED_ROWS, _TEXTS_TO_JUDGE = 10, 10_000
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


def read_table(
    path: Path,
    required: Sequence[str] = (),
    max_rows: int = MAX_TABLE_ROWS,
    optional: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
) -> InputTable:
    """Read the table in a file, which is opened once.

    Args:
        path: A CSV or xlsx file.
        required: The roles that it must have a column for, under their own names or other known titles.
        max_rows: The most rows that it may have.
        optional: Further roles that the caller uses. It finds them with `InputTable.find`.
        columns: The titles that the user gave for roles, with "" for a role that no column has.

    Returns:
        The table, with the required roles' columns named after them, and without the rows that the user excludes.
    """
    expected = Expected(path, required, columns or {}, max_rows)
    roles = [*required, *optional, "exclude", "include", "hidden"]
    if unknown := [role for role in expected.columns if role not in roles]:
        raise InputError(f"--column {unknown[0]}= names no role of this table. {suggest(unknown[0], roles)}")
    grid, hidden, content = read_grid(expected)
    grid = pd.DataFrame({place: map_texts(grid[place], as_shown) for place in grid}, grid.index, dtype=object)
    filled = grid.to_numpy() != ""
    grid = grid.loc[filled.any(axis=1), filled.any(axis=0)]
    if grid.empty:
        raise InputError(f"{path} is empty.")
    titles = [" ".join(title.split()) or f"column {place + 1}" for place, title in grid.iloc[0].items()]
    names = [column_key(title) for title in titles]
    _refuse_header(f"{path}, row {grid.index[0]}", titles, expected)
    cells, sha256 = grid.iloc[1:].set_axis(names, axis=1), hashlib.sha256(content).hexdigest()
    table = InputTable(path, cells, dict(zip(names, titles, strict=True)), expected.columns, sha256)
    _choose_rows(table, grid.iloc[0].to_numpy(), hidden)
    expected.refuse_size(rows=len(table.cells))
    if missing := [role for role in required if not table.find(role)]:
        raise InputError(
            f"{path}, row {grid.index[0]}: no column named {' or '.join(missing)}. The columns are: "
            f"{', '.join(titles)}. Rename one, or add --column {missing[0]}=TITLE."
        )
    return table


def _refuse_header(where: str, titles: list[str], expected: Expected) -> None:
    if len(titles) == 1 and re.search(r"\w[,;]\w", titles[0]):
        raise InputError(f"{where}: each row lies in a single cell. Part it into columns, as Text to Columns does.")
    numbers = [title for title in titles if math.isfinite(to_number(title))]
    names_file = any(plain_stem(title) != PureWindowsPath(title).name for title in titles)
    if names_file or len(numbers) == len(titles) or (numbers and not expected.fit(titles)):
        raise InputError(
            f"{where}: the header is missing, as this row holds values ({', '.join(titles)}). "
            f"Add a first row with the columns' titles, such as {','.join(expected.roles or ['image', 'A', 'B'])}."
        )
    if repeated := [name for name, count in Counter(map(column_key, titles)).items() if count > 1]:
        raise InputError(f"{where}: two columns are named {repeated[0]}. Rename or remove one.")


def _choose_rows(table: InputTable, header: np.ndarray, hidden: list[int]) -> None:
    """Leave out the rows that are no cases, and those that the user excludes. Refuse where that is open."""
    suspects = table.cells[table.cells.iloc[:, -1] == header[-1]]
    table.leave_out(suspects.index[suspects.eq(header).all(axis=1)], "as a repeat of the header")
    end = next((end for end in range(len(table.cells), 1, -1) if not _sums_up(table.cells, end - 1)), 1)
    table.leave_out(table.cells.index[end:], "as totals of the rows above")
    for role in ("exclude", "include"):
        table.refuse_open(role, table.candidates(role))
        if table.columns.get(role) and table.find(role):
            typed = table.cells.pop(role)
            flags = map_texts(typed, lambda text: not is_missing(text) and _FLAGS.get(plain_integer(text).lower()))
            table.refuse(typed[flags.isna()], f"{role} is {{}}. Write yes or no.")
            table.leave_out(typed.index[flags.eq(role == "exclude")], f"by column {table.titles.pop(role)!r}")
    rows = table.cells.index.intersection(hidden)
    if table.columns.get("hidden") == "exclude":
        table.leave_out(rows, "as they are hidden")
    elif table.columns.get("hidden") != "include":
        table.refuse(
            rows.to_series(),
            "hidden or filtered out. Delete or show them, or add --column hidden=exclude or --column hidden=include.",
        )
    if table.cells.empty:
        raise InputError(f"{table.path} has a header but no rows{' that count' if table.notes else ''}.")


def _sums_up(rows: pd.DataFrame, place: int) -> bool:
    """Whether a row has only numbers after a word such as Total, which its column has nowhere else."""
    filled = [(column, text) for column, text in rows.iloc[place].items() if text]
    (column, word), *rest = filled[1:] if len(filled) > 1 and filled[0][1].isdigit() else filled
    if not _SUMMARY.fullmatch(word) or any(math.isinf(to_number(text)) for _, text in rest):
        return False
    # In a column of notes, which has gaps, the word may be one of the notes.
    return rows[column].eq(word).sum() == 1 and rows[column].iloc[:place].ne("").all()


@dataclass(frozen=True)
class DataWarning:
    """Something about the data that a user should look at, though the results are right.

    Attributes:
        kind: A plural phrase that names no patient or file, such as `blank images`. Reports give this and the count.
        count: How many there are.
        text: The whole message, for the terminal only.
    """

    kind: str
    count: int
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(kw_only=True)
class Remarks(ABC):
    """What is found out about a user's data while they are read.

    Attributes:
        notes: How they were read, in sentences that name no patient or file.
        warnings: What the user should look at.
        errors: What must be mended.
    """

    notes: list[str] = field(default_factory=list)
    warnings: list[DataWarning] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @abstractmethod
    def where(self, rows: Iterable[int]) -> str:
        """Return the start of a message about these `rows`."""

    def warn(self, rows: Collection[int], kind: str, problem: str) -> None:
        """Record this `problem` as a warning of some `kind` about the `rows`, if there are any."""
        if len(rows):
            self.warnings.append(DataWarning(kind, len(rows), f"{self.where(rows)}: {problem}"))


@dataclass
class InputTable(Remarks):
    """The cells of a table, and how they were read.

    Attributes:
        path: Its file.
        cells: Stripped text, by the sheet's row number. A column is named by its role, or by its title in lower case.
        titles: Each column's title as it was typed.
        columns: The titles that the user gave for roles, with "" for a role that no column has.
        sha256: Of the bytes that were read.
    """

    path: Path
    cells: pd.DataFrame
    titles: dict[str, str]
    columns: Mapping[str, str] = field(default_factory=dict)
    sha256: str = ""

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
            names: The columns that may have it. Unset, its `candidates`.
        """
        if names is None:
            names = [] if role in self.cells else self.candidates(role)
        if names and role not in self.columns:
            raise InputError(
                f"{self.path}: column {self.listed(names[:1])} may {_MEANINGS[role]}. "
                f"If it does, add {self.option(role, names[0])}. If no column does, add --column {role}="
            )

    def candidates(self, role: str) -> list[str]:
        """Return the columns whose cells differ and whose title suggests `role`, or whose cells name splits."""
        return [
            name
            for name, cells in self.cells.items()
            if (may_have_role(name, role) and cells.nunique() > 1) or (role == "split" and _names_splits(cells))
        ]

    def leave_out(self, rows: pd.Index, why: str) -> None:
        """Drop these `rows`, if there are any, with a note that says `why`."""
        if rows.size:
            self.cells = self.cells.drop(rows)
            self.notes.append(f"Left out, {why}: {name_rows(rows)}.")

    def flag(self, cells: pd.Series, problem: str) -> None:
        """Record an error for the rows of these `cells`, if any. `{}` in the `problem` stands for the first cell."""
        if cells.size:
            self.errors.append(f"{self.where(cells.index)}: {problem.replace('{}', repr(cells.iloc[0]), 1)}")

    def refuse(self, cells: pd.Series, problem: str) -> None:
        """As `flag`, but if there are any `cells`, raise InputError with every error so far."""
        self.flag(cells, problem)
        if cells.size:
            raise InputError("\n".join(self.errors))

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
        cells = self.cells[name]
        with suppress(ValueError):  # A program's scores are all plain, and there may be millions of them.
            if "_" not in "".join(cells) and np.isfinite(values := cells.astype(float)).all():
                return values
        values = map_texts(cells, to_number).astype(float)
        commas = cells[cells.str.contains(",") & ~cells.str.endswith((")", "]"))]
        advice = "Write every number with a decimal point, and no thousands mark or percent sign."
        if commas.size:
            self.refuse(cells[cells.str.contains(r"\.\d")], f"{name} {{}} is ambiguous beside commas. {advice}")
        if commas.str.fullmatch(_THOUSANDS).all():
            self.refuse(commas, f"{name} {{}} is ambiguous, as its comma may mark decimals or thousands. {advice}")
        if len(percents := cells[cells.str.endswith("%")]) < np.isfinite(values).sum():
            self.refuse(percents, f"{name} {{}} is ambiguous, as other numbers have no percent sign. {advice}")
        self.refuse(cells[np.isinf(values)], f"{name} must be a finite number, but is {{}}.")
        return values


def name_rows(rows: Iterable[int | str]) -> str:
    """Return `row 3`, `rows 3, 8`, or the first few `rows` and how many more. A folder's rows are its files."""
    names = list(rows)
    noun = "file" if names and isinstance(names[0], str) else "row"
    more = f" and {len(names) - _LISTED_ROWS:,} more" if len(names) > _LISTED_ROWS else ""
    return f"{noun}{'s' if len(names) > 1 else ''} {', '.join(map(str, names[:_LISTED_ROWS]))}{more}"


def _names_splits(cells: pd.Series) -> bool:
    """Two of the texts do or, as with `train` and `holdout`, one of a few."""
    texts = cells.unique()
    return len(set(filter(None, map(split_of, texts[:_TEXTS_TO_JUDGE])))) > (0 if 1 < len(texts) <= 3 else 1)


def _is_word(text: str) -> bool:
    """An image's file name is none, nor is a hash that happens to have no digit."""
    numbered = re.search(r"\d|^[a-f-]{6,}$", re.sub(r"\(.*|\bn ?=.*", "", text))
    return plain_stem(text) == text and not (numbered and not re.search(r"(?i)\b(sub)?total\b|\bmean\b", text))
