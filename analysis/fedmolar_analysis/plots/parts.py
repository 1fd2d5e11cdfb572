"""Pieces that several figures share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fedmolar_analysis.render.style import MUTED, Palette, shorten
from fedmolar_analysis.stats.estimates import Estimate

_Item = TypeVar("_Item")
GUIDE: dict[str, Any] = {"color": MUTED, "linewidth": 0.7, "linestyle": ":", "zorder": 1}


def pages(items: Sequence[_Item], size: int) -> list[tuple[str, Sequence[_Item]]]:
    """Parts that each fit a printed page, with the suffix of each part's file name."""
    parts = [items[start : start + size] for start in range(0, len(items), size)]
    return [(f"-{place + 1}" if place else "", part) for place, part in enumerate(parts)]


def intervals(axes: Axes, estimates: Sequence[Estimate], rows: Sequence[float], model: str, palette: Palette) -> None:
    """Points with their 95% intervals, in a model's colour. An estimate with no interval is hollow."""
    values, lows, highs = (np.array([getattr(e, name) for e in estimates], float) for name in ("value", "low", "high"))
    colour, heights, bounded = palette.colour(model), np.array(rows, float), ~np.isnan(lows)
    axes.hlines(heights[bounded], lows[bounded], highs[bounded], colour, linewidth=1.3)
    for chosen, face in ((bounded, colour), (~bounded & ~np.isnan(values), "white")):
        if chosen.any():
            look: dict[str, Any] = {
                "marker": palette.marker(model),
                "color": colour,
                "markerfacecolor": face,
                "markersize": 4.5,
            }
            axes.plot(values[chosen], heights[chosen], linestyle="", clip_on=False, zorder=3, **look)


def name_rows(axes: Axes, names: Sequence[str], length: int = 24) -> None:
    """One row a name, from the top down."""
    axes.set_yticks(range(len(names)), [shorten(name, length) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")


def stripe(axes: Axes, rows: int) -> None:
    for row in range(0, rows, 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f4f4f4", linewidth=0, zorder=0)


def limit_to_aucs(axes: Axes) -> None:
    """Chance is marked where it is near. Far away, it would squeeze the intervals out of sight."""
    if axes.get_xlim()[0] < 0.65:
        axes.axvline(0.5, **GUIDE)
    low, high = axes.get_xlim()
    axes.set_xlim(max(low, 0), min(max(high, 0.6), 1))
    axes.locator_params(axis="x", nbins=6, steps=[1, 2, 5])


def place(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Axes at a place given in inches from the top left, for figures too full for automatic layout."""
    across, down = figure.get_size_inches()
    return figure.add_axes((left / across, 1 - (top + height) / down, width / across, height / down))


def sheet(figure: Figure) -> Axes:
    """Invisible axes over the whole figure, measured in inches from the top left."""
    across, down = figure.get_size_inches()
    axes = place(figure, 0, 0, across, down)
    axes.set(xlim=(0, across), ylim=(down, 0))
    axes.set_axis_off()
    return axes
