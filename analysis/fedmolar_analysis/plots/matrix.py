"""Tables of numbers, in colours."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from fedmolar_analysis.render.style import INK, PAGE_WIDTH, new_figure, shorten, styled
from fedmolar_analysis.render.wording import number
from fedmolar_analysis.roles import natural_key

_MOST_NAMED = 48
_BRIGHTNESS = (0.3, 0.59, 0.11, 0)  # Of red, green, blue and alpha.


@styled
def matrix_figure(table: pd.DataFrame, label: str, floor: float, outlined: Iterable[tuple[int, int]] = ()) -> Figure:
    """Return a figure of a table of numbers, in colours. Empty cells are blank.

    Args:
        table: Values up to 1.
        label: What they are.
        floor: Where the colour scale starts, unless the values go lower.
        outlined: The row and column of each cell to frame.
    """
    rows, columns = table.shape
    figure = new_figure(min(8.5, max(2.2, 1.1 + 0.24 * rows)), min(PAGE_WIDTH, 2.6 + 0.55 * columns))
    axes = figure.subplots()
    _draw(axes, table, label, "viridis", (float(np.nanmin(table.to_numpy(float), initial=floor)), 1))
    for row, column in outlined:
        axes.add_patch(Rectangle((column, row), 1, 1, fill=False, edgecolor="black", linewidth=1.4, clip_on=False))
    return figure


@styled
def similarity_figure(similarity: pd.DataFrame) -> Figure:
    """Return a figure of the cosine between each two sites' updates, from one training's rows of `similarity`."""
    sites = sorted({*similarity["first"], *similarity["second"]}, key=natural_key)
    both = pd.concat([similarity, similarity.rename(columns={"first": "second", "second": "first"})])
    pairs = both.drop_duplicates(["round", "first", "second"]).query("first != second").groupby(["first", "second"])
    mean, spread = (pairs["cosine"].agg(how).unstack().reindex(index=sites, columns=sites) for how in ("mean", "std"))
    figure, reach = new_figure(2.4 if len(sites) < 4 else 3.2), mean.abs().fillna(0.01).max(axis=None)
    left, right = figure.subplots(1, 2)
    _draw(left, mean, "Mean cosine over rounds", "RdBu", (-reach, reach), most_numbered=8)
    _draw(right, spread, "SD across rounds", "Purples", (0, spread.fillna(0.01).max(axis=None)), most_numbered=8)
    return figure


def _draw(
    axes: Axes, table: pd.DataFrame, label: str, colours: str, limits: tuple[float, float], most_numbered: int = 16
) -> None:
    values = table.to_numpy(float, na_value=np.nan)
    roomy = values.shape[1] <= most_numbered
    mesh = axes.pcolormesh(values, cmap=colours, vmin=limits[0], vmax=limits[1], edgecolors="white", linewidth=0.3)
    for row, column in np.argwhere(~np.isnan(values)) if roomy and len(values) <= _MOST_NAMED else ():
        value = values[row, column]
        ink = INK if np.dot(mesh.to_rgba(value), _BRIGHTNESS) > 0.5 else "white"
        axes.text(column + 0.5, row + 0.5, number(value, 2), ha="center", va="center", color=ink, fontsize=6.5)
    for axis, names in ((axes.xaxis, table.columns), (axes.yaxis, table.index)):
        places = np.arange(0, len(names), -(-len(names) // (3 * most_numbered)))
        axis.set_ticks(places + 0.5, [shorten(str(name)) for name in names[places]])
    for text in axes.get_xticklabels():
        text.set(rotation=45 if roomy else 90, ha="right", va="center", rotation_mode="anchor")
    axes.invert_yaxis()
    axes.tick_params(length=0, labelsize=7)
    axes.spines[:].set_visible(False)
    axes.figure.colorbar(mesh, label=label, aspect=30).outline.set_visible(False)
