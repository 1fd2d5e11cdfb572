"""A table of ratings, as each rating's place on one ordered scale."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fedmolar.data.tables.cells import category_key, identifier, is_missing, loose_name, map_texts, plain_characters
from fedmolar.data.tables.roles import column_key, describes_case, has_role, is_computed, may_have_role
from fedmolar.data.tables.table import InputTable, read_table
from fedmolar.errors import InputError, suggest

_MAX_RATERS, _MAX_CATEGORIES = 100, 101
_LEAST_TO_JUDGE = 10  # With fewer images, any column may look like any other.
_UNRELATED, _RELATED = 0.3, 0.6  # Correlations of ratings.
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_ABOUT_RATINGS = re.compile(r"(?<![a-z])(mean|average|avg|median|majority|consensus|confidence|certainty)(?![a-z])")
_LAYOUTS = "Give one row an image and one column a rater, or the columns image, rater and rating."


def read_ratings(
    path: Path,
    categories: Sequence[str] = (),
    missing: Sequence[str] = (),
    raters: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    grades: Mapping[str, str] | None = None,
) -> tuple[pd.DataFrame, list[str], InputTable]:
    """Read a table with one row an image and one column a rater, or with one row a rating.

    Args:
        path: A CSV or xlsx file.
        categories: The scale, in order. Unset, it must be two words, or evenly spaced numbers.
        missing: The codes that mean no rating.
        raters: Those to compare. Unset, all are.
        columns: The titles that the user gave for the roles `image`, `rater` and `rating`.
        grades: Finer ratings, each with the grade that it counts as unless `categories` names it.

    Returns:
        Each rating's place on the scale, or -1 for none, with one row an image and one column a rater; the scale, in
        order; and the table, with its notes.
    """
    table = read_table(path, optional=("image", "rater", "rating"), columns=columns)
    scale, codes = {category_key(name): name.strip() for name in categories}, list(map(category_key, missing))
    if len({*scale, *codes} - {""}) < len(categories) + len(codes):
        raise InputError("--categories and --missing must name each value once.")
    given = _one_row_a_rating(table, raters)
    names, keys = list(given["rater"].unique()), map_texts(given["rating"], category_key)
    if not 2 <= len(names) <= _MAX_RATERS:
        raise InputError(
            f"{path} has {len(names):,} rater(s), and needs 2 to {_MAX_RATERS}. {_LAYOUTS} "
            f"The columns are: {', '.join(table.titles.values())}. --raters names those that are raters."
        )
    folded = {category_key(name): grade for name, grade in (grades or {}).items() if category_key(name) not in scale}
    unrated = keys.isin(codes) | map_texts(keys, is_missing) | (keys.eq("-") & keys.ne("+").all())
    rated = given.assign(category=keys.replace(folded))[~unrated | keys.isin(scale)]
    if rated.empty:
        raise InputError(f"{path} holds no ratings.")
    if not raters and "rater" not in table.cells:
        _refuse_strangers(table, rated.pivot(index="image", columns="rater", values="category"))
    scale = scale or _default_scale(table, rated)
    if len(scale) > _MAX_CATEGORIES:
        raise InputError(f"{path} has {len(scale):,} categories, and the limit is {_MAX_CATEGORIES}.")
    listed = ", ".join(scale.values())
    _refuse(
        table,
        rated[~rated["category"].isin(scale)],
        f"is not among the categories {listed}. If it means no rating, name it with --missing",
    )
    table.notes.append(f"The raters are {', '.join(names)}. The categories, in order, are {listed}.")
    read_as = folded | dict.fromkeys(codes, "no rating")
    table.notes += [f"{key.upper()} counts as {grade}." for key, grade in read_as.items() if keys.eq(key).any()]
    # An image that nobody rated is not counted.
    places = rated.assign(place=pd.Index(scale, dtype=object).get_indexer(rated["category"]))
    places = places.pivot(index="image", columns="rater", values="place").reindex(columns=names)
    return places.fillna(-1).astype(int).rename_axis(index=None, columns=None), list(scale.values()), table


def _one_row_a_rating(table: InputTable, named: Sequence[str]) -> pd.DataFrame:
    """The columns `image`, as a number, `rater` and `rating`, indexed by the spreadsheet's row numbers."""
    raters = [name for name in table.cells if has_role(name, "rater")]
    # Two columns such as `dentist` and `surgeon` are raters themselves.
    is_long = table.columns.get("rater", len(raters) == 1 and any(has_role(name, "rating") for name in table.cells))
    if is_long and table.find("rater") and table.find("rating"):
        names = map_texts(table.cells["rater"], identifier)
        given = pd.DataFrame({"rater": names.groupby(map_texts(names, loose_name)).transform("first")})
        given = given.assign(rating=table.cells["rating"], image=_images(table, given["rater"]))
        _refuse(table, given[given["rater"] == ""], "has no rater. Fill that in, or remove the row")
    else:
        images = _images(table, unnamed=table.cells.columns[0] in map(column_key, named))
        columns = [name for name in table.cells if name != "image"] if named else _rater_columns(table)
        given = table.cells[columns].rename(columns=table.titles).melt(var_name=0, value_name=1, ignore_index=False)
        given = given.set_axis(["rater", "rating"], axis=1).assign(image=images)
    by_key = {column_key(name): name for name in given["rater"].unique()}
    if strangers := [name for name in named if column_key(name) not in by_key]:
        raise InputError(
            f"--raters names {strangers[0]}, who is not in {table.path}. {suggest(strangers[0], by_key.values())}"
        )
    chosen = [given[given["rater"] == by_key[key]] for key in dict.fromkeys(map(column_key, named))]
    return pd.concat(chosen) if chosen else given


def _images(table: InputTable, raters: pd.Series | None = None, unnamed: bool = False) -> pd.Series:
    """Each row's image, as a number. A patient, a site or a part such as the side tells apart two of one name.

    Without a known title, the first column names the images, unless the table may be `unnamed`.
    """
    if not table.find("image"):
        if unnamed or "image" in table.columns:
            return pd.Series(table.cells.index, table.cells.index)
        free = [name for name in table.cells if name not in ("rater", "rating")]
        first = next((name for name in free if has_role(name, "case")), free[0] if free else "rater")
        if has_role(first, "rater"):
            raise InputError(f"{table.path} seems to have one row a rater. {_LAYOUTS}")
        table.rename(first, "image")
    table.refuse_summaries("image")
    cells = table.cells
    keys = ["image", *(name for name in cells if has_role(name, "patient") or has_role(name, "part"))]
    names = cells.apply(map_texts, args=(lambda text: identifier(plain_characters(text)),)).assign(rater=raters)
    # A site may be the rater's and not the image's, so it counts only where the images cannot be told apart without.
    if names.duplicated([*keys, "rater"]).any():
        keys += [name for name in cells if may_have_role(name, "site")]
    if (bad := names["image"][names.duplicated([*keys, "rater"], keep=False) | names["image"].eq("")]).size:
        raise InputError(
            f"{table.where(bad.index)}: the image {bad.iloc[0]!r} is {'repeated' if bad.iloc[0] else 'not named'}. "
            f"Each rater may rate each image once. {_LAYOUTS} --column image=, rater= and rating= take other titles."
        )
    return names.groupby(keys, sort=False).ngroup()


def _rater_columns(table: InputTable) -> list[str]:
    others = [name for name in table.cells if name != "image"]
    raters = [name for name in others if not (describes_case(name) or is_computed(name) or _ABOUT_RATINGS.search(name))]
    if len(raters) > 1 and set(raters) == set(map(column_key, table.cells.get("image", ()))):
        raise InputError(f"{table.path} seems to be a table of counts, as its rows and columns are alike. {_LAYOUTS}")
    unclear = [name for name in others if has_role(name, "count") or (len(raters) > 2 and has_role(name, "reference"))]
    if unclear:
        raise InputError(f"{table.path}: {table.listed(unclear)} may be no rater. {_LAYOUTS} Or give --raters.")
    if left_out := [name for name in others if name not in raters]:
        table.notes.append(f"Left out, as no rater by its title: {table.listed(left_out)}. --raters overrules that.")
    return raters


def _refuse_strangers(table: InputTable, ratings: pd.DataFrame) -> None:
    """A column of another kind may be taken for a rater. A poor rater looks alike, so the user must say."""
    numbers = ratings.apply(pd.to_numeric, errors="coerce")
    closest = numbers.corr(min_periods=_LEAST_TO_JUDGE).mask(np.eye(len(numbers.columns), dtype=bool)).max()
    totals = numbers.sum(axis=1).unique()
    for name, column in ratings.items():
        own, others = set(column.dropna()), set(ratings.drop(columns=name).melt().iloc[:, -1].dropna())
        causes = {"is titled like a rating, so the header may be missing": category_key(str(name)) in own | others}
        if column.count() >= _LEAST_TO_JUDGE:
            causes |= {
                "is on another scale": not own & others or (len(ratings.columns) > 2 and len(own - others) > 1),
                "is unrelated to the others": closest.max() >= _RELATED
                and (closest[name] < _UNRELATED or len(own) < 2),
                "adds up with the others to one total, as counts do": len(totals) == 1 and min(totals[0], len(own)) > 1,
            }
        if cause := next(filter(causes.get, causes), None):
            raise InputError(f"{table.path}: column {name!r} {cause}. {_LAYOUTS} Or name the raters with --raters.")


def _default_scale(table: InputTable, rated: pd.DataFrame) -> dict[str, str]:
    """Weighted kappa counts neighbours in the scale as one step apart, so its order and gaps must be certain."""
    spellings = rated.groupby("category")["rating"].first()
    if not (numbers := sorted(filter(_NUMBER.fullmatch, spellings.index), key=float)):
        if len(spellings) > 2:
            raise InputError(
                f"{table.path}: kappa depends on the order of {', '.join(spellings[:_MAX_CATEGORIES])}. Give them "
                "from lowest to highest with --categories A,B,..., and any that means no rating with --missing."
            )
        return spellings.to_dict()
    advice = "If it means no rating, name it with --missing. If not, give the whole scale in order with --categories"
    _refuse(table, rated[~rated["category"].isin(numbers)], f"is no number, as others are. {advice}")
    steps = np.diff([float(text) for text in numbers])
    if len(numbers) > 2 and not np.allclose(steps, steps.min()):
        gap = steps.argmax()
        far = numbers[gap] if gap < len(steps) / 2 - 0.5 else numbers[gap + 1]
        _refuse(
            table,
            rated[rated["category"] == far],
            f"lies across a gap in the scale, from {numbers[gap]} to {numbers[gap + 1]}. {advice}, as in 1..5",
        )
    # A code such as 0 beside 1 to 3 leaves no gap. Unlike a grade, no two raters give it to the same image.
    lowest = rated[rated["category"] == numbers[0]]
    if len(numbers) > 2 and numbers[0] in ("-1", "0") and len(lowest) > 2 and lowest["image"].is_unique:
        _refuse(table, lowest, f"is never given to one image by two raters. {advice}")
    return {number: number for number in numbers}


def _refuse(table: InputTable, bad: pd.DataFrame, problem: str) -> None:
    for rater, ratings in bad.groupby("rater", sort=False)["rating"]:
        table.refuse(ratings, f"{rater}'s rating {{}} {problem}.")
