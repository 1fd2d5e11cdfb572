"""Predictions with one row a case and one column a model."""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import combinations

import pandas as pd

from fedmolar.data.tables.missing import is_missing
from fedmolar.data.tables.reading import InputTable, unwrapped
from fedmolar.data.tables.roles import bare_title, describes_case, has_role, is_computed
from fedmolar.errors import InputError

_UNITS = "scores?|prob|proba|probability|preds?|prediction|logits?"
_UNITS_AROUND_NAME = re.compile(rf"^(?:{_UNITS})(?:[\s_.-]+|(?=fed|central|local))|[\s_.-]+(?:{_UNITS})$", re.I)
_NUMBER = re.compile(r"[-+−]?[\d.,]*\d(e[-+]?\d+)?\s?%?", re.IGNORECASE)
_NEGATIVE_CLASS = re.compile(r"(p|prob|proba|probability)(class)?(0|neg|negative|no|nooverlap)")
_SAMPLE = 200


def model_columns(table: InputTable, taken: Collection[str]) -> dict[str, str]:
    """Each model's column, by the model's name. `taken` are the columns that have another role."""
    free = [name for name in table.cells if name not in taken]
    numeric = [name for name in free if _holds_numbers(table.cells[name])]
    numeric = [name for name in numeric if not describes_case(name) and not has_role(name, "counter")]
    numeric = [name for name in numeric if not _is_about_scores(name)]
    # Beside scores, a column of whole numbers is a decision or a fact about the case.
    scores = [name for name in numeric if (table.numbers(name) % 1 > 0).any()] or numeric
    if not scores:
        raise InputError(
            f"{table.path} has no column named model, and no column of scores for each model. "
            f"The columns are: {', '.join(table.titles.values())}."
        )
    if untitled := [name for name in scores if re.fullmatch(r"column \d+", name)]:
        raise InputError(
            f"{table.path}: {untitled[0]} holds numbers but has no title. Give the table one header row that names "
            "each model."
        )
    _refuse_columns_by_class(table, scores)
    message = f"{table.path}: there is no model column, so each of {table.listed(scores)} is read as a model's scores."
    if others := [name for name in free if name not in scores and not has_role(name, "counter")]:
        message += f" Not read as models: {table.listed(others)}."
    table.warnings.append(message)
    names = [_model_name(table.titles[name]) for name in scores]
    if len(set(names)) < len(names):
        raise InputError(f"{table.path}: {table.listed(scores)} give one model's scores twice. Keep one column each.")
    return dict(zip(names, scores, strict=True))


def are_logits(columns: Collection[str]) -> bool:
    return all("logit" in name for name in columns)


def _refuse_columns_by_class(table: InputTable, columns: Collection[str]) -> None:
    """Two columns such as prob_0 and prob_1 are one model's two classes, and the first would have its AUC reversed."""
    by_title = {bare_title(name): name for name in columns}
    for title, name in by_title.items():
        stem = re.fullmatch(rf"(.*(?:{_UNITS}|class)|p)0", title)
        if stem and f"{stem[1]}1" in by_title and f"{stem[1]}2" not in by_title:
            pair = [name, by_title[f"{stem[1]}1"]]
            break
    else:
        sample = {name: table.numbers(name).iloc[:_SAMPLE] for name in columns}
        pairs = combinations(list(columns)[:_SAMPLE], 2)
        pair = next(([a, b] for a, b in pairs if (sample[a] + sample[b] - 1).abs().lt(0.011).all()), [])
    if pair:
        raise InputError(
            f"{table.path}: columns {table.listed(pair)} seem to be one model's scores for the two classes. Keep only "
            "the positive class's probability or, of two logits, the positive less the negative."
        )
    if len(columns) == 1 and any(map(_NEGATIVE_CLASS.fullmatch, by_title)):
        raise InputError(
            f"{table.path}: by its title, {table.listed(columns)} is the negative class's probability. Give the "
            "positive class's, which is 1 minus that, or give the column its model's name."
        )


def _is_about_scores(title: str) -> bool:
    """A residual has an AUC of 1. A network may well be named after its loss, though, as `focal_loss_prob` is."""
    return is_computed(title) and not _UNITS_AROUND_NAME.search(title)


def _holds_numbers(column: pd.Series) -> bool:
    texts = [unwrapped(text) for text in column.unique()[:_SAMPLE] if not is_missing(text)]
    return sum(_NUMBER.fullmatch(text) is not None for text in texts) > len(texts) / 2


def _model_name(title: str) -> str:
    """`fedavg` for `fedavg_prob` or Stata's `scorefedavg`. R writes the colon of `local:SITE` as a dot."""
    return re.sub(r"(?i)^local[.:]", "local:", _UNITS_AROUND_NAME.sub("", title, count=1))
