"""What sites and the server compute for each other when cases stay at home. Each takes and returns plain JSON.

A site's `predictions` are as a run of its `task` writes them. It withholds any endpoint that would show a group of
fewer than `min_cases` cases.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from fedmolar_analysis.errors import InputError
from fedmolar_analysis.evidence.histograms import CLASSES, Histograms, add_up, bin_of, poolable
from fedmolar_analysis.evidence.messages import BINS, CANDIDATES, Histogram, Key, PooledHistograms, SiteHistograms
from fedmolar_analysis.evidence.predictions import SPLITS, read_run
from fedmolar_analysis.evidence.samples import CaseSample
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.stats.roc import counts_at, estimate_aucs, patient_products, patients_by_class
from fedmolar_analysis.task import TWO_CLASSES, Task

Json = dict[str, Any]
# An error raised here may reach the server, so it names no case or patient.
_BROKEN = "The site's scores cannot be summarized: a model has a missing, repeated or infinite one."


def summarize_site(
    predictions: pd.DataFrame,
    min_cases: int,
    thresholds: Mapping[str, float | None] | None = None,
    task: Task = TWO_CLASSES,
) -> Json:
    """Return one site's `SiteSummaries`: class counts, AUCs with their covariance, and confusion counts.

    `thresholds` are those that finished models came with, at which the cases are counted too.
    """
    groups: list[Json] = []
    earlier: dict[Key, set[str]] = {}
    for key, cases, small in _groups(predictions, min_cases, SPLITS, task):
        groups.append(key._asdict() | (small or _summary(cases) | _own_counts(cases, thresholds or {})))
        if not small and key.split != "train":
            seen = earlier.setdefault(key._replace(fold=0), set())
            if (again := cases.labels[cases.ids.isin(seen)]).size:
                groups[-1]["retested"] = _by_class(np.bincount(again, minlength=2))
            seen.update(cases.ids)
    return {"thresholds": list(CANDIDATES), "groups": groups}


def site_histograms(predictions: pd.DataFrame, min_cases: int, task: Task = TWO_CLASSES) -> Json:
    """Return one site's `SiteHistograms` of its test logits. Nothing else needs them, so other splits stay home."""
    groups = _groups(predictions, min_cases, ("test",), task)
    return {"groups": [key._asdict() | (small or _histograms(cases).to_json()) for key, cases, small in groups]}


def pool_histograms(by_site: Mapping[str, Mapping[str, Any]]) -> Json:
    """Return the server's answer to the histograms in `by_site`: their sum, as `PooledHistograms`.

    They travel as whole counts and each site derives the mid-CDFs, because counts can be checked and arbitrary real
    numbers cannot.
    """
    sent = poolable({site: SiteHistograms.model_validate(message) for site, message in by_site.items()})
    return {"groups": [key._asdict() | add_up(parts.values()).to_json() for key, parts in sent.items()]}


def placement_sums(
    predictions: pd.DataFrame, pooled: Mapping[str, Any], min_cases: int, task: Task = TWO_CLASSES
) -> Json:
    """Return one site's `PlacementSums`: the count, sum and cross-products of its placement values in `pooled`.

    The server is not trusted. Placement values are looked up by fixed bin, so no answer can reveal a score more
    finely than its histogram did. An answer that is not a histogram holding this site's own cases gets no sums.
    """
    try:
        offered = PooledHistograms.model_validate(pooled).sent
    except ValidationError:
        offered = {}
    groups = _groups(predictions, min_cases, ("test",), task)
    return {"groups": [key._asdict() | (small or _sums(cases, offered.get(key))) for key, cases, small in groups]}


def _groups(
    predictions: pd.DataFrame, min_cases: int, splits: tuple[str, ...], task: Task
) -> Iterator[tuple[Key, CaseSample, Json | None]]:
    """The last part withholds a group with a small class, for a reason that does not give away the count."""
    try:
        trainings = [] if predictions.empty else read_run(predictions, task, AnalysisOptions())
    except InputError:
        raise InputError(_BROKEN) from None
    for training, (place, endpoint), split in product(trainings, enumerate(task.endpoints), sorted(splits)):
        if (cases := training.parts.get(endpoint, training).sample(split).per_case) and cases.cases:
            if any(cases.has_scores_of(model) for model in cases.scores.keys() - set(cases.models)):
                raise InputError(_BROKEN)
            small = endpoint not in task.shareable(cases.classes, min_cases)
            key = Key(training.variant, training.fold, training.seed, split, place)
            yield key, cases, {"withheld": f"fewer than {min_cases} cases of a class"} if small else None


def _logits(cases: CaseSample, models: list[str]) -> np.ndarray:
    return np.array([cases.scores[model] for model in models])


def _by_class(counts: np.ndarray) -> Json:
    return dict(zip(CLASSES, counts.tolist(), strict=True))


def _histograms(cases: CaseSample) -> Histograms:
    bins = bin_of(_logits(cases, sorted(cases.models)))
    counts = [[np.bincount(row[cases.labels == label], minlength=BINS) for row in bins] for label in (0, 1)]
    return Histograms(sorted(cases.models), np.array(counts))


def _summary(cases: CaseSample) -> Json:
    models, labels = sorted(cases.models), cases.labels
    aucs = estimate_aucs(labels, (logits := _logits(cases, models)).T)
    clustered = estimate_aucs(labels, logits.T, cases.patient_numbers).covariance if cases.patients_repeat else None
    true, false = np.stack([counts_at(labels, own, np.array(CANDIDATES)) for own in logits], axis=1)
    arrays = {
        "auc": aucs.values,
        "covariance": aucs.covariance,
        "clustered_covariance": clustered,
        "true_positives": true,
        "false_positives": false,
    }
    return {
        "models": models,
        **_by_class(np.bincount(labels, minlength=2)),
        "patients": _by_class(patients_by_class(labels, cases.patient_numbers)) if cases.patients_repeat else None,
        **{name: None if array is None else array.tolist() for name, array in arrays.items()},
    }


def _own_counts(cases: CaseSample, thresholds: Mapping[str, float | None]) -> Json:
    found = {}
    for model in sorted(cases.models):
        if (threshold := thresholds.get(model)) is not None:
            true, false = map(int, counts_at(cases.labels, cases.scores[model], np.array(threshold)))
            found[model] = {"threshold": threshold, "true_positives": true, "false_positives": false}
    return {"at_own_threshold": found} if found else {}


def _sums(cases: CaseSample, offered: Histogram | None) -> Json:
    if offered is None:
        return {"withheld": "the server sent no valid pooled histogram"}
    pool = Histograms.read(offered) if set(offered.models) <= set(cases.models) else None
    if pool is None or (pool.counts < _histograms(cases).only(pool.models).counts).any():
        return {"withheld": "the pooled histogram does not hold this site's cases"}
    if not pool.class_sizes.all():
        return {"withheld": "the pooled test set has one class"}
    labels, bins = cases.labels, bin_of(_logits(cases, pool.models)).T
    centred = pool.centred[labels[:, None], np.arange(len(pool.models)), bins]
    within, between = patient_products(labels, centred, cases.patient_numbers)
    message = {
        "models": pool.models,
        "patients": int(cases.patient_numbers.max()) + 1,
        "between_classes": between.tolist(),
    }
    for label, name in enumerate(CLASSES):
        own = centred[labels == label]
        message[name] = {
            "count": len(own),
            "sum": own.sum(axis=0).tolist(),
            "products": (own.T @ own).tolist(),
            "patients": len(set(cases.patient_numbers[labels == label])),
            "patient_products": within[label].tolist(),
        }
    return message
