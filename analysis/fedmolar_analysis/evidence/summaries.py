"""Evidence from what sites sent in place of their cases: summaries, and from some of them histograms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, TypeAdapter, ValidationError

from fedmolar_analysis.errors import InputError
from fedmolar_analysis.evidence.endpoints import over_endpoints
from fedmolar_analysis.evidence.histograms import Pool, add_up, poolable
from fedmolar_analysis.evidence.messages import CANDIDATES, Key, PlacementSums, SiteHistograms, SiteSummaries, Summary
from fedmolar_analysis.evidence.protocol import HELD_OUT, TrainingEvidence
from fedmolar_analysis.evidence.samples import Sample, Threshold
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.roles import DEFAULT, POOLED, Roles, natural_key, training_order
from fedmolar_analysis.stats.estimates import Estimate
from fedmolar_analysis.stats.roc import Aucs
from fedmolar_analysis.stats.thresholds import ThresholdCounts, confusion_of
from fedmolar_analysis.task import TWO_CLASSES, Task

_METHOD = (
    "No per-case scores were pooled: each site computed the AUCs and their covariance on its own cases, and its "
    f"confusion counts at {len(CANDIDATES)} fixed candidate thresholds."
)
_POOL_METHOD = (
    " Pooled ROC curves and AUCs came from per-class histograms of the test logits on fixed bins, and their "
    "covariance from sums of placement values that the sites computed against the pooled histograms."
)
_OWN_METHOD = " Each site also counted its cases at each model's own threshold."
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
    """Check what shared.json holds, and return it by site. Raises InputError where `shared` is damaged."""
    try:
        sent = TypeAdapter(dict[str, SentBySite]).validate_python(shared)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"shared.json is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}.") from error
    return {site: sent[site] for site in sorted(sent, key=natural_key)}


class _Part(NamedTuple):
    """One site's summary, with its negative and positive cases that an earlier fold held out too."""

    site: str
    summary: Summary
    retested: np.ndarray
    ranked: bool = True


class _SentSample(Sample):
    """The summaries' counts added up. A subclass knows AUCs too."""

    def __init__(self, parts: Sequence[_Part]) -> None:
        self._parts, seen = [], set()
        for part in parts:
            sizes, place = np.array(part.summary.sizes), (part.site, part.summary.split)
            fresh = sizes - part.retested if place in seen else sizes
            seen.add(place)
            if fresh.any():
                self._parts.append(part)
                self.counted_twice |= bool((fresh < sizes).any())
                self.cases, self.positives = self.cases + int(fresh.sum()), self.positives + int(fresh[1])
                self.ranked_cases += int(fresh.sum()) if part.ranked else 0
        sent = [part.summary for part in self._parts]
        self.models = sorted(set.intersection(*(set(each.models) for each in sent)))
        self.patients_repeat = any(each.patients or each.clustered_covariance for each in sent)
        patients = sum(sum((each.patients or each).sizes) for each in sent)
        uncounted = any(each.clustered_covariance and not each.patients for each in sent)
        self.independent_share = None if uncounted else patients / sum(sum(each.sizes) for each in sent)

    def joined(self, others: Sequence[_SentSample]) -> _SentSample:
        return _SentSample([part for sample in (self, *others) for part in sample._parts])

    def confusion(self, model: str, threshold: Threshold) -> dict[str, Any]:
        calls = [part.summary.calls_at(model, threshold.by_fold[part.summary.fold]) for part in self._parts]
        true, false = map(sum, zip(*calls, strict=True))
        return confusion_of(true, false, self.positives, self.cases - self.positives)

    def threshold_counts(self, model: str) -> ThresholdCounts | None:
        by_site: dict[str, np.ndarray] = {}
        for site, sent, *_ in (part for part in self._parts if model in part.summary.models):
            place = sent.models.index(model)
            # Each class's size goes before its counts, so that one sum adds up both.
            counts = [[sent.positives, *sent.true_positives[place]], [sent.negatives, *sent.false_positives[place]]]
            by_site[site] = by_site.get(site, 0) + np.array(counts)
        if not by_site:
            return None
        true, false = np.stack(list(by_site.values()), axis=1)
        return ThresholdCounts(np.array(CANDIDATES), true[:, 1:], false[:, 1:], true[:, 0], false[:, 0])


class _SiteSample(_SentSample):
    """One split of one site, with the AUCs of its summary."""

    def __init__(self, part: _Part) -> None:
        super().__init__([part])
        self._sent, self.ranked, self.ranked_sites = part.summary, part.summary.models, 1

    def aucs(self, clustered: bool, paired: bool) -> Aucs:
        sent = self._sent
        covariance, counts = (
            (sent.clustered_covariance, sent.patients or sent) if clustered else (sent.covariance, sent)
        )
        values, matrix = (None if each is None else np.array(each) for each in (sent.auc, covariance))
        return Aucs(values, matrix, np.array(counts.sizes))


class _PooledSample(_SentSample):
    """One split of all sites, with the AUCs of the `pool` of those that sent histograms."""

    def __init__(self, parts: Sequence[_Part], withheld: Mapping[str, str], pool: Pool | None) -> None:
        super().__init__([part._replace(ranked=bool(pool and part.site in pool.sites)) for part in parts])
        self._pool = pool
        self.reasons = (f"without the cases that {', '.join(withheld)} withheld",) if withheld else ()
        if pool is not None:
            self.ranked, self.ranked_sites = pool.histograms.models, len(pool.sites)
            if self.ranked_cases < self.cases:
                self.reasons += (f"the AUC covers only the {self.ranked_cases:,} cases at sites that sent histograms",)

    def contrast(self, weights: Mapping[str, float], clustered: bool = True) -> Estimate:
        if self._pool is None:
            return Estimate.missing("a pooled AUC needs histograms of both classes, which the sites did not send")
        return super().contrast(weights, clustered)

    def aucs(self, clustered: bool, paired: bool) -> Aucs:
        assert self._pool
        return self._pool.clustered if clustered else self._pool.paired if paired else self._pool.single

    def roc(self, model: str) -> tuple[np.ndarray, np.ndarray] | None:
        return self._pool.histograms.roc(model) if self._pool and model in self.ranked else None

    def error_bound(self, model: str) -> float | None:
        return self._pool.histograms.error_bound(model) if self._pool and model in self.ranked else None


class _Summaries(TrainingEvidence):
    """What the sites sent about one training."""

    pools = False
    scale = "logit"

    def __init__(
        self,
        test: Key,
        sent: Mapping[str, SentBySite],
        pool: Pool | None,
        kinds: Mapping[str, str],
        options: AnalysisOptions,
    ) -> None:
        groups = [(site, group) for site, own in sent.items() if own.summaries for group in own.summaries.groups]
        groups = [(site, group) for site, group in groups if group.key._replace(split="test") == test]
        trains = {site for site, group in groups if group.split == "validation"}
        parts = [_part(site, group, trains) for site, group in groups if isinstance(group, Summary)]
        self._withheld = [(site, group) for site, group in groups if not isinstance(group, Summary)]
        super().__init__(
            *test[:3], Roles.of({model for part in parts for model in part.summary.models}, kinds), options
        )
        self.sites = list(dict.fromkeys(part.site for part in parts if part.summary.split in HELD_OUT))
        self.splits = [split for split in HELD_OUT if any(group.split == split for _, group in groups)]
        self._samples: dict[tuple[str, str], Sample] = {(p.summary.split, p.site): _SiteSample(p) for p in parts}
        for split in {part.summary.split for part in parts}:
            own = [part for part in parts if part.summary.split == split]
            self._samples[split, POOLED] = _PooledSample(own, self.withheld(split), pool if split == "test" else None)
        finished = any(part.summary.at_own_threshold for part in parts)
        self.method = _METHOD + (_POOL_METHOD if pool else "") + (_OWN_METHOD if finished else "")
        self.limits = [*_LIMITS, *([] if finished else [_COARSE])]
        if closed := [site for site, own in sent.items() if own.histograms is None]:
            self.limits.append(f"There are no histograms from {', '.join(closed)}, so no pooled AUC covers them.")

    def sample(self, split: str, site: str = POOLED) -> Sample:
        return self._samples.get((split, site)) or Sample()

    def withheld(self, split: str) -> Mapping[str, str]:
        return {site: group.withheld for site, group in self._withheld if group.split == split}


def _part(site: str, summary: Summary, trains: set[str]) -> _Part:
    """A site that never trains tests all its cases in every fold."""
    retested = summary if trains and site not in trains else summary.retested
    return _Part(site, summary, np.array(retested.sizes if retested else (0, 0)))


def read_summaries(
    sent: Mapping[str, SentBySite],
    options: AnalysisOptions,
    kinds: Mapping[str, str] | None = None,
    task: Task = TWO_CLASSES,
) -> list[TrainingEvidence]:
    """Read what the sites sent as evidence.

    Args:
        sent: As `parse_shared` gives it.
        options: How thresholds are chosen.
        kinds: As for `Roles.of`.
        task: The classes.

    Returns:
        The evidence of each variant, fold and seed. Where nothing was sent, one that knows nothing.
    """
    keys = {group.key[:3] for own in sent.values() if own.summaries for group in own.summaries.groups}
    histograms = poolable({site: own.histograms for site, own in sent.items() if own.histograms})
    sums = {site: own.placements.sent for site, own in sent.items() if own.placements}
    trainings = sorted(keys or {(DEFAULT, 0, 0)}, key=lambda key: training_order(*key))

    def read(test: Key) -> TrainingEvidence:
        answered = {site: own[test] for site, own in sums.items() if test in own}
        both_classes = test in histograms and add_up(histograms[test].values()).class_sizes.all()
        return _Summaries(test, sent, Pool(histograms[test], answered) if both_classes else None, kinds or {}, options)

    return over_endpoints(
        task, [[read(Key(*key, "test", place)) for key in trainings] for place in range(len(task.endpoints))]
    )
