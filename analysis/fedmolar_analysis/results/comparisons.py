"""comparisons.csv: paired tests between models, with Bonferroni's correction within the paper's families."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import combinations

from fedmolar_analysis.replicates import KEY, Replicate
from fedmolar_analysis.results.rows import Row, notes
from fedmolar_analysis.roles import LOCAL, POOLED, Roles, home_of
from fedmolar_analysis.stats.estimates import ALPHA
from fedmolar_analysis.stats.wilcoxon import shapiro_wilk, signed_rank

COLUMNS = (
    *("first", "second", *KEY, "split", "site", "test", "difference", "low", "high", "statistic", "p", "alpha"),
    *("significant", "family", "sites", "shapiro_w", "shapiro_p", "note"),
)
PRIMARY, ACROSS_SITES, OTHER_PAIRS = "primary", "arms across sites", "other pairs"


def comparison_rows(replicate: Replicate) -> Iterator[Row]:
    for row in (*_pooled_rows(replicate), *_wilcoxon_rows(replicate)):
        significant = None if row["p"] is None else row["p"] < row["alpha"]
        yield dict.fromkeys(COLUMNS) | replicate.key | row | {"significant": significant}


def _family(roles: Roles, first: str, second: str) -> str:
    if (first, second) == (roles.centralized, roles.primary):
        return PRIMARY
    return f"{first} against local" if home_of(first) is None and home_of(second) is not None else OTHER_PAIRS


def _pooled_rows(replicate: Replicate) -> Iterator[Row]:
    sample = replicate.sample("test")
    families = {pair: _family(replicate.roles, *pair) for pair in combinations(replicate.roles.models, 2)}
    sizes = Counter(family for pair, family in families.items() if set(pair) <= sample.scores.keys())
    for test in ("delong", "obuchowski") if sample.patients is not None else ("delong",):
        for (first, second), family in families.items():
            difference = sample.difference(first, second, clustered=test == "obuchowski")
            yield {
                **{"first": first, "second": second, "split": "test", "site": POOLED, "test": test},
                **{"difference": difference.value, "low": difference.low, "high": difference.high},
                **{"statistic": difference.z, "p": difference.p, "alpha": ALPHA / max(sizes[family], 1)},
                **{"family": family, "note": difference.note},
            }


def _wilcoxon_rows(replicate: Replicate) -> Iterator[Row]:
    """On the sites' validation AUCs, as in the paper; on their test AUCs when there are no validation cases."""
    roles = replicate.roles
    if len(replicate.sites) < 2 or not replicate.splits:
        return
    split, papers_arms = replicate.splits[0], {roles.centralized, roles.primary, LOCAL}
    families = {
        pair: ACROSS_SITES if set(pair) <= papers_arms else f"other {ACROSS_SITES}"
        for pair in combinations(roles.arms, 2)
    }
    sizes = Counter(families.values())
    aucs = [
        {arm: sample.auc(roles.model_at(arm, site), clustered=False).value for arm in roles.arms}
        for site, sample in replicate.by_site(split)
    ]
    for (first, second), family in families.items():
        pairs = [(site[first], site[second]) for site in aucs]
        differences = [one - other for one, other in pairs if one is not None and other is not None]
        test, normality, alpha = signed_rank(differences), shapiro_wilk(differences), ALPHA / sizes[family]
        hopeless = ""
        if test.smallest_p is not None and test.smallest_p >= alpha:
            hopeless = (
                f"this test cannot succeed: with n = {test.n} sites that differ, its smallest possible p is "
                f"{test.smallest_p:.3g}, which can never reach alpha = {alpha:.3g}"
            )
        yield {
            **{"first": first, "second": second, "split": split, "site": POOLED, "test": "wilcoxon"},
            **{"difference": test.estimate, "low": test.low, "high": test.high, "statistic": test.statistic},
            **{"p": test.p, "alpha": alpha, "family": family, "sites": len(differences)},
            **{"shapiro_w": normality.statistic, "shapiro_p": normality.p},
            "note": notes(hopeless, test.note, normality.note),
        }
