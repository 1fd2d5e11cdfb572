"""The scores of one variant, fold and seed, as a matrix. Replicates are analysed apart, never stacked."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import expit

from fedmolar_analysis.roles import POOLED, Roles, natural_key
from fedmolar_analysis.stats.calibration import to_logits
from fedmolar_analysis.stats.estimates import Estimate
from fedmolar_analysis.stats.roc import Aucs, estimate_aucs

KEY = ("variant", "fold", "seed")
NOT_SCORED = "the model was not scored on all of these cases"


@dataclass(frozen=True, eq=False)
class Sample:
    """Some cases, and the models that scored every one of them. `patients` is None unless a patient repeats."""

    rows: np.ndarray
    labels: np.ndarray
    patients: np.ndarray | None
    scores: dict[str, np.ndarray]

    @cached_property
    def _delong(self) -> Aucs:
        return estimate_aucs(self.labels, np.column_stack(list(self.scores.values())))

    @cached_property
    def _clustered(self) -> Aucs:
        if self.patients is None:
            return self._delong
        return estimate_aucs(self.labels, np.column_stack(list(self.scores.values())), self.patients)

    def auc(self, model: str | None, clustered: bool = True) -> Estimate:
        """With the clustered variance where patients repeat, unless `clustered` is False."""
        if model not in self.scores:
            return Estimate(None, note=NOT_SCORED)
        return (self._clustered if clustered else self._delong).auc(list(self.scores).index(model))

    def contrast(self, weights: dict[str, float], clustered: bool = True) -> Estimate:
        if not weights.keys() <= self.scores.keys():
            return Estimate(None, note="the models were not scored on the same cases")
        vector = np.array([weights.get(model, 0.0) for model in self.scores])
        return (self._clustered if clustered else self._delong).contrast(vector)

    def difference(self, first: str, second: str, clustered: bool = True) -> Estimate:
        return self.contrast({first: 1, second: -1}, clustered)


@dataclass(frozen=True, eq=False)
class Replicate:
    """`scores` has a row for each of `cases` and a column for each of `roles.models`, with NaN where not scored."""

    variant: str
    fold: int
    seed: int
    roles: Roles
    cases: pd.DataFrame
    scores: np.ndarray
    units: Literal["logit", "score"]
    _samples: dict[tuple[str, str], Sample] = field(default_factory=dict, repr=False)

    @property
    def key(self) -> dict[str, Any]:
        return {"variant": self.variant, "fold": self.fold, "seed": self.seed}

    @property
    def name(self) -> str:
        return f"variant {self.variant}, fold {self.fold}, seed {self.seed}"

    @cached_property
    def labels(self) -> np.ndarray:
        return self.cases["label"].to_numpy(int)

    @cached_property
    def sites(self) -> list[str]:
        """Empty when the predictions name no sites."""
        return sorted(set(self.cases["site"]) - {POOLED}, key=natural_key)

    @cached_property
    def site_numbers(self) -> np.ndarray:
        return pd.Index(self.sites, dtype=object).get_indexer(self.cases["site"])

    @cached_property
    def _patients(self) -> np.ndarray:
        # Two sites may each number their patients from 1.
        numbers = self.cases.groupby(["site", "patient"]).ngroup().to_numpy()
        unknown = (self.cases["patient"] == "").to_numpy()
        return np.where(unknown, len(numbers) + np.arange(len(numbers)), numbers)

    @cached_property
    def _in_split(self) -> dict[str, np.ndarray]:
        return {split: (self.cases["split"] == split).to_numpy() for split in ("train", "validation", "test")}

    def mask(self, splits: tuple[str, ...], site: str = POOLED) -> np.ndarray:
        rows = np.any([self._in_split[split] for split in splits], axis=0)
        return rows if site == POOLED else rows & (self.site_numbers == self.sites.index(site))

    def column(self, model: str) -> np.ndarray:
        return self.scores[:, self.roles.models.index(model)]

    def subset(self, mask: np.ndarray) -> Sample:
        rows = np.flatnonzero(mask)
        patients = self._patients[rows]
        columns = zip(self.roles.models, np.ascontiguousarray(self.scores[rows].T), strict=True)
        scores = {model: column for model, column in columns if len(rows) and not np.isnan(column).any()}
        return Sample(rows, self.labels[rows], patients if len(np.unique(patients)) < len(rows) else None, scores)

    def sample(self, split: str, site: str = POOLED) -> Sample:
        if (split, site) not in self._samples:
            self._samples[split, site] = self.subset(self.mask((split,), site))
        return self._samples[split, site]

    def by_site(self, split: str) -> Iterator[tuple[str, Sample]]:
        """The sites that have cases in a split."""
        return ((site, sample) for site in self.sites if (sample := self.sample(split, site)).scores)

    @property
    def splits(self) -> list[str]:
        """The held-out splits that have cases."""
        return [split for split in ("validation", "test") if self._in_split[split].any()]

    def probabilities(self, scores: Any) -> Any:
        return expit(scores) if self.units == "logit" else scores

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return scores if self.units == "logit" else to_logits(scores)
