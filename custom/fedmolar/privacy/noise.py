"""The Gaussian mechanism: bound each patient's part in a sum, and add noise that nobody can reproduce."""

from __future__ import annotations

import os

import numpy as np
from scipy.special import ndtri

_GRID = 2.0**-16


def clipped_sum(parts: np.ndarray) -> np.ndarray:
    """The sum of the rows, each cut to a length of 1 at most. So no row can move it by more, whatever it holds."""
    with np.errstate(all="ignore"):
        lengths = np.sqrt(np.einsum("ij,ij->i", parts, parts))
    usable = np.isfinite(lengths)  # A server could choose weights that give NaN for one patient alone.
    return (1 / np.maximum(lengths[usable], 1)) @ (parts if usable.all() else parts[usable])


def with_noise(values: np.ndarray, deviation: float) -> np.ndarray:
    """Rounded to a grid, since the last bits of a sum of floats can show what was added."""
    return np.round((values + deviation * standard_normal(len(values))) / _GRID) * _GRID + 0.0  # Never -0.0.


def standard_normal(size: int) -> np.ndarray:
    """From the operating system. The server knows the study's seed, and could subtract noise that came from it."""
    bits = np.frombuffer(os.urandom(8 * size), np.uint64) >> np.uint64(12)
    return ndtri((bits + 0.5) / 2.0**52)
