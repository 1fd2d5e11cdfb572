"""comparisons.csv: paired tests between models, with Bonferroni's correction within the paper's families."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import combinations

from fedmolar_analysis.evidence.protocol import HELD_OUT, KEY, Evidence, over_sites
from fedmolar_analysis.results.rows import Row, difference_cells
from fedmolar_analysis.roles import LOCAL, POOLED, Roles, home_of
from fedmolar_analysis.stats.estimates import ALPHA, Estimate
from fedmolar_analysis.stats.wilcoxon import shapiro_wilk, signed_rank

COLUMNS = (
    "first",
    "second",
    *KEY,
    "split",
    "site",
    "test",
    "difference",
    "low",
    "high",
    "statistic",
    "p",
    "alpha",
    "significant",
    "family",
    "sites",
    "shapiro_w",
    "shapiro_p",
    "hopeless",
    "note",
)
_PRIMARY, _ACROSS_SITES, OTHER_PAIRS, WITHIN_SITE = "primary", "arms across sites", "other pairs", "within_site"
_HOPELESS = "too few sites for any result to be significant"


def comparison_rows(evidence: Evidence) -> Iterator[Row]:
    """Yield every paired test in the `evidence`. Where it may not pool, tests within sites stand in for pooled ones."""
    within = () if evidence.pools else _within_site_rows(evidence)
    for row in (*_pooled_rows(evidence), *within, *_wilcoxon_rows(evidence)):
        significant = None if row["p"] is None else row["p"] < row["alpha"]
        yield dict.fromkeys(COLUMNS) | evidence.key | row | {"significant": significant}


def _row(pair: tuple[str, str], site: str, test: str, difference: Estimate, family: str, size: int) -> Row:
    return {
        "first": pair[0],
        "second": pair[1],
        "split": "test",
        "site": site,
        "test": test,
        **difference_cells(difference),
        "statistic": difference.z,
        "p": difference.p,
        "alpha": ALPHA / max(size, 1),
        "family": family,
        "note": difference.remarks,
    }


def _family(roles: Roles, first: str, second: str) -> str:
    if (first, second) == (roles.centralized, roles.primary):
        return _PRIMARY
    return f"{first} against local" if home_of(first) is None and home_of(second) is not None else OTHER_PAIRS


def _pooled_rows(evidence: Evidence) -> Iterator[Row]:
    sample = evidence.sample("test")
    families = {pair: _family(evidence.roles, *pair) for pair in combinations(evidence.roles.models, 2)}
    sizes = Counter(family for pair, family in families.items() if set(pair) <= set(sample.ranked))
    for test in ("delong", "obuchowski") if sample.patients_repeat else ("delong",):
        for pair, family in families.items():
            yield _row(pair, POOLED, test, sample.difference(*pair, test == "obuchowski"), family, sizes[family])


def _within_site_rows(evidence: Evidence) -> Iterator[Row]:
    pairs = list(combinations(evidence.roles.arms, 2))
    for first, second in pairs:
        primary = (first, second) == (evidence.roles.primary, LOCAL) or len(pairs) == 1
        family, size = (_PRIMARY, 1) if primary else ("arms within sites", len(pairs))
        yield _row(
            (first, second), POOLED, WITHIN_SITE, over_sites(evidence.site_differences(first, second)), family, size
        )
        for test in ("delong", "obuchowski"):
            by_site = evidence.site_differences(first, second, clustered=test == "obuchowski")
            for site, difference in by_site.items():
                if test == "delong" or evidence.sample("test", site).patients_repeat:
                    pair = first, evidence.roles.model_at(second, site)
                    yield _row(pair, site, test, difference, f"{first} and {second} by site", len(by_site))


def _wilcoxon_rows(evidence: Evidence) -> Iterator[Row]:
    """On the sites' validation AUCs, as in the paper; on their test AUCs too when no pooled test is assured."""
    roles, splits = evidence.roles, evidence.splits[:1] if len(evidence.sites) > 1 else []
    families = {
        pair: _ACROSS_SITES if set(pair) <= {roles.centralized, roles.primary, LOCAL} else f"other {_ACROSS_SITES}"
        for pair in combinations(roles.arms, 2)
    }
    sizes = Counter(families.values())
    for split in splits if evidence.pools else HELD_OUT:
        for pair, family in families.items():
            by_site = evidence.site_differences(*pair, split, clustered=False)
            differences = [each.value for each in by_site.values() if each.value is not None]
            test = signed_rank(differences)
            shapiro_w, shapiro_p, untested = shapiro_wilk(differences)
            row = _row(pair, POOLED, "wilcoxon", Estimate(test.estimate), family, sizes[family])
            hopeless = test.smallest_p is not None and test.smallest_p >= row["alpha"]
            why = f"with {test.n} where the arms differ, p can be no less than {test.smallest_p or 1:.3g}"
            yield row | {
                "split": split,
                "low": test.low,
                "high": test.high,
                "statistic": test.statistic,
                "p": test.p,
                "sites": len(differences),
                "shapiro_w": shapiro_w,
                "shapiro_p": shapiro_p,
                "hopeless": hopeless,
                "note": (*([_HOPELESS, why] if hopeless else []), test.note, untested),
            }
