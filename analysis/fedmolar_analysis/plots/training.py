"""Training over time: each arm's curves by epoch, and each site's signals by round."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from fedmolar_analysis.render.style import Palette, new_figure, shorten, styled

PANELS = {
    "train_loss": "Training loss",
    "validation_loss": "Validation loss",
    "validation_accuracy": "Validation accuracy",
    "update_norm": "Update norm",
    "cosine_to_others": "Cosine to the other sites",
    "cosine_to_aggregate": "Cosine to the aggregate",
}
# Paul Tol's muted scheme. These lines are sites of one arm, so they do not take the arms' colours.
_COLOURS = ("#332288", "#CC6677", "#44AA99", "#999933", "#882255", "#88CCEE", "#117733", "#DDCC77")
_MARKERS = "os^Dv<>P"
_MOST_MARKED_ROUNDS = 20
_MEASURES = dict(list(PANELS.items())[:3])


@styled
def training_curves(history: pd.DataFrame, rows: Mapping[str, Sequence[str]], palette: Palette) -> Figure:
    """Return a figure of `history`, which has the column `arm`, on shared axes.

    `rows` names the arms in each row of panels. A row of one arm also shows its sites.
    """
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
        panels[0].set_ylabel(shorten(name, 18), fontsize=9.5)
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


@styled
def signals_figure(signals: pd.DataFrame, flagged: Sequence[str]) -> Figure:
    """Return a figure of one training's `signals` by round. Past eight sites, only the `flagged` are told apart."""
    sites = list(dict.fromkeys(signals["site"]))
    named = sites if len(sites) <= len(_COLOURS) else [site for site in sites if site in flagged][: len(_COLOURS)]
    rounds = np.arange(signals["round"].min(), signals["round"].max() + 1)
    other: dict[str, Any] = {"color": "#b5b5b5", "linewidth": 0.7, "marker": ".", "markersize": 2, "zorder": 1}
    looks = {site: _look(place, site in flagged, len(rounds)) for place, site in enumerate(named)}
    figure = new_figure(4.4)
    for axes, (signal, title) in zip(figure.subplots(2, 3, sharex=True).flat, PANELS.items(), strict=True):
        values = signals.pivot(index="round", columns="site", values=signal).reindex(rounds)
        for site in sites:
            axes.plot(rounds, values[site], **looks.get(site, other))
        if values.isna().all(axis=None):
            axes.text(0.5, 0.5, "not available", ha="center", transform=axes.transAxes)
            axes.set_yticks([])
        axes.set(title=title, xlim=(rounds[0] - 0.3, rounds[-1] + 0.3))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.grid(axis="y")
    for axes in figure.axes[3:]:
        axes.set_xlabel("Round")
    labels = {f"{shorten(site, 16)}{' (flagged)' if site in flagged else ''}": look for site, look in looks.items()}
    if len(named) < len(sites):
        labels[f"{len(sites) - len(named)} {'other ' if named else ''}sites"] = other
    Palette([]).legend(figure, [], extra={label: Line2D([], [], **look) for label, look in labels.items()})
    return figure


def _look(place: int, flagged: bool, rounds: int) -> dict[str, Any]:
    return {
        "color": _COLOURS[place],
        "linewidth": 2.2 if flagged else 1,
        "zorder": 3 if flagged else 2,
        "marker": _MARKERS[place],
        "markersize": (4.5 if flagged else 3) if rounds <= _MOST_MARKED_ROUNDS else 1.5,
    }
