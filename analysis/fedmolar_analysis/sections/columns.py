"""Columns of text for the page and LaTeX, from tables at full precision."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import pandas as pd

from fedmolar_analysis.render.wording import number, p_value, with_interval


def folded_if_long(table: pd.DataFrame, most: int = 24) -> Literal["open", "folded"]:
    return "open" if len(table) <= most else "folded"


def interval_column(table: pd.DataFrame, name: str, digits: int = 3) -> list[str]:
    """From NAME, NAME_low and NAME_high, or from `difference`, `low` and `high`."""
    signed = name == "difference"
    columns = table[[name, "low", "high"] if signed else [name, f"{name}_low", f"{name}_high"]]
    return [with_interval(value, low, high, signed, digits) for value, low, high in columns.itertuples(index=False)]


def text_column(table: pd.DataFrame, name: str, write: Callable[[Any], str]) -> list[str]:
    return ["" if pd.isna(value) else write(value) for value in table[name]]


def probability_text(probability: float) -> str:
    """Saturated scores give thresholds that three decimals would print as 0 or 1."""
    return "<0.001" if 0 < probability < 0.001 else ">0.999" if 0.999 < probability < 1 else f"{probability:.3f}"


def significance_columns(table: pd.DataFrame) -> dict[str, list[str]]:
    return {"p": text_column(table, "p", p_value), "α": text_column(table, "alpha", lambda alpha: f"{alpha:.3g}")}


def threshold_columns(table: pd.DataFrame) -> dict[str, Any]:
    return {
        "Threshold": text_column(table, "threshold_probability", probability_text),
        "Sensitivity (95% CI)": interval_column(table, "sensitivity", 2),
        "Specificity (95% CI)": interval_column(table, "specificity", 2),
    }


def performance_table(table: pd.DataFrame, **leading: str) -> pd.DataFrame:
    """The columns of the paper's Tables 2 to 5. `leading` maps the first headings to their columns."""
    plain = {"Acc.": "accuracy", "F1": "f1", "J": "youden_j", "Bal. acc.": "balanced_accuracy"}
    return pd.DataFrame(
        {
            **{heading: table[column] for heading, column in leading.items()},
            "Pos./neg.": [f"{yes}/{n - yes}" for yes, n in zip(table["positives"], table["n"], strict=True)],
            "AUC (95% CI)": interval_column(table, "auc"),
            **threshold_columns(table),
            **{heading: [number(value, 2) for value in table[column]] for heading, column in plain.items()},
            "note": table["note"],
        }
    )
