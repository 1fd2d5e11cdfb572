"""What every decoder returns, and the steps that they share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from fedmolar.settings.schema import WIDE

DAMAGED_PIXELS = "its pixels are damaged or cut short"
DICOM_START_BYTES = 132
MAX_PIXELS = 64_000_000


@dataclass(frozen=True)
class Picture:
    """An image as it was meant to be seen.

    Attributes:
        pixels: Upright and grey, (height, width), with brighter pixels higher, in any range.
        doubts: Where the file could be read in two ways, and which was taken.
        patient_id: DICOM's Patient ID, if there is one. It must reach no output and no message as it is.
        burned_in: Whether DICOM's Burned In Annotation says that the pixels identify the patient.
        turn: How DICOM's Patient Orientation turned the stored pixels, as an EXIF orientation; 1 is not at all.
            Viewers and annotation tools show the pixels as they are stored.
        view: Which part of its case it shows. A model decides only on the view that it was trained on.
        sha256: Of the bytes that it was read from.
    """

    pixels: np.ndarray
    doubts: tuple[str, ...] = ()
    patient_id: str = field(default="", repr=False)
    burned_in: bool = False
    turn: int = 1
    view: str = WIDE
    sha256: str = ""


class Refusal(Exception):
    """Why a file gives no picture. It quotes no text of the file, which may name the patient."""


@contextmanager
def blaming(cause: str) -> Iterator[None]:
    """Raise Refusal with this `cause` if the block fails. Libraries raise many kinds, and may quote the file."""
    try:
        yield
    except (Refusal, MemoryError, ImportError):
        raise
    except Exception as error:
        raise Refusal(cause) from error


def is_dicom(start: bytes) -> bool:
    """Return whether a file with this `start` is DICOM. Old ones have no preamble, and open with group 2 or 8."""
    return start[128:132] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00")


def refuse_size(height: int, width: int, frames: int = 1) -> None:
    """Raise Refusal, before any decoding, for a `height` and `width` past the limit or for several `frames`."""
    if height * width > MAX_PIXELS:
        raise Refusal(f"its {width} x {height} pixels are past the limit of {MAX_PIXELS:,}")
    if frames > 1:
        raise Refusal(f"it holds {frames} frames; save the one you mean as a file of its own")


def grey(samples: np.ndarray) -> np.ndarray:
    """Return grey or RGB `samples`, with or without alpha, as grey by ITU-R 601. Equal channels keep their value."""
    if samples.ndim == 3 and samples.shape[2] >= 3:
        samples = samples[..., :3] @ np.array([299.0, 587.0, 114.0]) / 1000
    elif samples.ndim == 3:
        samples = samples[..., 0]
    return samples.astype(np.float32)


def upright(pixels: np.ndarray, orientation: object) -> np.ndarray:
    """Return `pixels` turned by an EXIF or TIFF `orientation`, 1 to 8. Viewers ignore any other value."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.T
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)
