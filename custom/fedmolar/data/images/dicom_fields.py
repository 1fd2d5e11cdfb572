"""Numbers, codes and lookup tables from a DICOM header, as devices really write them."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset
from pydicom.datadict import dictionary_description
from pydicom.multival import MultiValue

from fedmolar.data.images.picture import Refusal

_WORD = 2**16
_LEAST_TO_RISE = 16  # Entries.
_SHORTFALL = 0.01  # The share of its entries that a table may lack at its end. Devices are often one short.


def number(dataset: Dataset, name: str) -> float | None:
    """A field's first value, or None if it is absent or empty. Some devices write a decimal comma."""
    text = _first(dataset, name).replace(",", ".")
    try:
        value = float(text or "nan")
    except ValueError:
        raise Refusal(f"its DICOM field {dictionary_description(name)} is not a number") from None
    return value if math.isfinite(value) else None


def code(dataset: Dataset, name: str) -> str:
    """A defined term such as MONOCHROME1, or an empty text."""
    return _first(dataset, name).upper()


def _first(dataset: Dataset, name: str) -> str:
    value = dataset.get(name)
    if isinstance(value, MultiValue | list):
        value = value[0] if value else None
    return "" if value is None else str(value).strip(" \0")


@dataclass(frozen=True)
class LookupTable:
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


def sequence_table(dataset: Dataset, name: str) -> LookupTable | None:
    """The first table of a sequence, unless it is absent, empty or all zeros."""
    items = dataset.get(name)
    table = read_table(items[0], "LUTDescriptor", "LUTData") if items else None
    return table if table and table.entries.any() else None


def read_table(dataset: Dataset, descriptor_name: str, data_name: str) -> LookupTable | None:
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
    return LookupTable(entries, declared, first, max(2 ** min(bits, 16) - 1, int(entries.max())))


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
