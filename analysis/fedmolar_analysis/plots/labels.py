"""Figures of several classes, and of the learning curve."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fedmolar_analysis.render.style import GUIDE, INK, PAGE_WIDTH, new_figure, shorten, styled


@styled
def endpoints_figure(curves: Mapping[str, tuple[np.ndarray, np.ndarray]], confusion: pd.DataFrame) -> Figure:
    """Return a figure of the endpoints' ROC `curves` and of one model's rows of the `confusion` matrix, if any."""
    figure = new_figure(3.3, PAGE_WIDTH if len(confusion) else 3.7)
    left, *right = figure.subplots(1, 1 + bool(len(confusion)), squeeze=False)[0]
    lines = [
        left.plot(*curve, linestyle=("-", "--", "-.")[place % 3])[0] for place, curve in enumerate(curves.values())
    ]
    left.plot([0, 1], [0, 1], **GUIDE)
    left.set(xlabel="1 − specificity", ylabel="Sensitivity", aspect="equal")
    left.legend(lines, map(shorten, curves), loc="lower right", fontsize=7, ncols=1 + (len(lines) > 10))
    for axes in right:
        names = [shorten(name, 14) for name in confusion["label"].unique()]
        counts = confusion["cases"].to_numpy().reshape(len(names), -1)
        shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), cases in np.ndenumerate(counts):
            ink = "white" if shares[row, column] > 0.55 else INK
            axes.text(column, row, f"{cases:,}", ha="center", va="center", color=ink, fontsize=min(9, 90 / len(names)))
        axes.set(xlabel="Likeliest class", ylabel="Label")
        axes.set_xticks(range(len(names)), names, rotation=30 * (len("".join(names)) > 30))
        axes.set_yticks(range(len(names)), names)
    return figure


@styled
def learning_figure(curve: pd.DataFrame) -> Figure:
    """Return a figure of a learning `curve`, which has the rows of learning-curve.csv."""
    figure = new_figure(2.4, 3.7)
    axes, (patients, auc, low, high) = (
        figure.subplots(),
        curve[["patients", "auc", "auc_low", "auc_high"]].astype(float).T.to_numpy(),
    )
    axes.errorbar(patients, auc, [auc - low, high - auc], marker="o", color=INK, capsize=2)
    axes.set(xscale="log", xlabel="Training patients", ylabel="Test AUC (95% CI)")
    axes.set_xticks(patients, [f"{each:,.0f}" for each in patients])
    axes.minorticks_off()
    return figure
