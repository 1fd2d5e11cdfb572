"""The study's question: is a federated arm better than local training, and no worse than pooling?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from fedmolar_analysis.evidence.protocol import Evidence, over_sites
from fedmolar_analysis.results.rows import Row, difference_cells
from fedmolar_analysis.roles import LOCAL, POOLED
from fedmolar_analysis.stats.estimates import ALPHA, Estimate
from fedmolar_analysis.stats.verdicts import Verdict, non_inferiority, superiority

_AT_CHANCE = "is not shown to beat chance"
_ALIKE = "the two rank the cases alike, so there is no difference to test"


@dataclass(frozen=True)
class Hypotheses:
    """One federated arm's verdicts. One is None or empty where the study lacks the arm that it needs."""

    arm: str
    home: Verdict | None  # The mean over sites of the arm minus the site's own model, on the site's test cases.
    home_by_site: dict[str, Verdict]
    away: dict[str, Verdict]  # By local model, on the pooled test set.
    away_mean: Verdict | None
    pooling: Verdict | None  # Centralized minus the arm, against the margin.
    pooling_within_sites: bool  # Whether that compares mean within-site AUCs, for want of a pooled test.


def _beats_chance(auc: Estimate) -> bool:
    return (auc.low or 0) > 0.5


def judge(evidence: Evidence, arm: str) -> Hypotheses:
    """Return the verdicts on one federated `arm` of the `evidence`."""
    roles, pooled = evidence.roles, evidence.sample("test")
    at_home, own, local = evidence.site_differences(arm, LOCAL), evidence.site_aucs(arm), evidence.site_aucs(LOCAL)
    home_by_site = {
        site: _better(difference, evidence.sample("test", site).cases, len(at_home), (arm, own[site]), local[site])
        for site, difference in at_home.items()
    }
    home = away_mean = None
    if at_home:
        means = [over_sites({site: aucs[site] for site in at_home}) for aucs in (own, local)]
        home = _better(over_sites(at_home), _cases_behind(evidence, at_home), 1, (arm, means[0]), means[1])
    # With one site, the pooled test set is that site's own, and nothing is away.
    travellers = [model for model in roles.local.values() if model in pooled.ranked]
    travellers = [] if evidence.sites and pooled.ranked_sites == 1 else travellers
    auc, cases = (arm, pooled.auc(arm)), pooled.ranked_cases
    away = {
        model: _better(pooled.difference(arm, model), cases, len(travellers), auc, pooled.auc(model))
        for model in travellers
    }
    if travellers:
        against_mean = {arm: 1.0} | dict.fromkeys(travellers, -1 / len(travellers))
        away_mean = _better(pooled.contrast(against_mean), cases, 1, auc, pooled.auc(*travellers))
    return Hypotheses(arm, home, home_by_site, away, away_mean, *_against_pooling(evidence, arm))


def _cases_behind(evidence: Evidence, by_site: dict[str, Estimate]) -> int:
    """The test cases of the sites that enter a mean over sites. Cases elsewhere add nothing to its precision."""
    return sum(evidence.sample("test", site).cases for site, each in by_site.items() if each.variance is not None)


def _better(difference: Estimate, cases: int, tests: int, arm: tuple[str, Estimate], local: Estimate) -> Verdict:
    """To be ahead of a model that may only guess says little, and nothing if the arm may only guess too."""
    verdict = superiority(difference, cases, ALPHA / tests)
    if verdict.outcome == "better" and not _beats_chance(arm[1]):
        return replace(verdict, outcome="inconclusive", reason=f"{arm[0]} {_AT_CHANCE}", at_chance=arm[0])
    if verdict.outcome == "better" and not _beats_chance(local):
        return replace(verdict, reason=f"local training {_AT_CHANCE}", at_chance="local training")
    return _unless_alike(verdict, arm[1])


def _against_pooling(evidence: Evidence, arm: str) -> tuple[Verdict | None, bool]:
    centralized, pooled = evidence.roles.centralized, evidence.sample("test")
    if centralized is None:
        return None, False
    gap, cases = pooled.difference(centralized, arm), pooled.ranked_cases
    aucs = {model: pooled.auc(model) for model in (centralized, arm)}
    by_site = evidence.site_differences(centralized, arm)
    if within := gap.variance is None and over_sites(by_site).variance is not None:
        gap, cases = over_sites(by_site), _cases_behind(evidence, by_site)
        aucs = {model: over_sites(evidence.site_aucs(model)) for model in aucs}
    verdict = non_inferiority(gap, evidence.options.margin, cases)
    # A model that guesses is as good as another that guesses.
    if verdict.outcome == "non-inferior" and (weak := [model for model in aucs if not _beats_chance(aucs[model])]):
        return replace(verdict, outcome="inconclusive", reason=f"{weak[0]} {_AT_CHANCE}", at_chance=weak[0]), within
    return _unless_alike(verdict, aucs[arm]), within


def _unless_alike(verdict: Verdict, auc: Estimate) -> Verdict:
    """A difference of zero with no variance, between AUCs that do vary, is two names for one ranking."""
    difference = verdict.estimate
    flat = difference.variance is not None and difference.standard_error is None
    alike = flat and abs(difference.value or 0) < 1e-12 and auc.standard_error is not None
    return replace(verdict, reason=_ALIKE, alike=True) if alike else verdict


def hypothesis_rows(evidence: Evidence) -> Iterator[Row]:
    """Yield hypotheses.csv: every verdict on every federated arm of the `evidence`."""
    for arm in evidence.roles.federated:
        found = judge(evidence, arm)
        verdicts = [
            ("non-inferiority", evidence.roles.centralized, arm, POOLED, found.pooling),
            ("at home, mean", arm, LOCAL, POOLED, found.home),
            *(("at home", arm, evidence.roles.local[site], site, each) for site, each in found.home_by_site.items()),
            ("away, mean", arm, LOCAL, POOLED, found.away_mean),
            *(("away", arm, model, POOLED, each) for model, each in found.away.items()),
        ]
        for question, first, second, site, verdict in verdicts:
            if verdict is not None:
                margin = evidence.options.margin if verdict is found.pooling else None
                basis = "of mean within-site AUCs" if margin and found.pooling_within_sites else ""
                yield {
                    "arm": arm,
                    "question": question,
                    "first": first,
                    "second": second,
                    **evidence.key,
                    "site": site,
                    **difference_cells(verdict.estimate),
                    "margin": margin,
                    "p": verdict.p,
                    "alpha": verdict.alpha,
                    "verdict": verdict.outcome,
                    "cases_needed": verdict.cases_needed,
                    "alike": verdict.alike,
                    "note": (basis, verdict.reason, *verdict.estimate.remarks),
                }
