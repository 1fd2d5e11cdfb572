"""The report's parts for a study with several variants, folds, seeds or federated arms."""

from __future__ import annotations

from collections.abc import Mapping

import pandas as pd

from fedmolar_analysis.experiments import tables
from fedmolar_analysis.experiments.figures import palette_of, ranking_figure
from fedmolar_analysis.experiments.first_screen import MOST_ROWS_ON_FIRST_SCREEN, answer_blocks
from fedmolar_analysis.experiments.folds import seeds_of
from fedmolar_analysis.experiments.leaderboard import leaderboard_of, readable
from fedmolar_analysis.experiments.study import DEFAULT, Study, read_study
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.plots.forests import grouped_forest
from fedmolar_analysis.plots.parts import pages
from fedmolar_analysis.render.document import Block, Figure, Paragraph, ReportTable, Section
from fedmolar_analysis.render.wording import count, p_value
from fedmolar_analysis.results.rows import to_frame
from fedmolar_analysis.roles import LOCAL, POOLED
from fedmolar_analysis.sections.columns import interval_column
from fedmolar_analysis.stats.estimates import Estimate

_ROWS_A_PAGE = 33
_LONG_TABLE = 24


def answer(predictions: pd.DataFrame, models: pd.DataFrame | None, options: AnalysisOptions) -> list[Block]:
    return answer_blocks(read_study(predictions, models), options.margin)


def results(
    predictions: pd.DataFrame,
    models: pd.DataFrame | None = None,
    filters: Mapping[str, str] | None = None,
    options: AnalysisOptions | None = None,
) -> list[Section]:
    study = read_study(predictions, models)
    return [
        Section("Leaderboard", _leaderboard(study, (options or AnalysisOptions()).margin)),
        Section("Folds and seeds", _folds_and_seeds(study)),
        Section("At a site that never trained", _left_out(study)),
        Section("The cost of privacy filters", _privacy(study, filters or {})),
    ]


def _leaderboard(study: Study, margin: float) -> list[Block]:
    if not study.ranked:
        return []
    table = leaderboard_of(study)
    caption = "Every variant and arm, ranked by validation AUC alone. AUCs are means over folds and seeds."
    if tests := int(table["p"].notna().sum()):
        caption += (
            f" Differences are paired; p has Holm's correction for {count(tests, 'comparison')}, and the intervals "
            "have none."
        )
    if table["seconds"].notna().any():
        caption += " Megabytes and seconds are for one fold and seed."
    # Footnote marks go on the first cell, where one after a rank would read as a power.
    shown = readable(table)
    shown.insert(0, "Arm", shown.pop("Arm"))
    blocks: list[Block] = [ReportTable(table, "leaderboard", caption, shown)]
    for suffix, part in pages(study.ranked, _ROWS_A_PAGE) if len(table) > MOST_ROWS_ON_FIRST_SCREEN else ():
        caption = "Test AUCs with 95% confidence intervals, in the leaderboard's order."
        blocks.append(Figure(ranking_figure(study, part, margin), f"leaderboard{suffix}", caption))
    if len(table) > 1 and table["folds"].max() > 1:
        text = (
            "One fold's validation cases are another fold's test cases, so the test AUC of the row ranked first is "
            "a little optimistic, and more so the more rows there are."
        )
        blocks.append(Paragraph(text, kind="note"))
    return blocks


def _folds_and_seeds(study: Study) -> list[Block]:
    if not any(len(entry.test) > 1 or len(seeds_of(entry.test)) > 1 for entry in study.ranked):
        return []
    table, each = to_frame(tables.out_of_fold_rows(study)), to_frame(tables.fold_rows(study))
    shown = {
        "Folds": table["folds"],
        "Seeds": table["seeds"],
        "Mean of fold AUCs (95% CI)": interval_column(table, "mean_fold_auc"),
    }
    caption = (
        "Each case counts once, however many seeds scored it. The intervals describe the sampling of cases for "
        "these trained models."
    )
    if table["folds"].max() > 1:
        shown["Pooled out-of-fold AUC (95% CI)"] = interval_column(table, "pooled_out_of_fold_auc")
        caption += (
            " The pooled out-of-fold AUC ranks all folds' cases together, so it falls when the folds' models score "
            "on different scales."
        )
    if table["seeds"].max() > 1:
        shown |= {
            "Seed SD": table["seed_sd"],
            "Lowest seed": table["lowest_seed_auc"],
            "Highest seed": table["highest_seed_auc"],
        }
        caption += " The last three columns show how much training again changes the mean of fold AUCs."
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


def _left_out(study: Study) -> list[Block]:
    if not study.site_left_out:
        return []
    table = to_frame(tables.left_out_rows(study))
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
    by_site = "Each arm at each site that it never trained on."
    return [
        ReportTable(means, "site-left-out-mean", caption, shown[0]),
        *_left_out_figures(study),
        ReportTable(sites, "site-left-out", by_site, shown[1], "open" if len(sites) <= _LONG_TABLE else "folded"),
    ]


def _left_out_figures(study: Study) -> list[Block]:
    """The variant and federated arm that lead the ranking, beside that variant's centralized and local arms."""
    found = tables.left_out_results(study)
    order = [(entry.variant, entry.arm) for entry in study.ranked]
    order = [key for key in (*order, *found) if key in found]
    variant, lead = min(order, key=lambda key: key[1] in (LOCAL, "centralized"))
    arms = [arm for arm in dict.fromkeys(["centralized", lead, LOCAL]) if (variant, arm) in found]
    caption = f"AUC at each site that was left out{f' of variant {variant}' * study.has_variants}, with 95% intervals."
    blocks: list[Block] = []
    for suffix, sites in pages(list(found[variant, lead]), _ROWS_A_PAGE):
        results = {arm: found[variant, arm] for arm in arms}
        aucs = {
            arm: [each[site].auc if site in each else Estimate(None) for site in sites] for arm, each in results.items()
        }
        names = ["Mean over sites" if site == POOLED else site for site in sites]
        blocks.append(Figure(grouped_forest(names, aucs, palette_of(study)), f"site-left-out{suffix}", caption))
    return blocks


def _privacy(study: Study, filters: Mapping[str, str]) -> list[Block]:
    table = to_frame(tables.privacy_rows(study, filters))
    if table.empty:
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
    text = "No privacy budget was accounted for over rounds or sites, so these runs carry no formal guarantee."
    return [ReportTable(table, "privacy-cost", caption, _named(table, shown)), Paragraph(text, kind="note")]


def _named(table: pd.DataFrame, columns: Mapping[str, object]) -> pd.DataFrame:
    variant = {"Variant": table["variant"]} if (table["variant"] != DEFAULT).any() else {}
    return pd.DataFrame({**variant, "Arm": table["arm"], **columns, "note": table["note"]})
