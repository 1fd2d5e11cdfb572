"""From a DICOM file's stored values to what a viewer shows, by PS3.3 C.11.

Grey values pass the modality, VOI and presentation steps in turn, and padding is then made black.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_color_lut

from fedmolar.data.images.dicom_fields import code, number, read_table, sequence_table
from fedmolar.data.images.picture import Picture, Refusal, blaming, grey

_LEAST_SHOWN = 0.2  # The share of a picture's grey pixels that a window should leave grey.


class _Signal(NamedTuple):
    """Values between two steps, with the lowest and highest that the step before could have given."""

    values: np.ndarray
    low: float
    high: float


def display(stored: np.ndarray, padding: np.ndarray, dataset: Dataset) -> Picture:
    """`padding` marks the pixels that only fill the picture out to a rectangle."""
    if stored.ndim == 3:
        return Picture(grey(stored))
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return Picture(grey(_palette_colours(stored, dataset)))
    if padding.any():
        stored = np.where(padding, stored[~padding][0], stored)  # Any value of the picture leaves its range alone.
    bits = dataset.BitsStored
    lowest = -(2 ** (bits - 1)) if dataset.PixelRepresentation else 0
    measured = _modality(_Signal(stored, lowest, lowest + 2**bits - 1), dataset)
    chosen = _values_of_interest(measured, dataset)
    pixels, doubts = _presentation(chosen, dataset)
    if _count_greys(chosen.values) < _LEAST_SHOWN * _count_greys(stored):
        doubts += ("the DICOM window or lookup table hides the picture, turning most of its greys black or white",)
    pixels[padding] = pixels.min()
    return Picture(pixels, doubts)


def _modality(signal: _Signal, dataset: Dataset) -> _Signal:
    """C.11.1: a table, or else a slope and an intercept."""
    fields = _frame_fields(dataset, "PixelValueTransformationSequence")
    if table := sequence_table(fields, "ModalityLUTSequence"):
        return _Signal(table(signal.values), 0, table.top)
    slope, intercept = number(fields, "RescaleSlope") or 1.0, number(fields, "RescaleIntercept") or 0.0
    low, high = sorted(end * slope + intercept for end in (signal.low, signal.high))
    return _Signal(signal.values.astype(np.float64) * slope + intercept, low, high)


def _values_of_interest(signal: _Signal, dataset: Dataset) -> _Signal:
    """C.11.2: the first table, or else the first window. Devices write an empty or zero width for no window."""
    fields = _frame_fields(dataset, "FrameVOILUTSequence")
    if table := sequence_table(fields, "VOILUTSequence"):
        return _Signal(table(signal.values), 0, table.top)
    centre, width = number(fields, "WindowCenter"), number(fields, "WindowWidth")
    if centre is None or width is None or width <= 0:
        return signal
    brightness = _window(signal.values.astype(np.float64), centre, width, code(fields, "VOILUTFunction") or "LINEAR")
    return signal._replace(values=brightness * (signal.high - signal.low) + signal.low)


def _window(values: np.ndarray, centre: float, width: float, function: str) -> np.ndarray:
    """Brightness from 0 to 1, by C.11.2.1.2 and C.11.2.1.3."""
    if function == "SIGMOID":
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-4 * (values - centre) / width))
    if function not in ("LINEAR", "LINEAR_EXACT"):
        raise Refusal("its DICOM field VOI LUT Function is none of LINEAR, LINEAR_EXACT and SIGMOID")
    # LINEAR counts whole values. A width below 1 can only be meant for fractions, as under LINEAR_EXACT.
    if function == "LINEAR" and width >= 1:
        centre, width = centre - 0.5, width - 1
    return np.clip((values - centre) / width + 0.5, 0, 1) if width else (values > centre).astype(np.float64)


def _presentation(signal: _Signal, dataset: Dataset) -> tuple[np.ndarray, tuple[str, ...]]:
    """C.11.6, with MONOCHROME1. That, INVERSE and a falling table are ways to ask for the same, single inversion."""
    values, invert = signal.values, dataset.PhotometricInterpretation == "MONOCHROME1"
    shape = code(dataset, "PresentationLUTShape")
    doubts: tuple[str, ...] = ()
    if table := sequence_table(dataset, "PresentationLUTSequence"):
        values = table(table.first + (values - signal.low) / (signal.high - signal.low) * (table.declared - 1))
        invert = invert and bool(table.entries[0] <= table.entries[-1])
    elif shape == ("IDENTITY" if invert else "INVERSE"):
        invert = True
        doubts = (
            f"the DICOM header says both {dataset.PhotometricInterpretation} and {shape}, which disagree; the picture "
            "was inverted, so see that bone is bright",
        )
    pixels = values.astype(np.float32)
    return pixels.max() - pixels if invert else pixels, doubts


def _frame_fields(dataset: Dataset, group_name: str) -> Dataset:
    """Enhanced files keep a step's fields in a functional group (C.7.6.16), and others at the top."""
    for name in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if (groups := dataset.get(name)) and (group := groups[0].get(group_name)):
            return group[0]
    return dataset


def _count_greys(values: np.ndarray) -> int:
    return int(((values > values.min()) & (values < values.max())).sum())


def _palette_colours(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    names = [f"{colour}PaletteColorLookupTable" for colour in ("Red", "Green", "Blue")]
    tables = [read_table(dataset, f"{name}Descriptor", f"{name}Data") for name in names]
    if all(tables):
        return np.dstack([table(stored) for table in tables if table])
    with blaming("its DICOM palette is missing or malformed"):
        return apply_color_lut(stored, dataset)  # A palette given in segments.
