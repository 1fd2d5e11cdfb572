"""Columns of text for the page and LaTeX, from tables at full precision."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from fedmolar_analysis.evidence.protocol import TrainingEvidence
from fedmolar_analysis.render.document import Display, ReportTable
from fedmolar_analysis.render.wording import number, percent, probability_text, with_interval
from fedmolar_analysis.results.findings import Result
from fedmolar_analysis.results.metrics import NO_BRIER
from fedmolar_analysis.stats.estimates import notes

LONG_TABLE = 24
_ABOUT_COUNTS = re.compile("PPV|NPV|at a threshold|withheld")


def tabled(
    result: Result,
    name: str,
    caption: str,
    columns: Callable[[pd.DataFrame], Mapping[str, object]],
    display: Display = "open",
    always: Sequence[str] = (),
) -> list[ReportTable]:
    """A result as a table, folded if long. One with no rows is left out, unless `always` names its columns."""
    every, rows = result.every, result.shown
    if every.empty:
        return [ReportTable(pd.DataFrame(columns=list(always)), name, caption, display="file")] if always else []
    if rows.empty:
        return [ReportTable(every, name, caption, display="file")]
    shown = pd.DataFrame(columns(rows))
    display = "folded" if display == "open" and len(shown) > LONG_TABLE else display
    return [
        ReportTable(
            every, name, caption, shown, display, None if isinstance(result.subject, TrainingEvidence) else rows
        )
    ]


def interval_column(table: pd.DataFrame, name: str, digits: int = 3) -> list[str]:
    """From NAME, NAME_low and NAME_high, or from `difference`, `low` and `high`."""
    signed = name == "difference"
    columns = table[[name, "low", "high"] if signed else [name, f"{name}_low", f"{name}_high"]]
    return [with_interval(value, low, high, signed, digits) for value, low, high in columns.itertuples(index=False)]


def text_column(table: pd.DataFrame, name: str, write: Callable[[Any], str]) -> list[str]:
    return ["" if pd.isna(value) else write(value) for value in table[name]]


def class_sizes(positives: Iterable[Any], cases: Iterable[Any]) -> list[str]:
    return ["" if pd.isna(n) else f"{yes:.0f}/{n - yes:.0f}" for yes, n in zip(positives, cases, strict=True)]


def threshold_columns(table: pd.DataFrame) -> dict[str, Any]:
    """The threshold is shown as a calibrated probability where the scores give one, and over folds as their range."""
    limits = table.reindex(columns=["threshold_calibrated", "threshold_calibrated_min", "threshold_calibrated_max"])
    probabilities = [
        " to ".join(probability_text(value) for value in row if not pd.isna(value))
        for row in limits.itertuples(index=False)
    ]
    shown = probabilities if any(probabilities) else text_column(table, "threshold", "{:.4g}".format)
    return {"Threshold": shown, **proportion_columns(table, Sensitivity="sensitivity", Specificity="specificity")}


def proportion_columns(table: pd.DataFrame, **names: str) -> dict[str, list[str]]:
    """`names` maps the headings to their columns."""
    return {
        heading + (" (95% CI)" if table[f"{name}_low"].notna().any() else ""): interval_column(table, name, 2)
        for heading, name in names.items()
    }


def predictive_columns(table: pd.DataFrame, **leading: str) -> dict[str, object]:
    counts = {"True positive": "tp", "False positive": "fp", "False negative": "fn", "True negative": "tn"}
    return {
        **{heading: list(table[column]) for heading, column in leading.items()},
        "Prevalence": [percent(yes / n) for yes, n in zip(table["positives"], table["n"], strict=True)],
        **{heading: list(table[column]) for heading, column in counts.items()},
        **proportion_columns(table, PPV="ppv", NPV="npv"),
        "note": [notes(*(part for part in note.split("; ") if _ABOUT_COUNTS.search(part))) for note in table["note"]],
    }


def performance_columns(table: pd.DataFrame, **leading: str) -> dict[str, object]:
    """The columns of the paper's Tables 2 to 5. `leading` maps the first headings to their columns."""
    plain = {"Acc.": "accuracy", "F1": "f1", "J": "youden_j", "Bal. acc.": "balanced_accuracy"}
    extra = table.reindex(columns=["auc_low_clustered", "auc_high_clustered", "auc_error_bound"]).astype(float)
    limits = {name: extra[f"{name}_clustered"].fillna(table[name].astype(float)) for name in ("auc_low", "auc_high")}
    return {
        **{heading: list(table[column]) for heading, column in leading.items()},
        "Pos./neg.": class_sizes(table["positives"], table["n"]),
        "AUC (95% CI)": interval_column(table.assign(**limits), "auc"),
        "Binning bound": text_column(extra, "auc_error_bound", lambda bound: number(math.ceil(bound * 1e4) / 1e4, 4)),
        **threshold_columns(table),
        **{heading: [number(value, 2) for value in table[column]] for heading, column in plain.items()},
        "note": [notes(note.replace(NO_BRIER, "")) for note in table["note"]],
    }
