"""A matrix of numbers as a heatmap."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from fedmolar_analysis.render.style import INK, PAGE_WIDTH, new_figure, shorten, styled
from fedmolar_analysis.render.wording import number

_MOST_NUMBERED, _MOST_NAMED = 16, 48


@styled
def heatmap(table: pd.DataFrame, label: str, floor: float, outlined: Iterable[tuple[int, int]] = ()) -> Figure:
    """Values up to 1. The colour scale starts at `floor`, or lower where the values do. Empty cells are blank."""
    values = table.to_numpy(float, na_value=np.nan)
    rows, columns = values.shape
    figure = new_figure(min(8.5, max(2.2, 1.1 + 0.24 * rows)), min(PAGE_WIDTH, 2.6 + 0.55 * columns))
    axes = figure.subplots()
    lowest = float(np.nanmin(values, initial=floor))
    mesh = axes.pcolormesh(values, cmap="viridis", vmin=lowest, vmax=1, edgecolors="white", linewidth=0.3)
    if columns <= _MOST_NUMBERED and rows <= _MOST_NAMED:
        for row, column in np.argwhere(~np.isnan(values)):
            value = values[row, column]
            colour = INK if (value - lowest) / (1 - lowest) > 0.55 else "white"
            axes.text(column + 0.5, row + 0.5, number(value, 2), ha="center", va="center", color=colour, fontsize=7)
    for row, column in outlined:
        axes.add_patch(Rectangle((column, row), 1, 1, fill=False, edgecolor="black", linewidth=1.4, clip_on=False))
    for axis, names in ((axes.xaxis, table.columns), (axes.yaxis, table.index)):
        places = np.arange(0, len(names), -(-len(names) // _MOST_NAMED))
        axis.set_ticks(places + 0.5, [shorten(str(name)) for name in names[places]])
    for text in axes.get_xticklabels():
        text.set(rotation=45 if columns <= _MOST_NUMBERED else 90, ha="right", va="center", rotation_mode="anchor")
    axes.invert_yaxis()
    axes.tick_params(length=0, labelsize=7)
    axes.spines[:].set_visible(False)
    figure.colorbar(mesh, label=label, aspect=30).outline.set_visible(False)
    return figure
