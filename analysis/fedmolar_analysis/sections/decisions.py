"""From scores to decisions: threshold rules, calibration and the decision curve."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

import pandas as pd

from fedmolar_analysis.options import THRESHOLD_DATA
from fedmolar_analysis.plots.probabilities import decision_curves, j_curves, reliability
from fedmolar_analysis.render.document import Block, Figure, Paragraph
from fedmolar_analysis.render.style import Palette
from fedmolar_analysis.render.wording import Wording, capital, listing, number, percent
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
from fedmolar_analysis.sections.columns import interval_column, tabled, text_column, threshold_columns
from fedmolar_analysis.sections.pooled import threshold_scale
from fedmolar_analysis.stats.thresholds import ACROSS_SITES

_TABLED_RISKS = (0.1, 0.2, 0.3, 0.5)
_AVOIDED = "The referrals avoided are all cases not referred, so they include those missed."


def _drawn(findings: Findings, models: Iterable[str]) -> list[str]:
    """Those of the featured arms."""
    return [model for model in dict.fromkeys(models) if model in findings.shown.roles.featured or home_of(model)]


def _tabled(findings: Findings, models: Iterable[str]) -> list[str]:
    drawn = _drawn(findings, models)
    return [model for model in drawn if home_of(model) is None] or drawn


def _consequences(findings: Findings, wording: Wording) -> tuple[str, str]:
    avoided = capital(f"{wording.follow_up} referrals avoided".strip())
    return avoided, wording.missed or f"Cases of {findings.endpoint.positive} missed"


def _per_100_columns(findings: Findings, wording: Wording, rows: pd.DataFrame) -> dict[str, list[str]]:
    names = zip(_consequences(findings, wording), ("avoided_per_100", "missed_per_100"), strict=True)
    return {f"{heading} per 100": text_column(rows, name, "{:.1f}".format) for heading, name in names}


def threshold_blocks(findings: Findings, wording: Wording) -> list[Block]:
    """Return what each threshold rule does in `findings`, in the field's `wording`."""
    names = {
        "youden": "Youden's J",
        "sensitivity": f"Sensitivity {100 * findings.options.sensitivity:g}%",
        "mean_j": "Mean of sites' J",
        "median_j": "Median of sites' J",
        "worst_j": "Worst site's J",
        FIXED_RULE: "0.5 before calibration",
    }

    def columns(rows: pd.DataFrame) -> dict[str, object]:
        rows = rows[rows["model"].isin(_tabled(findings, rows["model"]))]
        return {
            "Model": rows["model"],
            "Rule": rows["rule"].map(names),
            **threshold_columns(rows),
            "J": text_column(rows, "youden_j", partial(number, digits=2)),
            "Worst site's J": text_column(rows, "worst_site_j", partial(number, digits=2)),
            **_per_100_columns(findings, wording, rows),
            "note": rows["note"],
        }

    data = THRESHOLD_DATA["train" if findings.shown.sample("test").noisy else findings.options.threshold_data]
    caption = (
        f"Each rule's threshold, chosen on {data} data and applied to the pooled "
        f"test set. A case at or above the threshold is referred. {_AVOIDED} The CSV file has every "
        f"model. {threshold_scale(findings)}"
    )
    return [*tabled(findings.result(rule_rows), "thresholds", caption, columns), *_j_curves(findings)]


def _j_curves(findings: Findings) -> list[Block]:
    training, roles = findings.example, findings.shown.roles
    model = roles.leader
    counts = training.threshold_counts(model) if model in training.roles.models else None
    if counts is None or len(counts.j_curves) < 2:
        return []
    chosen = {rule: training.threshold(model, rule).value for rule in ACROSS_SITES}
    places, label = counts.candidates, "Threshold (score)"
    if training.scale != "rank":
        places, label = training.calibrated(model, training.fold, places), "Threshold (the model file's probability)"
    where, data = f" in {training.name}" if findings.best else "", THRESHOLD_DATA[findings.options.threshold_data]
    caption = (
        f"Youden's J of {model} at every threshold, on each site's {data} data{where}. "
        "Dots mark the peaks of the mean, the median and the worst site's J: the thresholds of those three rules."
    )
    return [Figure(j_curves(counts, chosen, Palette(roles.models).colour(model), places, label), "j-curves", caption)]


def calibration_blocks(findings: Findings) -> list[Block]:
    """Return the calibration in `findings`, before and after Platt scaling. It needs single cases."""

    def columns(rows: pd.DataFrame) -> dict[str, object]:
        return {
            "Model": rows["model"],
            "Scaling": rows["scaling"].map({"raw": "none", "platt": "Platt"}),
            "Brier score": rows["brier"],
            "ECE": rows["ece"],
            "Slope (95% CI)": interval_column(rows, "slope", 2),
            "Intercept (95% CI)": interval_column(rows, "intercept", 2),
            "note": rows["note"],
        }

    evidence, scaled = findings.shown, scaled_probabilities(findings.shown)
    if (cases := evidence.sample("test").per_case) is None or not scaled:
        return []
    prevalence = cases.positives / cases.cases
    fitted = "as each model's file has it" if evidence.frozen else "on validation data"
    caption = (
        f"Calibration on the pooled test set, before and after Platt scaling {fitted}. The ideal slope is 1 "
        "and the ideal intercept 0; a negative intercept means that risks are overstated. Always predicting the "
        f"prevalence, {percent(prevalence)}, has a Brier score of {number(prevalence * (1 - prevalence))}."
    )
    result = findings.result(calibration_rows)
    tables = tabled(result, "calibration", caption, columns)
    drawn = {model: scaled[model] for model in _drawn(findings, scaled) or scaled}
    caption = (
        "Predicted probability against the share of cases that were positive, in equal groups of the pooled test set. "
        "Bars are 95% intervals; the diagonal is ideal."
    )
    return [
        Figure(reliability(cases, drawn, Palette(evidence.roles.models)), "calibration", caption),
        *tables,
        *_harm_of_scaling(result.shown),
    ]


def _harm_of_scaling(rows: pd.DataFrame) -> list[Paragraph]:
    brier = rows.pivot(index="model", columns="scaling", values="brier").astype(float).round(3)
    worse = brier.index[brier["platt"] > brier["raw"]]
    text = f"On these cases, Platt scaling made the Brier score worse for {listing(worse)}."
    return [Paragraph(text, kind="note")] if len(worse) else []


def decision_blocks(findings: Findings, wording: Wording) -> list[Block]:
    """Return the decision curve of `findings`, in the field's `wording`. It needs single cases."""

    def columns(rows: pd.DataFrame) -> dict[str, object]:
        rows = rows[rows["model"].isin([REFER_ALL, *_tabled(findings, rows["model"])])]
        rows = rows[rows["risk"].isin(_TABLED_RISKS)].sort_values("risk", kind="stable")
        return {
            "Risk": text_column(rows, "risk", percent),
            "Policy": rows["model"].replace(REFER_ALL, "refer all"),
            "Net benefit": rows["net_benefit"],
            **_per_100_columns(findings, wording, rows),
        }

    result, sample = findings.result(decision_curve_rows), findings.shown.sample("test")
    if (curves := result.shown).empty:
        return []
    curves = curves[curves["model"].isin([REFER_ALL, REFER_NONE, *_drawn(findings, curves["model"])])]
    text = (
        f"Suppose that a case is referred{wording.follow_up and f' for {wording.follow_up}'} when its "
        "probability reaches a chosen risk. A model is useful at that risk if its net benefit is above those of "
        "referring all and referring none. The figures hold at this test set's prevalence, "
        f"{percent(sample.positives / sample.cases)}. Probabilities are Platt-scaled, for each model and fold in which "
        "that scaling could be fitted."
    )
    figure = decision_curves(curves, Palette(findings.shown.roles.models), *_consequences(findings, wording))
    caption = (
        "Net benefit on the pooled test set (left), and what the same risks do to 100 cases, against referring all "
        "(right). The dotted line is referral at random."
    )
    about_table = f"The decision curve at four risks. {_AVOIDED} The CSV file has every model and risk."
    return [
        Paragraph(text),
        Figure(figure, "decision-curve", caption),
        *tabled(result, "decision-curve", about_table, columns),
    ]
