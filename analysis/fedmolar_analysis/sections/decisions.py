"""From scores to decisions: threshold rules, calibration and the decision curve."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd

from fedmolar_analysis.operating_points import THRESHOLD_DATA, THRESHOLD_SPLITS, fit_threshold
from fedmolar_analysis.plots.probabilities import decision_curves, j_curves, reliability
from fedmolar_analysis.render.document import Block, Figure, Paragraph, ReportTable, Section
from fedmolar_analysis.render.style import Palette
from fedmolar_analysis.render.wording import listing, number, percent
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.metrics import FIXED_RULE, rule_rows
from fedmolar_analysis.results.probabilities import (
    REFER_ALL,
    REFER_NONE,
    calibration_rows,
    decision_curve_rows,
    scaled_probabilities,
)
from fedmolar_analysis.roles import home_of
from fedmolar_analysis.sections.columns import folded_if_long, interval_column, text_column, threshold_columns
from fedmolar_analysis.stats.thresholds import has_both_classes, j_curve

_TABLED_RISKS = (0.1, 0.2, 0.3, 0.5)


def _drawn(findings: Findings) -> list[str]:
    """The featured arms' models that have pooled test scores."""
    return [model for model in findings.shown.sample("test").scores if model in findings.featured or home_of(model)]


def _tabled(findings: Findings) -> list[str]:
    return [model for model in _drawn(findings) if home_of(model) is None] or _drawn(findings)


def _consequences(findings: Findings) -> tuple[str, str]:
    if findings.about_molars:
        return "CBCT referrals avoided", "Overlaps missed"
    return "Referrals avoided", f"Cases of {findings.classes[1]} missed"


def _per_100_columns(findings: Findings, rows: pd.DataFrame) -> dict[str, list[str]]:
    names = zip(_consequences(findings), ("avoided_per_100", "missed_per_100"), strict=True)
    return {f"{heading} per 100": text_column(rows, name, "{:.1f}".format) for heading, name in names}


def thresholds_section(findings: Findings) -> Section:
    if not _drawn(findings):
        return Section("Thresholds", [])
    options, table = findings.options, findings.table(partial(rule_rows, options=findings.options))
    rows = findings.select(table)
    rows = rows[rows["model"].isin(_tabled(findings))]
    names = {
        **{"youden": "Youden's J", "sensitivity": f"Sensitivity {100 * options.sensitivity:g}%"},
        **{"mean_j": "Mean of sites' J", "median_j": "Median of sites' J", "worst_j": "Worst site's J"},
        FIXED_RULE: "Fixed at 0.5",
    }
    shown = {
        "Model": rows["model"],
        "Rule": rows["rule"].map(names),
        **threshold_columns(rows),
        "J": text_column(rows, "youden_j", partial(number, digits=2)),
        "Worst site's J": text_column(rows, "worst_site_j", partial(number, digits=2)),
        **_per_100_columns(findings, rows),
        "note": rows["note"],
    }
    caption = (
        f"Each rule's threshold, chosen on {THRESHOLD_DATA[options.threshold_data]} data and applied to the pooled "
        "test set. A case at or above the threshold is referred. The CSV file has every model."
    )
    return Section("Thresholds", [ReportTable(table, "thresholds", caption, pd.DataFrame(shown)), *_j_curves(findings)])


def _j_curves(findings: Findings) -> list[Block]:
    replicate, options = findings.shown, findings.options
    if not replicate.roles.shared:
        return []
    model = replicate.roles.primary or replicate.roles.shared[0]
    scores = replicate.column(model)
    masks = [
        replicate.mask(THRESHOLD_SPLITS[options.threshold_data], site) & ~np.isnan(scores) for site in replicate.sites
    ]
    masks = [mask for mask in masks if has_both_classes(replicate.labels[mask])]
    if len(masks) < 2:
        return []
    fitted = {rule: fit_threshold(replicate, model, options, rule)[0] for rule in ("mean_j", "median_j", "worst_j")}
    chosen = {rule: threshold for rule, threshold in fitted.items() if threshold is not None}
    grid = np.quantile(scores[np.any(masks, axis=0)], np.linspace(0, 1, 400), method="nearest")
    grid = np.union1d(grid, list(chosen.values()))
    curves = np.array([j_curve(replicate.labels[mask], scores[mask], grid) for mask in masks])
    figure = j_curves(grid, curves, chosen, Palette(replicate.roles.models).colour(model), replicate.units)
    caption = (
        f"Each site's J-curve for {model} on {THRESHOLD_DATA[options.threshold_data]} data. Dots mark the thresholds "
        "that the mean, the median and the worst of them choose. These rules need only counts from a site."
    )
    return [Figure(figure, "j-curves", caption)]


def calibration_section(findings: Findings) -> Section:
    replicate, points = findings.shown, findings.points[findings.shown]
    if not _drawn(findings):
        return Section("Calibration", [])
    table = findings.table(lambda each: calibration_rows(each, findings.points[each]))
    rows = findings.select(table)
    shown = {
        **{"Model": rows["model"], "Scaling": rows["scaling"].map({"raw": "none", "platt": "Platt"})},
        **{"Brier score": rows["brier"], "ECE": rows["ece"]},
        "Slope (95% CI)": interval_column(rows, "slope", 2),
        "Intercept (95% CI)": interval_column(rows, "intercept", 2),
        "note": rows["note"],
    }
    prevalence = float(replicate.sample("test").labels.mean())
    table_caption = (
        "Calibration on the pooled test set, before and after Platt scaling on validation data. The ideal slope is 1 "
        "and the ideal intercept 0; a negative intercept means that risks are overstated. Always predicting the "
        f"prevalence, {percent(prevalence)}, has a Brier score of {number(prevalence * (1 - prevalence))}."
    )
    probabilities = {model: scaled_probabilities(replicate, model, points[model]) for model in _drawn(findings)}
    figure = reliability(replicate.sample("test"), probabilities, Palette(replicate.roles.models))
    caption = (
        "Reliability on the pooled test set, in groups of equal size. Bars are 95% intervals; the diagonal is ideal."
    )
    display = folded_if_long(rows)
    return Section(
        "Calibration",
        [
            Figure(figure, "calibration", caption),
            ReportTable(table, "calibration", table_caption, pd.DataFrame(shown), display),
        ],
    )


def decision_section(findings: Findings) -> Section:
    replicate = findings.shown
    if not _drawn(findings):
        return Section("Decision curve", [])
    table = findings.table(lambda each: decision_curve_rows(each, findings.points[each]))
    curves = findings.select(table)
    curves = curves[curves["model"].isin([REFER_ALL, REFER_NONE, *_drawn(findings)])]
    rows = curves[curves["model"].isin([REFER_ALL, *_tabled(findings)]) & curves["risk"].isin(_TABLED_RISKS)]
    rows = rows.sort_values("risk", kind="stable")
    shown = {
        **{"Risk": text_column(rows, "risk", percent), "Policy": rows["model"].replace(REFER_ALL, "refer all")},
        **{"Net benefit": rows["net_benefit"], **_per_100_columns(findings, rows)},
    }
    text = (
        f"Suppose that a case is referred {'for CBCT ' * findings.about_molars}when its probability reaches a chosen "
        "risk. A model is useful at that risk if its net benefit is above those of referring all and referring none. "
        f"The figures hold at this test set's prevalence, {percent(replicate.sample('test').labels.mean())}."
    )
    raw = curves["model"][curves["scaling"] == "raw"].unique()
    text += f" Probabilities are Platt-scaled{f', except those of {listing(raw)}' if len(raw) else ''}." * bool(
        (curves["scaling"] == "platt").any()
    )
    figure = decision_curves(curves, Palette(replicate.roles.models), *_consequences(findings))
    caption = (
        "Net benefit on the pooled test set (left), and what the same risks do to 100 cases, against referring all "
        "(right). The dotted line is referral at random."
    )
    table_caption = "The decision curve at four risks. The CSV file has every model and risk."
    return Section(
        "Decision curve",
        [
            Paragraph(text),
            Figure(figure, "decision-curve", caption),
            ReportTable(table, "decision-curve", table_caption, pd.DataFrame(shown)),
        ],
    )
