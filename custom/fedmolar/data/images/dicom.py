"""A DICOM file's pixels as a viewer shows them. Nothing else in its header goes anywhere."""

from __future__ import annotations

import io
import logging
import warnings

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut, get_decoder
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from fedmolar.data.images.reading import luminance, refuse_size

_INSTALL = "pip install pylibjpeg pylibjpeg-libjpeg pylibjpeg-openjpeg pyjpegls"

# pydicom's complaints quote header values, which may name the patient.
warnings.filterwarnings("ignore", module="pydicom")
logging.getLogger("pydicom").setLevel(logging.CRITICAL)


def read_dicom(content: bytes) -> np.ndarray:
    """Rescale, window, then invert MONOCHROME1. Raises ValueError with a cause that quotes no header text."""
    try:
        dataset = pydicom.dcmread(io.BytesIO(content), force=True)
        size = int(dataset.get("Rows") or 0), int(dataset.get("Columns") or 0)
        frames = int(dataset.get("NumberOfFrames") or 1)
    except Exception as error:  # pydicom raises many kinds, and their messages may quote the header.
        raise ValueError("its DICOM header is damaged or cut short") from error
    if not all(size) or not any(name in dataset for name in ("PixelData", "FloatPixelData")):
        raise ValueError("this DICOM file holds no picture, or is cut short")
    refuse_size(*size, frames)
    _require_decoder(dataset)
    try:
        return _shown_pixels(dataset)
    except Exception as error:
        if dataset.file_meta.TransferSyntaxUID.is_compressed and _missing_decoders(dataset):
            raise ValueError(f"its DICOM pixels are damaged, or need another decoder; run `{_INSTALL}`") from error
        raise ValueError("its DICOM pixels are damaged or cut short") from error


def _require_decoder(dataset: pydicom.Dataset) -> None:
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if implicit else ExplicitVRLittleEndian
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        available = get_decoder(syntax).is_available
    except NotImplementedError as error:
        raise ValueError("no decoder reads its DICOM compression; export it uncompressed") from error
    if not available:
        raise ValueError(f"its compression, {syntax.name}, needs a decoder; run `{_INSTALL}`")


def _missing_decoders(dataset: pydicom.Dataset) -> bool:
    """Pillow counts as a JPEG decoder, but cannot read 12-bit JPEG."""
    return "pylibjpeg" not in get_decoder(dataset.file_meta.TransferSyntaxUID).available_plugins


def _shown_pixels(dataset: pydicom.Dataset) -> np.ndarray:
    pixels = dataset.pixel_array
    interpretation = dataset.get("PhotometricInterpretation")
    if interpretation == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, dataset)
    if pixels.ndim == 3:
        return luminance(pixels)
    pixels = apply_modality_lut(pixels, dataset)
    if dataset.get("VOILUTSequence"):
        pixels = apply_voi_lut(np.rint(pixels).astype(np.int64), dataset)
    elif _has_window(dataset):
        pixels = apply_voi_lut(pixels, dataset)
        if float(dataset.get("RescaleSlope") or 1) < 0:
            pixels = -pixels  # pydicom rescales the window's output range too, which turns it upside down.
    pixels = pixels.astype(np.float32)
    return pixels.max() - pixels if interpretation == "MONOCHROME1" else pixels


def _has_window(dataset: pydicom.Dataset) -> bool:
    """Devices write an empty or zero width for no window."""
    width = dataset.get("WindowWidth")
    return dataset.get("WindowCenter") is not None and width is not None and float(np.ravel(width)[0]) > 0
