"""The run folder's tables, built from a job's records. Their order never depends on the order of replies."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fedmolar.data.cases import OF_ONE_VIEW
from fedmolar.data.snapshot import Snapshot
from fedmolar.errors import RunFailed
from fedmolar.protocol.messages import CaseList, CurvePoint
from fedmolar.runs.records import SIGNALS, Result
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.task import Task

_SPLIT_COLUMNS = ["case", "image", "site", "patient", "label", "split", "fold", "subclass"]
_PREDICTION_COLUMNS = ["case", "site", "patient", "split", "label", "model", "variant", "fold", "seed"]
_KNOWN_COLUMNS = re.compile("|".join([*_SPLIT_COLUMNS, "source", f"({OF_ONE_VIEW})(_wide)?"]))
LEARNING_CURVE = "training/learning-curve.csv"
MODEL_KEY = ["model", "variant", "fold", "seed"]
COSTS = ["kind", "megabytes", "seconds", "images", "training_seconds", "penalty"]


def case_id(site: str, place: int) -> str:
    """Return the id in a run's tables of the case at this `place` among those of `site`."""
    return f"{site}/{place + 1}"


def case_ids(cases: pd.DataFrame) -> list[str]:
    """Return the id of each of a snapshot's `cases`."""
    return list(map(case_id, cases["site"], cases.groupby("site").cumcount()))


def case_place(case: str) -> int:
    """Return the place at its site of the `case` with this id."""
    return int(case.rpartition("/")[2]) - 1


def split_table(snapshot: Snapshot, only: str | None = None) -> pd.DataFrame:
    """Return the `snapshot`'s cases of all sites or `only` one, once for each fold, with all their columns."""
    named = snapshot.cases.assign(case=case_ids(snapshot.cases))
    table = pd.concat([named.assign(split=splits, fold=fold) for fold, splits in snapshot.splits.items()])
    table = (table if only is None else table[table["site"] == only]).reset_index(drop=True)
    return table[_SPLIT_COLUMNS + [column for column in table if column not in _SPLIT_COLUMNS]]


def known_columns(cases: pd.DataFrame, analysis: AnalysisOptions) -> pd.DataFrame:
    """Return `cases` with only our own columns and the subgroups of `analysis`. Others may hold a patient's name."""
    return cases[[name for name in cases if _KNOWN_COLUMNS.fullmatch(name) or name in analysis.subgroups]]


def opaque_split_table(cases: Mapping[str, CaseList]) -> pd.DataFrame:
    """Return the split table of `cases` as their sites listed them, with numbers for names."""
    rows = [
        (case_id(site, place), "", site, f"{site}/p{own.patient[place] + 1}", label, splits[place], fold, subclass)
        for site, own in cases.items()
        for fold, splits in own.split.items()
        for place, (label, subclass) in enumerate(zip(own.label, own.subclass, strict=True))
    ]
    return pd.DataFrame(rows, columns=_SPLIT_COLUMNS)


def predictions_table(results: Sequence[Result], split: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Return predictions.csv, from the scores in `results` and the cases in `split`, which are of this `task`.

    A site lost on the way is left out of its whole replicate, since models must be compared on the same cases.
    """
    lost = {
        (result.training.replicate, site)
        for result in results
        if len(result.scores) > 1 or (result.scores and result.kind != "local")
        for site in split["site"].unique()
        if site not in result.scores
    }
    parts = [
        pd.DataFrame(scores.model_dump()).assign(
            case=[case_id(site, place) for place in scores.case], **result.training.columns
        )
        for result in results
        for site, scores in sorted(result.scores.items())
        if (result.training.replicate, site) not in lost
    ]
    if not parts:
        raise RunFailed("No site scored every model, so there is nothing to compare.")
    cases = split[["case", "site", "patient", "label"]].drop_duplicates("case")
    table = pd.concat(parts).merge(cases, on="case", validate="many_to_one")
    return task.with_scores(table[_PREDICTION_COLUMNS], np.array(table["logit"].tolist()))


def training_tables(results: Sequence[Result]) -> dict[str, pd.DataFrame]:
    """Return the tables of training/, by name, from the `results` of every model."""
    history = [
        result.training.columns | {"site": site, "round": (epoch - 1) // result.local_epochs + 1, "epoch": epoch} | row
        for result in results
        for site, curve in sorted(result.curves.items())
        for epoch, row in sorted(curve.items())
    ]
    updates = [result.training.columns | row for result in results for row in result.updates]
    similarity = [result.training.columns | row for result in results for row in result.similarity]
    models = [
        result.training.columns | {"arm": result.training.arm} | result.model_dump(include=set(COSTS))
        for result in results
    ]
    return {
        "history": pd.DataFrame(history, columns=[*MODEL_KEY, "site", "round", *CurvePoint.model_fields]),
        "updates": pd.DataFrame(updates, columns=[*MODEL_KEY, "round", "site", "status", "note", "weight", *SIGNALS]),
        "similarity": pd.DataFrame(similarity, columns=[*MODEL_KEY, "round", "first", "second", "cosine"]),
        "models": pd.DataFrame(models, columns=[*MODEL_KEY, "arm", *COSTS]),
    }
