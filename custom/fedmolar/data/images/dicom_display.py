"""From a DICOM file's stored values to what a viewer shows, by PS3.3 C.11, with fields as devices write them.

Grey values pass the modality, VOI and presentation steps in turn, and padding is then made black.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydicom import Dataset
from pydicom.datadict import dictionary_description
from pydicom.multival import MultiValue
from pydicom.pixels import apply_color_lut

from fedmolar.data.images.picture import WINDOW_HIDES, Picture, Refusal, blaming, grey

_LEAST_SHOWN = 0.2  # The share of a picture's grey pixels that a window should leave grey.
_WORD = 2**16
_LEAST_TO_RISE = 16  # Entries.
_SHORTFALL = 0.01  # The share of its entries that a table may lack at its end. Devices are often one short.


class _Signal(NamedTuple):
    """Values between two steps, with the lowest and highest that the step before could have given."""

    values: np.ndarray
    low: float
    high: float


def display(stored: np.ndarray, padding: np.ndarray, dataset: Dataset) -> Picture:
    """Return the picture that `dataset` makes of its `stored` values. `padding` marks those that only fill it out."""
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
    # In CT, a window is meant to show one tissue.
    if _count_greys(chosen.values) < _LEAST_SHOWN * _count_greys(stored) and code(dataset, "Modality") != "CT":
        doubts += (WINDOW_HIDES,)
    pixels[padding] = pixels.min()
    return Picture(pixels, doubts)


def _modality(signal: _Signal, dataset: Dataset) -> _Signal:
    """C.11.1: a table, or else a slope and an intercept."""
    fields = _frame_fields(dataset, "PixelValueTransformationSequence")
    if table := _sequence_table(fields, "ModalityLUTSequence"):
        return _Signal(table(signal.values), 0, table.top)
    slope, intercept = number(fields, "RescaleSlope") or 1.0, number(fields, "RescaleIntercept") or 0.0
    low, high = sorted(end * slope + intercept for end in (signal.low, signal.high))
    return _Signal(signal.values.astype(np.float64) * slope + intercept, low, high)


def _values_of_interest(signal: _Signal, dataset: Dataset) -> _Signal:
    """C.11.2: the first table, or else the first window. Devices write an empty or zero width for no window."""
    fields = _frame_fields(dataset, "FrameVOILUTSequence")
    if table := _sequence_table(fields, "VOILUTSequence"):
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
    if table := _sequence_table(dataset, "PresentationLUTSequence"):
        values = table(table.first + (values - signal.low) / (signal.high - signal.low) * (table.declared - 1))
        invert = invert and bool(table.entries[0] <= table.entries[-1])
    elif shape == ("IDENTITY" if invert else "INVERSE"):
        invert = True
        doubts = (
            f"the DICOM header says both {dataset.PhotometricInterpretation} and {shape}, which disagree; the picture "
            "was inverted, so see that it is no negative",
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
    tables = [_read_table(dataset, f"{name}Descriptor", f"{name}Data") for name in names]
    if all(tables):
        return np.dstack([table(stored) for table in tables if table])
    with blaming("its DICOM palette is missing or malformed"):
        return apply_color_lut(stored, dataset)  # A palette given in segments.


def number(dataset: Dataset, name: str) -> float | None:
    """Return the first value of the field `name` in `dataset`, or None. Some devices write a decimal comma."""
    text = _first(dataset, name).replace(",", ".")
    try:
        value = float(text or "nan")
    except ValueError:
        raise Refusal(f"its DICOM field {dictionary_description(name)} is not a number") from None
    return value if math.isfinite(value) else None


def code(dataset: Dataset, name: str) -> str:
    """Return the defined term, such as MONOCHROME1, in the field `name` of `dataset`, or an empty text."""
    return _first(dataset, name).upper()


def _first(dataset: Dataset, name: str) -> str:
    value = dataset.get(name)
    if isinstance(value, MultiValue | list):
        value = value[0] if value else None
    return "" if value is None else str(value).strip(" \0")


@dataclass(frozen=True)
class _LookupTable:
    """A modality, VOI, presentation or palette table (PS3.3 C.11.1.1, C.11.2.1.1, C.7.6.3.1.5)."""

    entries: np.ndarray
    declared: int  # How many entries the descriptor promises.
    first: int  # The input that the first entry maps.
    top: int  # The highest output that an entry could hold.

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Inputs below or above the table take its first or last entry."""
        index = np.rint(values).astype(np.int64)
        index -= self._first_for(int(index.min()), int(index.max()))
        if min(index.max() + 1, self.declared) - len(self.entries) > max(1, _SHORTFALL * self.declared):
            raise Refusal(f"a DICOM lookup table of it has {len(self.entries):,} of its {self.declared:,} entries")
        return self.entries[np.clip(index, 0, len(self.entries) - 1)]

    def _first_for(self, lowest: int, highest: int) -> int:
        """Files leave open or misstate whether `first` is signed, so take the reading that meets the inputs."""
        for first in (self.first, self.first - _WORD if self.first >= 0 else self.first + _WORD):
            if first <= highest and lowest < first + self.declared:
                return first
        return self.first


def _sequence_table(dataset: Dataset, name: str) -> _LookupTable | None:
    """The first table of a sequence, unless it is absent, empty or all zeros."""
    items = dataset.get(name)
    table = _read_table(items[0], "LUTDescriptor", "LUTData") if items else None
    return table if table and table.entries.any() else None


def _read_table(dataset: Dataset, descriptor_name: str, data_name: str) -> _LookupTable | None:
    if not dataset.get(descriptor_name) or not dataset.get(data_name):
        return None
    descriptor = _words(dataset, descriptor_name)
    if len(descriptor) != 3:
        raise Refusal(f"its DICOM field {dictionary_description(descriptor_name)} does not hold three numbers")
    count, first, bits = descriptor.tolist()
    declared = count % _WORD or _WORD
    entries = (_words(dataset, data_name) % _WORD).astype("<u2")
    # Entries of 8 bits come two to a word or one to a word, and some are declared as 16. The length tells which.
    if abs(2 * len(entries) - declared) < abs(len(entries) - declared):
        halves = entries.view(np.uint8)[:declared]
        if bits <= 8 or (halves[1:] >= halves[:-1]).all():  # The bytes of a rising 16-bit table go up and down.
            entries, bits = halves, min(bits, 8)
    entries = _without_filling(entries[:declared])
    return _LookupTable(entries, declared, first, max(2 ** min(bits, 16) - 1, int(entries.max())))


def _without_filling(entries: np.ndarray) -> np.ndarray:
    """A rising table that ends in zeros was filled up to its length. They would turn the brightest pixels black."""
    used = np.trim_zeros(entries, "b")
    if len(used) < max(_LEAST_TO_RISE, len(entries) / 2) or used[-1] <= used[0] or (used[1:] < used[:-1]).any():
        return entries
    return np.pad(used, (0, len(entries) - len(used)), "edge")


def _words(dataset: Dataset, name: str) -> np.ndarray:
    """The same field may come as US, SS or OW."""
    value = dataset.get(name)
    if isinstance(value, bytes):
        order = ">" if dataset.original_encoding[1] is False else "<"
        value = np.frombuffer(value + bytes(len(value) % 2), f"{order}u2")
    return np.array(value, np.int64, ndmin=1)
