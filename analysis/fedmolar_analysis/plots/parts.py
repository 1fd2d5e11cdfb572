"""Pieces that several figures share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fedmolar_analysis.render.style import MUTED

_Item = TypeVar("_Item")
GUIDE: dict[str, Any] = {"color": MUTED, "linewidth": 0.7, "linestyle": ":", "zorder": 1}


def pages(items: Sequence[_Item], size: int) -> list[tuple[str, Sequence[_Item]]]:
    """Return `items` in parts of `size` that each fit a printed page, with the suffix of each part's file name."""
    parts = [items[start : start + size] for start in range(0, len(items), size)]
    return [(f"-{place + 1}" if place else "", part) for place, part in enumerate(parts)]


def place(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Add axes to `figure` at a place in inches from the top left, where it is too full for automatic layout."""
    across, down = figure.get_size_inches()
    return figure.add_axes((left / across, 1 - (top + height) / down, width / across, height / down))


def sheet(figure: Figure) -> Axes:
    """Add invisible axes over the whole `figure`, measured in inches from the top left."""
    across, down = figure.get_size_inches()
    axes = place(figure, 0, 0, across, down)
    axes.set(xlim=(0, across), ylim=(down, 0))
    axes.set_axis_off()
    return axes
