"""Held-out scores against the labels: the classes that are confused, and what more labels would bring."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise, product

import numpy as np
import pandas as pd

from fedmolar_analysis.evidence.out_of_fold import OutOfFold
from fedmolar_analysis.evidence.predictions import read_run
from fedmolar_analysis.evidence.protocol import Evidence, over_sites
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.results.metrics import pooled_auc
from fedmolar_analysis.results.probabilities import after_platt
from fedmolar_analysis.results.rows import Row, estimate_cells, to_frame
from fedmolar_analysis.roles import POOLED, Roles
from fedmolar_analysis.stats.calibration import probabilities_of
from fedmolar_analysis.stats.kappa import quadratic_kappa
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
        label. A case that the model did not score has no row.
    """
    parts = [part.sample("test", site).per_case for part in evidence.endpoints]
    if not (seen := [cases for cases in parts if cases and cases.has_scores_of(model)]):
        return pd.DataFrame(columns=["case", "label", "likeliest", "doubt"])
    first = seen[0]
    yes = (
        [after_platt(evidence, first, model)]
        if task.binary
        else [probabilities_of(cases.scores[model], "logit") for cases in seen]
    )
    shares = task.class_shares(np.array(yes))
    doubt = 1 - shares[np.arange(first.cases), first.classes]
    return first.table[["case"]].assign(label=first.classes, likeliest=shares.argmax(axis=1), doubt=doubt).dropna()


def confusion_matrices(evidence: Evidence, task: Task) -> pd.DataFrame:
    """Return the `evidence`'s test `cases` by `model`, `label` and `likeliest` of the `task`'s classes."""
    rows = [
        (model, *names, counts.get(pair, 0))
        for model in evidence.roles.models
        if len(counts := classified(evidence, task, model).value_counts(["label", "likeliest"]))
        for pair, names in zip(product(range(task.outputs), repeat=2), product(task.classes, repeat=2), strict=True)
    ]
    return pd.DataFrame(rows, columns=["model", "label", "likeliest", "cases"])


def likeliest_rows(evidence: Evidence, task: Task) -> Iterator[Row]:
    """Yield each model's accuracy and kappa in the `evidence`, weighted for a `task` of grades."""
    for model in evidence.roles.models:
        if len(cases := classified(evidence, task, model)):
            labels, calls = cases["label"].to_numpy(), cases["likeliest"].to_numpy()
            yield {
                "model": model,
                "n": len(cases),
                "accuracy": np.mean(labels == calls),
                **estimate_cells("kappa", quadratic_kappa(labels, calls, task.outputs, task.ordered)),
            }


def endpoint_rows(evidence: Evidence) -> Iterator[Row]:
    """Yield each arm's AUC for each endpoint of the `evidence`, and the sites at which it cannot be tested."""
    for (endpoint, part), arm in product(evidence.parts.items(), evidence.roles.arms):
        tested, by_site, auc = part.sample("test"), part.site_aucs(arm), pooled_auc(part, arm)
        lacking = [site for site in evidence.sites if site not in by_site or by_site[site].variance is None]
        yield {
            "endpoint": endpoint.positive,
            "model": arm,
            **evidence.key,
            "n": tested.cases,
            "positives": tested.positives,
            **estimate_cells("auc", auc),
            **estimate_cells("mean_within_site_auc", over_sites(by_site)),
            "note": (*auc.remarks, f"missing or too rare to test at {', '.join(lacking)}" * bool(lacking)),
        }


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
