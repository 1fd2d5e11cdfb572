"""What sites and the server compute for each other when cases stay at home. Each takes and returns plain JSON."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from fedmolar_analysis.errors import InputError
from fedmolar_analysis.evidence.histograms import CLASSES, Histograms, add_up, bin_of, poolable
from fedmolar_analysis.messages import BINS, CANDIDATES, Key, PooledHistograms, SiteHistograms
from fedmolar_analysis.stats.roc import counts_at, estimate_aucs

Json = dict[str, Any]


def summarize_site(
    predictions: pd.DataFrame, min_cases: int, thresholds: Mapping[str, float | None] | None = None
) -> Json:
    """Class counts, AUCs with their covariance, and confusion counts, from one site's predictions table.

    `thresholds` are those that finished models came with, at which the cases are counted too.
    """
    groups = _groups(predictions, min_cases, lambda scores: _summary(scores) | _own_counts(scores, thresholds or {}))
    return {"thresholds": list(CANDIDATES), "groups": groups}


def site_histograms(predictions: pd.DataFrame, min_cases: int) -> Json:
    """Per-class histograms of one site's test logits. Nothing else needs them, so other splits stay home."""
    test = predictions[predictions["split"] == "test"]
    return {"groups": _groups(test, min_cases, lambda scores: scores.histograms().to_json())}


def pool_histograms(by_site: Mapping[str, Mapping[str, Any]]) -> Json:
    """The server's answer to `site_histograms`: the pooled distributions, for `placement_sums`.

    They travel as whole counts and each site derives the mid-CDFs, because counts can be checked and arbitrary real
    numbers cannot.
    """
    sent = poolable({site: SiteHistograms.model_validate(message) for site, message in by_site.items()})
    return {"groups": [key._asdict() | add_up(parts.values()).to_json() for key, parts in sent.items()]}


def placement_sums(predictions: pd.DataFrame, pooled: Mapping[str, Any], min_cases: int) -> Json:
    """Count, sum and cross-products of one site's placement values, by class, from `pool_histograms`' answer.

    The server is not trusted. Placement values are looked up by fixed bin, so no answer can reveal a score more
    finely than its histogram did. An answer that is not a histogram holding this site's own cases gets no sums.
    """
    try:
        offered = PooledHistograms.model_validate(pooled).sent
    except ValidationError:
        offered = {}

    def answer(scores: _Scores) -> Json:
        if scores.key not in offered:
            return {"withheld": "the server sent no valid pooled histogram"}
        own, message = scores.histograms(), offered[scores.key]
        pool = Histograms.read(message) if set(message.models) <= set(own.models) else None
        if pool is None or (pool.counts < own.only(pool.models).counts).any():
            return {"withheld": "the pooled histogram does not hold this site's cases"}
        return _sums(scores, pool) if pool.class_sizes.all() else {"withheld": "the pooled test set has one class"}

    return {"groups": _groups(predictions[predictions["split"] == "test"], min_cases, answer)}


@dataclass(frozen=True)
class _Scores:
    key: Key
    models: list[str]
    logits: np.ndarray  # models x cases
    labels: np.ndarray
    patients: np.ndarray  # whole numbers from 0

    def histograms(self) -> Histograms:
        bins = bin_of(self.logits)
        counts = [[np.bincount(row[self.labels == label], minlength=BINS) for row in bins] for label in (0, 1)]
        return Histograms(self.models, np.array(counts))


def _groups(predictions: pd.DataFrame, min_cases: int, describe: Callable[[_Scores], Json]) -> list[Json]:
    """A group with a small class is withheld, for a reason that does not give away the count."""
    withheld = {"withheld": f"fewer than {min_cases} cases of a class"}
    return [
        scores.key._asdict()
        | (withheld if np.bincount(scores.labels, minlength=2).min() < min_cases else describe(scores))
        for scores in _site_scores(predictions)
    ]


def _site_scores(predictions: pd.DataFrame) -> Iterator[_Scores]:
    """An error raised here may reach the server, so it names no case or patient."""
    for (variant, fold, seed, split), rows in predictions.groupby(list(Key._fields)):
        where = f"the {split} data of variant {variant}, fold {fold}, seed {seed}"
        if rows.duplicated(["model", "case"]).any():
            raise InputError(f"A model scored a case twice in {where}.")
        logits = rows.pivot(index="model", columns="case", values="logit")
        if not np.isfinite(logits.to_numpy(float)).all():
            raise InputError(f"A model has a missing or infinite score in {where}.")
        cases = rows.drop_duplicates("case").set_index("case").loc[logits.columns]
        # A case with no patient id is a patient of its own.
        patients = pd.factorize(cases["patient"].mask(cases["patient"] == ""))[0]
        patients[patients < 0] = patients.max() + 1 + np.arange((patients < 0).sum())
        key, models = Key(str(variant), int(fold), int(seed), str(split)), list(map(str, logits.index))
        yield _Scores(key, models, logits.to_numpy(float), cases["label"].to_numpy(int), patients)


def _summary(scores: _Scores) -> Json:
    labels, patients_repeat = scores.labels, scores.patients.max() + 1 < len(scores.labels)
    aucs = estimate_aucs(labels, scores.logits.T)
    clustered = estimate_aucs(labels, scores.logits.T, scores.patients).covariance if patients_repeat else None
    true, false = np.stack([counts_at(labels, logits, np.array(CANDIDATES)) for logits in scores.logits], axis=1)
    arrays = {"auc": aucs.values, "covariance": aucs.covariance, "clustered_covariance": clustered}
    arrays |= {"true_positives": true, "false_positives": false}
    return {
        **{"models": scores.models, "negatives": int((labels == 0).sum()), "positives": int(labels.sum())},
        **{name: None if array is None else array.tolist() for name, array in arrays.items()},
    }


def _own_counts(scores: _Scores, thresholds: Mapping[str, float | None]) -> Json:
    found = {}
    for model, logits in zip(scores.models, scores.logits, strict=True):
        if (threshold := thresholds.get(model)) is not None:
            true, false = (int(counts[0]) for counts in counts_at(scores.labels, logits, np.array([threshold])))
            found[model] = {"threshold": threshold, "true_positives": true, "false_positives": false}
    return {"at_own_threshold": found} if found else {}


def _sums(scores: _Scores, pool: Histograms) -> Json:
    bins = bin_of(scores.logits[[scores.models.index(model) for model in pool.models]])
    message: Json = {"models": pool.models}
    by_patient = np.zeros((2, scores.patients.max() + 1, len(pool.models)))
    for label, (name, table, totals) in enumerate(zip(CLASSES, pool.centred, by_patient, strict=True)):
        chosen = scores.labels == label
        centred = np.take_along_axis(table, bins[:, chosen], axis=1).T
        np.add.at(totals, scores.patients[chosen], centred)
        message[name] = {
            "count": len(centred),
            "sum": centred.sum(axis=0).tolist(),
            "products": (centred.T @ centred).tolist(),
            "patients": len(np.unique(scores.patients[chosen])),
            "patient_products": (totals.T @ totals).tolist(),
        }
    between = by_patient[0].T @ by_patient[1]
    return message | {"patients": len(by_patient[0]), "between_classes": (between + between.T).tolist()}
