"""Anyone's predictions, from a spreadsheet to the table that the analysis takes."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from fedmolar.data.file_names import plain_stem
from fedmolar.data.tables.cells import identifier, is_missing, loose_name, map_texts, split_of, to_number
from fedmolar.data.tables.labels import UNKNOWN, read_labels
from fedmolar.data.tables.patients import named_patients, with_copies_joined
from fedmolar.data.tables.roles import bare_title, column_key, describes_case, has_role, is_computed, may_have_role
from fedmolar.data.tables.table import InputTable, name_rows, read_table
from fedmolar.errors import InputError, suggest
from fedmolar_analysis.roles import home_of
from fedmolar_analysis.task import Task

_NAMES = ("case", "model", "site", "variant")
_ROLES = (*_NAMES, "patient", "split", "fold", "seed", "subclass")
_UNITS = "scores?|prob|proba|probability|preds?|prediction|logits?"
_UNITS_AROUND_NAME = re.compile(rf"^(?:{_UNITS})(?:[\s_.-]+|(?=fed|central|local))|[\s_.-]+(?:{_UNITS})$", re.I)
_CODES = (-9999, -999, -99, 999, 9999)  # What people type for no score.
_LEAST_TO_JUDGE = 20  # Fewer scores may look like anything.
_NEARLY_ALL = 0.9
_SAMPLE = 200


def read_predictions(
    path: Path, task: Task, subgroups: Sequence[str] = (), columns: Mapping[str, str] | None = None
) -> tuple[pd.DataFrame, InputTable]:
    """Read a table with one row for each case and model or, without a `model` column, with one column a model.

    Args:
        path: A CSV or xlsx file.
        task: What the labels are.
        subgroups: Further columns to keep, by their titles in lower case.
        columns: The titles that the user gave for roles. `models` may list the models' columns, with commas.

    Returns:
        One row for each case and model, indexed by the spreadsheet's row numbers; and the table, with its notes.
    """
    table = read_table(path, ("label",), optional=(*_ROLES, "logit", "score", "models"), columns=columns)
    typed = {column_key(title): name for name, title in table.titles.items()}
    if missing := [name for name in subgroups if name not in typed]:
        raise InputError(f"{path} has no column {missing[0]} for subgroups. {suggest(missing[0], typed)}")
    described = {name: map_texts(table.cells[typed[name]], identifier) for name in subgroups}
    for role in _ROLES:
        table.find(role)
    cases = pd.DataFrame(described | _case_columns(table, subgroups)).assign(**read_labels(table, task))
    _refuse_unclear_labels(table, cases["label"])
    if "model" in table.cells:
        units = _find_scores(table)
        rows = cases.assign(**{units: table.numbers(units)})
        for _, own in () if units in table.columns else rows.groupby("model", sort=False):
            _refuse_unclear_scores(table, units, own, task, table.option(units, units))
    else:
        rows = _stacked(table, cases, task, taken=[*_ROLES, "label", *subgroups])
    _refuse_repeats(table, rows[rows["model"] == rows["model"].iloc[0]])
    return rows, table


def _case_columns(table: InputTable, subgroups: Sequence[str]) -> dict[str, pd.Series]:
    cells = table.cells
    columns = {name: map_texts(cells[name], identifier) for name in _NAMES if name in cells}
    if "case" in cells:
        table.refuse_summaries("case")
    elif "model" in cells:
        raise InputError(f"{table.path} has no column named case, to pair the models' rows. Add --column case=TITLE.")
    else:
        texts = [name for name in cells if name not in (*_ROLES, "label", *subgroups) and not describes_case(name)]
        table.refuse_open("case", [name for name in texts if not _holds_numbers(cells[name])])
        columns["case"] = "row " + cells.index.to_series().astype(str)
    table.refuse_open("split")
    if not any(may_have_role(name, "site") for name in subgroups):
        table.refuse_open("site")
    if "patient" not in cells:
        alike = [name for name in cells if may_have_role(name, "patient") or has_role(name, "image")]
        table.refuse_open("patient", [name for name in alike if 1 < cells[name].nunique() < columns["case"].nunique()])
    patients = with_copies_joined(table, named_patients(table), columns["case"])
    if patients.ne("").any():
        columns["patient"] = patients
    if alone := columns["case"][patients == ""].nunique():
        table.notes.append(f"No patient is named for {alone:,} cases, so the intervals count each as another's.")
    columns |= {name: table.numbers(name) for name in ("fold", "seed") if name in cells}
    if "split" in cells:
        columns["split"] = map_texts(cells["split"], lambda text: split_of(text) or text)
    return columns


def _refuse_unclear_labels(table: InputTable, labels: pd.Series) -> None:
    if table.errors:
        raise InputError("\n".join(table.errors))
    cells = table.cells
    table.refuse(cells["label"][labels == UNKNOWN], "label is empty. Fill it in, or remove the case everywhere.")
    others = [name for name in cells if name != "label" and has_role(name, "label") and cells[name].nunique() == 2]
    rivals = [name for name in others if cells.groupby("label")[name].nunique().max() > 1]
    if rivals and "label" not in table.columns:
        raise InputError(
            f"{table.path}: {table.listed(['label'])} and {table.listed(rivals[:1])} differ, and either could be the "
            f"truth. Say which, as with {table.option('label', rivals[0])}."
        )


def _find_scores(table: InputTable) -> str:
    """Name a column `logit` or `score`, and return which. The user's word comes first, then an exact title."""
    for units in sorted(("logit", "score"), key=lambda role: (role not in table.columns, role not in table.cells)):
        if table.find(units):
            return units
    raise InputError(
        f"{table.path} has no column named logit or score. The columns are: {', '.join(table.titles.values())}. "
        "Add --column score=TITLE for the one that is higher for the positive class."
    )


def _stacked(table: InputTable, cases: pd.DataFrame, task: Task, taken: Sequence[str]) -> pd.DataFrame:
    table.refuse_open("model", ["name"] if {"name", "value"} <= set(table.cells) else [])  # As R makes a table long.
    named = next(filter(None, map(table.columns.get, ("models", "score", "logit"))), "")
    names = [column_key(title) for title in named.split(",")] if named else _model_columns(table, taken)
    if not names or not set(names) <= set(table.cells):
        raise InputError(
            f"{table.path} has no column named model, and no column of scores for each model. "
            f"The columns are: {', '.join(table.titles.values())}. --column models=A,B names those with scores."
        )
    # `fedavg` for `fedavg_prob` or Stata's `scorefedavg`. R writes the colon of `local:SITE` as a dot.
    models = [re.sub(r"(?i)^local[.:]", "local:", _UNITS_AROUND_NAME.sub("", table.titles[n], count=1)) for n in names]
    table.notes.append(f"The models are the columns {table.listed(names)}.")
    units = (
        "logit"
        if "logit" in table.columns or ("score" not in table.columns and all("logit" in name for name in names))
        else "score"
    )
    option, parts = f"--column models={','.join(table.titles[name] for name in names)}", []
    for model, name in zip(models, names, strict=True):
        part = cases.assign(model=identifier(model), **{units: table.numbers(name)})
        if home_of(model) is None:  # A local model may have scored its own site alone.
            table.refuse(part[units][part[units].isna()], f"{model} has no score. Every model must score every case.")
        parts.append(part.dropna(subset=units))
        if not named:
            _refuse_unclear_scores(table, name, part, task, option)
    return pd.concat(parts)


def _model_columns(table: InputTable, taken: Sequence[str]) -> list[str]:
    # A residual has an AUC of 1. A network may well be named after its loss, though, as `focal_loss_prob` is.
    free = [name for name in table.cells if name not in taken and not describes_case(name)]
    free = [name for name in free if not is_computed(name) or _UNITS_AROUND_NAME.search(name)]
    numeric = [name for name in free if _holds_numbers(table.cells[name])]
    # Beside scores, a column of whole numbers is a decision or a fact about the case.
    names = [name for name in numeric if (table.numbers(name) % 1 > 0).any()] or numeric
    if untitled := [name for name in names if re.fullmatch(r"column \d+", name)]:
        raise InputError(f"{table.path}: {untitled[0]} holds numbers but has no title. Give the table one header row.")
    sample = pd.DataFrame({name: table.numbers(name).iloc[:_SAMPLE] for name in names[:_SAMPLE]})
    for pair in combinations(sample, 2):
        if len(sample) >= _LEAST_TO_JUDGE and (sample[pair[0]] + sample[pair[1]] - 1).abs().lt(0.011).all():
            raise InputError(
                f"{table.path}: columns {table.listed(pair)} seem to be one model's scores for the two classes. "
                "Keep the positive class's alone, or name it with --column models=TITLE."
            )
    return names


def _holds_numbers(column: pd.Series) -> bool:
    texts = [text for text in column.iloc[:: 1 + len(column) // _SAMPLE] if not is_missing(text)]
    return sum(math.isfinite(to_number(text)) for text in texts) > len(texts) / 2


def _refuse_unclear_scores(table: InputTable, name: str, rows: pd.DataFrame, task: Task, option: str) -> None:
    """Scores that may not be the positive class's give a confident wrong answer. The `option` vouches for them."""
    units, title = rows.columns[-1], table.titles[name]
    scores = rows[units].dropna()
    within, enough = scores.between(0, 1), len(scores) >= _LEAST_TO_JUDGE
    strays = scores[~within] if units == "score" and within.mean() >= _NEARLY_ALL else scores[scores.isin(_CODES)]
    causes = {
        "is by its title the negative class's. Give the positive class's: for a probability, 1 minus it": (
            _names_negative(title, task)
        ),
        f"is higher for {task.classes[0]} than for {task.classes[-1]}. Give the positive class's score": (
            _is_backwards(scores, rows["label"][scores.index])
        ),
        "is never below a half, like the probability of whichever class was chosen. Give the positive class's": (
            enough and (scores.between(0.5, 1).all() or scores.between(50, 100).all())
        ),
        "lies between 0 and 1 throughout. If it holds probabilities, title it score": (
            enough and units == "logit" and within.all()
        ),
        f"has values far from its others, as in {name_rows(strays.index)}. Mend any that mean no score": strays.size,
    }
    if cause := next(filter(causes.get, causes), None):
        raise InputError(f"{table.path}: {title!r} {cause}. If it is right as it stands, add {option}")


def _names_negative(title: str, task: Task) -> bool:
    """As `fedavg_prob_0` and tidymodels' `.pred_no` do."""
    negative = f"0|neg|negative|no|false|{re.escape(bare_title(task.classes[0]))}"
    pattern = rf"(.*({_UNITS})|p)(of|class)?({negative})|({negative})({_UNITS})|.*class0"
    return re.fullmatch(pattern, bare_title(title)) is not None


def _is_backwards(scores: pd.Series, labels: pd.Series) -> bool:
    """Whether the AUC is below 0.35, and more than three standard errors below chance."""
    positives, negatives = labels.sum(), len(labels) - labels.sum()
    if not positives or not negatives:
        return False
    auc = (scores.rank()[labels == 1].mean() - (positives + 1) / 2) / negatives
    return auc < min(0.35, 0.5 - 3 * math.sqrt((len(labels) + 1) / (12 * positives * negatives)))


def _refuse_repeats(table: InputTable, rows: pd.DataFrame) -> None:
    """A case that counts twice narrows every interval. The analysis itself refuses an id that is given twice."""
    if "site" in rows:
        sites = rows["site"].drop_duplicates()
        alike = sites[sites.map(loose_name).duplicated(keep=False)]
        table.refuse(alike, f"the sites {', '.join(alike)} hardly differ. Spell each one way.")
    if "case" in table.columns:
        return
    names = rows["case"].drop_duplicates()
    stems = names.map(lambda name: (name[: name.rfind(plain_stem(name))] + plain_stem(name)).casefold())
    advice = "Give each case once. If they are different cases, add --column case=" + table.titles.get("case", "")
    table.refuse(names[stems.duplicated(keep=False)], f"cases differ only in case or suffix, as {{}} does. {advice}")
    counts = rows.drop(columns=["case", "patient"], errors="ignore").value_counts()
    if len(counts) >= _LEAST_TO_JUDGE / 2 and (times := np.gcd.reduce(counts.to_numpy())) > 1:
        raise InputError(f"{table.path}: every label and score is there {times} times. {advice}")
