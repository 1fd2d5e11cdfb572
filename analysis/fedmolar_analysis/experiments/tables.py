"""Folds and seeds, sites that never trained, and the cost of privacy filters."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from statistics import stdev
from typing import NamedTuple

from fedmolar_analysis.experiments.folds import (
    at_site,
    mean_auc,
    of_seed,
    paired_difference,
    pooled_out_of_fold,
    seeds_of,
)
from fedmolar_analysis.experiments.leaderboard import difference_cells
from fedmolar_analysis.experiments.study import DEFAULT, Entry, Study, counterpart
from fedmolar_analysis.results.rows import Row, estimate_cells, notes
from fedmolar_analysis.roles import FEDERATED_KINDS, POOLED, natural_key
from fedmolar_analysis.stats.estimates import Estimate, mean_of_independent


def fold_rows(study: Study) -> Iterator[Row]:
    """Every fold and seed apart."""
    for entry in study.ranked:
        for seed in seeds_of(entry.test):
            for fold, scored in of_seed(entry.test, seed).items():
                if len(scored.seeds):
                    auc = mean_auc({fold: scored})
                    yield {
                        **{"variant": entry.variant, "arm": entry.arm, "fold": fold, "seed": seed},
                        **{"n": len(scored.labels), "positives": int(scored.labels.sum())},
                        **estimate_cells("auc", auc),
                        "note": auc.note,
                    }


def out_of_fold_rows(study: Study) -> Iterator[Row]:
    for entry in study.ranked:
        mean, pooled = mean_auc(entry.test), pooled_out_of_fold(entry.test)
        by_seed = [mean_auc(of_seed(entry.test, seed)).value for seed in seeds_of(entry.test)]
        known = [auc for auc in by_seed if auc is not None]
        yield {
            **{"variant": entry.variant, "arm": entry.arm, "folds": len(entry.test), "seeds": len(by_seed)},
            "n": sum(len(scored.labels) for scored in entry.test.values()),
            **estimate_cells("mean_fold_auc", mean),
            **estimate_cells("pooled_out_of_fold_auc", pooled),
            "seed_sd": stdev(known) if len(known) > 1 else None,
            **{"lowest_seed_auc": min(known, default=None), "highest_seed_auc": max(known, default=None)},
            "note": notes(mean.note, pooled.note, "one seed, so there is no spread" if len(by_seed) == 1 else ""),
        }


class LeftOut(NamedTuple):
    """`difference` is from the centralized model that lacked the same site."""

    cases: int
    auc: Estimate
    difference: Estimate = Estimate(None)


def left_out_results(study: Study) -> dict[tuple[str, str], dict[str, LeftOut]]:
    """By variant and arm, then by the site that never trained. The last site, `all`, is the mean over the others."""
    results: dict[tuple[str, str], dict[str, LeftOut]] = {}
    for entry in sorted(
        study.site_left_out, key=lambda each: (each.variant, each.arm, natural_key(str(each.left_out)))
    ):
        site = str(entry.left_out)
        results.setdefault((entry.variant, entry.arm), {})[site] = _left_out(entry, site, study)
    for by_site in results.values():
        cases, aucs, differences = zip(*by_site.values(), strict=True)
        compared = any(difference.value is not None for difference in differences)
        difference = mean_of_independent(differences) if compared else Estimate(None)
        by_site[POOLED] = LeftOut(sum(cases), mean_of_independent(aucs), difference)
    return results


def left_out_rows(study: Study) -> Iterator[Row]:
    for (variant, arm), by_site in left_out_results(study).items():
        for site, (cases, auc, difference) in by_site.items():
            yield {
                **{"variant": variant, "arm": arm, "site": site, "n": cases},
                **estimate_cells("auc", auc),
                **difference_cells(difference),
                "note": notes(auc.note, difference.note),
            }


def _left_out(entry: Entry, site: str, study: Study) -> LeftOut:
    there, reference = at_site(entry.test, site), counterpart(entry, "centralized", study.site_left_out)
    cases = sum(len(scored.labels) for scored in there.values())
    if not cases:
        return LeftOut(0, Estimate(None, note="this arm scored no case at the site"))
    if reference is None or reference is entry:
        return LeftOut(cases, mean_auc(there))
    return LeftOut(cases, mean_auc(there), paired_difference(there, at_site(reference.test, site)))


def privacy_rows(study: Study, filters: Mapping[str, str]) -> Iterator[Row]:
    """Each filtered arm minus the same arm unfiltered: in the default variant, or else the best on validation data."""
    filtered = {variant: name for variant, name in filters.items() if name != "none"}
    for entry in study.ranked:
        if entry.variant in filtered and entry.kind in FEDERATED_KINDS:
            plain = [other for other in study.ranked if other.arm == entry.arm and other.variant not in filtered]
            reference = min(plain, key=lambda other: other.variant != DEFAULT, default=None)
            auc, difference = mean_auc(entry.test), Estimate(None, note="no variant ran this arm without a filter")
            if reference is not None:
                difference = paired_difference(entry.test, reference.test)
            yield {
                **{"variant": entry.variant, "arm": entry.arm, "filter": filtered[entry.variant]},
                **estimate_cells("auc", auc),
                "unfiltered_variant": reference and reference.variant,
                **difference_cells(difference),
                **{"p": difference.p, "note": notes(auc.note, difference.note)},
            }
