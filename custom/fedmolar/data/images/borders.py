"""Where the picture lies in an image that also holds a border, a letterbox's bars or a viewer's window."""

from __future__ import annotations

import numpy as np

_FLAT = 0.02  # Of the picture's spread of greys: lines that vary less are flat.
_WIDE = 0.025  # Of a side. Detectors leave narrower margins of their own, which fade into the picture.
_RINGING = 8  # Lines of a border that JPEG may disturb.
_LEAST_SHARE = 0.1  # Of the image's area. Anything smaller is an object on a plain ground.


def picture_extent(pixels: np.ndarray) -> tuple[int, int, int, int]:
    """Return the left, top, right and bottom of the picture within `pixels`: all of them, if there is no border.

    The picture is the longest run of rows, and of columns, that are not flat. Text and tool bars are parted from it
    by flat ones.
    """
    height, width = pixels.shape
    rows, columns = slice(height // 3, height - height // 3), slice(width // 3, width - width // 3)
    tolerance = _FLAT * float(np.ptp(np.percentile(pixels[rows, columns][::3, ::3], [1, 99])))
    for _ in range(2):
        rows = _span(pixels[:, columns], tolerance)
        columns = _span(pixels[rows].T, tolerance)
    if pixels[rows, columns].size < _LEAST_SHARE * pixels.size:
        return 0, 0, width, height
    return columns.start, rows.start, columns.stop, rows.stop


def without_border(pixels: np.ndarray) -> np.ndarray:
    """Return the part of `pixels` that is the picture."""
    left, top, right, bottom = picture_extent(pixels)
    return pixels[top:bottom, left:right]


def _span(lines: np.ndarray, tolerance: float) -> slice:
    varied = lines.max(axis=1).astype(float) - lines.min(axis=1) > tolerance
    runs = np.flatnonzero(np.diff(varied, prepend=False, append=False)).reshape(-1, 2).tolist()
    start, stop = max(runs, key=lambda run: run[1] - run[0], default=(0, len(lines)))
    if stop - start <= 2 * _RINGING:
        return slice(0, len(lines))
    return slice(_edge(lines, start, tolerance), len(lines) - _edge(lines[::-1], len(lines) - stop, tolerance))


def _edge(lines: np.ndarray, start: int, tolerance: float) -> int:
    """The picture's first line, given the first that is not flat. A border ends in a sharp step, or else is wide."""
    if start == 0:
        return 0
    wide = max(round(_WIDE * len(lines)), 1)
    first = max(start - wide, 0)
    near = lines[first : start + _RINGING + 4].astype(np.float32)
    levels, steps = np.median(near, axis=1), np.median(np.abs(np.diff(near, axis=0)), axis=1)
    as_border = np.abs(levels - levels[start - first - 1]) <= tolerance
    for line in reversed(range(len(steps) - 3)):
        is_border = first + line < start or (as_border[line] and np.ptp(near[line]) < 3 * steps[line])
        if is_border and steps[line] > max(2 * tolerance, 1.5 * steps[line + 1 : line + 4].max()):
            return first + line + 1
    return start if start >= wide and as_border[: start - first].all() else 0
