"""AUCs and their differences, as points with intervals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fedmolar_analysis.render.style import GUIDE, INK, MUTED, PAGE_WIDTH, Palette, new_figure, shorten, styled
from fedmolar_analysis.results.records import Measure
from fedmolar_analysis.stats.estimates import Estimate


class Panel(NamedTuple):
    """One panel of a forest plot.

    Attributes:
        label: That of its axis.
        rows: By the row's name, each arm's estimate in it.
        differences: Whether these are differences, which are held against zero and not against chance.
        margins: By row, where a dashed line marks the margin of non-inferiority.
        ticks: By row, the single values behind its mean.
    """

    label: str
    rows: Mapping[str, Mapping[str, Estimate | Measure]]
    differences: bool = False
    margins: Mapping[str, float] = {}
    ticks: Mapping[str, Sequence[float | None]] = {}


@styled
def forest(palette: Palette, first: Panel, *others: Panel) -> Figure:
    """Return a figure of the `first` panel and those `others` that have any value, in the arms' `palette`."""
    panels = [
        first,
        *(one for one in others if any(e.value is not None for row in one.rows.values() for e in row.values())),
    ]
    rows, grouped = max(len(one.rows) for one in panels), any(len(row) > 1 for row in first.rows.values())
    figure = new_figure(0.75 + 0.3 * grouped + max(rows, 2) * (0.24 + 0.06 * grouped), PAGE_WIDTH if panels[1:] else 5)
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        _draw(axes, panel, palette, named=panel is first or panel.rows.keys() != first.rows.keys())
    if grouped:
        palette.legend(figure, [arm for row in first.rows.values() for arm in row], markers=True)
    return figure


def _draw(axes: Axes, panel: Panel, palette: Palette, named: bool) -> None:
    for row, (name, estimates) in enumerate(panel.rows.items()):
        for place, (arm, estimate) in enumerate(estimates.items()):
            value, *limits = np.array([estimate.value, estimate.low, estimate.high], float)
            height, colour = row + 0.25 * (place - (len(estimates) - 1) / 2), palette.colour(arm)
            face = "white" if estimate.low is None else colour
            axes.plot(limits, [height] * 2, color=colour)
            axes.plot(value, height, palette.marker(arm), color=colour, mfc=face, ms=4.5, zorder=3)
        if len(ticks := np.array(panel.ticks.get(name, ()), float)) > 1:
            axes.plot(ticks, [row + 0.28] * len(ticks), "|", color=MUTED)
        if name in panel.margins:
            axes.plot([panel.margins[name]] * 2, [row - 0.5, row + 0.5], "--", color=INK, linewidth=0.9)
        if row % 2 == 0:
            axes.axhspan(row - 0.5, row + 0.5, color="#f4f4f4", linewidth=0, zorder=0)
    # Chance is marked only where it is near. Far away, it would squeeze the intervals out of sight.
    if panel.differences or axes.get_xlim()[0] < 0.6:
        axes.axvline(0 if panel.differences else 0.5, **GUIDE)
    axes.set_yticks(range(len(panel.rows)), [shorten(name, 36) if named else "" for name in panel.rows])
    axes.set(ylim=(len(panel.rows) - 0.5, -0.5), xlabel=panel.label, xmargin=0.08)
    axes.set_xlim(right=min(axes.get_xlim()[1], 1.01))
    axes.locator_params(axis="x", nbins=5, steps=[1, 2, 5])
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
