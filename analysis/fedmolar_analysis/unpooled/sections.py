"""The report's parts for a run in which sites kept their per-case scores."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import pandas as pd

from fedmolar_analysis.operating_points import THRESHOLD_DATA
from fedmolar_analysis.options import AnalysisOptions
from fedmolar_analysis.plots.parts import pages
from fedmolar_analysis.render.document import Block, Figure, Paragraph, ReportTable, Section
from fedmolar_analysis.render.style import Palette
from fedmolar_analysis.render.wording import count, listing
from fedmolar_analysis.results import comparisons
from fedmolar_analysis.results.rows import Row, to_frame
from fedmolar_analysis.roles import POOLED
from fedmolar_analysis.unpooled import figures, metrics, shown
from fedmolar_analysis.unpooled.comparisons import comparison_rows
from fedmolar_analysis.unpooled.evidence import Evidence, Kinds, Shared, read_evidence
from fedmolar_analysis.unpooled.first_screen import (
    MOST_SITES_ON_FIRST_SCREEN,
    NOTHING_SHARED,
    answer_blocks,
    featured_arms,
)
from fedmolar_analysis.unpooled.j_curves import j_curve
from fedmolar_analysis.unpooled.overview import sharing_rows, study_rows
from fedmolar_analysis.unpooled.summaries import CANDIDATES

_SITES_A_PAGE = 32
_LONG_TABLE = 24


def answer(shared: Shared, options: AnalysisOptions, kinds: Kinds = None) -> list[Block]:
    study = read_evidence(shared, options, kinds)
    if not study:
        return [Paragraph(NOTHING_SHARED, kind="answer")]
    blocks = answer_blocks(study[0], options.margin)
    if len(study) > 1:
        text = (
            f"This is variant {study[0].variant}, fold {study[0].fold}, seed {study[0].seed}, the first of "
            f"{len(study)} that were run. The CSV files hold them all."
        )
        blocks.insert(0, Paragraph(text, kind="note"))
    return blocks


def results(shared: Shared, options: AnalysisOptions, kinds: Kinds = None) -> list[Section]:
    study = read_evidence(shared, options, kinds)
    first = study[0] if study else None
    sharing = to_frame(sharing_rows(shared, first))
    caption = "Each site's sharing level, and the cases behind its summaries."
    sections = [Section("What the sites shared", [ReportTable(sharing, "sharing", caption, shown.sharing(sharing))])]
    performance = _table(study, lambda each: metrics.metric_rows(each, options), metrics.COLUMNS)
    tests = _table(study, comparison_rows, comparisons.COLUMNS)
    return [
        *sections,
        Section("Results at each site", _site_blocks(first, performance)),
        Section("Pooled test set", _pooled_blocks(first, performance) if first else []),
        Section("Statistical tests", _test_blocks(first, tests)),
        Section("Thresholds", _threshold_blocks(study, options) if first else []),
        Section("Variants, folds and seeds", _study_blocks(study)),
    ]


def method(shared: Shared, options: AnalysisOptions) -> str:
    text = (
        "No per-case scores were pooled. Each site computed the area under the ROC curve (AUC) of each model on its "
        "own held-out cases, with DeLong's covariance (1988), or Obuchowski's (1997) where patients repeat. Paired "
        "differences were averaged over sites with equal weights and tested by a two-sided z test, and by an exact "
        f"Wilcoxon signed-rank test across sites. Thresholds were chosen by the rule {options.threshold_rule} among "
        f"{len(CANDIDATES)} fixed candidates, from the sites' confusion counts on "
        f"{THRESHOLD_DATA[options.threshold_data]} data."
    )
    if any(each.pooled for each in read_evidence(shared, options)):
        text += (
            " Pooled ROC curves and AUCs came from per-class histograms of the test logits on fixed bins, and their "
            "covariance from sums of placement values that the sites computed against the pooled histograms."
        )
    return text


def limits(shared: Shared) -> list[str]:
    sentences = [
        "The server saw only what the sites reported, and cannot check their labels, splits or figures.",
        "Calibration, decision curves, subgroups and Grad-CAM need per-case data, which stayed at the sites.",
        "Intervals describe the sampling of test cases at these sites, for these trained models. They do not speak "
        "for a new site or another training run, and with few cases of a class they tend to be too narrow.",
        f"Thresholds come from {len(CANDIDATES)} fixed candidates, so they are coarser than with per-case scores.",
    ]
    if closed := [site for site, sent in shared.items() if not sent.get("histograms")]:
        sentences.append(f"There are no histograms from {listing(closed)}, so no pooled AUC covers those cases.")
    return sentences


def _table(
    study: Sequence[Evidence], rows: Callable[[Evidence], Iterable[Row]], columns: Sequence[str]
) -> pd.DataFrame:
    return to_frame(row for evidence in study for row in rows(evidence)).reindex(columns=columns)


def _of(table: pd.DataFrame, evidence: Evidence | None, **wanted: str) -> pd.DataFrame:
    for column, value in ((evidence.key if evidence else {}) | wanted).items():
        table = table[table[column] == value]
    return table


def _site_blocks(evidence: Evidence | None, table: pd.DataFrame) -> list[Block]:
    blocks: list[Block] = []
    sites = list(evidence.summaries["test"]) if evidence else []
    if evidence and len(sites) > MOST_SITES_ON_FIRST_SCREEN:
        for suffix, part in pages(sites, _SITES_A_PAGE):
            figure = figures.site_forest(evidence, featured_arms(evidence), part)
            blocks.append(Figure(figure, f"forest{suffix}", "Test AUCs by site, with 95% confidence intervals."))
    for split in ("test", "validation"):
        if len(rows := shown.at_home(_of(table, evidence, split=split))):
            caption = (
                f"Each model on each site's {split} cases, at the model's one threshold, shown as an uncalibrated "
                "probability. Intervals are clustered by patient where patients repeat."
            )
            brief = split == "test" and len(rows) <= _LONG_TABLE
            blocks.append(
                ReportTable(rows, f"sites-{split}", caption, shown.performance(rows), "open" if brief else "folded")
            )
    return [*blocks, ReportTable(table, "metrics", "Every model at every site.", shown.performance(table), "file")]


def _pooled_blocks(evidence: Evidence, table: pd.DataFrame) -> list[Block]:
    if not len(rows := _of(table, evidence, split="test", site=POOLED)):
        return []
    caption = "The sites' confusion counts, added up."
    if evidence.pooled is None:
        return [ReportTable(rows, "pooled-counts", caption, shown.performance(rows))]
    caption += " The AUC comes from histograms, and binning can have moved it by at most the bound."
    roc = figures.pooled_roc(evidence.pooled, Palette(evidence.roles.models))
    return [
        ReportTable(rows, "pooled-test", caption, shown.performance(rows)),
        Figure(roc, "roc-pooled", f"ROC curves from the histograms of {count(len(evidence.pooled.sites), 'site')}."),
    ]


def _test_blocks(evidence: Evidence | None, table: pd.DataFrame) -> list[Block]:
    rows = _of(table, evidence)
    overall = (rows["site"] == POOLED) & rows["difference"].notna()
    parts = {
        "tests": (
            rows[overall],
            "Paired tests. The within-site test takes the mean of the sites' differences. Wilcoxon's test is exact, "
            "with the Hodges–Lehmann estimate. α is Bonferroni's within each family; the primary comparison, federated "
            "against local within sites, is uncorrected. Where patients repeat, report Obuchowski's test.",
        ),
        "tests-by-site": (rows[rows["site"] != POOLED], "Paired tests on each site's own test cases."),
    }
    blocks: list[Block] = [
        ReportTable(
            part, name, caption, shown.tests(part), "open" if name == "tests" and len(part) <= _LONG_TABLE else "folded"
        )
        for name, (part, caption) in parts.items()
        if len(part)
    ]
    return [*blocks, ReportTable(table, "comparisons", "Every paired test.", shown.tests(rows), "file")]


def _threshold_blocks(study: Sequence[Evidence], options: AnalysisOptions) -> list[Block]:
    evidence, data = study[0], THRESHOLD_DATA[options.threshold_data]
    table = to_frame(row for each in study for row in metrics.rule_rows(each, options))
    if table.empty or not len(rows := _of(table, evidence)):
        return []
    caption = (
        f"Each rule's threshold, chosen from the sites' {data} counts, and what it does on their test cases. This "
        f"study uses {options.threshold_rule}; the rule sensitivity aims at {100 * options.sensitivity:g}%."
    )
    blocks: list[Block] = [ReportTable(table, "thresholds", caption, shown.rules(rows))]
    arm = evidence.roles.primary
    if arm is not None and any(j_curve(counts) is not None for counts in evidence.choosing[arm].values()):
        figure = figures.j_curves(evidence.choosing[arm], Palette(evidence.roles.models).colour(arm))
        caption = f"Youden's J of {arm} on each site's {data} cases. A dot marks the threshold that each rule chooses."
        blocks.append(Figure(figure, "j-curves", caption))
    return blocks


def _study_blocks(study: Sequence[Evidence]) -> list[Block]:
    table = to_frame(study_rows(study))
    if table.empty or (len(study) == 1 and len(study[0].roles.federated) < 2):
        return []
    caption = (
        "Mean AUC within sites, averaged over folds and seeds, in order of validation AUC. A variant that leaves a "
        "site out is scored at that site alone. Summaries hold no covariance between folds, seeds or variants, so "
        "the range of the runs stands in place of an interval."
    )
    table = table.sort_values("validation_auc", ascending=False, kind="stable")
    return [ReportTable(table, "variants", caption, shown.variants(table))]
