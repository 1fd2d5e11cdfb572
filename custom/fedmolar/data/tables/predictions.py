"""Anyone's predictions, from a spreadsheet to the table that the analysis takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import pandas as pd

from fedmolar.data.tables.groups import alike_names, likely_split_column, split_of, warn_about_flags, warn_about_sites
from fedmolar.data.tables.labels import UNKNOWN, Labels, read_labels
from fedmolar.data.tables.missing import stray_codes
from fedmolar.data.tables.patients import patient_column, patient_hint, read_patients
from fedmolar.data.tables.reading import InputTable, identifier, map_texts, read_table
from fedmolar.data.tables.roles import has_role, likely_columns
from fedmolar.data.tables.score_meanings import check_meaning
from fedmolar.data.tables.wide_predictions import are_logits, model_columns
from fedmolar.errors import InputError, suggest
from fedmolar_analysis.roles import home_of

_NAMES = ("case", "model", "site", "variant")
_ROLES = (*_NAMES, "label", "subclass", "patient", "split", "fold", "seed")
_NEARLY_ALL = 0.9
_LEAST_TO_JUDGE = 20  # Fewer scores may look like anything.
_LISTED_NAMES = 5


@dataclass(frozen=True)
class Predictions:
    rows: pd.DataFrame  # One for each case and model, indexed by the spreadsheet's row numbers.
    source: InputTable  # With the notes and warnings on how it was read.


def read_predictions(path: Path, classes: tuple[str, str] | None = None, subgroups: Sequence[str] = ()) -> Predictions:
    """Read a table with one row for each case and model or, without a `model` column, with one column a model."""
    table = read_table(path, ("label",), guessed=("label", "case", "model"))
    if "model" not in table.cells and "value" in table.cells and (melted := likely_columns(table.cells, "melted")):
        table = table.with_role(melted[0], "model")
    typed = {title.lower(): name for name, title in table.titles.items()}
    if missing := [name for name in subgroups if name not in table.cells and name not in typed]:
        raise InputError(f"{path} has no column {missing[0]} for subgroups. {suggest(missing[0], table.cells)}")
    described = {name: map_texts(table.cells[typed.get(name, name)], identifier) for name in subgroups}
    table = _with_split(table, subgroups)
    cases = pd.DataFrame(described | _case_columns(table) | _label_columns(table, classes))
    warn_about_flags(table)
    warn_about_sites(table, "there are no results by site")
    table.warnings.extend(
        islice(alike_names(cases, cases.columns.intersection(["site", "patient"]), table.where), _LISTED_NAMES)
    )
    if "model" in table.cells:
        table, units = _with_scores(table)
        return Predictions(cases.assign(**{units: _scores(table, units, units, cases["model"])}), table)
    return Predictions(_stacked(table, cases, taken=[*_ROLES, *subgroups]), table)


def _with_split(table: InputTable, subgroups: Sequence[str]) -> InputTable:
    """Training cases that counted as test data would raise every AUC."""
    column = None if "split" in table.cells else likely_split_column(table)
    if column and has_role(column, "split") and column not in subgroups:
        table.warnings.append(
            f"{table.path}: only the rows that column {table.listed([column])} marks as test are test data. "
            "If no model was trained on the others either, remove that column."
        )
        return table.with_role(column, "split")
    if column:
        table.warnings.append(
            f"{table.path}: there is no split column, so every row is test data. "
            f"If column {table.listed([column])} tells what the models were trained on, name it split."
        )
    return table


def _case_columns(table: InputTable) -> dict[str, pd.Series]:
    cells = table.cells
    columns = {name: map_texts(cells[name], identifier) for name in _NAMES if name in cells}
    if "case" not in cells:
        if "model" in cells:
            raise InputError(
                f"{table.path} has no column named case, by which to pair the models' rows. "
                f"The columns are: {', '.join(table.titles.values())}."
            )
        columns["case"] = "row " + cells.index.to_series().astype(str)
    patients = read_patients(table, columns["case"], "so each case counts as a patient of its own in the intervals")
    if patients.ne("").any():
        columns["patient"] = patients
    elif not patient_column(table, columns["case"]) and (hint := patient_hint(table, columns["case"])):
        table.warnings.append(f"{table.path}: there is no patient column, so the cases count as independent. {hint}")
    columns |= {name: table.numbers(name) for name in ("fold", "seed") if name in cells}
    if "split" in cells:
        columns["split"] = map_texts(cells["split"], lambda text: split_of(text) or text)
    return columns


def _label_columns(table: InputTable, classes: tuple[str, str] | None) -> dict[str, pd.Series]:
    labels = _read_labels_once(table, classes)
    if labels.problems:
        raise InputError("\n".join(labels.problems))
    if (empty := table.cells.index[labels.values == UNKNOWN]).size:
        raise InputError(f"{table.where(empty)}: label is empty. Fill it in, or remove the case for every model.")
    table.notes.append(labels.reading)
    others = [name for name in likely_columns(table.cells, "label") if table.cells[name].nunique() == 2]
    if rivals := [name for name in others if table.cells.groupby("label")[name].nunique().max() > 1]:
        table.warnings.append(
            f"{table.path}: label is taken as the truth, and {table.listed(rivals[:1])} differs from it. "
            "If label holds a model's decisions, remove it."
        )
    return {"label": labels.values, "subclass": labels.subclasses}


def _read_labels_once(table: InputTable, classes: tuple[str, str] | None) -> Labels:
    """Each distinct spelling is read once, not once a row."""
    spellings = table.cells[[name for name in ("label", "subclass") if name in table.cells]]
    labels = read_labels(replace(table, cells=spellings.drop_duplicates()), classes)
    place = spellings.groupby(list(spellings), sort=False).ngroup().to_numpy()
    values, subclasses = (each.iloc[place].set_axis(spellings.index) for each in (labels.values, labels.subclasses))
    return replace(labels, values=values, subclasses=subclasses)


def _with_scores(table: InputTable) -> tuple[InputTable, str]:
    """The table with a column named `logit` or `score`, and which it is."""
    for units in ("logit", "score"):
        if units in table.cells:
            return table, units
    for units in ("logit", "score"):
        if likely := likely_columns(table.cells, units):
            return table.with_role(likely[0], units), units
    raise InputError(
        f"{table.path} has no column named logit or score. The columns are: {', '.join(table.titles.values())}. "
        "Name score the one that is higher for the positive class."
    )


def _stacked(table: InputTable, cases: pd.DataFrame, taken: Sequence[str]) -> pd.DataFrame:
    models = model_columns(table, taken)
    units = "logit" if are_logits(models.values()) else "score"
    parts = []
    for model, column in models.items():
        scores = _scores(table, column, units, pd.Series(model, index=cases.index))
        part = cases.assign(model=identifier(model), **{units: scores})
        if home_of(model) is not None:  # A local model may have scored its own site alone.
            part = part[scores.notna()]
        elif (empty := scores.index[scores.isna()]).size:
            raise InputError(f"{table.where(empty)}: {model} has no score. Every model must score every case.")
        parts.append(part)
    return pd.concat(parts)


def _scores(table: InputTable, column: str, units: str, models: pd.Series) -> pd.Series:
    """A column's numbers as they are, on whatever scale, once each model's have been looked over."""
    scores, title = table.numbers(column), table.titles[column]
    for model, own in scores.dropna().groupby(models, sort=False):
        within = own.between(0, 1)
        if len(own) >= _LEAST_TO_JUDGE:
            check_meaning(table, column, str(model), own)
        if codes := stray_codes(own.to_numpy()):
            problem = (
                f"{table.where(own.index[own.isin(codes)])}: {title} {codes[0]} lies far from {model}'s other scores, "
                "like a code for a missing value. If it is one, give the score or remove the case for every model."
            )
            if units == "score" and (within | own.isin(codes)).all():
                raise InputError(problem)
            table.warnings.append(problem)
        elif units == "score" and _NEARLY_ALL <= within.mean() < 1:
            table.warnings.append(
                f"{table.where(own.index[~within])}: {title} is {own[~within].iloc[0]:g}, while {model}'s other scores "
                "lie between 0 and 1. Check for a lost decimal point."
            )
    if units == "logit" and len(scores) >= _LEAST_TO_JUDGE and scores.between(0, 1).all():
        table.warnings.append(f"{table.path}: {title} lies between 0 and 1. If it holds probabilities, name it score.")
    if scores.nunique() == 2 and len(scores) >= _LEAST_TO_JUDGE:
        table.warnings.append(f"{table.path}: {title} has only two values, as decisions do. An AUC needs their scores.")
    return scores
