"""ROC curves beside confusion matrices. The matrices are drawn on one sheet, since separate axes are slow."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from fedmolar_analysis.evidence.protocol import Sample
from fedmolar_analysis.render.style import (
    GUIDE,
    INK,
    MUTED,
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


@styled
def roc_figure(panels: Mapping[str, tuple[Sample, Sequence[Row]]], palette: Palette) -> Figure:
    """Return a figure of ROC curves and confusion matrices, in the arms' `palette`.

    `panels` has, by title, a sample and the metrics of each model to draw. A lone panel with no title is large, has
    its matrices beside it, and gives the AUCs. Any others are small, with up to three matrices below each.
    """
    large, everyone = list(panels) == [""], [row for _, rows in panels.values() for row in rows]
    arms = list(dict.fromkeys(arm_of(row["model"]) for row in everyone))
    across = min(4, max(2, math.ceil(len(everyone) ** 0.5))) if large else 3
    side = 3.44 / across if large else 0.55
    bottom = (
        max(3.55, 0.3 + side * math.ceil(len(everyone) / across)) if large else 2.28 * math.ceil(len(panels) / 4) + 0.1
    )
    figure = new_figure(bottom + 0.17 * math.ceil(len(arms) / 2), constrained=False)
    page = sheet(figure)
    for position, (title, (sample, rows)) in enumerate(panels.items()):
        left, top = 0.5 + 1.75 * (position % 4), 0.22 + 2.28 * (position // 4)
        axes = place(figure, left, top, *((2.85, 2.85) if large else (1.35, 1.2)))
        axes.plot([0, 1], [0, 1], **GUIDE)
        axes.set(title=shorten(title, 18), xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), ylabel="Sensitivity" * (left < 1))
        axes.set_xlabel("1 − specificity", labelpad=1)
        axes.locator_params(nbins=6 if large else 3, steps=[1, 2, 5])
        for order, row in enumerate(sorted(rows, key=lambda row: row["tp"] is None)):
            # At its own site a local model is one line, not one of a crowd.
            _curve(axes, sample, row, palette, {} if large else {"alpha": 1})
            x, y = (3.75, 0.35) if large else (left - 0.15, top + 1.6)
            corner = x + side * (order % across), y + side * (order // across)
            if row["tp"] is not None:
                name = palette.name(row["model"], 72 // across) if large else ""
                _confusion(page, *corner, (0.44 * side, 0.35 * side), row, palette.colour(row["model"]), name)
    for position, arm in enumerate(arms):
        left, top = 0.5 + 3.25 * (position % 2), bottom + 0.17 * (position // 2)
        aucs = [row["auc"] for row in everyone if arm_of(row["model"]) == arm and row["auc"] is not None and large]
        spread = " to ".join(dict.fromkeys(map(number, (min(aucs, default=None), max(aucs, default=None)))))
        page.add_line(Line2D([left, left + 0.25], [top, top], **palette.line(arm)))
        page.text(left + 0.3, top, f"{palette.name(arm, 32)}{spread and ': '}{spread}", va="center")
    return figure


def _curve(axes: Axes, sample: Sample, row: Row, palette: Palette, look: dict[str, Any]) -> None:
    if (curve := sample.roc(model := row["model"])) is None:
        axes.text(0.5, 0.6, "one class only", ha="center", color=MUTED)
        return
    axes.plot(*curve, **palette.line(model) | look)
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
    title: str,
) -> None:
    """The truth goes down and the call across, negative first. Shading is the share of the true class."""
    width, height = cell
    page.text(left + width, top - 0.04, title, ha="center", va="bottom", fontsize=7)
    for down, names in enumerate((("tn", "fp"), ("fn", "tp"))):
        total = max(1, sum(row[name] for name in names))
        for across, name in enumerate(names):
            x, y, strength = left + across * width, top + down * height, 0.06 + 0.5 * row[name] / total
            face = 1 - strength * (1 - np.array(to_rgb(colour)))
            page.add_artist(Rectangle((x, y), width, height, facecolor=face, edgecolor="white", linewidth=0.6))
            text = f"{name.upper()}\n{row[name]}" if title else str(row[name])
            size = 5 if row[name] >= 1000 and not title else 6.5 if width < 0.45 else 8
            page.text(x + width / 2, y + height / 2, text, ha="center", va="center", color=INK, fontsize=size)
