"""ROC curves beside confusion matrices. The matrices are drawn on one sheet, since separate axes are slow."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from fedmolar_analysis.evidence.protocol import Evidence, Sample
from fedmolar_analysis.render.style import (
    GUIDE,
    INK,
    MUTED,
    PAGE_WIDTH,
    Palette,
    arm_of,
    new_figure,
    place,
    sheet,
    shorten,
    styled,
)
from fedmolar_analysis.render.wording import number
from fedmolar_analysis.results.rows import Row

_MOST_POINTS = 2000
# At its own site a local model is one line, not a crowd.
_SOLID: dict[str, Any] = {"alpha": 1}


@styled
def pooled_roc(sample: Sample, rows: Sequence[Row], palette: Palette) -> Figure:
    """Return a figure of a pooled `sample`, in the arms' `palette`. `rows` has the metrics of each model to draw."""
    matrices = [row for row in rows if row["tp"] is not None]
    arms = list(dict.fromkeys(arm_of(row["model"]) for row in rows))
    columns = 2 if len(matrices) <= 4 else 3 if len(matrices) <= 9 else 4
    side = 3.44 / columns
    height = max(3.55 + 0.17 * len(arms), 0.15 + side * math.ceil(len(matrices) / columns))
    figure = new_figure(height, PAGE_WIDTH if matrices else 3.7, constrained=False)
    axes, page = place(figure, 0.55, 0.15, 2.85, 2.85), sheet(figure)
    _frame(axes, [0, 0.2, 0.4, 0.6, 0.8, 1], ylabel="Sensitivity")
    for row in rows:
        _curve(axes, sample, row, palette)
    for position, arm in enumerate(arms):
        left, top = 0.55, 3.55 + 0.17 * position
        page.add_line(Line2D([left, left + 0.25], [top, top], **palette.line(arm)))
        own = [row["auc"] for row in rows if arm_of(row["model"]) == arm and row["auc"] is not None]
        aucs = " to ".join(dict.fromkeys(map(number, (min(own, default=None), max(own, default=None)))))
        page.text(left + 0.3, top, f"{palette.name(arm, 32)}: {aucs}", va="center", fontsize=7.5)
    for position, row in enumerate(matrices):
        left, top = 3.75 + side * (position % columns), 0.3 + side * (position // columns)
        name = palette.name(row["model"], 56 // columns)
        page.text(left + 0.44 * side, top - 0.04, name, ha="center", va="bottom", fontsize=7)
        _confusion(page, left, top, (0.44 * side, 0.35 * side), row, palette.colour(row["model"]), named=True)
    return figure


@styled
def site_rocs(evidence: Evidence, split: str, sites: Sequence[str], rows: Sequence[Row]) -> Figure:
    """Return a figure with a panel for one `split` at each of `sites`. `rows` has up to three arms' metrics at each."""
    palette, columns = Palette(evidence.roles.models), min(len(sites), 4)
    height = 0.25 + 2.28 * math.ceil(len(sites) / columns)
    figure = new_figure(height, max(4.0, 0.2 + 1.75 * columns), constrained=False)
    corners = {site: (0.5 + 1.75 * (k % columns), 0.22 + 2.28 * (k // columns)) for k, site in enumerate(sites)}
    panels = {site: place(figure, *corner, 1.35, 1.2) for site, corner in corners.items()}
    page, arms = sheet(figure), list(dict.fromkeys(row["arm"] for row in rows))
    for site, axes in panels.items():
        left, top = corners[site]
        _frame(axes, [0, 0.5, 1], title=shorten(site, 18), ylabel="Sensitivity" if left < 1 else "")
        for row in (row for row in rows if row["site"] == site):
            _curve(axes, evidence.sample(split, site), row, palette, _SOLID)
            if row["tp"] is not None:
                corner = left - 0.12 + 0.52 * arms.index(row["arm"]), top + 1.6
                _confusion(page, *corner, (0.24, 0.18), row, palette.colour(row["model"]))
    for position, arm in enumerate(arms):
        left, top = 0.3 + 1.25 * position, height - 0.14
        page.add_line(Line2D([left, left + 0.2], [top, top], **palette.line(arm) | _SOLID))
        page.text(left + 0.25, top, palette.name(arm, 15), va="center")
    return figure


def _frame(axes: Axes, ticks: list[float], **labels: str) -> None:
    axes.plot([0, 1], [0, 1], **GUIDE)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), **labels)
    axes.set_xlabel("1 − specificity", labelpad=1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])


def _curve(axes: Axes, sample: Sample, row: Row, palette: Palette, look: dict | None = None) -> None:
    if (curve := sample.roc(row["model"])) is None:
        axes.text(0.5, 0.6, "one class only", ha="center", color=MUTED)
        return
    model, (false, true) = row["model"], curve
    kept = np.linspace(0, len(true) - 1, min(len(true), _MOST_POINTS)).round().astype(int)
    axes.plot(false[kept], true[kept], **palette.line(model) | (look or {}))
    if row["tp"] is not None:
        point = 1 - row["specificity"], row["sensitivity"]
        axes.plot(*point, palette.marker(model), color=palette.colour(model), ms=5.5, mec="white", mew=0.5, zorder=4)


def _confusion(
    page: Axes,
    left: float,
    top: float,
    cell: tuple[float, float],
    row: Row,
    colour: str,
    named: bool = False,
) -> None:
    """The truth goes down and the call across, negative first. Shading is the share of the true class."""
    width, height = cell
    for down, names in enumerate((("tn", "fp"), ("fn", "tp"))):
        total = max(1, sum(row[name] for name in names))
        for across, name in enumerate(names):
            x, y, strength = left + across * width, top + down * height, 0.06 + 0.5 * row[name] / total
            face = 1 - strength * (1 - np.array(to_rgb(colour)))
            page.add_artist(Rectangle((x, y), width, height, facecolor=face, edgecolor="white", linewidth=0.6))
            text = f"{name.upper()}\n{row[name]}" if named else str(row[name])
            size = 5 if row[name] >= 1000 and not named else 6.5 if width < 0.45 else 8
            page.text(x + width / 2, y + height / 2, text, ha="center", va="center", color=INK, fontsize=size)
