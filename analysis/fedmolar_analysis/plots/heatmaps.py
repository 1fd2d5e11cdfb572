"""Heat maps over their images, joined into one picture."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from fedmolar_analysis.render.style import MUTED, new_figure, place, sheet, shorten, styled

_COLOURS = "inferno"


@dataclass(frozen=True, eq=False)
class Tile:
    """A grey image and its map, both (H, W) in [0, 1], or neither when there is no such case."""

    image: np.ndarray | None = None
    heat: np.ndarray | None = None
    text: str = ""


def heat_layer(heat: np.ndarray) -> np.ndarray:
    """Return `heat` as RGBA in [0, 1]. The colour fades out with the heat, so that the anatomy stays visible."""
    return np.dstack([colormaps[_COLOURS](heat)[..., :3], 0.6 * np.sqrt(heat)])


def overlay(image: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Return a grey `image` under its `heat`, as RGB in [0, 1]."""
    colour, opacity = np.split(heat_layer(heat), [3], axis=-1)
    return (1 - opacity) * image[..., None] + opacity * colour


def _colours(tile: Tile, pixels: int) -> np.ndarray | float:
    """Enlarged to `pixels` a side, since the models in one picture may take images of different sizes."""
    if tile.image is None or tile.heat is None:
        return 0.93
    nearest = np.arange(pixels) * len(tile.image) // pixels
    return overlay(tile.image, tile.heat)[np.ix_(nearest, nearest)]


@styled
def mosaic(rows: Mapping[str, Sequence[Tile]], headings: Sequence[str]) -> Figure:
    """Return a figure with each model's tiles in one of `rows`. Each of `headings` spans an equal share of them."""
    columns, side, left, top = len(next(iter(rows.values()))), 0.74, 1.2, 0.36
    pixels = max((len(tile.image) for tiles in rows.values() for tile in tiles if tile.image is not None), default=8)
    gap = max(1, pixels // 40)
    picture = np.ones((len(rows), pixels + gap, columns, pixels + gap, 3))
    figure = new_figure(top + side * len(rows) + 0.5, left + side * columns + 0.08, constrained=False)
    axes, page = place(figure, left, top, side * columns, side * len(rows)), sheet(figure)
    for row, (model, tiles) in enumerate(rows.items()):
        page.text(left - 0.06, top + side * (row + 0.5), shorten(model, 17), ha="right", va="center")
        for column, tile in enumerate(tiles):
            empty = tile.image is None or tile.heat is None
            picture[row, :pixels, column, :pixels] = _colours(tile, pixels)
            box = None if empty else {"facecolor": "black", "edgecolor": "none", "pad": 1}
            corner = left + side * (column + 0.93), top + side * (row + 0.94)
            page.text(
                *corner, tile.text, ha="right", va="bottom", fontsize=6, color=MUTED if empty else "white", bbox=box
            )
    for position, heading in enumerate(headings):
        centre = left + side * columns * (position + 0.5) / len(headings)
        page.text(centre, top - 0.05, heading, ha="center", va="bottom", fontsize=8)
    axes.imshow(
        (255 * picture.reshape(len(rows) * (pixels + gap), -1, 3)).astype(np.uint8), interpolation="none", aspect="auto"
    )
    axes.set_axis_off()
    scale = place(figure, left, top + side * len(rows) + 0.1, 1.6, 0.08)
    figure.colorbar(ScalarMappable(cmap=_COLOURS), scale, orientation="horizontal", ticks=[0, 0.5, 1])
    page.text(left + 1.7, top + side * len(rows) + 0.14, "Relative heat", va="center", fontsize=7.5)
    return figure
