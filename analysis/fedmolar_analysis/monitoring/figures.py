"""One federated training's signals by round, and the similarity of its sites' updates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from fedmolar_analysis.render.style import FAINT, INK, Palette, new_figure, shorten, styled
from fedmolar_analysis.render.wording import number
from fedmolar_analysis.roles import natural_key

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
_MOST_PRINTED_SITES = 8
_MOST_TICKS = 32


@styled
def signals_figure(signals: pd.DataFrame, flagged: Sequence[str]) -> Figure:
    """Past eight sites, only the flagged ones are told apart."""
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
        **{"color": _COLOURS[place], "linewidth": 2.2 if flagged else 1, "zorder": 3 if flagged else 2},
        **{"marker": _MARKERS[place], "markersize": (4.5 if flagged else 3) if rounds <= _MOST_MARKED_ROUNDS else 1.5},
    }


@styled
def similarity_figure(similarity: pd.DataFrame) -> Figure:
    sites = sorted({*similarity["first"], *similarity["second"]}, key=natural_key)
    mirrored = similarity.rename(columns={"first": "second", "second": "first"})
    both = pd.concat([similarity, mirrored]).drop_duplicates(["round", "first", "second"])
    pairs = both[both["first"] != both["second"]].groupby(["first", "second"])["cosine"]
    mean, spread = (
        each.unstack().reindex(index=sites, columns=sites).to_numpy() for each in (pairs.mean(), pairs.std())
    )
    figure = new_figure(2.6 if len(sites) < 4 else 3.7)
    panels = figure.subplots(1, 2 if np.isfinite(spread).any() else 1, squeeze=False)[0]
    reach = max(np.nanmax(np.abs(mean)), 0.01)
    _heatmap(panels[0], mean, sites, "Mean cosine over rounds", "RdBu", (-reach, reach))
    if len(panels) > 1:
        _heatmap(
            panels[1], spread, sites, "Standard deviation across rounds", "Purples", (0, max(np.nanmax(spread), 0.01))
        )
    return figure


def _heatmap(
    axes: Axes, values: np.ndarray, sites: Sequence[str], title: str, colours: str, limits: tuple[float, float]
) -> None:
    image = axes.imshow(values, cmap=colormaps[colours].with_extremes(bad=FAINT), vmin=limits[0], vmax=limits[1])
    places = range(0, len(sites), -(-len(sites) // _MOST_TICKS))
    labels, size = [shorten(sites[place], 14) for place in places], 7.5 if len(sites) <= 16 else 4.5
    axes.set_xticks(places, labels, rotation=90, fontsize=size)
    axes.set_yticks(places, labels, fontsize=size)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set_title(title)
    axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.04, 1)))
    for row, column in np.argwhere(np.isfinite(values)) if len(sites) <= _MOST_PRINTED_SITES else ():
        value = values[row, column]
        colour = "white" if abs(value) > 0.62 * limits[1] else INK
        axes.text(column, row, number(value, 2), ha="center", va="center", fontsize=6, color=colour)
