"""Folds and seeds, sites that never trained, and the cost of privacy filters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean, stdev

from fedmolar_analysis.evidence.out_of_fold import over_folds, share_cases
from fedmolar_analysis.evidence.protocol import over_sites
from fedmolar_analysis.evidence.samples import NEEDS_CASES, join
from fedmolar_analysis.grouping import grouped
from fedmolar_analysis.results.ranking import Entry, from_centralized
from fedmolar_analysis.results.rows import Row, difference_cells, estimate_cells
from fedmolar_analysis.roles import DEFAULT, FEDERATED_KINDS, POOLED, natural_key
from fedmolar_analysis.stats.estimates import Estimate, mean_over_sites


def fold_rows(ranked: Sequence[Entry]) -> Iterator[Row]:
    """Yield the test AUC of every fold and seed of the `ranked` entries."""
    for entry in ranked:
        for each in sorted(entry.trainings, key=lambda each: (each.seed, each.fold)):
            auc, sample = replace(entry, trainings=[each]).auc(), each.sample("test")
            yield {
                "variant": entry.variant,
                "arm": entry.arm,
                "fold": each.fold,
                "seed": each.seed,
                "n": sample.cases,
                "positives": sample.positives if sample.binary else None,
                **estimate_cells("auc", auc),
                "note": auc.remarks,
            }


def out_of_fold_rows(ranked: Sequence[Entry]) -> Iterator[Row]:
    """Yield each of the `ranked` entries' test AUC over all its folds, and the spread between its seeds."""
    for entry in ranked:
        mean, pooled, seeds = entry.auc(), _pooled_out_of_fold(entry), entry.by_seed
        known = _values(each.auc() for each in seeds.values())
        yield {
            "variant": entry.variant,
            "arm": entry.arm,
            "folds": entry.folds,
            "seeds": len(seeds),
            "n": entry.cases(),
            **estimate_cells("mean_fold_auc", mean),
            **estimate_cells("pooled_out_of_fold_auc", pooled),
            "seed_sd": stdev(known) if len(known) > 1 else None,
            "lowest_seed_auc": min(known, default=None),
            "highest_seed_auc": max(known, default=None),
            "note": (*mean.remarks, *pooled.remarks, "one seed, so there is no spread" if len(seeds) == 1 else ""),
        }


def _pooled_out_of_fold(entry: Entry) -> Estimate:
    """One AUC over every fold's cases together. It also suffers when the folds' models score on different scales."""
    if not entry.pools:
        return Estimate.missing(f"pooling folds {NEEDS_CASES}")
    joined = []
    for folds in grouped(((term.seed, term.model), term) for term in entry.terms()).values():
        if share_cases(samples := [term.sample for term in folds]):
            return Estimate.missing("some cases are in more than one fold, so there is no pooled AUC")
        if len(folds) < entry.folds:
            return Estimate.missing("the folds differ in models or seeds, so there is no pooled AUC")
        joined.append(folds[0]._replace(sample=join(samples)))
    return over_folds(joined)


def variant_rows(entries: Sequence[Entry]) -> Iterator[Row]:
    """Yield the `entries`' mean within-site AUCs, and their range over trainings. A site left out is scored alone."""
    for entry in entries:
        validation, test = (
            _values(over_sites(each.site_aucs(entry.arm, split)) for each in entry.trainings)
            for split in ("validation", "test")
        )
        if entry.left_out is not None:
            at_sites = [each.site_aucs(entry.arm) for each in entry.trainings]
            validation, test = [], _values(aucs[entry.left_out] for aucs in at_sites if entry.left_out in aucs)
        yield {
            "variant": entry.trainings[0].variant,
            "arm": entry.arm,
            "runs": len(test),
            "validation_auc": fmean(validation) if validation else None,
            "auc": fmean(test) if test else None,
            "lowest_auc": min(test, default=None),
            "highest_auc": max(test, default=None),
            "note": () if test else ("no site has a test AUC for this",),
        }


def _values(estimates: Iterable[Estimate]) -> list[float]:
    return [estimate.value for estimate in estimates if estimate.value is not None]


def left_out_rows(entries: Sequence[Entry]) -> Iterator[Row]:
    """Yield the `entries`' results by variant and arm, then by the site left out. The last, `all`, is their mean."""
    ordered = sorted(entries, key=lambda each: (each.variant, each.arm, natural_key(str(each.left_out))))
    by_arm = grouped(((each.variant, each.arm), each) for each in ordered if each.left_out)
    for (variant, arm), own in by_arm.items():
        results = {each.left_out: _where_left_out(each, entries) for each in own}
        cases, aucs, differences = zip(*results.values(), strict=True)
        mean_difference = mean_over_sites(differences) if _values(differences) else Estimate(None)
        results[POOLED] = sum(cases), mean_over_sites(aucs), mean_difference
        for site, (size, auc, difference) in results.items():
            yield {
                "variant": variant,
                "arm": arm,
                "site": site,
                "n": size,
                **estimate_cells("auc", auc),
                **difference_cells(difference),
                "note": (*auc.remarks, *difference.remarks),
            }


def _where_left_out(entry: Entry, entries: Sequence[Entry]) -> tuple[int, Estimate, Estimate]:
    """The cases and the AUC at that site, and the difference from the centralized model that lacked it too."""
    if not entry.terms(site := str(entry.left_out)):
        return 0, Estimate.missing("this arm scored no case at the site"), Estimate(None)
    return entry.cases(site), entry.auc(site), from_centralized(entry, entries, site)[1]


def privacy_rows(ranked: Sequence[Entry], filters: Mapping[str, str]) -> Iterator[Row]:
    """Yield each filtered arm of the `ranked` entries minus the same arm unfiltered.

    That is the default variant's, or else the best on validation data. `filters` names each variant's filter.
    """
    filtered = {variant: name for variant, name in filters.items() if name != "none"}
    for entry in ranked:
        if entry.variant in filtered and entry.kind in FEDERATED_KINDS:
            plain = [other for other in ranked if other.arm == entry.arm and other.variant not in filtered]
            reference = min(plain, key=lambda other: other.variant != DEFAULT, default=None)
            auc = entry.auc()
            difference = (
                entry.minus(reference) if reference else Estimate.missing("no variant ran this arm without a filter")
            )
            yield {
                "variant": entry.variant,
                "arm": entry.arm,
                "filter": filtered[entry.variant],
                **estimate_cells("auc", auc),
                "unfiltered_variant": reference and reference.variant,
                **difference_cells(difference),
                "p": difference.p,
                "note": (*auc.remarks, *difference.remarks),
            }
