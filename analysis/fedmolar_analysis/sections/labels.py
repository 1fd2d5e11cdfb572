"""The parts on the labels: each of several classes, ruling out one of two, and whether more labels would help."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import partial

import pandas as pd

from fedmolar_analysis.evidence.protocol import Evidence
from fedmolar_analysis.plots.labels import endpoints_figure, learning_figure
from fedmolar_analysis.render.document import Block, Figure, Paragraph, ReportTable
from fedmolar_analysis.render.wording import Wording, capital, number, percent, sentences, with_interval
from fedmolar_analysis.results.findings import Findings
from fedmolar_analysis.results.labels import confusion_matrices, endpoint_rows, likeliest_rows
from fedmolar_analysis.results.metrics import metric_rows
from fedmolar_analysis.results.rows import Row, to_frame
from fedmolar_analysis.results.triage import triage_rows
from fedmolar_analysis.roles import COMBINED
from fedmolar_analysis.sections.answer import the_model
from fedmolar_analysis.sections.columns import interval_column, performance_columns, tabled, text_column

# A curve has levelled off if a doubling's whole interval lies in here. A steeper fall comes from the random draw.
_LEVEL = pd.Interval(-0.02, 0.01)


def triage_blocks(findings: Findings, wording: Wording, evidence: Evidence | None = None) -> list[Block]:
    """Return whom the leading model of `findings`, or of some of their `evidence`, clears, in the field's `wording`."""
    evidence = evidence or findings.shown
    table, model = to_frame(triage_rows(evidence)), evidence.roles.leader
    if table.empty or (own := table[table["model"] == model]).empty:
        return []
    if (rows := own[own["tp"].notna()].dropna(axis=1, how="all")).empty:
        return [Paragraph(f"No threshold for triage could be tested: {own['note'].iloc[0]}.", "Triage.")]
    who, last = "patients" if "patients" in rows else "cases", rows.iloc[-1]
    missed = wording.missed or f"Cases of {findings.endpoint.positive} missed"
    finer = [name.removeprefix("missed_of_") for name in rows.filter(like="missed_of_")]
    shown = {
        "Aim": text_column(rows, "target", partial(number, digits=2)),
        "Sensitivity": interval_column(rows, "sensitivity", 2),
        f"{capital(who)} cleared per 100": text_column(rows, f"{who}_cleared_per_100", "{:.0f}".format),
        missed: [f"{row.fn} of {row.positives}" for row in rows.itertuples()],
        "Missed, by class": [
            ", ".join(f"{name}: {row[f'missed_of_{name}']:.0f}/{row[f'cases_of_{name}']:.0f}" for name in finer)
            for _, row in rows.iterrows()
        ],
    }
    text = (
        f"Aiming at a sensitivity of {last['target']:.2f}, {the_model(findings, model)} cleared "
        f"{last[f'{who}_cleared_per_100']:.0f} of 100 {who}{wording.follow_up and f' from {wording.follow_up}'}, and "
        f"missed {last['fn']} of the {last['positives']} {findings.endpoint.positive} cases."
    )
    caption = sentences(
        "Triage, at thresholds chosen on other cases than those counted.",
        who == "patients" and "A patient is cleared when all their cases are.",
    )
    return [Paragraph(text, "Triage.", see=("triage",)), ReportTable(table, "triage", caption, pd.DataFrame(shown))]


def endpoint_blocks(findings: Findings) -> list[Block]:
    """Return each endpoint of `findings` with more than two classes, and the classes that the leading model gives."""
    evidence, task, model = findings.shown, findings.task, findings.shown.roles.leader
    if (table := to_frame(endpoint_rows(evidence))).empty:
        return []
    rows, calls = table[table["model"] == model], to_frame(likeliest_rows(evidence, task))
    shown = {
        "Endpoint": rows["endpoint"],
        "Cases": [f"{row.positives} of {row.n}" * bool(row.n) for row in rows.itertuples()],
        "AUC, pooled": interval_column(rows, "auc"),
        "AUC, mean within sites": interval_column(rows, "mean_within_site_auc"),
        "note": rows["note"],
    }
    text, subject = "The sites shared no single cases, so there is no confusion matrix.", the_model(findings, model)
    if not calls.empty and (own := calls[calls["model"] == model]).size:
        (row,) = own.itertuples()
        kappa = with_interval(row.kappa, row.kappa_low, row.kappa_high).replace("(", "(95% CI ")
        text = f"The likeliest class of {subject} was the label in {percent(row.accuracy)} of cases"
        text += f", with a {'quadratic-weighted ' * task.ordered}κ of {kappa}." if kappa else "."
    confusion = confusion_matrices(evidence, task)
    curves = {one.positive: curve for one, part in evidence.parts.items() if (curve := part.sample("test").roc(model))}
    figure = endpoints_figure(curves, confusion[confusion["model"] == model]) if curves else None
    caption = f"For {subject}: each endpoint's ROC curve and, where known, the test cases by label and likeliest class."
    about = f"Each endpoint for {subject}, with 95% intervals. A site's mean AUC leaves out those too rare there."
    return [
        Paragraph(text, "Each class.", see=("endpoints", "confusion")),
        ReportTable(table, "endpoints", about, pd.DataFrame(shown)),
        *([Figure(figure, "confusion", caption)] if figure else []),
    ]


def endpoint_metric_blocks(findings: Findings) -> list[Block]:
    """Return each endpoint of `findings` as a two-class question of its own, and every model's confusion matrix."""

    def rows_of(evidence: Evidence) -> Iterator[Row]:
        return ({"endpoint": one.positive} | row for one, part in evidence.parts.items() for row in metric_rows(part))

    def columns(rows: pd.DataFrame) -> dict[str, object]:
        return performance_columns(rows[rows["split"] == "test"], Endpoint="endpoint", Model="model", Site="site")

    if findings.task.binary:
        return []
    calls, confusion = (
        to_frame(likeliest_rows(findings.shown, findings.task)),
        confusion_matrices(findings.shown, findings.task),
    )
    return [
        *tabled(
            findings.result(rows_of),
            "endpoint-metrics",
            "Each endpoint on the test cases. Model files use no threshold: they decide for the likeliest class.",
            columns,
            "folded",
        ),
        *[
            ReportTable(
                calls,
                "likeliest-class",
                "How often the likeliest class is the label. The interval of κ takes cases as independent.",
            ),
            ReportTable(
                confusion, "confusion-matrix", "The test cases by label and likeliest class.", display="folded"
            ),
        ]
        * bool(len(calls)),
    ]


def learning_blocks(curve: pd.DataFrame, findings: Findings) -> list[Block]:
    """Return the learning `curve` that goes with `findings`, as in learning-curve.csv, and whether it still rises."""
    shown = {
        "Training patients": curve["patients"],
        "AUC": interval_column(curve, "auc"),
        "Gain": interval_column(curve, "gain"),
    }
    text = (
        "One head was fitted on all the training cases that this machine holds, and again on a random half, quarter "
        "and eighth of each fold's patients. Each was scored on the same test cases. The intervals leave out the "
        "chance in that draw."
    )
    return [
        Paragraph(sentences(text, learning_step(curve, findings)[0].text)),
        Figure(learning_figure(curve), "learning-curve", "The test AUC by the number of training patients."),
        ReportTable(
            curve,
            "learning-curve",
            "The learning curve, with each doubling's gain and 95% intervals.",
            pd.DataFrame(shown),
        ),
    ]


def learning_step(curve: pd.DataFrame, findings: Findings) -> list[Paragraph]:
    """Return what the last doubling of the patients in the learning `curve` of `findings` says of labelling more."""
    gain, low, high = curve[["gain", "gain_low", "gain_high"]].iloc[-1].astype(float)
    private = findings.shown.sample("test").noisy or COMBINED in findings.shown.roles.models
    lead, verdict = (
        ("Label more cases.", "The {} is still rising")
        if low > 0
        else ("More labels will help little.", "The {} has levelled off")
        if low in _LEVEL and high in _LEVEL
        else ("More labels may help.", "These cases cannot tell whether the {} is still rising")
    )
    change = with_interval(gain, low, high, signed=True).replace("(", "(95% CI ")
    text = sentences(
        verdict.format("learning curve of a head without noise" if private else "learning curve") + ".",
        change and f"The last doubling of patients changed the AUC by {change}.",
    )
    return [Paragraph(text, lead, see=("learning-curve",))]


def review_step(findings: Findings, phantoms: bool, failed: Collection[str]) -> list[Paragraph]:
    """Return the advice to check the labels, where `findings` have single cases, no `phantoms` and nothing `failed`."""
    text = "Have those that the model contradicts most firmly read again, blind (fedmolar review)."
    return (
        [Paragraph(text, "Check the labels.")]
        if findings.shown.endpoints[0].sample("test").per_case and not (phantoms or failed)
        else []
    )
