"""A flow diagram: boxes in rows, with arrows between them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from fedmolar_analysis.render.style import INK, PAGE_WIDTH, new_figure, sheet, styled

_LINE, _GAP, _WIDTH, _PITCH = 0.155, 0.34, 2.2, 2.4  # Inches.


class Box(NamedTuple):
    """`after` is the title of the box that its arrow comes from. One `aside` is a loss on the way down from there."""

    title: str
    lines: Sequence[str]
    column: float
    row: int
    after: str = ""
    aside: bool = False


@styled
def flow_diagram(boxes: Sequence[Box]) -> Figure:
    """Return a figure of `boxes`, each in its row and column."""
    tops, heights, down = {}, {}, 0.06
    for row in sorted({box.row for box in boxes}):
        own = [box for box in boxes if box.row == row]
        down -= 0.6 * _GAP * own[0].aside
        tops[row], heights[row] = down, _LINE * (1 + max(len(box.lines) for box in own)) + 0.14
        down += heights[row] + _GAP * (0.4 if own[0].aside else 1)
    columns = [box.column for box in boxes]
    figure = new_figure(down - _GAP + 0.06, PAGE_WIDTH, constrained=False)
    page, middle, by_title = sheet(figure), (min(columns) + max(columns)) / 2, {box.title: box for box in boxes}
    centres = {column: PAGE_WIDTH / 2 + _PITCH * (column - middle) for column in columns}
    for box in boxes:
        x, top, height = centres[box.column], tops[box.row], heights[box.row]
        face = "white" if box.aside else "#f4f4f4"
        page.add_artist(Rectangle((x - _WIDTH / 2, top), _WIDTH, height, facecolor=face, edgecolor=INK, linewidth=0.7))
        for place, text in enumerate([box.title, *box.lines]):
            page.text(x, top + 0.185 + _LINE * place, text, ha="center", fontsize=7.5 if place else 9)
        if source := by_title.get(box.after):
            start, bottom = centres[source.column], tops[source.row] + heights[source.row]
            if box.aside:
                edge = x + _WIDTH / 2 * (1 if x < start else -1)
                _arrow(page, [start, edge], [top + height / 2] * 2, "<" if x < start else ">")
            else:
                _arrow(page, [start, start, x, x], [bottom, top - _GAP / 2, top - _GAP / 2, top], "v")
    return figure


def _arrow(page: Axes, xs: list[float], ys: list[float], head: str) -> None:
    page.plot(xs, ys, color=INK, linewidth=0.7)
    across, down = {"v": (0, -0.035), ">": (-0.035, 0), "<": (0.035, 0)}[head]
    page.plot(xs[-1] + across, ys[-1] + down, marker=head, color=INK, markersize=4)
