"""Which cells of a table of ratings are ratings, and whose."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fedmolar.data.tables.groups import loose_name
from fedmolar.data.tables.layouts import refuse_counts_and_stacks
from fedmolar.data.tables.missing import NUMERIC_CODES, is_missing
from fedmolar.data.tables.reading import InputTable, identifier, map_texts, plain_characters
from fedmolar.data.tables.roles import column_key, describes_case, has_role, is_about_ratings, likely_columns
from fedmolar.errors import InputError, suggest

MAX_RATERS = 100
_NEAR = 2  # A rater may use grades this far past all the others', or a quarter of a long scale.
_LEAST_TO_COUNT = 8  # With fewer rows, a rater may give 1, 2, 3 and so on by chance, or share no grade with another.
_NAME_IMAGES_ONCE = (
    "A column must name each image once. If each row is one rating, name the columns image, rater and rating. "
    "If no column names the images, give --raters."
)


def ratings_by_rater(table: InputTable, named: Sequence[str], plain: Callable[[str], str]) -> dict[str, pd.DataFrame]:
    """For each rater, the `rating` as typed and its `row` in the file, indexed by image.

    `named` are the raters that the user chose, if any. `plain` gives a rating's one spelling, or "" for none.
    """
    long_form = _long_columns(table)
    ratings = _from_rows(table, *long_form, named) if long_form else _from_columns(table, named, plain)
    if not 2 <= len(ratings) <= MAX_RATERS:
        raise InputError(
            f"{table.path} needs a column that names the image, then one column for each of 2 to {MAX_RATERS} raters, "
            f"or else the columns image, rater and rating. It has {len(ratings):,} rater(s). "
            f"The columns are: {', '.join(table.titles.values())}. --raters names those that are raters."
        )
    return ratings


def _long_columns(table: InputTable) -> tuple[str, str] | None:
    """The columns of the rater and the rating, in a table that has one row for each image and rater."""
    cells = table.cells
    raters = [*likely_columns(cells, "rater"), *likely_columns(cells, "melted")]
    raters = [name for name in raters if 1 < cells[name].nunique() < len(cells)]
    ratings = likely_columns(cells, "rating")
    if not raters or not ratings or len(cells.columns) < 3:
        return None
    return (raters[0], ratings[0]) if cells.duplicated(_long_keys(table, raters[0], ratings[0])).any() else None


def _long_keys(table: InputTable, rater: str, rating: str) -> list[str]:
    """In the long form each image has several rows, so row numbers and `id` may not stand for it."""
    others = [name for name in table.cells if name not in (rater, rating)]
    numbering = [name for name in others if (name == "id" or has_role(name, "counter")) and table.cells[name].is_unique]
    keys = _image_columns(table, [name for name in others if name not in numbering] or others)
    # A site may be the rater's and not the image's, so it counts only where the images cannot be told apart without.
    without_site = [keys[0], *(name for name in keys[1:] if not has_role(name, "site"))]
    return keys if table.cells.duplicated([*without_site, rater]).any() else without_site


def _from_rows(table: InputTable, rater: str, rating: str, named: Sequence[str]) -> dict[str, pd.DataFrame]:
    cells = table.cells
    keys = _long_keys(table, rater, rating)
    if (empty := cells.index[map_texts(cells[keys[0]], is_missing) | cells[rater].eq("")]).size:
        raise InputError(f"{table.where(empty)}: the image or the rater is empty. Fill it in, or remove the row.")
    spelling = {loose_name(name): name for name in map(identifier, reversed(cells[rater].unique()))}
    people = map_texts(cells[rater], lambda name: spelling[loose_name(identifier(name))])
    once = "Each rater may rate each image once. For a second reading, give the rater a second name."
    _refuse_repeats(replace(table, cells=cells.assign(**{rater: people})), [*keys, rater], once)
    table.notes.append(
        f"Each row is one rating, in column {table.listed([rating])}, by the rater in {table.listed([rater])} "
        f"of the image in {table.listed(keys)}."
    )
    if others := [name for name in likely_columns(cells, "rating") if name != rating]:
        table.warnings.append(f"{table.path}: {table.listed(others)} is not read. To use it, name it rating.")
    images = _names(table, keys).groupby(keys, sort=False).ngroup()
    rows = pd.DataFrame({"rating": cells[rating], "row": cells.index}).set_axis(images.to_numpy())
    by_rater = dict(list(rows.groupby(people.to_numpy(), sort=False)))
    return {name: by_rater[name] for name in _chosen(table, named, list(by_rater)) or by_rater}


def _from_columns(table: InputTable, named: Sequence[str], plain: Callable[[str], str]) -> dict[str, pd.DataFrame]:
    cells = table.cells
    raters = _chosen(table, named, list(cells))
    if not raters:
        keys = _image_columns(table, list(cells))
        _refuse_other_layouts(table, keys[0])
        _refuse_repeats(table, keys, _NAME_IMAGES_ONCE)
        if cells[keys[0]].iloc[-1] == "" and cells[keys[0]].iloc[:-1].ne("").all():
            raise InputError(f"{table.where(cells.index[-1:])}: no image is named. If these are totals, remove them.")
        raters = _likely_raters(table, keys[0], plain)
        if len(cells) >= _LEAST_TO_COUNT or likely_columns(cells, "count"):
            refuse_counts_and_stacks(table, raters)
        if len(raters) > len(cells) > 2:
            table.warnings.append(f"{table.path} has more raters than images. If each row is a rater, transpose it.")
    return {table.titles[name]: pd.DataFrame({"rating": cells[name], "row": cells.index}) for name in raters}


def _refuse_other_layouts(table: InputTable, image: str) -> None:
    titles = {name for name in table.cells if name != image and not describes_case(name)}
    if len(titles) > 1 and titles == set(table.cells[image].map(column_key)):
        raise InputError(
            f"{table.path} seems to be a table of counts, as its rows and columns have the same titles. "
            "Give the ratings themselves, with one row an image and one column a rater."
        )
    if has_role(image, "rater"):
        raise InputError(
            f"{table.path} seems to have one row a rater, as its first column is {table.listed([image])}. "
            "Transpose it, so that each rater is a column."
        )


def _chosen(table: InputTable, named: Sequence[str], raters: list[str]) -> list[str]:
    by_key = {column_key(name): name for name in raters}
    for name in named:
        if column_key(name) not in by_key:
            raise InputError(f"--raters names {name}, who is not in {table.path}. {suggest(name, raters)}")
    return [by_key[key] for key in dict.fromkeys(map(column_key, named))]


def _image_columns(table: InputTable, columns: list[str]) -> list[str]:
    """The column that names the image, then those that tell apart two teeth or two sites' images of one name."""
    titled = [name for name in columns if not _counts_rows(table, name)]
    beside = [name for name in titled if any(has_role(name, role) for role in ("patient", "tooth", "site"))]
    main = likely_columns(titled, "case")[:1]
    if not main:
        # Row numbers come before the images' names, unless they are the names and a rater comes next.
        next_names_images = len(titled) > 2 and table.cells[titled[0]].is_unique
        main = titled[:1] if next_names_images else columns[:1]
    return list(dict.fromkeys([*main, *beside]))


def _counts_rows(table: InputTable, name: str) -> bool:
    return has_role(name, "counter") and table.cells[name].is_unique


def _names(table: InputTable, columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame(
        {name: map_texts(table.cells[name], lambda text: identifier(plain_characters(text))) for name in columns}
    )


def _refuse_repeats(table: InputTable, keys: list[str], rule: str) -> None:
    names = _names(table, keys)
    if (repeated := names[names.duplicated(keep=False)]).size:
        rows = repeated.index[repeated.eq(repeated.iloc[0]).all(axis=1)]
        raise InputError(f"{table.where(rows)}: the image {repeated.iloc[0, 0]!r} is repeated. {rule}")


def _likely_raters(table: InputTable, image: str, plain: Callable[[str], str]) -> list[str]:
    others = [name for name in table.cells if name != image]
    candidates = [name for name in others if not describes_case(name) and not _counts_rows(table, name)]
    candidates = [name for name in candidates if not is_about_ratings(name)]
    ratings = {name: map_texts(table.cells[name], plain) for name in candidates[: MAX_RATERS + 1]}
    while 2 < len(candidates) <= MAX_RATERS and _is_computed(*(ratings[name] for name in candidates)):
        candidates.pop()
    while 2 < len(candidates) <= MAX_RATERS:
        shares = {
            name: _share_on_scale(ratings[name], [ratings[n] for n in candidates if n != name]) for name in candidates
        }
        if shares[stranger := min(shares, key=shares.__getitem__)] >= 0.5:
            break
        candidates.remove(stranger)
    _refuse_two_scales(table, {name: ratings[name] for name in candidates[:MAX_RATERS]})
    if left_out := [name for name in others if name not in candidates]:
        table.warnings.append(
            f"{table.path}: left out, as no rater by its title or its values: {table.listed(left_out)}. "
            "If that is wrong, name the raters with --raters."
        )
    if len(candidates) > 2 and (standards := likely_columns(candidates, "reference")):
        table.warnings.append(
            f"{table.path}: {table.listed(standards)} counts as a rater. If it is a reference standard, "
            "name the raters with --raters."
        )
    return candidates


def _is_computed(*columns: pd.Series) -> bool:
    """Whether the last column is the others' sum, mean or difference, which leaves their scale."""
    numbers = pd.concat([pd.to_numeric(column, errors="coerce") for column in columns], axis=1).dropna().to_numpy()
    earlier, last = numbers[:, :-1], numbers[:, -1]
    if len(last) < _LEAST_TO_COUNT or np.isin(last, earlier).all():
        return False
    difference = earlier[:, 0] - earlier[:, 1]
    results = (earlier.sum(axis=1), earlier.mean(axis=1), difference, -difference, abs(difference), difference == 0)
    return any(np.allclose(last, result, atol=0.051) for result in results)


def _refuse_two_scales(table: InputTable, ratings: dict[str, pd.Series]) -> None:
    """Where no single column is the odd one out, the user must say which are the raters."""
    full = [name for name, column in ratings.items() if column.ne("").sum() >= _LEAST_TO_COUNT]
    for name in full[1:]:
        if not _share_on_scale(ratings[name], [ratings[full[0]]]):
            raise InputError(
                f"{table.path}: columns {table.listed([full[0], name])} have no values in common, so cannot both be "
                "raters on one scale. Name the raters with --raters."
            )


def _share_on_scale(column: pd.Series, others: list[pd.Series]) -> float:
    """The share of a column's cells that could be ratings on the scale that the other columns use."""
    own = column[column != ""]
    used = pd.Series([text for other in others for text in other.unique() if text], dtype=object)
    if own.empty or used.empty:
        return 1.0
    numbers, scale = pd.to_numeric(own, errors="coerce"), pd.to_numeric(used, errors="coerce")
    if len(own) >= _LEAST_TO_COUNT and (np.diff(numbers) == 1).all():
        return 0.0
    near = max(_NEAR, (scale.max() - scale.min()) / 4)
    on_scale = own.isin(used) | numbers.between(scale.min() - near, scale.max() + near)
    return float((on_scale | numbers.isin(NUMERIC_CODES)).mean())
