"""A table of ratings, as each rating's place on one ordered scale."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fedmolar.data.tables.missing import is_missing, says_unknown, stray_codes
from fedmolar.data.tables.raters import ratings_by_rater
from fedmolar.data.tables.reading import InputTable, map_texts, plain_characters, plain_integer, read_table
from fedmolar.errors import InputError
from fedmolar_analysis.roles import natural_key

MAX_CATEGORIES = 101
_LEAST_TO_CORRELATE = 10
_UNRELATED, _RELATED = 0.3, 0.6  # Correlations of ratings.
_LEAST_TO_DOUBT = 3  # Uses of a grade.
_END_CODES = {0: ("-1", "0"), -1: ("9",)}  # What may stand for no rating next to either end of a scale.
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


@dataclass(frozen=True)
class Ratings:
    places: pd.DataFrame  # One row an image and one column a rater: places in `categories`, or -1 for no rating.
    categories: list[str]
    source: InputTable  # With the notes and warnings on how it was read.


def read_ratings(
    path: Path, categories: Sequence[str] = (), missing: Sequence[str] = (), raters: Sequence[str] = ()
) -> Ratings:
    """`categories` is the scale in order, `missing` the codes that mean no rating, and `raters` those to compare.

    The paper's 2A-2C and 3A-3C count as 2 and 3 unless `categories` names them.
    """
    table = read_table(path)
    scale, codes = [_plain(text) for text in categories], [_plain(text) for text in missing]
    if len(set(scale)) < len(scale) or "" in scale:
        raise InputError(f"--categories must name each category once, but is {','.join(categories)}.")
    if both := [code for code in codes if code in scale]:
        raise InputError(f"{both[0]} is in both --categories and --missing. Take it out of one.")
    category = _category_reader(scale, codes, dash_is_rating=table.cells.eq("+").any(axis=None))
    given = _stacked(ratings_by_rater(table, raters, category))
    given["category"] = map_texts(given["rating"], category)
    rated = given[given["category"] != ""]
    scale = scale or _default_scale(table, rated)
    if len(scale) > MAX_CATEGORIES:
        raise InputError(
            f"{path} has {len(scale):,} categories, and the limit is {MAX_CATEGORIES}. Is each column a rater?"
        )
    problem = f"is not among the categories {', '.join(scale)}. If it means no rating, name it with --missing"
    _refuse(table, rated[~rated["category"].isin(scale)], problem)
    names = list(given["rater"].unique())
    _describe(table, rated, names, scale, codes)
    if not categories:
        _warn_about_scale(table, scale)
        _warn_about_unshared_ends(table, rated, scale)
    # An image that nobody rated is not counted.
    places = rated.assign(place=pd.Index(scale, dtype=object).get_indexer(rated["category"]))
    places = places.pivot(index="image", columns="rater", values="place").reindex(columns=names)
    if not raters:
        _warn_about_strangers(table, places)
    return Ratings(places.fillna(-1).astype(int).rename_axis(index=None, columns=None), scale, table)


def _plain(text: str) -> str:
    """One spelling for each number: `0.5` for `0,50` and SPSS's `.50`."""
    text = plain_integer(plain_characters(text.strip())).casefold()
    if re.fullmatch(r"-?\d*[.,]\d+|-?\d(\.\d+)?e[-+]\d\d", text):
        return np.format_float_positional(float(text.replace(",", ".")), trim="-")
    return text


def _category_reader(scale: list[str], codes: list[str], dash_is_rating: bool) -> Callable[[str], str]:
    spellings = {_joined_words(text): text for text in (*codes, *scale)}

    def category(typed: str) -> str:
        text = _plain(typed)
        text = text if text in scale else spellings.setdefault(_joined_words(text), text)
        if text in scale:
            return text
        if text in codes or is_missing(text) or (text == "-" and not dash_is_rating):
            return ""
        return re.sub(r"^([23]) ?[abc]$", r"\1", text)

    return category


def _joined_words(text: str) -> str:
    """`no overlap`, `No-overlap` and `no_overlap.` are one category."""
    return re.sub(r"(?<=[^\W\d]{2})([\s_-]+(?=[^\W\d])|\.$)", "", text)


def _stacked(by_rater: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(by_rater, names=["rater", "image"]).reset_index()


def _default_scale(table: InputTable, rated: pd.DataFrame) -> list[str]:
    values = set(rated["category"])
    if not values:
        raise InputError(f"{table.path} holds no ratings.")
    numbers = set(filter(_NUMBER.fullmatch, values))
    if not numbers:
        return sorted(values, key=natural_key)
    problem = (
        "is not a number, as other ratings are. Correct it, name it with --missing if it means no rating, "
        "or give the scale in order with --categories"
    )
    _refuse(table, rated[~rated["category"].isin(numbers)], problem)
    if codes := [str(code) for code in stray_codes(np.array([float(text) for text in numbers]))]:
        problem = (
            "lies far from the other ratings, like a code for no rating. If it is one, add "
            f"--missing={','.join(codes)}; if not, give the scale with --categories"
        )
        _refuse(table, rated[rated["category"].isin(codes)], problem)
    return sorted(numbers, key=float)


def _describe(table: InputTable, rated: pd.DataFrame, raters: list[str], scale: list[str], codes: list[str]) -> None:
    table.notes.append(f"The raters are {', '.join(raters)}. The categories, in order, are {', '.join(scale)}.")
    if (rated["category"].isin(["2", "3"]) & map_texts(rated["rating"], _plain).ne(rated["category"])).any():
        table.notes.append("2A-2C count as 2, and 3A-3C as 3.")
    if codes:
        table.notes.append(f"A cell with {' or '.join(codes)} counts as no rating.")
    if set(raters) <= set(table.titles.values()) and set(map(_plain, raters)) <= set(scale):
        table.warnings.append(f"{table.path}: the raters' names look like ratings. If the header is missing, add one.")


def _warn_about_scale(table: InputTable, scale: list[str]) -> None:
    """Weighted kappa counts neighbours in the scale as one step apart, so its order and its gaps matter."""
    if len(scale) <= 2:
        return
    if words := [text for text in scale if says_unknown(text) and text not in ("none", "nil")]:
        table.warnings.append(f"{words[0]!r} counts as a category. If it means no rating, name it with --missing.")
    if not _NUMBER.fullmatch(scale[0]):
        table.warnings.append(
            "The order of the categories is alphabetical, and kappa depends on it: if it is wrong, give --categories."
        )
        return
    steps = np.diff([float(text) for text in scale])
    if not np.allclose(steps, steps.min()):
        low, high = scale[steps.argmax()], scale[steps.argmax() + 1]
        whole = "A,B,..."
        if not any("." in text for text in scale) and int(scale[-1]) - int(scale[0]) <= 10:
            whole = ",".join(map(str, range(int(scale[0]), int(scale[-1]) + 1)))
        table.warnings.append(
            f"The scale has a gap: no rating lies between {low} and {high}, so they count as one step apart, which "
            f"changes kappa. Give the whole scale with --categories {whole}, or a code for no rating with --missing."
        )


def _warn_about_unshared_ends(table: InputTable, rated: pd.DataFrame, scale: list[str]) -> None:
    """A code such as 0 beside 1 to 3 leaves no gap. Unlike a grade, it is given to one image by one rater only."""
    for end, codes in _END_CODES.items():
        given = rated[rated["category"] == scale[end]]
        if len(scale) > 2 and scale[end] in codes and len(given) >= _LEAST_TO_DOUBT and given["image"].is_unique:
            table.warnings.append(
                f"{table.where(given['row'].sort_values())}: no two raters give {scale[end]} to the same image. If it "
                f"means no rating, add --missing={scale[end]}. If not, check that all number the scale alike."
            )


def _warn_about_strangers(table: InputTable, places: pd.DataFrame) -> None:
    """A fact about the image may use the raters' numbers. So may a poor rater, who must not be left out."""
    correlations = places.astype(float).corr(min_periods=_LEAST_TO_CORRELATE)
    closest = correlations.mask(np.eye(len(correlations), dtype=bool)).max()
    unvaried = (places.nunique() == 1) & (places.count() >= _LEAST_TO_CORRELATE)
    if closest.max() >= _RELATED and (strangers := list(closest.index[(closest < _UNRELATED) | unvaried])):
        table.warnings.append(
            f"{table.path}: {', '.join(map(repr, strangers))} counts as a rater, but is unrelated to all the others. "
            "If it is no rater, name the raters with --raters."
        )


def _refuse(table: InputTable, bad: pd.DataFrame, problem: str) -> None:
    if not bad.empty:
        rater, typed = bad["rater"].iloc[0], bad["rating"].iloc[0]
        raise InputError(f"{table.where(bad['row'][bad['rater'] == rater])}: {rater}'s rating {typed!r} {problem}.")
