"""Tables that look like one column a rater, but whose numbers are something else."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from fedmolar.data.tables.reading import InputTable
from fedmolar.data.tables.roles import likely_columns
from fedmolar.errors import InputError

_GIVE_RATINGS = "Give the ratings themselves, with one row an image and one column a rater."
_OVERRULE = "If the table is so already, name the raters with --raters."


def refuse_counts_and_stacks(table: InputTable, raters: Sequence[str]) -> None:
    """`raters` are the columns that would be compared."""
    if count := _count_column(table, raters):
        cause = f"{table.listed([count])} seems to count how often each combination of ratings occurs. {_GIVE_RATINGS}"
    elif total := _common_total(table.cells[list(raters)]):
        cause = f"every row adds up to {total:g}, so the columns seem to count each category's raters. {_GIVE_RATINGS}"
    elif crossed := _crossed_columns(table, raters):
        cause = (
            f"each value of {table.listed(crossed[:1])} occurs once with each of {table.listed(crossed[1:])}, so each "
            "row seems to be one rating. Name the columns image, rater and rating."
        )
    else:
        return
    raise InputError(f"{table.path}: {cause} {_OVERRULE}")


def _count_column(table: InputTable, raters: Sequence[str]) -> str | None:
    """As R's `as.data.frame(table(a, b))` and the weighted cases of SPSS have it."""
    for name in likely_columns(table.cells, "count"):
        counts, others = pd.to_numeric(table.cells[name], errors="coerce"), [each for each in raters if each != name]
        is_count = counts.ge(0).all() and counts.sum() > len(counts) and not counts.diff().iloc[1:].eq(1).all()
        if is_count and len(others) > 1 and not table.cells.duplicated(others).any():
            return name
    return None


def _common_total(cells: pd.DataFrame) -> float | None:
    """The input of Fleiss's kappa has a column for each category."""
    numbers = cells.apply(pd.to_numeric, errors="coerce")
    totals = numbers.sum(axis=1)
    is_tally = numbers.min(axis=None) == 0 and numbers.nunique().gt(1).sum() > 1 and totals.nunique() == 1
    return float(totals.iloc[0]) if is_tally and totals.iloc[0] > 1 else None


def _crossed_columns(table: InputTable, raters: Sequence[str]) -> list[str]:
    """The images' column and the raters' numbers, if a long table has them under unknown titles."""
    sizes = table.cells.nunique()
    for rater in raters:
        for image in sizes.index[(sizes * sizes[rater] == len(table.cells)) & (sizes > sizes[rater])]:
            if sizes[rater] > 1 and not table.cells.duplicated([image, rater]).any():
                return [image, rater]
    return []
