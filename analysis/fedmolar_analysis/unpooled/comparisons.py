"""comparisons.csv, as far as the sites' messages allow: pooled, within each site, and across sites."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import combinations

from fedmolar_analysis.results.comparisons import COLUMNS, OTHER_PAIRS
from fedmolar_analysis.results.rows import Row, notes
from fedmolar_analysis.roles import LOCAL, POOLED, home_of
from fedmolar_analysis.stats.estimates import ALPHA, Estimate
from fedmolar_analysis.stats.wilcoxon import shapiro_wilk, signed_rank
from fedmolar_analysis.unpooled.evidence import SPLITS, Evidence

WITHIN_SITE = "within_site"


def comparison_rows(evidence: Evidence) -> Iterator[Row]:
    pairs = list(combinations(evidence.roles.arms, 2))
    rows = list(_pooled_rows(evidence))
    for pair in pairs:
        primary = pair == (evidence.roles.primary, LOCAL) or len(pairs) == 1
        alpha, family = (ALPHA, "primary") if primary else (ALPHA / len(pairs), "arms within sites")
        rows += [_row(*pair, POOLED, WITHIN_SITE, evidence.mean_difference(*pair), alpha, family)]
        rows += [*_wilcoxon_rows(evidence, *pair, ALPHA / len(pairs)), *_site_rows(evidence, *pair)]
    for row in rows:
        significant = None if row["p"] is None else row["p"] < row["alpha"]
        yield dict.fromkeys(COLUMNS) | evidence.key | row | {"significant": significant}


def _pooled_rows(evidence: Evidence) -> Iterator[Row]:
    pooled = evidence.pooled
    families = {
        (first, second): f"{first} against local" if home_of(second) and not home_of(first) else OTHER_PAIRS
        for first, second in combinations(evidence.roles.models, 2)
    }
    sizes = Counter(family for pair, family in families.items() if pooled and set(pair) <= set(pooled.models))
    for test in ("delong", "obuchowski") if pooled and pooled.clustered else ("delong",):
        for pair, family in families.items():
            difference = evidence.pooled_difference(*pair, clustered=test == "obuchowski")
            yield _row(*pair, POOLED, test, difference, ALPHA / max(sizes[family], 1), family)


def _site_rows(evidence: Evidence, first: str, second: str) -> Iterator[Row]:
    for test in ("delong", "obuchowski"):
        by_site = evidence.differences(first, second, clustered=test == "obuchowski")
        for site, difference in by_site.items():
            if test == "delong" or evidence.summaries["test"][site].clustered:
                model = str(evidence.roles.model_at(second, site))
                yield _row(first, model, site, test, difference, ALPHA / len(by_site), f"{first} and {second} by site")


def _wilcoxon_rows(evidence: Evidence, first: str, second: str, alpha: float) -> Iterator[Row]:
    """On validation AUCs, as in the paper, and on test AUCs."""
    for split in SPLITS:
        by_site = evidence.differences(first, second, split)
        differences = [each.value for each in by_site.values() if each.value is not None]
        test, normality = signed_rank(differences), shapiro_wilk(differences)
        hopeless = test.smallest_p is not None and test.smallest_p >= alpha
        remark = f"this test cannot succeed: its smallest possible p is {test.smallest_p:.3g}" if hopeless else ""
        yield {
            **_row(first, second, POOLED, "wilcoxon", Estimate(test.estimate), alpha, "arms across sites"),
            **{"split": split, "low": test.low, "high": test.high, "statistic": test.statistic, "p": test.p},
            **{"sites": len(differences), "shapiro_w": normality.statistic, "shapiro_p": normality.p},
            "note": notes(remark, test.note, normality.note),
        }


def _row(first: str, second: str, site: str, test: str, difference: Estimate, alpha: float, family: str) -> Row:
    return {
        **{"first": first, "second": second, "split": "test", "site": site, "test": test},
        **{"difference": difference.value, "low": difference.low, "high": difference.high, "statistic": difference.z},
        **{"p": difference.p, "alpha": alpha, "family": family, "note": difference.note},
    }
