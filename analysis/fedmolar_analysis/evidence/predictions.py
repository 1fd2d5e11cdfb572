"""Evidence from single cases: a long table of predictions, checked and parted by variant, fold and seed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from fedmolar_analysis.errors import InputError, suggest
from fedmolar_analysis.evidence.endpoints import over_endpoints
from fedmolar_analysis.evidence.protocol import HELD_OUT, KEY, TrainingEvidence
from fedmolar_analysis.evidence.samples import CaseSample
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.roles import LOCAL, POOLED, Roles, home_of, natural_key, training_order
from fedmolar_analysis.stats.calibration import Scale
from fedmolar_analysis.task import CLASS, Task

SPLITS = ("train", "validation", "test")
_MOST = {"model": 300, "site": 256}
_DEFAULTS = {"site": POOLED, "patient": "", "split": "test", "variant": "default", "fold": 0, "seed": 0}


class Cases(TrainingEvidence):
    """One training's predictions.

    Args:
        key: The variant, fold and seed.
        roles: Of the models.
        options: How thresholds are chosen.
        table: A row for each case.
        scores: A row for each case, and a column for each of `roles.models`.
        scale: What the scores are.

    Attributes:
        everything: The cases of all splits.
    """

    pools = True
    method = ""

    def __init__(
        self,
        key: tuple[str, int, int],
        roles: Roles,
        options: AnalysisOptions,
        table: pd.DataFrame,
        scores: np.ndarray,
        scale: Scale,
    ) -> None:
        super().__init__(*key, roles, options)
        # Two sites may each number their cases and patients from 1. A case with no patient is a patient of its own.
        site, known = table["site"].map(repr), table["patient"] != ""
        table = table.assign(fold=self.fold, _case=site + "case" + table["case"])
        table["_patient"] = (site + "patient" + table["patient"]).where(known, table["_case"])
        self.everything = CaseSample(table, dict(zip(roles.models, np.ascontiguousarray(scores.T), strict=True)))
        self.scale, self.sites = scale, sorted(set(table["site"]) - {POOLED}, key=natural_key)
        self.splits = [split for split in HELD_OUT if (table["split"] == split).any()]
        self.limits = [] if known.any() else ["No patient ids were given, so each case counts as a patient of its own."]
        self._samples: dict[str, dict[str, CaseSample]] = {}
        self._empty = self.everything.only(np.zeros(len(table), bool))

    def sample(self, split: str, site: str = POOLED) -> CaseSample:
        """Return the cases of a `split`, at one `site` or at all."""
        if split not in self._samples:
            pooled = self.everything.only((self.everything.table["split"] == split).to_numpy())
            self._samples[split] = pooled.groups("site") | {POOLED: pooled}
        return self._samples[split].get(site, self._empty)


def read_cases(
    predictions: pd.DataFrame,
    options: AnalysisOptions,
    kinds: Mapping[str, str] | None = None,
    keep: Sequence[str] = (),
    own_run: bool = False,
) -> list[Cases]:
    """Check a table of predictions, and read it as evidence. Messages name rows by the table's index.

    Args:
        predictions: A row for each case and model, with the 0/1 `label` and the `logit` or `score` of one endpoint.
        options: How thresholds are chosen.
        kinds: As for `Roles.of`.
        keep: Further columns that describe a case.
        own_run: Whether a run wrote them. Then sites number their cases apart, and a model may lack a whole site.

    Returns:
        The evidence of each variant, fold and seed.

    Raises:
        InputError: If a cell is unusable, or the rows contradict each other.
    """
    table, column = _tidy(predictions, keep)
    scale: Scale = column if column == "logit" or table[column].between(0, 1).all() else "rank"
    found = []
    for key, rows in sorted(table.groupby(list(KEY), sort=False), key=lambda group: training_order(*group[0])):
        roles = Roles.of(rows["model"].unique(), kinds or {})
        cases, scores = _as_matrix(rows, roles.models, column, keep, own_run)
        found.append(Cases((key[0], int(key[1]), int(key[2])), roles, options, cases, scores, scale))
        if not own_run:
            _refuse_different_cases(found[-1])
            _refuse_seen_patients(found[-1])
    return found


def read_run(
    predictions: pd.DataFrame,
    task: Task,
    options: AnalysisOptions,
    kinds: Mapping[str, str] | None = None,
    keep: Sequence[str] = (),
) -> list[TrainingEvidence]:
    """As `read_cases`, for the `predictions` that a run of this `task` wrote, with any number of classes."""
    keep = keep if task.binary else [*keep, CLASS]
    return over_endpoints(
        task, [read_cases(own, options, kinds, keep, own_run=True) for own in task.by_endpoint(predictions)]
    )


def _tidy(predictions: pd.DataFrame, keep: Sequence[str]) -> tuple[pd.DataFrame, Literal["logit", "score"]]:
    units: Literal["logit", "score"] = "logit" if "logit" in predictions else "score"
    for name in ("case", "label", "model", units, *keep):
        if name not in predictions:
            wanted = "logit or score" if name == units else name
            raise InputError(f"The predictions have no column {wanted}. {suggest(name, map(str, predictions))}")
    if predictions.empty:
        raise InputError("The predictions have no rows.")
    names = dict.fromkeys(["case", "label", "model", units, *_DEFAULTS, *keep])
    table = pd.DataFrame({name: predictions.get(name, _DEFAULTS.get(name)) for name in names})
    for name in names.keys() - {"label", units, "fold", "seed"}:
        table[name] = _as_text(table[name])
    for name in ("case", "model", "site", "split", "variant"):
        _refuse(table, table[name] == "", name, "is empty. Fill it in")
    _refuse(table, ~table["split"].isin(SPLITS), "split", "is {}. Write train, validation or test")
    _refuse(table, table["model"].isin([LOCAL, f"{LOCAL}:"]), "model", "is {}. Name a local model local:SITE")
    if table["site"].nunique() > 1:
        _refuse(table, table["site"] == POOLED, "site", "is {}, which stands for the pooled sites. Rename that site")
    _read_numbers(table, units)
    for name, limit in _MOST.items():
        if (found := table[name].nunique()) > limit:
            raise InputError(f"The predictions name {found:,} {name}s, and the limit is {limit}.")
    return table, units


def _as_text(column: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(column)
    return np.array([*map(str, distinct), ""], dtype=object)[codes]


def _read_numbers(table: pd.DataFrame, units: str) -> None:
    numbers = table[[units, "label", "fold", "seed"]].apply(pd.to_numeric, errors="coerce").astype(float)
    _refuse(table, table[units].isna(), units, "is missing. Every model must score every case")
    _refuse(table, ~np.isfinite(numbers[units]), units, "is {}. It must be a finite number")
    _refuse(table, ~numbers["label"].isin([0, 1]), "label", "is {}. It must be 0 or 1")
    for name in ("fold", "seed"):
        _refuse(table, ~(numbers[name].abs() < 2**53) | (numbers[name] % 1 != 0), name, "is {}, not a whole number")
    table[list(numbers)] = numbers.astype(dict.fromkeys(["label", "fold", "seed"], int))


def _refuse(table: pd.DataFrame, bad: pd.Series, column: str, problem: str) -> None:
    if bad.any():
        value, more = table[column][bad].iloc[0], int(bad.sum()) - 1
        where = f"Row {table.index[bad][0]}" + (f" and {more:,} more" if more else "")
        raise InputError(f"{where}: {column} {problem.format('empty' if pd.isna(value) else repr(str(value)))}.")


def _as_matrix(
    rows: pd.DataFrame, models: list[str], units: str, keep: Sequence[str], own_run: bool
) -> tuple[pd.DataFrame, np.ndarray]:
    """A table of the cases, and their scores as cases x models."""
    # Sorted, so that the order of the rows changes nothing.
    case = rows.groupby(["case", "site"] if own_run else "case").ngroup().to_numpy()
    model = pd.Index(models, dtype=object).get_indexer(rows["model"])
    first_row = np.unique(case, return_index=True)[1]
    _refuse_repeats(rows, case * len(models) + model)
    described = list(dict.fromkeys(["label", "site", "split", "patient", *keep]))
    for column in described:
        _refuse_conflicts(rows, column, first_row[case])
    scores = np.full((len(first_row), len(models)), np.nan)
    scores[case, model] = rows[units].to_numpy()
    return rows.iloc[first_row][list(dict.fromkeys(["case", *described]))].reset_index(drop=True), scores


def _refuse_repeats(rows: pd.DataFrame, cells: np.ndarray) -> None:
    if (repeated := cells[pd.Index(cells).duplicated()]).size:
        both = rows[cells == repeated[0]]
        raise InputError(
            f"Rows {both.index[0]} and {both.index[1]}: case {both['case'].iloc[0]} is repeated for model "
            f"{both['model'].iloc[0]}. Give each case its own id, or add a seed, fold or variant column."
        )


def _refuse_conflicts(rows: pd.DataFrame, column: str, first_row: np.ndarray) -> None:
    values = pd.factorize(rows[column])[0]
    if (conflicts := np.flatnonzero(values != values[first_row])).size:
        pair = rows.iloc[[first_row[conflicts[0]], conflicts[0]]]
        one, other = (repr(str(value)) for value in pair[column])
        raise InputError(
            f"Rows {pair.index[0]} and {pair.index[1]}: case {pair['case'].iloc[0]} has conflicting {column} values, "
            f"{one} and {other}. They must be the same for every model."
        )


def _refuse_seen_patients(found: Cases) -> None:
    cases = found.everything.table
    tested = cases["split"] == "test"
    if len(seen := cases[tested & cases["_patient"].isin(cases["_patient"][~tested])]):
        raise InputError(
            f"Patient {seen['patient'].iloc[0]} has cases in the test split and in another, so the test results would "
            f"be optimistic. Leave out the test cases of such patients: {len(seen):,} in {found.name}."
        )


def _refuse_different_cases(found: Cases) -> None:
    if "test" not in found.splits:
        raise InputError(f"There are no test cases in {found.name}. Mark some as test in the split column.")
    cases = found.everything.table
    in_split = {split: (cases["split"] == split).to_numpy() for split in SPLITS}
    for model, scores in found.everything.scores.items():
        scored, home = ~np.isnan(scores), home_of(model)
        if home is not None and found.sites and home not in found.sites:
            raise InputError(f"Model {model} names the site {home}, which has no cases. {suggest(home, found.sites)}")
        for split, wanted in in_split.items():
            missing = wanted & ~scored
            if missing.any() and not np.array_equal(wanted & scored, wanted & (cases["site"] == home)):
                raise InputError(
                    f"The models were scored on different cases: {model} lacks {missing.sum():,} of the "
                    f"{wanted.sum():,} {split} cases, such as {cases['case'][missing].iloc[0]}. "
                    "Paired tests need every model on the same cases; only local:SITE may keep to its own site's."
                )
