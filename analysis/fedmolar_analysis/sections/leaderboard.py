"""The report's parts for a study with several variants, folds, seeds or federated arms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import pandas as pd

from fedmolar_analysis.grouping import grouped
from fedmolar_analysis.plots.forests import Panel, forest
from fedmolar_analysis.render.document import Block, Figure, Paragraph, ReportTable
from fedmolar_analysis.render.style import Palette, pages
from fedmolar_analysis.render.wording import count, number, p_value, sentences
from fedmolar_analysis.results import experiments
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.ranking import Entry, from_centralized, leaderboard
from fedmolar_analysis.results.records import Measure
from fedmolar_analysis.results.rows import Row, to_frame
from fedmolar_analysis.roles import DEFAULT, LOCAL, POOLED
from fedmolar_analysis.sections.columns import LONG_TABLE, interval_column

_ROWS_A_PAGE = 26


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """Return the leaderboard's `table` as text, without the columns that say nothing. `note` holds the footnotes."""
    columns = {
        "Rank": [number(rank, 0) for rank in table["rank"]],
        "Variant": list(table["variant"]) if table["variant"].nunique() > 1 else [],
        "Arm": list(table["arm"]),
        "Validation AUC": [number(auc) for auc in table["validation_auc"]],
        "Test AUC (95% CI)": interval_column(table, "auc"),
        "Minus centralized (95% CI)": interval_column(table, "difference"),
        "p (Holm)": [p_value(p) for p in table["p_holm"]],
        "Worst site": [
            "" if pd.isna(site) else f"{number(auc)} ({site})"
            for site, auc in zip(table["worst_site"], table["worst_site_auc"], strict=True)
        ],
        "MB sent": [number(megabytes, 1) for megabytes in table["megabytes"]],
        "Seconds": [number(seconds, 0) for seconds in table["seconds"]],
        "note": list(table["note"]),
    }
    return pd.DataFrame({name: cells for name, cells in columns.items() if any(cells)})


def leaderboard_blocks(findings: Findings) -> list[Block]:
    """Return the ranking of the variants and arms in `findings`. One training of one federated arm needs none."""
    if not (ranked := findings.ranked) or (len(findings.trainings) == 1 and len(findings.shown.roles.federated) < 2):
        return []
    table = leaderboard(ranked, findings.costs)
    tests = int(table["p"].count())
    caption = sentences(
        "Every variant and arm, ranked by validation AUC alone. AUCs are means over folds and seeds.",
        tests
        and f"Differences are paired; p is corrected for {count(tests, 'comparison')} (Holm, 1979), and the intervals "
        "are not.",
        table["seconds"].count()
        and "Megabytes and seconds are for one fold and seed. Megabytes count what is exchanged in training, not the "
        "images that centralized training must gather.",
        len(table) > 1
        and table["folds"].max() > 1
        and "One fold's validation cases are another fold's test cases, so the test AUC of the row ranked first is a "
        "little optimistic, and more so the more rows there are.",
    )
    # Footnote marks go on the first cell, where one after a rank would read as a power.
    shown = readable(table)
    shown.insert(0, "Arm", shown.pop("Arm"))
    return [
        ReportTable(table, "leaderboard", caption, shown),
        *[_ranking(findings, suffix, part) for suffix, part in pages(ranked, _ROWS_A_PAGE) if findings.best],
        *_within_sites(findings.entries),
    ]


def _ranking(findings: Findings, suffix: str, entries: Sequence[Entry]) -> Figure:
    aucs = Panel(
        "Test AUC" if entries[0].pools else "Mean test AUC within sites",
        {entry.name: {entry.arm: entry.auc()} for entry in entries},
        ticks={entry.name: [seed.auc().value for seed in entry.by_seed.values()] for entry in entries},
    )
    gaps = {entry.name: {entry.arm: from_centralized(entry, findings.ranked)[1]} for entry in entries}
    differences = Panel("Minus centralized", gaps, True, dict.fromkeys(gaps, -findings.options.margin))
    caption = "Test AUCs with 95% intervals, in the leaderboard's order. Any ticks are seeds; the margin is dashed."
    return Figure(
        forest(Palette(entry.arm for entry in findings.ranked), aucs, differences), f"leaderboard{suffix}", caption
    )


def _within_sites(entries: Sequence[Entry]) -> list[Block]:
    if not any(entry.sites for entry in entries):
        return []
    table = to_frame(experiments.variant_rows(entries))
    shown = {
        "Runs": table["runs"],
        "Validation AUC": table["validation_auc"],
        "Test AUC": table["auc"],
        "Lowest run": table["lowest_auc"],
        "Highest run": table["highest_auc"],
    }
    caption = sentences(
        "Mean AUC within sites, averaged over folds and seeds.",
        any(entry.arm == LOCAL for entry in entries) and "Here local is each site's own model, at home.",
        any(entry.left_out for entry in entries) and "A site that was left out is scored alone.",
    )
    return [ReportTable(table, "variants", caption, _named(table, shown), "folded")]


def fold_blocks(findings: Findings) -> list[Block]:
    """Return the test AUCs of `findings` over folds and seeds, and in each, where there are several."""
    ranked = findings.ranked
    if all(len(entry.trainings) == 1 for entry in ranked):
        return []
    table, each = to_frame(experiments.out_of_fold_rows(ranked)), to_frame(experiments.fold_rows(ranked))
    pooled, seeds = table["folds"].max() > 1 and table["pooled_out_of_fold_auc"].count(), table["seeds"].max() > 1
    spread = {"Seed SD": "seed_sd", "Lowest seed": "lowest_seed_auc", "Highest seed": "highest_seed_auc"}
    shown = {
        "Folds": table["folds"],
        "Seeds": table["seeds"],
        "Mean of fold AUCs (95% CI)": interval_column(table, "mean_fold_auc"),
        "Pooled out-of-fold AUC (95% CI)": interval_column(table, "pooled_out_of_fold_auc") if pooled else "",
        **{heading: table[column] for heading, column in spread.items() if seeds},
    }
    caption = sentences(
        "Test AUC over all folds and seeds. Each case counts once, however many seeds scored it. The intervals "
        "describe the sampling of cases for these trained models.",
        pooled
        and "The pooled out-of-fold AUC ranks all folds' cases together, so it falls when the folds' models score on "
        "different scales.",
        seeds and "The last three columns show how much training again changes the mean of fold AUCs.",
    )
    apart = {
        "Fold": each["fold"],
        "Seed": each["seed"],
        "Cases": each["n"],
        "AUC (95% CI)": interval_column(each, "auc"),
    }
    return [
        ReportTable(table, "out-of-fold", caption, _named(table, shown)),
        ReportTable(each, "folds", "The test AUC of every fold and seed.", _named(each, apart), "folded"),
    ]


def left_out_blocks(findings: Findings) -> list[Block]:
    """Return the results of `findings` at each site that was left out of training."""
    if not (rows := list(experiments.left_out_rows(findings.entries))):
        return []
    table = to_frame(rows)
    means, sites = table[table["site"] == POOLED], table[table["site"] != POOLED]
    columns = {"AUC (95% CI)": "auc", "Minus centralized (95% CI)": "difference"}
    shown = [
        _named(
            part,
            {**lead, "Cases": part["n"], **{title: interval_column(part, name) for title, name in columns.items()}},
        )
        for part, lead in ((means, {}), (sites, {"Site": sites["site"]}))
    ]
    caption = (
        "Each site was left out of training in turn, and all its cases were scored. This is the mean over those "
        "sites, with equal weights; local is the mean of the other sites' models. The intervals speak for these "
        "sites. For what a new clinic may see, look at the spread between them."
    )
    return [
        ReportTable(means, "site-left-out-mean", caption, shown[0]),
        *_left_out_figures(findings, rows),
        ReportTable(
            sites,
            "site-left-out",
            "Each arm at each site that it never trained on.",
            shown[1],
            "open" if len(sites) <= LONG_TABLE else "folded",
        ),
    ]


def _left_out_figures(findings: Findings, rows: Sequence[Row]) -> list[Block]:
    """The variant and federated arm that lead the ranking, beside that variant's centralized and local arms."""
    found = grouped(((row["variant"], row["arm"]), row) for row in rows)
    ranked = [(entry.variant, entry.arm) for entry in findings.ranked]
    order = [key for key in (*ranked, *found) if key in found]
    variant, lead = min(order, key=lambda key: key[1] in (LOCAL, "centralized"))
    aucs = grouped(
        (row["site"], (arm, Measure(value=row["auc"], low=row["auc_low"], high=row["auc_high"])))
        for arm in dict.fromkeys(["centralized", lead, LOCAL])
        for row in found.get((variant, arm), ())
    )
    where = "" if variant == DEFAULT else f" of variant {variant}"
    caption = f"AUC at each site that was left out{where}, with 95% intervals."
    palette = Palette(entry.arm for entry in findings.entries)
    sites = [row["site"] for row in found[variant, lead]]
    lines = [("Mean over sites" if site == POOLED else site, dict(aucs[site])) for site in sites]
    return [
        Figure(forest(palette, Panel("AUC", dict(part))), f"site-left-out{suffix}", caption)
        for suffix, part in pages(lines, _ROWS_A_PAGE)
    ]


def privacy_cost_blocks(findings: Findings) -> list[Block]:
    """Return each arm of `findings` that has a privacy filter, beside the same arm with none."""
    table = to_frame(experiments.privacy_rows(findings.ranked, findings.filters))
    if table.empty or len(findings.trainings) == 1:
        return []
    shown = {
        "Filter": table["filter"],
        "AUC (95% CI)": interval_column(table, "auc"),
        "Unfiltered variant": table["unfiltered_variant"],
        "Difference (95% CI)": interval_column(table, "difference"),
        "p": table["p"].map(p_value),
    }
    caption = (
        "Each filtered arm minus the same arm without a filter, paired on the same test cases and not corrected for "
        "multiple comparisons. Any other setting in which the two variants differ is part of the difference."
    )
    return [
        ReportTable(table, "privacy-cost", caption, _named(table, shown)),
        Paragraph(
            "Only a row with an epsilon carries a formal guarantee. Any noise is drawn afresh in every run.",
            kind="note",
        ),
    ]


def _named(table: pd.DataFrame, columns: Mapping[str, object]) -> pd.DataFrame:
    variant = {"Variant": table["variant"]} if (table["variant"] != DEFAULT).any() else {}
    return pd.DataFrame({**variant, "Arm": table["arm"], **columns, "note": table["note"]})
