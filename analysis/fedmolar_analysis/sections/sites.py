"""Results site by site (the paper's Tables 2 to 4 and Figure 4), and by subgroup."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

import pandas as pd

from fedmolar_analysis.evidence.protocol import HELD_OUT, Evidence, TrainingEvidence, over_sites
from fedmolar_analysis.evidence.samples import NEEDS_CASES
from fedmolar_analysis.evidence.summaries import SentBySite
from fedmolar_analysis.files import safe_name
from fedmolar_analysis.options import THRESHOLD_DATA
from fedmolar_analysis.plots.forests import Panel, forest
from fedmolar_analysis.plots.matrix import matrix_figure
from fedmolar_analysis.plots.roc_curves import roc_figure
from fedmolar_analysis.render.document import Block, Figure, Heading, Paragraph, ReportTable
from fedmolar_analysis.render.style import Palette, pages
from fedmolar_analysis.render.wording import applicable, number, sentences
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.metrics import auc_summary_rows, prevalence_auc, site_threshold_rows, subgroup_rows
from fedmolar_analysis.results.rows import Row, to_frame
from fedmolar_analysis.roles import LOCAL, POOLED, home_of
from fedmolar_analysis.sections.answer import names_of
from fedmolar_analysis.sections.cohort import FEWEST_PATIENTS
from fedmolar_analysis.sections.columns import class_sizes, interval_column, performance_columns, shown_metrics, tabled
from fedmolar_analysis.stats.estimates import Estimate, notes

_MEAN = "Mean within sites"
_MOST_IN_MANUSCRIPT = 12
_MOST_ROC_PANELS = 64
_MOST_SUBGROUPS = 50


def sharing_blocks(findings: Findings, sent: Mapping[str, SentBySite]) -> list[Block]:
    """Return the level at which each site `sent` its results, and its cases in `findings`."""
    training = findings.example
    splits = ("test",) if training.frozen else HELD_OUT
    rows = [_sharing_row(training, site, own, splits) for site, own in sent.items()]
    if (table := to_frame(rows)).empty:
        return []
    sizes = {f"{s.capitalize()} pos./neg.": class_sizes(table[f"{s}_positives"], table[f"{s}_cases"]) for s in splits}
    shown = pd.DataFrame({"Site": table["site"], "Level": table["level"], **sizes, "note": table["note"]})
    fold = "" if training.frozen else f" of fold {training.fold}"
    return [
        ReportTable(table, "sharing", f"Each site's sharing level, and the cases behind its summaries{fold}.", shown)
    ]


def _sharing_row(training: TrainingEvidence, site: str, sent: SentBySite, splits: Sequence[str]) -> Row:
    row: Row = {"site": site, "level": sent.level}
    lacks = applicable(sent.histograms and not sent.placements and "the second round of the pooled test did not arrive")
    for split in splits:
        sample, reason = training.sample(split, site), training.withheld(split).get(site)
        row |= {
            f"{split}_{name}": getattr(sample, name) if sample.cases and sample.binary else None
            for name in ("cases", "positives")
        }
        lacks += [] if sample.cases else [f"{split} results withheld: {reason}" if reason else f"no {split} results"]
    return row | {"note": notes(*lacks)}


def site_blocks(findings: Findings) -> list[Block]:
    """Return the results of `findings` at each site, at each model's one threshold."""
    evidence, blocks = findings.shown, []
    if len(list(evidence.by_site("test"))) > 1:
        blocks += [*_two_aucs(findings), *forest_blocks(findings, False), *_matrix(evidence)]
    at_home = shown_metrics(findings).where(
        lambda row, _: row["site"] != POOLED and home_of(row["model"]) in (None, row["site"])
    )
    for split in reversed(HELD_OUT):
        caption = f"Each model on each site's {split} cases, at the model's one threshold."
        blocks += tabled(
            at_home.where(split=split),
            f"sites-{split}",
            caption,
            partial(performance_columns, Site="site", Model="model"),
            "open" if split == "test" else "folded",
        )
    return blocks


def _two_aucs(findings: Findings) -> list[Block]:
    def columns(rows: pd.DataFrame) -> dict[str, object]:
        return {
            "Model": rows["model"],
            "Pooled AUC (95% CI)": interval_column(rows, "pooled_auc"),
            "Mean within-site AUC (95% CI)": interval_column(rows, "mean_within_site_auc"),
            "Worst site": rows["worst_site"],
            "Its AUC": rows["worst_site_auc"],
            "note": rows["note"],
        }

    baseline = number(prevalence_auc(findings.shown))
    text = sentences(
        "Pooled AUC ranks cases across sites, so it also rewards knowing which site a case came from. Mean within-site "
        "AUC does not, and is closer to what one site would see.",
        baseline and f"Here each site's share of positive test cases alone has a pooled AUC of {baseline}.",
    )
    return [
        Paragraph(text),
        *tabled(
            findings.result(auc_summary_rows),
            "auc-summary",
            "Pooled and mean within-site test AUC. Sites count equally in the mean.",
            columns,
        ),
    ]


def forest_blocks(findings: Findings, in_manuscript: bool) -> list[Block]:
    """Return each site's AUC in `findings` as a figure, which is `in_manuscript` only while the sites are few."""
    evidence, found, names = findings.shown, findings.hypotheses, names_of(findings)
    sites = list(dict(evidence.by_site("test")))
    if len(sites) < 2 or in_manuscript != (len(sites) <= _MOST_IN_MANUSCRIPT):
        return []
    aucs = {arm: evidence.site_aucs(arm) for arm in evidence.roles.featured if arm in names}
    rows = {site: {arm: own.get(site, Estimate(None)) for arm, own in aucs.items()} for site in sites}
    rows[_MEAN] = {arm: over_sites(own) for arm, own in aucs.items()}
    verdicts = found.home_by_site | {_MEAN: found.home} if found and found.home else {}
    gaps = {site: {found.arm: verdicts[site].estimate} if found and site in verdicts else {} for site in rows}
    caption = sentences(
        "Test AUC at each site, with 95% intervals.", LOCAL in aucs and "Local is the site's own model."
    )
    return [
        Figure(
            forest(
                Palette(evidence.roles.models, names),
                Panel("AUC", {site: rows[site] for site in part}),
                Panel("Federated minus local", {site: gaps[site] for site in part}, True),
            ),
            f"forest-by-site{suffix}",
            caption,
        )
        for suffix, part in pages(list(rows), 26)
    ]


def _matrix(evidence: Evidence) -> list[Block]:
    roles, samples = evidence.roles, dict(evidence.by_site("test"))
    aucs = {site: [sample.auc(model).value for model in roles.models] for site, sample in samples.items()}
    matrix = pd.DataFrame(aucs, roles.models, dtype=float)
    homes = [(roles.models.index(roles.local[site]), k) for k, site in enumerate(samples) if site in roles.local]
    caption = sentences(
        "Test AUC of each model (rows) at each site (columns). Blank cells have one class or were not scored.",
        homes and "Outlined cells are local models at home.",
    )
    table = matrix.add_prefix("AUC at ").rename_axis("model").reset_index()
    return [
        Figure(matrix_figure(matrix, "Test AUC", 0.5, homes), "model-by-site", caption),
        ReportTable(
            table,
            "model-by-site",
            "Test AUC of each model at each site. metrics.csv has the intervals.",
            display="file",
        ),
    ]


def site_threshold_blocks(findings: Findings) -> list[Block]:
    """Return the results of `findings` at each site, at a threshold chosen there, as the paper gives them."""
    if not (findings.shown.sites and findings.shown.splits and findings.task.binary):
        return []
    evidence, data = findings.shown, THRESHOLD_DATA[findings.options.threshold_data]
    result, split = findings.result(site_threshold_rows), evidence.splits[0]
    first = result.where(split=split)
    blocks: list[Block] = [Heading(f"Each site's {split} data, at that site's threshold")] if len(first.shown) else []
    for arm in dict.fromkeys(arm for each in (evidence, *findings.trainings) for arm in each.roles.arms):
        subject = "Each site's own model" if arm == LOCAL else f"The model {arm}"
        caption = f"{subject} on each site's {split} data. The threshold maximises Youden's J on its {data} data."
        blocks += tabled(
            first.where(arm=arm),
            f"by-site-{safe_name(arm)}",
            caption,
            partial(performance_columns, Site="site"),
            "folded",
        )
    sites = [site for site, sample in evidence.by_site(split) if sample.per_case]
    caption = sentences(
        f"ROC curves on each site's {split} data. Markers and confusion matrices are at that site's threshold. Each "
        "matrix has true negatives and false positives above, false negatives and true positives below.",
        findings.best and "Each curve is a mean over folds and seeds, so its marker can lie off it.",
        len(sites) > _MOST_ROC_PANELS and f"Only the first {_MOST_ROC_PANELS} sites are drawn.",
    )
    drawn = [row for row in first.rows[evidence] if row["arm"] in evidence.roles.featured]
    for suffix, part in pages(sites[:_MOST_ROC_PANELS], 16):
        panels = {site: (evidence.sample(split, site), [row for row in drawn if row["site"] == site]) for site in part}
        blocks.append(Figure(roc_figure(panels, Palette(evidence.roles.models)), f"roc-by-site{suffix}", caption))
    caption = "Every arm at each site's own threshold, on validation and on test data."
    columns = partial(performance_columns, Arm="arm", Data="split", Site="site")
    return [*blocks, *tabled(result, "site-thresholds", caption, columns, "file")]


def subgroup_problem(training: TrainingEvidence, column: str) -> str:
    """Return why a `training` can have no results by a `column`, or ""."""
    samples = [cases.table for split in training.splits if (cases := training.endpoints[0].sample(split).per_case)]
    if not samples or column not in samples[0]:
        return (
            f"There are no results by {column}: that {'column did not reach the analysis' if samples else NEEDS_CASES}."
        )
    if (values := pd.concat(samples)[column].nunique()) > _MOST_SUBGROUPS:
        return (
            f"The subgroup column {column} has {values:,} values, and the limit is {_MOST_SUBGROUPS}. Band them first."
        )
    return ""


def subgroup_blocks(findings: Findings) -> list[Block]:
    """Return the test results of `findings` by each column in `analysis.subgroups`."""

    def columns(rows: pd.DataFrame) -> dict[str, object]:
        shared = rows[rows["model"].isin(findings.shown.roles.shared)]
        return performance_columns(shared if len(shared) else rows, Group="group", Model="model")

    blocks: list[Block] = []
    for column in dict.fromkeys(findings.options.subgroups):
        problem = subgroup_problem(findings.example, column)
        caption = (
            f"Test metrics by {column}, at each model's one threshold. They are descriptive: no test is made, and the "
            f"intervals are not corrected. A group of fewer than {FEWEST_PATIENTS} patients is left out. The CSV file "
            "has every model."
        )
        name, rows_of = f"subgroups-{safe_name(column)}", partial(subgroup_rows, column=column, fewest=FEWEST_PATIENTS)
        none = f"There are no results by {column}: no model scored a whole group of {FEWEST_PATIENTS} patients."
        tables = [] if problem else tabled(findings.result(rows_of), name, caption, columns)
        blocks += tables or [Paragraph(problem or none, kind="warning")]
    return blocks
