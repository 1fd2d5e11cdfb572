"""Held-out scores against the labels: the classes that are confused, and what more labels would bring."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import pandas as pd

from fedmolar_analysis.evidence.out_of_fold import OutOfFold
from fedmolar_analysis.evidence.predictions import read_run
from fedmolar_analysis.evidence.protocol import Evidence
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.results.probabilities import after_platt
from fedmolar_analysis.results.rows import estimate_cells, to_frame
from fedmolar_analysis.roles import POOLED, Roles
from fedmolar_analysis.stats.calibration import probabilities_of
from fedmolar_analysis.task import Task


def classified(evidence: Evidence, task: Task, model: str, site: str = POOLED) -> pd.DataFrame:
    """Return each test case as the file of its fold's model judges it.

    Args:
        evidence: The study's.
        task: Its classes.
        model: Whose scores to take.
        site: Whose cases to take.

    Returns:
        Each `case` with its `label`, the `likeliest` class, and the `doubt`: the probability of all classes but its
        label. It is empty where the model's scores of single cases are not known.
    """
    parts = [part.sample("test", site).per_case for part in evidence.parts.values() or [evidence]]
    if not (seen := [cases for cases in parts if cases and model in cases.models]):
        return pd.DataFrame(columns=["case", "label", "likeliest", "doubt"])
    first = seen[0]
    yes = (
        [after_platt(evidence, first, model)]
        if task.binary
        else [probabilities_of(cases.scores[model], "logit") for cases in seen]
    )
    shares = task.class_shares(np.array(yes))
    doubt = 1 - shares[np.arange(first.cases), first.classes]
    return first.table[["case"]].assign(label=first.classes, likeliest=shares.argmax(axis=1), doubt=doubt)


def learning_curve(predictions: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Return learning-curve.csv: the test AUC by the number of training patients, and its `gain` over the row before.

    `predictions` are as a run of the `task` writes them. Each `model` is one size, from the smallest up, and was
    `trained_on` so many patients.
    """
    trainings, sizes = (
        read_run(predictions, task, AnalysisOptions()),
        predictions.groupby("model", sort=False)["trained_on"].mean(),
    )
    tested = OutOfFold(Roles.of(sizes.index, {}), dict.fromkeys(sizes.index, trainings)).sample("test")
    gains = [{}, *(estimate_cells("gain", tested.difference(more, fewer)) for fewer, more in pairwise(sizes.index))]
    return to_frame(
        {"patients": round(patients), **estimate_cells("auc", tested.auc(model)), **gain}
        for (model, patients), gain in zip(sizes.items(), gains, strict=True)
    )
