"""A DICOM file's stored values, for `dicom_display` to show. Nothing else in its header goes anywhere."""

from __future__ import annotations

import io
import logging
import warnings
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.datadict import dictionary_description

from fedmolar.data.images.dicom_decoding import decode_words
from fedmolar.data.images.dicom_display import display
from fedmolar.data.images.dicom_fields import code, number
from fedmolar.data.images.picture import DICOM_START_BYTES, Picture, Refusal, blaming, is_dicom, refuse_size, upright

_TOO_FEW_BITS = "the pixels use more bits than the DICOM field Bits Stored says; all were read, so look at the picture"
_WRONG_SIGN = "the pixels contradict the DICOM field Pixel Representation, which was overruled, so look at the picture"
_LEAST_JUMPS, _LEAST_VALUES = 32, 4
_PIXEL_FIELDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_KIND_FIELDS = ["SOPClassUID", "SOPInstanceUID", "Rows"]
_ONE_SAMPLE = ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR")
_THREE_SAMPLES = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")
# Where a frontal view's rows and columns run (C.7.6.1.1.1), and the EXIF orientation that makes them run to the
# patient's left and feet, as such views are read. Other views have no one convention, and stay as they are.
_TURNS = {"RF": 2, "RH": 3, "LH": 4, "FL": 5, "FR": 6, "HR": 7, "HL": 8}

# pydicom's complaints quote header values, which may name the patient.
warnings.filterwarnings("ignore", module="pydicom")
logging.getLogger("pydicom").setLevel(logging.CRITICAL)


def read_dicom(content: bytes) -> Picture:
    with blaming("its DICOM header is cut short or malformed"):
        dataset = pydicom.dcmread(io.BytesIO(content), force=True)
        field = _pixel_field(dataset)
        _complete_description(dataset)
        words = decode_words(dataset, field)
        if words.ndim == 3 and dataset.PhotometricInterpretation in _ONE_SAMPLE:
            words = words[..., 0]  # Grey that was saved as three channels.
        doubts = []
        if (resigned := _with_other_sign(words, dataset)) is not None:
            words, dataset.PixelRepresentation, doubts = resigned, int(resigned.dtype.kind == "i"), [_WRONG_SIGN]
        stored, depth_doubts = _stored_bits(words, dataset)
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
    try:
        with blaming("unknown"), path.open("rb") as file:
            if not is_dicom(file.read(DICOM_START_BYTES)):
                return ""
            return _patient_id(pydicom.dcmread(path, force=True, stop_before_pixels=True, specific_tags=["PatientID"]))
    except Refusal:
        return ""  # Reading it will give the cause.


def _patient_id(dataset: Dataset) -> str:
    return str(dataset.get("PatientID") or "").strip(" \0")


def is_other_object(path: Path) -> bool:
    """Whether a DICOM file is by its own account no image, but a directory, a report or a presentation state, say."""
    try:
        with blaming("unknown"):
            header = pydicom.dcmread(path, force=True, stop_before_pixels=True, specific_tags=_KIND_FIELDS)
            return _other_kind(header) is not None
    except Refusal:
        return False  # Reading it will give the cause.


def _other_kind(dataset: Dataset) -> str | None:
    kind = uid.UID(code(dataset, "SOPClassUID") or code(dataset.file_meta, "MediaStorageSOPClassUID"))
    if "Rows" in dataset or not kind or "Image Storage" in kind.name:
        return None
    if kind.is_private:  # A UID that is cut short looks private too, but no field follows it.
        return "a maker's own object" if "SOPInstanceUID" in dataset else None
    return kind.name if kind.type == "SOP Class" else None


def _pixel_field(dataset: Dataset) -> str:
    for name in _PIXEL_FIELDS:
        if dataset.get(name):
            return name
    if kind := _other_kind(dataset):
        raise Refusal(f"it holds no picture, being DICOM of another kind: {kind}")
    raise Refusal("this DICOM file holds no picture, or is cut short")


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
    settled = {
        "PhotometricInterpretation": interpretation,
        "NumberOfFrames": 1,
        "SamplesPerPixel": dataset.get("SamplesPerPixel") or (1 if interpretation in _ONE_SAMPLE else 3),
        "BitsStored": min(dataset.get("BitsStored") or dataset.BitsAllocated, dataset.BitsAllocated),
        "PixelRepresentation": dataset.get("PixelRepresentation") or 0,
        "PlanarConfiguration": dataset.get("PlanarConfiguration") or 0,
    }
    for name, value in settled.items():
        setattr(dataset, name, value)


def _with_other_sign(words: np.ndarray, dataset: Dataset) -> np.ndarray | None:
    """The words as signed for unsigned or the reverse, if as stated the picture wraps from white round to black."""
    bits = 8 * words.itemsize
    if words.dtype.kind not in "iu" or words.ndim > 2 or dataset.BitsStored != bits or bits > 16:
        return None
    if not dataset.PhotometricInterpretation.startswith("MONOCHROME"):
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
    syntax = dataset.file_meta.TransferSyntaxUID
    # These two compressions state a depth of their own, which holds over the header's.
    if spare <= 0 or words.dtype.kind == "f" or syntax in uid.JPEG2000TransferSyntaxes + uid.JPEGLSTransferSyntaxes:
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
    nothing = np.zeros(stored.shape, bool)
    kind = {"float32": "Float", "float64": "DoubleFloat"}.get(words.dtype.name, "")
    ends = [dataset.get(f"{kind}PixelPadding{name}") for name in ("Value", "RangeLimit")]
    if ends[0] is None:
        return nothing
    # The cast puts right a value that was written as US for signed pixels, or as SS for unsigned ones.
    limits = np.array([end for end in ends if end is not None]).astype(words.dtype)
    padding = np.isnan(words) if np.isnan(limits).any() else nothing
    for values in (words, stored):  # The value may lie outside the stored bits.
        padding = padding | ((values >= limits.min()) & (values <= limits.max()))
    if padding.all() or not padding.any():
        return nothing
    # Devices also name a value that the picture itself reaches, as in a saturated filling. That must not turn black.
    low, high = float(stored[~padding].min()), float(stored[~padding].max())
    step = max((high - low) / 255, 0 if kind else 1)
    within = (words[padding] >= low - step) & (words[padding] <= high + step)
    return nothing if within.all() else padding
