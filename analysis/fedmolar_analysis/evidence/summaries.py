"""Evidence from what sites sent in place of their cases: summaries, and from some of them histograms."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel, TypeAdapter, ValidationError

from fedmolar_analysis.errors import InputError
from fedmolar_analysis.evidence.histograms import Pool, poolable
from fedmolar_analysis.evidence.protocol import HELD_OUT, NEEDS_CASES, NOT_SCORED, Sample, Threshold, TrainingEvidence
from fedmolar_analysis.messages import CANDIDATES, Key, PlacementSums, SiteHistograms, SiteSummaries, Summary
from fedmolar_analysis.options import THRESHOLD_SPLITS, AnalysisOptions
from fedmolar_analysis.roles import POOLED, Roles, natural_key, training_order
from fedmolar_analysis.stats.calibration import Platt
from fedmolar_analysis.stats.estimates import Estimate, notes
from fedmolar_analysis.stats.roc import ONE_CLASS, TOO_FEW, Aucs
from fedmolar_analysis.stats.thresholds import Confusion, ThresholdCounts

_METHOD = (
    "No per-case scores were pooled: each site computed the AUCs and their covariance on its own cases, and its "
    f"confusion counts at {len(CANDIDATES)} fixed candidate thresholds."
)
_POOL_METHOD = (
    " Pooled ROC curves and AUCs came from per-class histograms of the test logits on fixed bins, and their "
    "covariance from sums of placement values that the sites computed against the pooled histograms."
)
_LIMITS = (
    "The server saw only what the sites reported, and cannot check their labels, splits or figures.",
    "Calibration, decision curves, subgroups and Grad-CAM need per-case data, which stayed at the sites.",
)
_COARSE = f"Thresholds come from {len(CANDIDATES)} fixed candidates, so they are coarser than with per-case scores."


class SentBySite(BaseModel):
    """One site's entry in shared.json. A message that never came is None."""

    level: str | None = None
    summaries: SiteSummaries | None = None
    histograms: SiteHistograms | None = None
    placements: PlacementSums | None = None


def parse_shared(shared: Mapping[str, Any]) -> dict[str, SentBySite]:
    try:
        sent = TypeAdapter(dict[str, SentBySite]).validate_python(shared)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"shared.json is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}.") from error
    return {site: sent[site] for site in sorted(sent, key=natural_key)}


class SiteSample(Sample):
    """One split of one site, from its summary."""

    def __init__(self, summary: Summary) -> None:
        self.summary, self.positives, self.ranked_sites = summary, summary.positives, 1
        self.models = self.ranked = summary.models
        self.cases = self.ranked_cases = summary.negatives + summary.positives
        self.patients_repeat = summary.clustered_covariance is not None

    def contrast(self, weights: Mapping[str, float], clustered: bool = True) -> Estimate:
        sent = self.summary
        if not weights.keys() <= set(self.models):
            return Estimate(None, note=NOT_SCORED)
        if sent.auc is None:
            return Estimate(None, note=ONE_CLASS)
        covariance = sent.clustered_covariance if clustered and self.patients_repeat else sent.covariance
        aucs = Aucs(np.array(sent.auc), None if covariance is None else np.array(covariance), TOO_FEW)
        return aucs.of(self.models, weights)

    def counts(self, model: str) -> np.ndarray:
        """Rows tp, fp, tn and fn, with a column for each candidate threshold."""
        sent, place = self.summary, self.models.index(model)
        true, false = np.array(sent.true_positives[place]), np.array(sent.false_positives[place])
        return np.array([true, false, sent.negatives - false, sent.positives - true])

    def confusion(self, model: str, threshold: Threshold) -> Confusion:
        sent, value = self.summary, threshold.by_fold[self.summary.fold]
        if (own := sent.at_own_threshold.get(model)) and own.threshold == value:
            true, false = own.true_positives, own.false_positives
            return Confusion(true, false, sent.negatives - false, sent.positives - true)
        return Confusion(*self.counts(model)[:, CANDIDATES.index(value)].tolist())


class PooledSample(Sample):
    """One split of all sites: their counts added up, and the AUCs of the `pool` of those that sent histograms."""

    def __init__(self, sites: Mapping[str, SiteSample], withheld: Mapping[str, str], pool: Pool | None) -> None:
        self._sites, self._pool = list(sites.values()), pool
        self.models = sorted(set.intersection(*(set(site.models) for site in self._sites)))
        self.cases, self.positives = (sum(getattr(site, n) for site in self._sites) for n in ("cases", "positives"))
        self.note = f"without the cases that {', '.join(withheld)} withheld" if withheld else ""
        self.patients_repeat = any(site.patients_repeat for site in self._sites)
        if pool is not None:
            self.ranked, self.ranked_sites = pool.histograms.models, len(pool.sites)
            self.ranked_cases, self.patients_repeat = int(pool.histograms.class_sizes.sum()), bool(pool.clustered)
            if self.ranked_cases < self.cases:
                part = f"the AUC covers only the {self.ranked_cases:,} cases at sites that sent histograms"
                self.note = notes(self.note, part)

    def contrast(self, weights: Mapping[str, float], clustered: bool = True) -> Estimate:
        pool = self._pool
        if pool is None:
            return Estimate(None, note="a pooled AUC needs histograms of both classes, which the sites did not send")
        if not weights.keys() <= set(self.ranked):
            return Estimate(None, note=NOT_SCORED)
        aucs = pool.clustered if clustered and pool.clustered else pool.paired
        if len(weights) == 1 and aucs.covariance is None and pool.histograms.class_sizes.min() > 1:
            aucs = Aucs(aucs.values, np.diag(pool.histograms.variances))
        return aucs.of(self.ranked, weights)

    def confusion(self, model: str, threshold: Threshold) -> Confusion:
        return Confusion.total(site.confusion(model, threshold) for site in self._sites)

    def roc(self, model: str) -> tuple[np.ndarray, np.ndarray] | None:
        return self._pool.histograms.roc(model) if self._pool and model in self.ranked else None

    def error_bound(self, model: str) -> float | None:
        return self._pool.histograms.error_bound(model) if self._pool and model in self.ranked else None


class Summaries(TrainingEvidence):
    """What the sites sent about one training. `kinds` are as for `Roles.of`."""

    pools = False
    scale = "logit"

    def __init__(
        self,
        key: tuple[str, int, int],
        sent: Mapping[str, SentBySite],
        pool: Pool | None,
        kinds: Mapping[str, str],
        options: AnalysisOptions,
    ) -> None:
        self._samples: dict[str, dict[str, SiteSample]] = {split: {} for split in ("train", *HELD_OUT)}
        self._withheld: dict[str, dict[str, str]] = {split: {} for split in self._samples}
        for site, own in sent.items():
            for group in own.summaries.groups if own.summaries else ():
                if group.key[:3] == key and isinstance(group, Summary):
                    self._samples[group.split][site] = SiteSample(group)
                elif group.key[:3] == key and not isinstance(group, Summary):
                    self._withheld[group.split][site] = group.withheld
        models = {model for sites in self._samples.values() for sample in sites.values() for model in sample.models}
        super().__init__(*key, Roles.of(models, kinds), options)
        self.sites = [site for site in sent if any(site in self._samples[split] for split in HELD_OUT)]
        self.splits = [split for split in HELD_OUT if self._samples[split] or self._withheld[split]]
        self._pooled = {
            split: PooledSample(sites, self._withheld[split], pool if split == "test" else None)
            for split, sites in self._samples.items()
            if sites
        }
        self.method, self.limits = _METHOD + (_POOL_METHOD if pool else ""), list(_LIMITS)
        if any(sample.summary.at_own_threshold for sample in self._samples["test"].values()):
            self.method += " Each site also counted its cases at each model's own threshold."
        else:
            self.limits.append(_COARSE)
        if closed := [site for site, own in sent.items() if own.histograms is None]:
            self.limits.append(f"There are no histograms from {', '.join(closed)}, so no pooled AUC covers them.")

    def sample(self, split: str, site: str = POOLED) -> Sample:
        return (self._pooled.get(split) if site == POOLED else self._samples[split].get(site)) or Sample()

    def withheld(self, split: str) -> Mapping[str, str]:
        return self._withheld[split]

    def platt(self, model: str) -> Mapping[int, Platt]:
        return {self.fold: Platt(note=f"Platt scaling {NEEDS_CASES}")}

    def threshold_counts(self, model: str, site: str = POOLED) -> ThresholdCounts | None:
        splits = THRESHOLD_SPLITS[self.options.threshold_data]
        samples = [(name, sample) for split in splits for name, sample in self._samples[split].items()]
        return summed_counts([(name, sample) for name, sample in samples if site in (POOLED, name)], model)


def summed_counts(samples: Iterable[tuple[str, Sample]], model: str) -> ThresholdCounts | None:
    """A model's counts at the fixed thresholds, added up over the samples of each site."""
    by_site: dict[str, np.ndarray] = {}
    for site, sample in samples:
        if isinstance(sample, SiteSample) and model in sample.models:
            by_site[site] = by_site.get(site, 0) + sample.counts(model)
    if not by_site:
        return None
    tp, fp, tn, fn = np.stack(list(by_site.values()), axis=1)
    return ThresholdCounts(np.array(CANDIDATES), tp, fp, (tp + fn)[:, 0], (fp + tn)[:, 0])


def read_summaries(
    sent: Mapping[str, SentBySite], options: AnalysisOptions, kinds: Mapping[str, str] | None = None
) -> list[Summaries]:
    """One for each variant, fold and seed. Where nothing was sent there is one that knows nothing."""
    keys = {group.key[:3] for own in sent.values() if own.summaries for group in own.summaries.groups}
    histograms = poolable({site: own.histograms for site, own in sent.items() if own.histograms})
    sums = {site: own.placements.sent for site, own in sent.items() if own.placements}
    found = []
    for key in sorted(keys or {("default", 0, 0)}, key=lambda key: training_order(*key)):
        test = Key(*key, "test")
        answered = {site: own[test] for site, own in sums.items() if test in own}
        pool = Pool.of(histograms[test], answered) if test in histograms else None
        found.append(Summaries(key, sent, pool, kinds or {}, options))
    return found
