"""Words and numbers as the report prints them. What is missing is empty, never "nan"."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from fedmolar_analysis.results.records import Measure
from fedmolar_analysis.stats.estimates import Estimate

_MOST_PLANNED = 100_000


@dataclass(frozen=True)
class Wording:
    """What only a task's own field can say of it. Where a text is empty, the report uses general words.

    Attributes:
        task: What a model does, as in "detecting glaucoma on fundus photographs".
        definition: What a case is, and what its label means.
        subclasses: What the finer classes in the table of counts are.
        follow_up: What a positive case is referred for.
        missed: A heading for the false negatives.
        limits: What the label does not show.
        terms: The meaning of each of the field's words, listed where the report uses it.
        works: References, listed where the report cites them.
    """

    task: str = ""
    definition: str = ""
    subclasses: str = ""
    follow_up: str = ""
    missed: str = ""
    limits: tuple[str, ...] = ()
    terms: Mapping[str, str] = field(default_factory=dict)
    works: tuple[str, ...] = ()


def number(value: Any, digits: int = 3, signed: bool = False) -> str:
    """Return `value` with so many `digits`, and a plus sign if it is `signed`."""
    if pd.isna(value):
        return ""
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    text = f"{value:{'+' if signed else ''}.{digits}f}"
    return (text.lstrip("+-") if float(text) == 0 else text).replace("-", "−")


def percent(share: Any, digits: int = 0) -> str:
    """Return a `share` of one as a percentage with so many `digits`."""
    return "" if pd.isna(share) else f"{100 * share:.{digits}f}%"


def p_value(p: Any) -> str:
    """Return `p` with four decimals, or with two from 0.1 up."""
    if pd.isna(p):
        return ""
    return "<0.0001" if p < 0.0001 else f"{p:.4f}" if p < 0.1 else f"{p:.2f}"


def with_interval(value: Any, low: Any, high: Any, signed: bool = False, digits: int = 3) -> str:
    """Return `value` with its limits `low` and `high` as a table cell, such as "0.757 (0.712 to 0.802)"."""
    if pd.isna(low) or pd.isna(high):
        return number(value, digits, signed)
    return f"{number(value, digits, signed)} ({number(low, digits, signed)} to {number(high, digits, signed)})"


def in_prose(estimate: Estimate | Measure, signed: bool = False) -> str:
    """Return `estimate` for a sentence: "0.757 (95% CI 0.712 to 0.802)", or what there is of it and why."""
    if estimate.low is None:
        why = getattr(estimate, "note", "") or "no interval"
        return f"{number(estimate.value, signed=signed) or 'not estimable'} ({why})"
    return with_interval(estimate.value, estimate.low, estimate.high, signed).replace("(", "(95% CI ")


def count(amount: int, noun: str) -> str:
    """Return an `amount` with its `noun`, such as "1,200 cases"."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def folds_and_seeds(folds: int, seeds: int) -> str:
    """Return the numbers of `folds` and `seeds` that a mean is over. One of either goes without saying."""
    return listing(count(amount, noun) for amount, noun in ((folds, "fold"), (seeds, "seed")) if amount > 1)


def probability_text(probability: float) -> str:
    """Return `probability` with three decimals, but never rounded to 0 or 1, as saturated scores would be."""
    return "<0.001" if 0 < probability < 0.001 else ">0.999" if 0.999 < probability < 1 else f"{probability:.3f}"


def cases_in_round_figures(cases: int) -> str:
    """Return a planned number of `cases`, rounded up to two figures, which is all that such an estimate bears."""
    step = 10 ** max(0, len(str(int(cases))) - 2)
    return f"over {_MOST_PLANNED:,}" if cases > _MOST_PLANNED else f"about {-(-int(cases) // step) * step:,}"


def listing(items: Iterable[Any], most: int = 8) -> str:
    """Return `items` as "a, b and c", cut short past `most`."""
    texts = list(map(str, items))
    if len(texts) > most:
        texts = [*texts[: most - 1], f"{len(texts) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def capital(text: str) -> str:
    """Return `text` with a capital first letter, and the others as they are."""
    return text[:1].upper() + text[1:]


def heading_of(column: str) -> str:
    """Return the name of a file's `column` as a table's heading."""
    return capital(column).replace("_", " ")


def sentence(note: str) -> str:
    """Return a `note` with a capital and a full stop."""
    return capital(note).rstrip(".") + "."


def applicable(*texts: object) -> list[str]:
    """Return those of `texts` that are text. One that depends on something is written `condition and "The text."`."""
    return [text for text in texts if text and isinstance(text, str)]


def sentences(*texts: object) -> str:
    """Return the `applicable` ones of `texts` as one paragraph."""
    return " ".join(applicable(*texts))


def cell(value: Any) -> str:
    """Return any `value` of a table as text."""
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return ""
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    return number(value) if pd.api.types.is_float(value) else str(value)
