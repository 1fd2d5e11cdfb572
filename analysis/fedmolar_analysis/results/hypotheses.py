"""The study's question: is a federated arm better than local training, and no worse than pooling?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from fedmolar_analysis.replicates import Replicate
from fedmolar_analysis.results.rows import Row, notes
from fedmolar_analysis.roles import LOCAL, POOLED
from fedmolar_analysis.stats.estimates import ALPHA, mean_of_independent
from fedmolar_analysis.stats.verdicts import Verdict, non_inferiority, superiority


@dataclass(frozen=True)
class Hypotheses:
    """One federated arm's verdicts. One is None or empty where the study lacks the arm that it needs."""

    arm: str
    home: Verdict | None  # The mean over sites of the arm minus the site's own model, on the site's test cases.
    home_by_site: dict[str, Verdict]
    away: dict[str, Verdict]  # By local model, on the pooled test set.
    away_mean: Verdict | None
    pooling: Verdict | None  # Centralized minus the arm, against the margin.


def judge(replicate: Replicate, arm: str, margin: float) -> Hypotheses:
    roles, pooled = replicate.roles, replicate.sample("test")
    cases = len(pooled.labels)
    homes = {site: sample for site, sample in replicate.by_site("test") if site in roles.local}
    at_home = {site: sample.difference(arm, roles.local[site]) for site, sample in homes.items()}
    # With one site, the pooled test set is that site's own, and nothing is away.
    travellers = [model for model in roles.local.values() if model in pooled.scores and len(replicate.sites) != 1]
    against_mean = {arm: 1.0} | {model: -1 / len(travellers) for model in travellers}
    gap = pooled.difference(roles.centralized, arm) if roles.centralized else None
    return Hypotheses(
        arm=arm,
        home=superiority(mean_of_independent(list(at_home.values())), cases) if homes else None,
        home_by_site={
            site: superiority(difference, len(homes[site].labels), ALPHA / len(homes))
            for site, difference in at_home.items()
        },
        away={
            model: superiority(pooled.difference(arm, model), cases, ALPHA / len(travellers)) for model in travellers
        },
        away_mean=superiority(pooled.contrast(against_mean), cases) if travellers else None,
        pooling=None if gap is None else non_inferiority(gap, margin, cases),
    )


def hypothesis_rows(replicate: Replicate, margin: float) -> Iterator[Row]:
    for arm in replicate.roles.federated:
        found = judge(replicate, arm, margin)
        verdicts = [
            ("non-inferiority", replicate.roles.centralized, arm, POOLED, found.pooling),
            ("at home, mean", arm, LOCAL, POOLED, found.home),
            *(("at home", arm, replicate.roles.local[site], site, each) for site, each in found.home_by_site.items()),
            ("away, mean", arm, LOCAL, POOLED, found.away_mean),
            *(("away", arm, model, POOLED, each) for model, each in found.away.items()),
        ]
        for question, first, second, site, verdict in verdicts:
            if verdict is not None:
                yield {
                    **{"arm": arm, "question": question, "first": first, "second": second, **replicate.key},
                    **{"site": site, "difference": verdict.estimate.value, "low": verdict.low, "high": verdict.high},
                    **{"margin": margin if verdict is found.pooling else None, "p": verdict.p, "alpha": verdict.alpha},
                    **{"verdict": verdict.outcome, "cases_needed": verdict.cases_needed},
                    "note": notes(verdict.note, verdict.estimate.note),
                }
