"""Columns of text for the page and LaTeX, from tables at full precision."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from fedmolar_analysis.evidence.protocol import TrainingEvidence
from fedmolar_analysis.render.document import Display, ReportTable
from fedmolar_analysis.render.wording import cell, number, percent, probability_text, with_interval
from fedmolar_analysis.results.findings import Findings, Result
from fedmolar_analysis.stats.estimates import Reason

LONG_TABLE = 24


def tabled(
    result: Result,
    name: str,
    caption: str,
    columns: Callable[[pd.DataFrame], Mapping[str, object]],
    display: Display = "open",
    always: Sequence[str] = (),
) -> list[ReportTable]:
    """Return a result as a table, folded if long, or nothing if it has no rows.

    Args:
        result: The rows.
        name: That of the table's files.
        caption: What it holds.
        columns: Turns the rows that are shown into columns of text, by heading.
        display: How the page shows it.
        always: The columns of a file that is written even with no rows.
    """
    every, rows = result.every, result.shown
    if every.empty:
        return [ReportTable(pd.DataFrame(columns=list(always)), name, caption, display="file")] if always else []
    if rows.empty:
        return [ReportTable(every, name, caption, display="file")]
    shown = _alike_once(pd.DataFrame(columns(rows)))
    display = "folded" if display == "open" and len(shown) > LONG_TABLE else display
    overall = None if isinstance(result.subject, TrainingEvidence) else rows
    return [ReportTable(every, name, caption, shown, display, overall)]


def _alike_once(shown: pd.DataFrame) -> pd.DataFrame:
    """Rows that read the same but for their model become one, under all those names."""
    if "Model" not in shown or shown.empty:
        return shown
    texts = shown.drop(columns="Model").map(cell).agg(tuple, axis="columns")
    names = shown["Model"].groupby(pd.factorize(texts)[0]).transform(lambda own: " = ".join(dict.fromkeys(own)))
    return shown.assign(Model=names)[~texts.duplicated()]


def interval_column(table: pd.DataFrame, name: str, digits: int = 3) -> list[str]:
    """Return the column `name` of `table` with its limits: NAME_low and NAME_high, or a difference's low and high."""
    signed = name == "difference"
    columns = table[[name, "low", "high"] if signed else [name, f"{name}_low", f"{name}_high"]]
    return [with_interval(value, low, high, signed, digits) for value, low, high in columns.itertuples(index=False)]


def text_column(table: pd.DataFrame, name: str, write: Callable[[Any], str]) -> list[str]:
    """Return the column `name` of `table` as `write` gives each value, and empty where there is none."""
    return ["" if pd.isna(value) else write(value) for value in table[name]]


def class_sizes(positives: Iterable[Any], cases: Iterable[Any]) -> list[str]:
    """Return "positive/negative" for each pair of `positives` and `cases`."""
    return ["" if pd.isna(yes) else f"{yes:.0f}/{n - yes:.0f}" for yes, n in zip(positives, cases, strict=True)]


def threshold_columns(table: pd.DataFrame) -> dict[str, Any]:
    """Return the threshold of each row of `table`, with its sensitivity and specificity.

    It is shown as a calibrated probability where the scores give one, and over folds as their median and range.
    """
    limits = table.reindex(columns=["threshold_calibrated", "threshold_calibrated_min", "threshold_calibrated_max"])
    texts = limits.map(lambda value: "" if pd.isna(value) else probability_text(value)).to_numpy()
    probabilities = [f"{middle} ({low} to {high})" if low else middle for middle, low, high in texts]
    heading = "Threshold, median (range)" if texts[:, 1].any() else "Threshold"
    return {
        heading: probabilities if any(probabilities) else text_column(table, "threshold", "{:.4g}".format),
        **_proportion_columns(table, Sensitivity="sensitivity", Specificity="specificity"),
    }


def _proportion_columns(table: pd.DataFrame, **names: str) -> dict[str, list[str]]:
    """`names` maps the headings to their columns."""
    return {
        heading + (" (95% CI)" if table[f"{name}_low"].notna().any() else ""): interval_column(table, name, 2)
        for heading, name in names.items()
    }


def predictive_columns(table: pd.DataFrame, **leading: str) -> dict[str, object]:
    """Return the calls and predictive values in `table`. `leading` maps the first headings to their columns."""
    counts = {"True positive": "tp", "False positive": "fp", "False negative": "fn", "True negative": "tn"}
    return {
        **{heading: list(table[column]) for heading, column in leading.items()},
        "Prevalence": [percent(yes / n) for yes, n in zip(table["positives"], table["n"], strict=True)],
        **{heading: list(table[column]) for heading, column in counts.items()},
        **_proportion_columns(table, PPV="ppv", NPV="npv"),
        "note": list(table["note"]),
    }


def performance_columns(table: pd.DataFrame, **leading: str) -> dict[str, object]:
    """Return `table` as in the paper's Tables 2 to 5. `leading` maps the first headings to their columns."""
    plain = {"Acc.": "accuracy", "F1": "f1", "J": "youden_j", "Bal. acc.": "balanced_accuracy"}
    extra = table.reindex(columns=["auc_error_bound"]).astype(float)
    return {
        **{heading: list(table[column]) for heading, column in leading.items()},
        "Pos./neg.": class_sizes(table["positives"], table["n"]),
        "AUC (95% CI)": interval_column(table, "auc"),
        "Binning bound": text_column(extra, "auc_error_bound", lambda bound: number(math.ceil(bound * 1e4) / 1e4, 4)),
        **threshold_columns(table),
        **{heading: [number(value, 2) for value in table[column]] for heading, column in plain.items()},
        "note": list(table["note"]),
    }


def shown_metrics(findings: Findings) -> Result:
    """Return the metrics of `findings` for tables that show no calibration, and so need no note on its absence."""
    rows = {
        evidence: [
            row | {"note": tuple(part for part in row["note"] if part is not Reason.NO_CALIBRATION)} for row in own
        ]
        for evidence, own in findings.metrics.rows.items()
    }
    return Result(rows, findings.shown)
