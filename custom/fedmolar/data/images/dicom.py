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
from pydicom.encaps import get_frame
from pydicom.pixels import get_decoder, pixel_array
from pydicom.pixels.utils import get_expected_length

from fedmolar.data.images.dicom_display import display
from fedmolar.data.images.dicom_fields import code, number
from fedmolar.data.images.picture import DAMAGED_PIXELS, Picture, Refusal, blaming, refuse_size

_INSTALL = "pip install pylibjpeg pylibjpeg-libjpeg pylibjpeg-openjpeg pyjpegls"
_MISDESCRIBED = "its pixels do not fit their description in its DICOM header"
_PIXEL_FIELDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_KIND_FIELDS = ["SOPClassUID", "SOPInstanceUID", "Rows"]
_ONE_SAMPLE = ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR")
_THREE_SAMPLES = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")

# pydicom's complaints quote header values, which may name the patient.
warnings.filterwarnings("ignore", module="pydicom")
logging.getLogger("pydicom").setLevel(logging.CRITICAL)


def read_dicom(content: bytes) -> Picture:
    with blaming("its DICOM header is cut short or malformed"):
        dataset = pydicom.dcmread(io.BytesIO(content), force=True)
        field = _pixel_field(dataset)
        _complete_description(dataset)
        _settle_transfer_syntax(dataset, field)
        words = _decode(dataset, field)
        stored = _stored_bits(words, dataset)
        return display(stored, _padding(words, stored, dataset), dataset)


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
    dataset.update(settled)


def _settle_transfer_syntax(dataset: Dataset, field: str) -> None:
    """Files lose their transfer syntax, or keep an old one, when a script saves them again. The pixels tell."""
    syntax = uid.UID(code(dataset.file_meta, "TransferSyntaxUID"))
    said_compressed = bool(syntax) and (not syntax.is_transfer_syntax or syntax.is_compressed)
    if dataset[field].is_undefined_length:
        if not said_compressed:
            syntax = _compression_of(get_frame(dataset[field].value, 0, number_of_frames=1))
    elif not syntax or (said_compressed and len(dataset[field].value) - get_expected_length(dataset) in (0, 1)):
        syntax = uid.ExplicitVRLittleEndian if dataset.original_encoding[1] else uid.ExplicitVRBigEndian
    dataset.file_meta.TransferSyntaxUID = syntax


def _compression_of(frame: bytes) -> uid.UID:
    if frame.startswith((b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  ")):
        return uid.JPEG2000
    if frame.startswith(b"\xff\xd8"):
        return uid.JPEGLSLossless if frame.startswith(b"\xff\xd8\xff\xf7") else uid.JPEGExtended12Bit
    raise Refusal("its DICOM pixels are compressed, but its header does not say how")


def _decode(dataset: Dataset, field: str) -> np.ndarray:
    """Each pixel's whole word, unused bits included."""
    try:
        words = _decode_by_pydicom(dataset, field)
    except Refusal:
        if dataset.file_meta.TransferSyntaxUID not in uid.JPEGTransferSyntaxes or dataset.SamplesPerPixel > 1:
            raise
        words = _decode_grey_jpeg(dataset)
    if (frames := words.size // (dataset.Rows * dataset.Columns * dataset.SamplesPerPixel)) > 1:
        raise Refusal(f"it holds {frames} times the pixels that its DICOM header describes")
    return words.astype(words.dtype.newbyteorder("="), copy=False)


def _decode_grey_jpeg(dataset: Dataset) -> np.ndarray:
    """libjpeg-turbo accepts slips in a scan's header that some devices make, and pydicom's decoders do not."""
    from fedmolar.data.images.raster import jpeg_samples

    words = jpeg_samples(get_frame(dataset.PixelData, 0, number_of_frames=1))
    if words.shape != (dataset.Rows, dataset.Columns):
        raise Refusal(_MISDESCRIBED)
    return words.view(f"i{words.itemsize}") if dataset.PixelRepresentation else words


def _decode_by_pydicom(dataset: Dataset, field: str) -> np.ndarray:
    syntax, cause = dataset.file_meta.TransferSyntaxUID, DAMAGED_PIXELS
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError as error:
        raise Refusal("no decoder reads its DICOM compression; export it uncompressed") from error
    if not decoder.is_available:
        raise Refusal(f"its compression, {syntax.name}, needs a decoder; run `{_INSTALL}`")
    if syntax.is_compressed and decoder.available_plugins == ("pillow",) and dataset.BitsStored > 8:
        cause = f"its pixels are damaged, or too deep for the decoder at hand; run `{_INSTALL}`"
    if not syntax.is_compressed:
        short = len(dataset[field].value) < get_expected_length(dataset)
        cause = "its pixels are cut short" if short else _MISDESCRIBED
    with blaming(cause):
        return pixel_array(dataset, correct_unused_bits=False)


def _stored_bits(words: np.ndarray, dataset: Dataset) -> np.ndarray:
    """The bits of each word that are the pixel's value. Old devices keep overlays in the others."""
    spare = 8 * words.itemsize - dataset.BitsStored
    syntax = dataset.file_meta.TransferSyntaxUID
    # These two compressions state a depth of their own, which holds over the header's.
    if spare <= 0 or words.dtype.kind == "f" or syntax in uid.JPEG2000TransferSyntaxes + uid.JPEGLSTransferSyntaxes:
        return words
    below = (dataset.get("HighBit") or 0) + 1 - dataset.BitsStored
    # High Bit is often wrong, so it is believed only if the bits that it leaves below the value are empty.
    if not 0 < below <= spare or (words & (2**below - 1)).any():
        below = 0
    return words << (spare - below) >> spare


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
