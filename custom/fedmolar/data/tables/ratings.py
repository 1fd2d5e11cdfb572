"""A table of ratings: one row an image, named in the first column, and one column a rater."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fedmolar.data.tables.reading import InputTable, plain_integer, read_table
from fedmolar.errors import InputError
from fedmolar_analysis.roles import natural_key

MAX_RATERS = 100
MAX_CATEGORIES = 101
_UNRATED = ("", "na", "n/a", "#n/a", "nan", "-")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


@dataclass(frozen=True)
class Ratings:
    places: pd.DataFrame  # Each rating's place in `categories`, or -1 where there is none.
    categories: list[str]
    reading: str


def read_ratings(path: Path, categories: Sequence[str] = ()) -> Ratings:
    """`categories` is the scale in order. The paper's 2A-2C and 3A-3C count as 2 and 3 unless it names them."""
    table = read_table(path)
    image, *raters = table.cells
    if not 2 <= len(raters) <= MAX_RATERS:
        raise InputError(
            f"{path} needs a first column that names the image, then one column for each of 2 to {MAX_RATERS} raters. "
            f"It has {len(raters)} after the first."
        )
    names = table.cells[image]
    if (repeated := names[names.duplicated(keep=False)]).size:
        raise InputError(
            f"{table.where(repeated.index[repeated == repeated.iloc[0]])}: the image {repeated.iloc[0]!r} is repeated. "
            "The first column must name each image once."
        )
    scale = [_plain(text) for text in categories]
    if len(set(scale)) < len(scale) or "" in scale:
        raise InputError(f"--categories must name each category once, but is {','.join(categories)}.")
    plain = table.cells[raters].map(_plain)
    merged = plain.map(lambda text: text if text in scale else re.sub(r"^([23]) ?[abc]$", r"\1", text))
    merged = merged.where(merged.isin(scale) | ~merged.isin(_UNRATED), "")
    scale = scale or _default_scale(table, merged)
    if len(scale) > MAX_CATEGORIES:
        raise InputError(
            f"{path} has {len(scale):,} categories, and the limit is {MAX_CATEGORIES}. Is each column a rater?"
        )
    _refuse_cells(table, ~merged.isin([*scale, ""]), f"is not among the categories {', '.join(scale)}")
    reading = f"The categories, in order, are {', '.join(scale)}."
    if not categories and len(scale) > 2 and not _NUMBER.fullmatch(scale[0]):
        reading += " That order is alphabetical, and kappa depends on it: if it is wrong, give --categories."
    reading += " 2A-2C count as 2, and 3A-3C as 3." * bool(((plain != merged) & (merged != "")).any(axis=None))
    places = merged.apply(pd.Index(scale, dtype=object).get_indexer)
    # An image that nobody rated is not counted.
    return Ratings(places[(places >= 0).any(axis=1)].rename(columns=table.titles), scale, reading)


def _plain(text: str) -> str:
    return re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", plain_integer(text.strip())).casefold()


def _default_scale(table: InputTable, ratings: pd.DataFrame) -> list[str]:
    values = set(ratings.to_numpy().ravel()) - {""}
    if not values:
        raise InputError(f"{table.path} holds no ratings.")
    numbers = set(filter(_NUMBER.fullmatch, values))
    if numbers:
        problem = "is not a number, as other ratings are. Correct it, or give the scale in order with --categories"
        _refuse_cells(table, ratings.isin(values - numbers), problem)
    return sorted(numbers, key=float) or sorted(values, key=natural_key)


def _refuse_cells(table: InputTable, bad: pd.DataFrame, problem: str) -> None:
    for rater, rows in bad.items():
        if rows.any():
            typed = table.cells[rater][rows]
            raise InputError(f"{table.where(typed.index)}: {table.titles[rater]}'s rating {typed.iloc[0]!r} {problem}.")
