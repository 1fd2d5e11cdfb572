"""From a DICOM file's stored values to what a viewer shows, by PS3.3 C.11, with fields as devices write them.

Grey values pass the modality, VOI and presentation steps in turn, and padding is then made black.
"""

from __future__ import annotations

import math

import numpy as np
from pydicom import Dataset
from pydicom.datadict import dictionary_description
from pydicom.multival import MultiValue
from pydicom.pixels import apply_color_lut

from fedmolar.data.images.picture import Picture, Refusal, blaming, grey

_LEAST_SHOWN = 0.2  # The share of a picture's grey pixels that a window should leave grey.
_WORD = 2**16
_LEAST_TO_RISE = 16  # Entries.
_SHORTFALL = 0.01  # The share of its entries that a table may lack at its end. Devices are often one short.


def display(stored: np.ndarray, padding: np.ndarray, dataset: Dataset) -> Picture:
    """Return the picture that `dataset` makes of its `stored` values. `padding` marks those that only fill it out."""
    interpretation = dataset.PhotometricInterpretation
    if stored.ndim == 3 or interpretation == "PALETTE COLOR":
        return Picture(grey(stored if stored.ndim == 3 else _palette_colours(stored, dataset)))
    stored = np.where(padding, stored[~padding][0], stored)  # Any value of the picture leaves its range alone.
    measured = _modality(stored, _frame_fields(dataset, "PixelValueTransformationSequence"))
    chosen = _values_of_interest(measured, _frame_fields(dataset, "FrameVOILUTSequence"))
    # In CT, a window is meant to show one tissue.
    if _count_greys(chosen) < _LEAST_SHOWN * _count_greys(stored) and code(dataset, "Modality") != "CT":
        raise Refusal("its DICOM window or lookup table hides the picture; correct or remove that field")
    if (tables := dataset.get("PresentationLUTSequence")) and tables[0].get("LUTData"):
        raise Refusal("it has a Presentation LUT, which belongs in a presentation state; export it as it is shown")
    # MONOCHROME1 and INVERSE are ways to ask for the same, single inversion (C.11.6).
    pixels, shape = chosen.astype(np.float32), code(dataset, "PresentationLUTShape")
    if interpretation == "MONOCHROME1" or shape == "INVERSE":
        pixels = pixels.max() - pixels
    pixels[padding] = pixels.min()
    disagree = shape == ("IDENTITY" if interpretation == "MONOCHROME1" else "INVERSE")
    doubt = f"the DICOM header says both {interpretation} and {shape}; it was inverted, so see that it is no negative"
    return Picture(pixels, (doubt,) if disagree else ())


def _modality(stored: np.ndarray, fields: Dataset) -> np.ndarray:
    """C.11.1: a table, or else a slope and an intercept."""
    if (values := _by_sequence(stored, fields, "ModalityLUTSequence")) is not None:
        return values
    return stored.astype(float) * (number(fields, "RescaleSlope") or 1) + (number(fields, "RescaleIntercept") or 0)


def _values_of_interest(values: np.ndarray, fields: Dataset) -> np.ndarray:
    """C.11.2: the first table, or else the first window. Devices write an empty or zero width for no window."""
    if (chosen := _by_sequence(values, fields, "VOILUTSequence")) is not None:
        return chosen
    centre, width = number(fields, "WindowCenter"), number(fields, "WindowWidth")
    if centre is None or width is None or width <= 0:
        return values
    function = code(fields, "VOILUTFunction") or "LINEAR"
    if function not in ("LINEAR", "LINEAR_EXACT", "SIGMOID"):
        raise Refusal("its DICOM field VOI LUT Function is none of LINEAR, LINEAR_EXACT and SIGMOID")
    # LINEAR counts whole values. A width of 1 or less can only be meant for fractions, as under LINEAR_EXACT.
    if function == "LINEAR" and width > 1:
        centre, width = centre - 0.5, width - 1
    offset = (values - centre) / width
    return (np.tanh(2 * offset) + 1) / 2 if function == "SIGMOID" else np.clip(offset + 0.5, 0, 1)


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
    with blaming("its DICOM palette is missing or malformed"):
        if not dataset.get(f"{names[0]}Data"):
            return apply_color_lut(stored, dataset)  # A palette given in segments.
        return np.dstack([_look_up(stored, dataset, name) for name in names])


def _by_sequence(values: np.ndarray, fields: Dataset, name: str) -> np.ndarray | None:
    """The `values` through the first table of a sequence, unless that is absent, empty or all zeros."""
    table = (fields.get(name) or [Dataset()])[0]
    is_filled = table.get("LUTDescriptor") and table.get("LUTData") and _words(table, "LUTData").any()
    return _look_up(values, table, "LUT") if is_filled else None


def _look_up(values: np.ndarray, table: Dataset, name: str) -> np.ndarray:
    """C.11.1.1 and C.7.6.3.1.5. pydicom's own lookup misreads entries of 8 bits, and fails on a table that is short."""
    count, first, bits = _words(table, f"{name}Descriptor").tolist()
    declared, entries = count % _WORD or _WORD, (_words(table, f"{name}Data") % _WORD).astype("<u2")
    # Entries of 8 bits come two to a word or one to a word, and some are declared as 16. The length tells which.
    halves = entries.view(np.uint8)[:declared]
    if abs(2 * len(entries) - declared) < abs(len(entries) - declared) and (bits <= 8 or _rises(halves)):
        entries = halves
    entries, index = entries[:declared], np.rint(values).astype(np.int64)
    # Files leave open or misstate whether `first` is signed, so take the reading that meets the inputs.
    readings = (first, first - _WORD if first >= 0 else first + _WORD)
    index -= next((each for each in readings if index.min() - declared < each <= index.max()), first)
    if min(index.max() + 1, declared) - len(entries) > max(1, _SHORTFALL * declared):
        raise Refusal(f"a DICOM lookup table of it has {len(entries):,} of its {declared:,} entries")
    # Zeros that only fill up a rising table would turn the brightest pixels black.
    used = np.trim_zeros(entries, "b")
    is_filled_up = len(used) >= max(_LEAST_TO_RISE, len(entries) / 2) and _rises(used)
    return (used if is_filled_up else entries).take(index, mode="clip")


def _rises(entries: np.ndarray) -> bool:
    return bool(entries[0] < entries[-1] and (entries[1:] >= entries[:-1]).all())


def number(dataset: Dataset, name: str) -> float | None:
    """Return the first value of the field `name` in `dataset`, or None. Some devices write a decimal comma."""
    with blaming(f"its DICOM field {dictionary_description(name)} is not a number"):
        value = float(code(dataset, name).replace(",", ".") or "nan")
    return value if math.isfinite(value) else None


def code(dataset: Dataset, name: str) -> str:
    """Return the first value of the field `name` in `dataset` as a term such as MONOCHROME1, or an empty text."""
    value = dataset.get(name)
    if isinstance(value, MultiValue | list):
        value = next(iter(value), None)
    return "" if value is None else str(value).strip(" \0").upper()


def _words(dataset: Dataset, name: str) -> np.ndarray:
    """The same field may come as US, SS or OW."""
    value = dataset.get(name)
    if isinstance(value, bytes):
        order = ">" if dataset.original_encoding[1] is False else "<"
        value = np.frombuffer(value + bytes(len(value) % 2), f"{order}u2")
    return np.array(value, np.int64, ndmin=1)
