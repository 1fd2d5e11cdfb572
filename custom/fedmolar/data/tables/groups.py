"""The columns that sort a table's cases into groups, such as sites and splits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import pandas as pd

from fedmolar.data.tables.missing import is_missing
from fedmolar.data.tables.reading import InputTable, plain_characters, plain_integer
from fedmolar.data.tables.roles import likely_columns

SPLIT_SPELLINGS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_FLAG_VALUES = {"", "0", "1", "true", "false", "yes", "no", "y", "n", "x", "selected", "not selected"}


def split_of(text: str) -> str | None:
    """A split under its own name, "" where none is given, or None for other text."""
    return "" if is_missing(text) else SPLIT_SPELLINGS.get(text.lower())


def likely_split_column(table: InputTable) -> str | None:
    """A column, of whatever title, that holds two or three of train, validation and test, and little else."""
    for name, column in table.cells.items():
        texts = column.unique()
        if len(texts) < 10 and len({split_of(text) for text in texts} - {"", None}) > 1:
            return str(name)
    return None


def warn_about_flags(table: InputTable) -> None:
    """Name a column such as `is_train` or `exclude`, which someone may expect to choose the rows."""
    for name in likely_columns(table.cells, "flag"):
        texts = {plain_integer(text).lower() for text in table.cells[name].unique()}
        if len(texts) > 1 and texts <= _FLAG_VALUES:
            table.warnings.append(
                f"{table.path}: column {table.listed([name])} does not choose rows: all are used alike. To leave rows "
                "out, remove them. To mark training and test data, write train and test in a column named split."
            )


def warn_about_sites(table: InputTable, outcome: str) -> None:
    """Name a column that looks like the sites but is not used, and a site that looks like a missing value.

    A site's column is never guessed: `clinic` may as well be a department, and sites decide what is trained.
    `outcome` says what follows without one.
    """
    cells = table.cells
    if "site" in cells:
        for text in filter(is_missing, cells["site"].unique()):
            if text and cells["site"].nunique() > 1:
                table.warnings.append(
                    f"{table.where(cells.index[cells['site'] == text])}: {text!r} counts as a site's name. "
                    "If it means that the site is not known, fill it in or remove the rows."
                )
    elif likely := _likely_site_columns(table):
        table.warnings.append(
            f"{table.path}: there is no site column, so {outcome}. If column {table.listed(likely[:1])}, with its "
            f"{cells[likely[0]].nunique():,} values, holds the sites, name it site."
        )


def _likely_site_columns(table: InputTable) -> list[str]:
    cells = table.cells
    perhaps = [name for name in likely_columns(cells, "origin") if cells[name].nunique() <= len(cells) / 2]
    perhaps = [name for name in perhaps if not any(map(split_of, cells[name].unique()))]
    return [name for name in (*likely_columns(cells, "site"), *perhaps) if cells[name].nunique() > 1]


def loose_name(name: str) -> str:
    """What is left of a name when slips in typing it are set aside."""
    return plain_characters(name).casefold().lstrip("0").rstrip(".")


def alike_names(cases: pd.DataFrame, columns: Iterable[str], where: Callable[[pd.Index], str]) -> Iterator[str]:
    """A message for each set of names in a column that are probably one name, typed in several ways."""
    for column in columns:
        names = cases[column].drop_duplicates()
        names = names[names != ""]
        keys = names.map(loose_name)
        repeated = keys.duplicated(keep=False)
        for _, alike in names[repeated].groupby(keys[repeated]):
            yield (
                f"{where(alike.index)}: {' and '.join(map(repr, alike))} differ only in case or leading zeros, "
                f"a full stop or the letters' width, but count as two {column}s."
            )
