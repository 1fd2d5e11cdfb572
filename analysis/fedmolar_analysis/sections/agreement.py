"""The report on agreement between raters (the paper's Figure 8)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fedmolar_analysis.plots.matrix import matrix_figure
from fedmolar_analysis.render.document import Block, Figure, Paragraph, ReportTable, Section
from fedmolar_analysis.render.wording import applicable, count, listing, number, sentences, with_interval
from fedmolar_analysis.stats.kappa import quadratic_kappa, rated_pairs


def agreement_sections(
    ratings: pd.DataFrame, categories: Sequence[str], reading: str, ordered: bool = True
) -> list[Section]:
    """Return the answer, the results and the methods of a report on raters.

    Args:
        ratings: A column for each rater, of places in `categories`, with -1 for no rating.
        categories: In their order.
        reading: Sentences on how the ratings were read, for the methods.
        ordered: Whether the categories are grades, so that kappa is weighted.
    """
    kind = "quadratic-weighted" if ordered else "unweighted"
    matrix, rows = pd.DataFrame(np.nan, ratings.columns, ratings.columns), []
    for first, second, one, other in rated_pairs(ratings):
        kappa = quadratic_kappa(one, other, len(categories), ordered)
        matrix.loc[first, second] = matrix.loc[second, first] = kappa.value
        rows.append((first, second, kappa.value, kappa.low, kappa.high, len(one), kappa.note))
    pairs = pd.DataFrame(rows, columns=["first", "second", "kappa", "low", "high", "n", "note"]).astype(
        dict.fromkeys(["kappa", "low", "high"], float)
    )
    raters = pd.DataFrame({"rater": ratings.columns, "images": (ratings >= 0).sum(), "mean_kappa": matrix.mean()})
    raters["note"] = np.where(raters["mean_kappa"].isna(), "no pair with this rater has a kappa", "")
    shown = {
        "First": pairs["first"],
        "Second": pairs["second"],
        "Images": pairs["n"],
        "κ (95% CI)": [*map(with_interval, pairs["kappa"], pairs["low"], pairs["high"])],
        "note": pairs["note"],
    }
    summary = pd.DataFrame([pairs["kappa"].agg(pairs="count", mean="mean", median="median", min="min", max="max")])
    methods = (
        f"Agreement was measured by Cohen's {kind} κ for each pair of raters, on the images that both rated. {reading} "
        f"{'Neighbouring categories count as one step apart. ' * ordered}The 95% intervals use the large-sample "
        "variance of Fleiss, Cohen and Everitt (1969), treat images as independent, and are rough below about "
        f"{16 * len(categories) ** 2} images."
    )
    answer: list[Block] = [*_answer(pairs, matrix.mean(), len(ratings), kind)]
    if pairs["kappa"].notna().any():
        answer.append(
            Figure(matrix_figure(matrix, f"{kind.capitalize()} κ", 0.4), "agreement", "κ for each pair of raters.")
        )
    tables = [
        ReportTable(summary.astype({"pairs": int}), "agreement-summary", "κ over all pairs."),
        ReportTable(raters, "agreement-raters", "Each rater's mean κ with the others."),
        ReportTable(pairs, "agreement", "Each pair of raters.", pd.DataFrame(shown)),
    ]
    return [Section("Answer", answer), Section("Results", tables), Section("Methods", [Paragraph(methods)])]


def _answer(pairs: pd.DataFrame, means: pd.Series, images: int, kind: str) -> list[Paragraph]:
    kappas, start = pairs["kappa"].dropna(), f"{count(len(means), 'rater')} rated {count(images, 'image')}."
    if kappas.empty:
        return [Paragraph(f"{start} No pair has a kappa: {pairs['note'].iloc[0]}.", kind="answer")]
    missing, lowest = len(pairs) - len(kappas), means.index[np.isclose(means, means.min())]
    overall = sentences(
        f"{start} Over {count(len(kappas), 'pair')}, {kind} kappa has a mean of {number(kappas.mean())}, "
        f"a median of {number(kappas.median())} and a range of {number(kappas.min())} to {number(kappas.max())}.",
        missing and f"There is no kappa for {count(missing, 'other pair')}.",
    )
    least = f"Agrees least with the others: {listing(lowest)}, with a mean kappa of {number(means.min())}."
    return [Paragraph(text, kind="answer") for text in applicable(overall, len(lowest) < means.count() and least)]
