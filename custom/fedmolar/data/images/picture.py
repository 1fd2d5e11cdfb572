"""What every decoder returns, and the steps that they share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from fedmolar.data.limits import MAX_PIXELS

DAMAGED_PIXELS = "its pixels are damaged or cut short"


@dataclass(frozen=True)
class Picture:
    """An image as a viewer shows it: upright, grey (height, width), with brighter pixels higher, in any range."""

    pixels: np.ndarray
    doubts: tuple[str, ...] = ()  # Where the file could be read in two ways, and which was taken.


class Refusal(Exception):
    """Why a file gives no picture. It quotes no text of the file, which may name the patient."""


@contextmanager
def blaming(cause: str) -> Iterator[None]:
    """Name the cause of a failure in one step of decoding. Libraries raise many kinds, and may quote the file."""
    try:
        yield
    except (Refusal, MemoryError, ImportError):
        raise
    except Exception as error:
        raise Refusal(cause) from error


def refuse_size(height: int, width: int, frames: int = 1) -> None:
    if height * width > MAX_PIXELS:
        raise Refusal(f"its {width} x {height} pixels are past the limit of {MAX_PIXELS:,}")
    if frames > 1:
        raise Refusal(f"it holds {frames} frames; save the one you mean as a file of its own")


def grey(samples: np.ndarray) -> np.ndarray:
    """Grey or RGB samples, with or without alpha, as grey by ITU-R 601. Equal channels keep their exact value."""
    if samples.ndim == 3 and samples.shape[2] >= 3:
        samples = samples[..., :3] @ np.array([299.0, 587.0, 114.0]) / 1000
    elif samples.ndim == 3:
        samples = samples[..., 0]
    return samples.astype(np.float32)


def upright(pixels: np.ndarray, orientation: object) -> np.ndarray:
    """Apply an EXIF or TIFF orientation, 1 to 8. Viewers ignore any other value."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.T
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)
