"""Results site by site (the paper's Tables 2 to 4 and Figure 4), and by subgroup."""

from __future__ import annotations

from functools import partial

import pandas as pd

from fedmolar_analysis.files import safe_name
from fedmolar_analysis.operating_points import THRESHOLD_DATA
from fedmolar_analysis.plots.forests import grouped_forest
from fedmolar_analysis.plots.matrix import heatmap
from fedmolar_analysis.plots.parts import pages
from fedmolar_analysis.plots.roc_curves import site_rocs
from fedmolar_analysis.render.document import Block, Figure, Heading, Paragraph, ReportTable, Section
from fedmolar_analysis.render.style import Palette
from fedmolar_analysis.render.wording import number
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.metrics import (
    auc_summary_rows,
    mean_within_site_auc,
    prevalence_auc,
    site_threshold_rows,
    subgroup_problem,
    subgroup_rows,
)
from fedmolar_analysis.roles import LOCAL
from fedmolar_analysis.sections.columns import folded_if_long, interval_column, performance_table
from fedmolar_analysis.stats.estimates import Estimate

_MOST_ROC_PANELS = 64


def sites_section(findings: Findings) -> Section:
    if not findings.shown.sites:
        return Section("Site by site", [])
    compared = [*_two_aucs(findings), *_forests(findings), *_matrix(findings)] if len(findings.shown.sites) > 1 else []
    return Section("Site by site", [*compared, *_own_thresholds(findings)])


def _two_aucs(findings: Findings) -> list[Block]:
    table = findings.table(auc_summary_rows)
    rows = findings.select(table)
    text = (
        "Pooled AUC ranks cases across sites, so it also rewards knowing which site a case came from. Mean within-site "
        "AUC does not, and is closer to what one site would see."
    )
    if (baseline := prevalence_auc(findings.shown)) is not None:
        text += (
            f" Here each site's share of positive test cases, with no image, has a pooled AUC of {number(baseline)}."
        )
    shown = {
        "Model": rows["model"],
        "Pooled AUC (95% CI)": interval_column(rows, "pooled_auc"),
        "Mean within-site AUC (95% CI)": interval_column(rows, "mean_within_site_auc"),
        "Worst site": rows["worst_site"],
        "Its AUC": rows["worst_site_auc"],
        "note": rows["note"],
    }
    caption = "Pooled and mean within-site test AUC. Sites count equally in the mean."
    return [Paragraph(text), ReportTable(table, "auc-summary", caption, pd.DataFrame(shown))]


def _forests(findings: Findings) -> list[Block]:
    replicate, found, mean = findings.shown, findings.hypotheses, "Mean within-site"
    groups: list[tuple[str, dict[str, Estimate], Estimate]] = []
    for site, sample in replicate.by_site("test"):
        aucs = {arm: sample.auc(replicate.roles.model_at(arm, site)) for arm in findings.featured}
        difference = found.home_by_site[site].estimate if found and site in found.home_by_site else Estimate(None)
        groups.append((site, aucs, difference))
    means = {arm: mean_within_site_auc(replicate, arm) for arm in findings.featured}
    groups.append((mean, means, found.home.estimate if found and found.home else Estimate(None)))
    caption = (
        "Test AUC at each site, with 95% intervals. A hollow point has no interval; a site with one class has no point."
    )
    caption += " Local is the site's own model." * (LOCAL in findings.featured)
    blocks: list[Block] = []
    for suffix, part in pages(groups, 33):
        by_arm = {arm: [aucs[arm] for _, aucs, _ in part] for arm in findings.featured}
        differences = (found.arm, [difference for *_, difference in part]) if found and found.home else None
        figure = grouped_forest([name for name, *_ in part], by_arm, Palette(replicate.roles.models), differences)
        blocks.append(Figure(figure, f"forest-by-site{suffix}", caption))
    return blocks


def _matrix(findings: Findings) -> list[Block]:
    roles, samples = findings.shown.roles, dict(findings.shown.by_site("test"))
    aucs = {site: [sample.auc(model).value for model in roles.models] for site, sample in samples.items()}
    matrix = pd.DataFrame(aucs, roles.models, dtype=float)
    homes = [(roles.models.index(roles.local[site]), k) for k, site in enumerate(samples) if site in roles.local]
    caption = "Test AUC of each model (rows) at each site (columns). Blank cells have one class or were not scored."
    caption += " Outlined cells are local models at home." * bool(homes)
    table = matrix.add_prefix("AUC at ").rename_axis("model").reset_index()
    return [
        Figure(heatmap(matrix, "Test AUC", 0.5, homes), "model-by-site", caption),
        ReportTable(table, "model-by-site", "The same matrix. metrics.csv has each cell's interval.", display="file"),
    ]


def _own_thresholds(findings: Findings) -> list[Block]:
    replicate, data = findings.shown, THRESHOLD_DATA[findings.options.threshold_data]
    table, split = findings.table(partial(site_threshold_rows, options=findings.options)), replicate.splits[0]
    rows = findings.select(table, split=split)
    if rows.empty:
        return []
    blocks: list[Block] = [Heading(f"Each site's {split} data, at that site's threshold")]
    for arm, part in rows.groupby("arm", sort=False):
        subject = "Each site's own model" if arm == LOCAL else f"The model {arm}"
        caption = (
            f"{subject} on each site's {split} data. The threshold maximises Youden's J on that site's {data} data."
        )
        display = folded_if_long(part, 12 if arm in findings.featured else 0)
        shown = performance_table(part, Site="site")
        blocks.append(ReportTable(part, f"by-site-{safe_name(arm)}", caption, shown, display))
    sites = [site for site, _ in replicate.by_site(split)]
    caption = (
        f"ROC curves on each site's {split} data. Markers and confusion matrices are at that site's threshold. Each "
        "matrix has true negatives and false positives above, false negatives and true positives below."
    )
    caption += f" Only the first {_MOST_ROC_PANELS} sites are drawn." * (len(sites) > _MOST_ROC_PANELS)
    for suffix, part in pages(sites[:_MOST_ROC_PANELS], 16):
        figure = site_rocs(replicate, split, part, rows[rows["arm"].isin(findings.featured)])
        blocks.append(Figure(figure, f"roc-by-site{suffix}", caption))
    caption = "Every arm at each site's own threshold, on validation and on test data."
    return [
        *blocks,
        ReportTable(table, "site-thresholds", caption, performance_table(rows, Arm="arm", Site="site"), "file"),
    ]


def subgroups_section(findings: Findings) -> Section:
    blocks: list[Block] = []
    for column in dict.fromkeys(findings.options.subgroups):
        blocks += _subgroup(findings, column)
    if blocks:
        blocks.insert(0, Paragraph("These are descriptive: no test is made, and the intervals are not corrected."))
    return Section("Subgroups", blocks)


def _subgroup(findings: Findings, column: str) -> list[Block]:
    if problem := subgroup_problem(findings.shown, column):
        return [Paragraph(problem, kind="warning")]
    table = findings.table(lambda replicate: subgroup_rows(replicate, findings.points[replicate], column))
    if (rows := findings.select(table)).empty:
        return [Paragraph(f"There are no results by {column}: no model scored a whole group.", kind="warning")]
    shared = rows[rows["model"].isin(findings.shown.roles.shared)]
    shown = performance_table(shared if len(shared) else rows, Group="group", Model="model")
    caption = f"Test metrics by {column}, at each model's one threshold. The CSV file has every model."
    return [ReportTable(table, f"subgroups-{safe_name(column)}", caption, shown)]
