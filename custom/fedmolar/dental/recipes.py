"""From a tooth's box to the region that is cut out."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from fedmolar.dental.shapes import Box

_AUTHORS_WIDTH, _AUTHORS_HEIGHT = 1024, 512
_ALL_ROUND, _TOWARDS_CANAL = 10, 60
_CENTRED_GROWTH = 2.0


class Region(NamedTuple):
    box: Box
    mirrored: bool


def authors(tooth: Box, number: int, width: int, height: int) -> Region:
    """The paper's authors' own crops: more room below and distally, where the canal runs, and 48 mirrored."""
    x, y = width / _AUTHORS_WIDTH, height / _AUTHORS_HEIGHT
    near, far = _ALL_ROUND, _ALL_ROUND + _TOWARDS_CANAL
    left, right = (near, far) if number == 38 else (far, near)
    box = Box(tooth.left - left * x, tooth.top - near * y, tooth.right + right * x, tooth.bottom + far * y)
    return Region(box, mirrored=number == 48)


def paper(tooth: Box, number: int, width: int, height: int) -> Region:
    """The paper's text: an expanded box centred on the tooth. It gives no size; this is a square twice the tooth's."""
    x, y = (tooth.left + tooth.right) / 2, (tooth.top + tooth.bottom) / 2
    half = _CENTRED_GROWTH * max(tooth.width, tooth.height) / 2
    return Region(Box(x - half, y - half, x + half, y + half), mirrored=False)


RECIPES: dict[str, Callable[[Box, int, int, int], Region]] = {"authors": authors, "paper": paper}
