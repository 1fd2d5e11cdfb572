"""Numbers as the report prints them. What is missing is empty, never "nan"."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import pandas as pd

from fedmolar_analysis.stats.estimates import Estimate

MOST_PLANNED = 100_000


def number(value: Any, digits: int = 3, signed: bool = False) -> str:
    if pd.isna(value):
        return ""
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    text = f"{value:{'+' if signed else ''}.{digits}f}"
    return (text.lstrip("+-") if float(text) == 0 else text).replace("-", "−")


def percent(share: Any, digits: int = 0) -> str:
    return "" if pd.isna(share) else f"{100 * share:.{digits}f}%"


def p_value(p: Any) -> str:
    if pd.isna(p):
        return ""
    return "<0.0001" if p < 0.0001 else f"{p:.4f}" if p < 0.1 else f"{p:.2f}"


def with_interval(value: Any, low: Any, high: Any, signed: bool = False, digits: int = 3) -> str:
    """A table cell such as "0.757 (0.712 to 0.802)"."""
    if pd.isna(low) or pd.isna(high):
        return number(value, digits, signed)
    return f"{number(value, digits, signed)} ({number(low, digits, signed)} to {number(high, digits, signed)})"


def in_prose(estimate: Estimate, signed: bool = False) -> str:
    """For a sentence: "0.757 (95% CI 0.712 to 0.802)", or what there is of it and why."""
    if estimate.value is None:
        return f"not estimable ({estimate.note})"
    if estimate.low is None:
        return f"{number(estimate.value, signed=signed)} ({estimate.note})"
    return with_interval(estimate.value, estimate.low, estimate.high, signed).replace("(", "(95% CI ")


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def folds_and_seeds(folds: int, seeds: int) -> str:
    """What a mean is taken over. One fold or one seed goes without saying."""
    return listing(count(amount, noun) for amount, noun in ((folds, "fold"), (seeds, "seed")) if amount > 1)


def probability_text(probability: float) -> str:
    """Saturated scores give thresholds that three decimals would print as 0 or 1."""
    return "<0.001" if 0 < probability < 0.001 else ">0.999" if 0.999 < probability < 1 else f"{probability:.3f}"


def cases_in_round_figures(cases: int) -> str:
    """A planned size, rounded up to two figures, which is all that such an estimate bears. No study is of any size."""
    step = 10 ** max(0, len(str(int(cases))) - 2)
    return f"over {MOST_PLANNED:,}" if cases > MOST_PLANNED else f"about {-(-int(cases) // step) * step:,}"


def listing(items: Iterable[Any], most: int = 8) -> str:
    """ "a, b and c", cut short past `most`."""
    texts = list(map(str, items))
    if len(texts) > most:
        texts = [*texts[: most - 1], f"{len(texts) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def sentence(note: str) -> str:
    return note[0].upper() + note[1:].rstrip(".") + "."


def cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return ""
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    return number(value) if pd.api.types.is_float(value) else str(value)
