"""Round two of the pooled DeLong test: sums of placement values at the sites, and the covariance they add up to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fedmolar_analysis.unpooled.histograms import Histograms, bin_of
from fedmolar_analysis.unpooled.scores import SiteScores, groups_by_key, site_scores

CLASSES = ("negatives", "positives")


def placement_sums(predictions: pd.DataFrame, pooled: Mapping[str, Any], min_cases: int) -> dict[str, Any]:
    """Count, sum and cross-products of one site's placement values, by class, from `pool_histograms`' answer.

    The server is not trusted. Placement values are looked up by fixed bin, so no answer can reveal a score more
    finely than its histogram did. An answer that is not a histogram holding this site's own cases gets no sums.
    """
    try:
        offered = {key: Histograms.from_json(group) for key, group in groups_by_key(pooled).items()}
    except (AttributeError, KeyError, TypeError, ValueError):
        offered = {}
    groups = []
    for scores in site_scores(predictions[predictions["split"] == "test"]):
        reason = scores.reason_to_withhold(min_cases) or _reason_to_refuse(scores, offered.get(scores.key))
        groups.append(scores.key._asdict() | ({"withheld": reason} if reason else _sums(scores, offered[scores.key])))
    return {"groups": groups}


def _reason_to_refuse(scores: SiteScores, pooled: Histograms | None) -> str:
    if pooled is None:
        return "the server sent no valid pooled histogram"
    if not set(pooled.models) <= set(scores.models) or not pooled.contains(
        Histograms.count(scores).only(pooled.models)
    ):
        return "the pooled histogram does not hold this site's cases"
    return "" if all(pooled.class_sizes) else "the pooled test set has one class"


def _sums(scores: SiteScores, pooled: Histograms) -> dict[str, Any]:
    """Placement values are centred on the pooled AUC, which is their mean in either class."""
    bins = bin_of(scores.logits[[scores.models.index(model) for model in pooled.models]])
    message: dict[str, Any] = {"models": pooled.models}
    by_patient = []
    for name, chosen, table in zip(CLASSES, (~scores.positive, scores.positive), pooled.placements, strict=True):
        centred = (np.take_along_axis(table, bins[:, chosen], axis=1) - pooled.auc[:, None]).T
        totals = np.zeros((scores.patients.max() + 1, len(pooled.models)))
        np.add.at(totals, scores.patients[chosen], centred)
        by_patient.append(totals)
        message[name] = {
            "count": len(centred),
            "sum": centred.sum(axis=0).tolist(),
            "products": (centred.T @ centred).tolist(),
            "patients": len(np.unique(scores.patients[chosen])),
            "patient_products": (totals.T @ totals).tolist(),
        }
    between = by_patient[0].T @ by_patient[1]
    return message | {"patients": len(by_patient[0]), "between_classes": (between + between.T).tolist()}


def answers(sums: Mapping[str, Any], own: Histograms, pooled: Histograms) -> bool:
    """Whether a site's sums were taken against this pooled histogram, and not one of other sites."""
    if sums["models"] != pooled.models:
        return False
    return all(
        np.allclose(sums[name]["sum"], (counts * (table - pooled.auc[:, None])).sum(axis=1), rtol=0, atol=1e-7)
        for name, counts, table in zip(CLASSES, (own.negatives, own.positives), pooled.placements, strict=True)
    )


def variances(pooled: Histograms) -> np.ndarray:
    """Each AUC's DeLong variance. Only the covariance between two models needs the second round."""
    return np.sum(
        [
            (counts * (table - pooled.auc[:, None]) ** 2).sum(axis=1) / (size * (size - 1))
            for counts, table, size in zip(
                (pooled.negatives, pooled.positives), pooled.placements, pooled.class_sizes, strict=True
            )
        ],
        axis=0,
    )


def covariance(sums: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """DeLong's covariance of the pooled AUCs. Needs two cases of each class."""
    sizes = [_total(sums, name, "count") for name in CLASSES]
    return np.sum([_total(sums, name, "products") / (n * (n - 1)) for name, n in zip(CLASSES, sizes, strict=True)], 0)


def clustered_covariance(sums: Sequence[Mapping[str, Any]]) -> np.ndarray | None:
    """Obuchowski's (1997) covariance; None where no patient repeats, or a class has one patient."""
    sizes = [_total(sums, name, "count") for name in CLASSES]
    holding = [_total(sums, name, "patients") for name in CLASSES]
    patients = sum(site["patients"] for site in sums)
    if patients == sum(sizes) or min(holding) < 2:
        return None
    within = sum(
        _total(sums, name, "patient_products") * k / ((k - 1) * n**2)
        for name, k, n in zip(CLASSES, holding, sizes, strict=True)
    )
    between = np.sum([site["between_classes"] for site in sums], axis=0)
    return within + between * patients / ((patients - 1) * sizes[0] * sizes[1])


def _total(sums: Sequence[Mapping[str, Any]], name: str, field: str) -> Any:
    return np.sum([site[name][field] for site in sums], axis=0)
