"""Round one of the pooled DeLong test: each site's test scores, counted into fixed bins and added up."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from fedmolar_analysis.unpooled.scores import Key, SiteScores, groups_by_key, site_scores

# About 0.0015 wide near a logit of 0, where a weak model puts every case, and wider in proportion out to 200.
EDGES = np.sinh(np.linspace(-6, 6, 8193))
BINS = len(EDGES) + 1
MAX_POOLED_CASES = 10**7


def bin_of(logits: np.ndarray) -> np.ndarray:
    return np.searchsorted(EDGES, logits, side="right")


@dataclass(frozen=True)
class Histograms:
    """Counts of each class, as models x bins."""

    models: list[str]
    negatives: np.ndarray
    positives: np.ndarray

    @classmethod
    def count(cls, scores: SiteScores) -> Self:
        bins = bin_of(scores.logits)
        negatives, positives = (
            np.array([np.bincount(row[chosen], minlength=BINS) for row in bins])
            for chosen in (~scores.positive, scores.positive)
        )
        return cls(scores.models, negatives, positives)

    @classmethod
    def from_json(cls, group: Mapping[str, Any]) -> Self:
        """Raises ValueError, KeyError or TypeError unless the group holds whole counts on the fixed bins."""
        models = list(group["models"])
        negatives, positives = (np.array([_dense(row) for row in group[name]]) for name in ("negatives", "positives"))
        if not all(isinstance(model, str) for model in models) or len(set(models)) < len(models):
            raise ValueError("models are not distinct names")
        for counts in (negatives, positives):
            if counts.shape != (len(models), BINS) or np.ptp(counts.sum(axis=1)) or counts[0].sum() > MAX_POOLED_CASES:
                raise ValueError("the models' counts do not add up to one number of cases")
        return cls(models, negatives, positives)

    def to_json(self) -> dict[str, Any]:
        return {
            "models": self.models,
            "negatives": [_sparse(row) for row in self.negatives],
            "positives": [_sparse(row) for row in self.positives],
        }

    def only(self, models: list[str]) -> Self:
        rows = [self.models.index(model) for model in models]
        return type(self)(models, self.negatives[rows], self.positives[rows])

    def contains(self, part: Histograms) -> bool:
        return bool((self.negatives >= part.negatives).all() and (self.positives >= part.positives).all())

    @property
    def class_sizes(self) -> tuple[int, int]:
        """Negatives, then positives."""
        return int(self.negatives[0].sum()), int(self.positives[0].sum())

    @property
    def placements(self) -> tuple[np.ndarray, np.ndarray]:
        """The placement value of a negative case, then of a positive one, in each bin."""
        return 1 - _mid_cdf(self.positives), _mid_cdf(self.negatives)

    @property
    def auc(self) -> np.ndarray:
        return (self.positives * self.placements[1]).sum(axis=1) / self.class_sizes[1]

    @property
    def error_bound(self) -> np.ndarray:
        """How far `auc` can be from the AUC of the scores themselves.

        Only a positive and a negative in one bin can be in the wrong order. Such a pair counts 1/2 where it should
        count 0 or 1.
        """
        negatives, positives = self.class_sizes
        return (self.negatives * self.positives).sum(axis=1) / (2 * negatives * positives)


def site_histograms(predictions: pd.DataFrame, min_cases: int) -> dict[str, Any]:
    """Per-class histograms of one site's test logits. Nothing else needs them, so other splits stay home."""
    groups = []
    for scores in site_scores(predictions[predictions["split"] == "test"]):
        reason = scores.reason_to_withhold(min_cases)
        groups.append(scores.key._asdict() | ({"withheld": reason} if reason else Histograms.count(scores).to_json()))
    return {"groups": groups}


def pool_histograms(by_site: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """The server's answer to `site_histograms`: the pooled distributions, for `placement_sums`.

    They travel as whole counts and each site derives the mid-CDFs, because counts can be checked and arbitrary real
    numbers cannot.
    """
    groups = [key._asdict() | add_up(parts.values()).to_json() for key, parts in poolable(by_site).items()]
    return {"groups": groups}


def poolable(by_site: Mapping[str, Mapping[str, Any]]) -> dict[Key, dict[str, Histograms]]:
    """The histograms that sites did not withhold, cut down to the models that all of those sites scored."""
    sent: dict[Key, dict[str, Histograms]] = {}
    for site in sorted(by_site):
        for key, group in groups_by_key(by_site[site]).items():
            if "withheld" not in group:
                sent.setdefault(key, {})[site] = Histograms.from_json(group)
    result = {}
    for key, parts in sorted(sent.items()):
        if common := sorted(set.intersection(*(set(part.models) for part in parts.values()))):
            result[key] = {site: part.only(common) for site, part in parts.items()}
    return result


def add_up(parts: Iterable[Histograms]) -> Histograms:
    listed = list(parts)
    negatives = np.sum([part.negatives for part in listed], axis=0)
    positives = np.sum([part.positives for part in listed], axis=0)
    return Histograms(listed[0].models, negatives, positives)


def _mid_cdf(counts: np.ndarray) -> np.ndarray:
    return (counts.cumsum(axis=1) - counts / 2) / counts.sum(axis=1, keepdims=True)


def _sparse(counts: np.ndarray) -> list[list[int]]:
    return [[int(index), int(counts[index])] for index in np.flatnonzero(counts)]


def _dense(pairs: Iterable[tuple[int, int]]) -> np.ndarray:
    counts = np.zeros(BINS, dtype=np.int64)
    for index, count in pairs:
        if not (type(index) is type(count) is int and 0 <= index < BINS and 0 <= count <= MAX_POOLED_CASES):
            raise ValueError("not a whole count in one of the fixed bins")
        counts[index] = count
    return counts
