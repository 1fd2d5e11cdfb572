"""Training curves on shared axes, from the run folder's training/history.csv."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fedmolar_analysis.render.style import Palette, new_figure, shorten, styled

_MEASURES = {
    "train_loss": "Training loss",
    "validation_loss": "Validation loss",
    "validation_accuracy": "Validation accuracy",
}


@styled
def training_curves(history: pd.DataFrame, rows: Mapping[str, Sequence[str]], palette: Palette) -> Figure:
    """`rows` names the arms in each row. `history` has the column `arm`. A row of one arm also shows its sites."""
    crowded = [arm for arms in rows.values() if len(arms) > 1 for arm in arms]
    figure = new_figure(0.6 + 1.4 * len(rows) + 0.2 * -(-len(crowded) // 5))
    grid = figure.subplots(len(rows), len(_MEASURES), squeeze=False)
    highest_loss = history[["train_loss", "validation_loss"]].replace(float("inf"), 0).fillna(0).to_numpy().max()
    for panels, (name, arms) in zip(grid, rows.items(), strict=True):
        for axes, measure in zip(panels, _MEASURES, strict=True):
            for arm in arms:
                _draw(axes, history[history["arm"] == arm], measure, arm, palette, with_sites=len(arms) == 1)
            axes.set(xlim=(0.7, history["epoch"].max() + 0.3))
            axes.set(ylim=(0, 1.02 if measure == "validation_accuracy" else 1.05 * highest_loss or 1))
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
            axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5]))
            axes.grid(axis="y")
        panels[0].set_ylabel(shorten(name, 18), fontweight="bold")
    for top, bottom, title in zip(grid[0], grid[-1], _MEASURES.values(), strict=True):
        top.set_title(title)
        bottom.set_xlabel("Epoch")
    if crowded:
        palette.legend(figure, crowded)
    return figure


def _draw(axes: Axes, history: pd.DataFrame, measure: str, arm: str, palette: Palette, with_sites: bool) -> None:
    curves = history.dropna(subset=measure).pivot_table(measure, "epoch", "site")
    if curves.empty:
        return
    colour, marker = palette.colour(arm), "o" if len(curves) <= 15 else ""
    if with_sites and curves.shape[1] > 1:
        for _, curve in curves.items():
            axes.plot(curve.dropna(), color=colour, linewidth=0.6, alpha=0.4, marker="." if len(curves) == 1 else "")
    axes.plot(curves.mean(axis=1), color=colour, linestyle=palette.dash(arm), marker=marker, markersize=2.5)
