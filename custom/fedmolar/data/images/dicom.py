"""A DICOM file's stored values, for `dicom_display` to show. Where header and pixels disagree, the pixels hold."""

from __future__ import annotations

import io
import logging
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.datadict import dictionary_description
from pydicom.encaps import get_frame
from pydicom.pixels import pixel_array
from pydicom.pixels.utils import get_expected_length

from fedmolar.data.images.codestream import decode_stream, describe
from fedmolar.data.images.dicom_display import code, display, number
from fedmolar.data.images.picture import (
    DAMAGED_PIXELS,
    DICOM_START_BYTES,
    Picture,
    Refusal,
    blaming,
    is_dicom,
    refuse_size,
    upright,
)

_TOO_FEW_BITS = "the pixels use more bits than the DICOM field Bits Stored says; all were read, so look at the picture"
_WRONG_SIGN = "the pixels contradict the DICOM field Pixel Representation, which was overruled, so look at the picture"
_ITEM = b"\xfe\xff\x00\xe0"  # Compressed pixels come as a sequence of items.
_LEAST_JUMPS, _LEAST_VALUES = 32, 4
_PIXEL_FIELDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_HEADER_FIELDS = ["SOPClassUID", "SOPInstanceUID", "Rows", "PatientID"]
_ONE_SAMPLE = ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR")
_THREE_SAMPLES = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")
# Where a frontal view's rows and columns run (C.7.6.1.1.1), and the EXIF orientation that makes them run to the
# patient's left and feet, as such views are read. Other views have no one convention, and stay as they are.
_TURNS = {"RF": 2, "RH": 3, "LH": 4, "FL": 5, "FR": 6, "HR": 7, "HL": 8}

# pydicom's complaints quote header values, which may name the patient.
warnings.filterwarnings("ignore", module="pydicom")
logging.getLogger("pydicom").setLevel(logging.CRITICAL)


def read_dicom(content: bytes) -> Picture:
    """Return the picture in the `content` of a DICOM file, or raise Refusal."""
    with blaming("its DICOM header is cut short or malformed"):
        dataset = pydicom.dcmread(io.BytesIO(content), force=True)
        if not (field := next(filter(dataset.get, _PIXEL_FIELDS), None)):
            raise Refusal("this DICOM file holds no picture, or is cut short")
        _complete_description(dataset)
        words, own_depth = _decode(dataset, field)
        if words.ndim == 3 and dataset.PhotometricInterpretation not in ("RGB", "YBR_ICT", "YBR_RCT"):
            words = words[..., 0]  # The brightness, or grey that was saved as three channels.
        doubts = []
        if (resigned := _with_other_sign(words, dataset)) is not None:
            words, dataset.PixelRepresentation, doubts = resigned, int(resigned.dtype.kind == "i"), [_WRONG_SIGN]
        stored, depth_doubts = (words, []) if own_depth else _stored_bits(words, dataset)
        picture = display(stored, _padding(words, stored, dataset), dataset)
        turn = _TURNS.get("".join(str(axis).strip()[:1] for axis in dataset.get("PatientOrientation") or ()).upper(), 1)
        return Picture(
            upright(picture.pixels, turn),
            (*doubts, *depth_doubts, *picture.doubts),
            patient_id=_patient_id(dataset),
            burned_in=code(dataset, "BurnedInAnnotation") == "YES",
            turn=turn,
        )


def dicom_patient_id(path: Path) -> str:
    """Return the Patient ID of the file at `path` from its header alone; empty if it has none or is no DICOM."""
    return _patient_id(_header(path))


def _patient_id(dataset: Dataset) -> str:
    return str(dataset.get("PatientID") or "").strip(" \0")


def is_other_object(path: Path) -> bool:
    """Return whether the DICOM file at `path` is by its own account no image, but a directory or a report, say."""
    header = _header(path)
    kind = uid.UID(code(header, "SOPClassUID") or code(getattr(header, "file_meta", header), "MediaStorageSOPClassUID"))
    # A UID that is cut short looks like a maker's own, but no field follows it.
    is_whole = "SOPInstanceUID" in header if kind.is_private else kind.type == "SOP Class"
    return is_whole and "Rows" not in header and "Image Storage" not in kind.name


def _header(path: Path) -> Dataset:
    """Empty for a file that is no DICOM or is broken. Reading it will give the cause."""
    with suppress(Refusal), blaming("unknown"), path.open("rb") as file:
        if is_dicom(file.read(DICOM_START_BYTES)):
            header = pydicom.dcmread(path, force=True, stop_before_pixels=True, specific_tags=_HEADER_FIELDS)
            list(header), list(header.file_meta)  # Values are parsed only now.
            return header
    return Dataset()


def _complete_description(dataset: Dataset) -> None:
    """Refuse a description of the pixels (C.7.6.3) that is ambiguous, and fill in what can mean only one thing."""
    for name in ("Rows", "Columns", "BitsAllocated", "PhotometricInterpretation"):
        if not dataset.get(name):
            raise Refusal(f"its DICOM field {dictionary_description(name)} is missing or empty")
    refuse_size(dataset.Rows, dataset.Columns, int(number(dataset, "NumberOfFrames") or 1))
    if dataset.BitsAllocated not in (1, 8, 16, 32, 64):
        raise Refusal("its DICOM field Bits Allocated is none of 1, 8, 16, 32 and 64")
    interpretation = code(dataset, "PhotometricInterpretation")
    if interpretation not in _ONE_SAMPLE + _THREE_SAMPLES:
        raise Refusal("its DICOM field Photometric Interpretation names no grey or colour that can be shown")
    description: dict[Any, Any] = {
        "PhotometricInterpretation": interpretation,
        "NumberOfFrames": 1,
        "SamplesPerPixel": dataset.get("SamplesPerPixel") or (1 if interpretation in _ONE_SAMPLE else 3),
        "BitsStored": min(dataset.get("BitsStored") or dataset.BitsAllocated, dataset.BitsAllocated),
        "PixelRepresentation": dataset.get("PixelRepresentation") or 0,
        "PlanarConfiguration": dataset.get("PlanarConfiguration") or 0,
    }
    dataset.update(description)


def _decode(dataset: Dataset, field: str) -> tuple[np.ndarray, bool]:
    """Each pixel's whole word, and whether its compression leaves no unused bits. The dataset is corrected to fit."""
    syntax, pixels = uid.UID(code(dataset.file_meta, "TransferSyntaxUID")), dataset[field].value
    said_compressed = bool(syntax) and (not syntax.is_transfer_syntax or syntax.is_compressed)
    # Files lose their transfer syntax, or keep an old one, when a script saves them again.
    is_plain = not said_compressed or len(pixels) - get_expected_length(dataset) in (0, 1)
    if dataset[field].is_undefined_length or not is_plain:
        with blaming(DAMAGED_PIXELS):
            frame = get_frame(pixels, 0, number_of_frames=1) if pixels.startswith(_ITEM) else pixels
        if syntax != uid.RLELossless or describe(frame):
            return _decode_frame(dataset, frame)
    elif said_compressed or not syntax:
        is_little = dataset.original_encoding[1]
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian if is_little else uid.ExplicitVRBigEndian
    with blaming("its pixels are cut short, or do not fit their description in its DICOM header"):
        words = pixel_array(dataset, raw=True, correct_unused_bits=False)
    if (frames := words.size // (dataset.Rows * dataset.Columns * dataset.SamplesPerPixel)) > 1:
        raise Refusal(f"it holds {frames} times the pixels that its DICOM header describes")
    return words.astype(words.dtype.newbyteorder("="), copy=False), False


def _decode_frame(dataset: Dataset, frame: bytes) -> tuple[np.ndarray, bool]:
    """A stream's own size and depth hold over the header's (PS3.5 8.2), which would scramble it."""
    if not (stream := describe(frame)):
        raise Refusal("its DICOM pixels are cut short, or compressed in a way that no decoder reads")
    words = decode_stream(frame, stream, stored_as_rgb=dataset.PhotometricInterpretation == "RGB")
    if words.ndim == 2 and dataset.SamplesPerPixel > 1:
        dataset.PhotometricInterpretation = "MONOCHROME2"
    elif words.ndim == 3 and stream.kind == "JPEG" and dataset.PhotometricInterpretation not in _ONE_SAMPLE:
        dataset.PhotometricInterpretation = "RGB"  # Its decoder has converted it.
    if stream.bits > dataset.BitsAllocated:
        dataset.BitsStored = stream.bits
    words = words.view(f"{'i' if dataset.PixelRepresentation else 'u'}{words.itemsize}")
    spare = 8 * words.itemsize - stream.bits
    return words << spare >> spare, stream.kind != "JPEG"  # The shifts give signed values their sign back.


def _with_other_sign(words: np.ndarray, dataset: Dataset) -> np.ndarray | None:
    """The words as signed for unsigned or the reverse, if as stated the picture wraps from white round to black."""
    bits = 8 * words.itemsize
    is_grey = words.ndim == 2 and dataset.PhotometricInterpretation.startswith("MONOCHROME")
    if not is_grey or words.dtype.kind not in "iu" or dataset.BitsStored != bits or bits > 16:
        return None
    other = words.view(f"{'u' if words.dtype.kind == 'i' else 'i'}{words.itemsize}")
    # Wherever the top bit changes, one reading takes a small step and the other nearly its whole range.
    changes = (words[:, 1:] ^ words[:, :-1]) >> (bits - 1) != 0
    left, right = other[:, :-1][changes].astype(np.int32), other[:, 1:][changes].astype(np.int32)
    if len(left) < _LEAST_JUMPS or np.percentile(np.abs(left - right), 95) > 2**bits / 8:
        return None
    # Beside a marker or padding, one side of each step has the same value throughout.
    varied = min(len(np.unique(side)) for side in (np.minimum(left, right), np.maximum(left, right)))
    return other if varied >= _LEAST_VALUES else None


def _stored_bits(words: np.ndarray, dataset: Dataset) -> tuple[np.ndarray, list[str]]:
    """The bits of each word that are the pixel's value, and any doubt. Old devices keep overlays in the others."""
    spare = 8 * words.itemsize - dataset.BitsStored
    if spare <= 0 or words.dtype.kind == "f":
        return words, []
    below = (dataset.get("HighBit") or 0) + 1 - dataset.BitsStored
    # High Bit is often wrong, so it is believed only if the bits that it leaves below the value are empty.
    if not 0 < below <= spare or (words & (2**below - 1)).any():
        below = 0
    stored = words << (spare - below) >> spare
    return (words, [_TOO_FEW_BITS]) if _is_folded(words >> below, stored, dataset.BitsStored) else (stored, [])


def _is_folded(words: np.ndarray, stored: np.ndarray, bits: int) -> bool:
    """Whether the dropped bits were the picture's own. It then jumps wherever they change, unlike under an overlay."""
    dropped = words - stored
    if not dropped.any() or np.ptp(words[dropped != 0]) == 0:  # A single value is padding or a marker.
        return False
    jumps = np.abs(np.diff(stored.astype(np.float32), axis=1))[np.diff(dropped, axis=1) != 0]
    return bool(jumps.size and np.median(jumps) > 2**bits / 8)


def _padding(words: np.ndarray, stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    """The pixels that have the padding value, or lie between it and its range limit (C.7.5.1.1.2)."""
    nothing, kind = (
        np.zeros(stored.shape, bool),
        {"float32": "Float", "float64": "DoubleFloat"}.get(words.dtype.name, ""),
    )
    value, limit = (dataset.get(f"{kind}PixelPadding{name}") for name in ("Value", "RangeLimit"))
    if value is None:
        return nothing
    # The cast puts right a value that was written as US for signed pixels, or as SS for unsigned ones.
    low, high = np.sort(np.array([value, value if limit is None else limit]).astype(words.dtype))
    # The value may lie outside the stored bits.
    padding = (
        np.isnan(words) if np.isnan(high) else (words.clip(low, high) == words) | (stored.clip(low, high) == stored)
    )
    if padding.all():
        return nothing
    # Devices also name a value that the picture itself reaches, as in a saturated filling. That must not turn black.
    darkest, brightest = float(stored[~padding].min()), float(stored[~padding].max())
    step = max((brightest - darkest) / 255, 0 if kind else 1)
    return nothing if ((words[padding] >= darkest - step) & (words[padding] <= brightest + step)).all() else padding
