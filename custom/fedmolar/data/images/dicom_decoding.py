"""A DICOM file's pixels as words. Where the header and the pixels disagree on how they are stored, the pixels hold."""

from __future__ import annotations

import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate, get_frame
from pydicom.pixels import get_decoder, pixel_array
from pydicom.pixels.utils import get_expected_length

from fedmolar.data.images.codestream import Codestream, describe, ended, jpeg_samples
from fedmolar.data.images.dicom_fields import code
from fedmolar.data.images.picture import DAMAGED_PIXELS, Refusal, blaming, refuse_size

_INSTALL = "pip install pylibjpeg pylibjpeg-libjpeg pylibjpeg-openjpeg pyjpegls"
_ITEM = b"\xfe\xff\x00\xe0"  # Compressed pixels come as a sequence of items.
# Each compression's transfer syntaxes, and the one that serves where the header names none of them.
_SYNTAXES = {
    "JPEG": (uid.JPEGTransferSyntaxes, uid.JPEGExtended12Bit),
    "JPEG-LS": (uid.JPEGLSTransferSyntaxes, uid.JPEGLSLossless),
    "JPEG 2000": (uid.JPEG2000TransferSyntaxes, uid.JPEG2000),
}


def decode_words(dataset: Dataset, field: str) -> np.ndarray:
    """Each pixel's whole word, unused bits included. The dataset is corrected to describe them."""
    syntax = uid.UID(code(dataset.file_meta, "TransferSyntaxUID"))
    said_compressed = bool(syntax) and (not syntax.is_transfer_syntax or syntax.is_compressed)
    pixels = dataset[field]
    surplus = len(pixels.value) - get_expected_length(dataset)
    # Files lose their transfer syntax, or keep an old one, when a script saves them again.
    if not pixels.is_undefined_length and (not said_compressed or surplus in (0, 1)):
        if said_compressed or not syntax:
            syntax = uid.ExplicitVRLittleEndian if dataset.original_encoding[1] else uid.ExplicitVRBigEndian
        if surplus < 0:
            raise Refusal("its pixels are cut short")
        words = _decode_plain(dataset, syntax)
    elif stream := describe(frame := _frame(pixels.value)):
        words = _decode_stream(dataset, frame, stream, syntax)
    elif said_compressed:
        words = _decode_compressed(dataset, syntax)
    else:
        raise Refusal("its DICOM pixels are compressed, but its header does not say how")
    return words.astype(words.dtype.newbyteorder("="), copy=False)


def _frame(pixels: bytes) -> bytes:
    with blaming(DAMAGED_PIXELS):
        return get_frame(pixels, 0, number_of_frames=1) if pixels.startswith(_ITEM) else pixels


def _decode_plain(dataset: Dataset, syntax: uid.UID) -> np.ndarray:
    dataset.file_meta.TransferSyntaxUID = syntax
    with blaming("its pixels do not fit their description in its DICOM header"):
        words = _samples(dataset)
    return _one_frame(words, dataset)


def _decode_stream(dataset: Dataset, frame: bytes, stream: Codestream, syntax: uid.UID) -> np.ndarray:
    own, general = _SYNTAXES[stream.kind]
    _describe_as(dataset, stream)
    if stream.kind != "JPEG 2000":
        frame = ended(frame, stream)
    dataset.PixelData = encapsulate([frame])
    dataset.pop("ExtendedOffsetTable", None)
    try:
        return _decode_compressed(dataset, syntax if syntax in own else general)
    except Refusal:
        if stream.kind != "JPEG" or stream.channels > 1:
            raise
    # libjpeg-turbo accepts slips in a scan's header that some devices make, and pydicom's decoders do not.
    words = jpeg_samples(frame, stream)
    return words.view(f"i{words.itemsize}") if dataset.PixelRepresentation else words


def _describe_as(dataset: Dataset, stream: Codestream) -> None:
    """A stream's own size and depth hold over the header's (PS3.5 8.2), which would scramble it."""
    dataset.Rows, dataset.Columns = stream.height or dataset.Rows, stream.width  # A JPEG may give its height last.
    refuse_size(dataset.Rows, dataset.Columns)
    if stream.bits > dataset.BitsAllocated:
        dataset.BitsAllocated, dataset.BitsStored = (16 if stream.bits <= 16 else 32), stream.bits
    if stream.channels == 1 and dataset.SamplesPerPixel > 1:
        dataset.PhotometricInterpretation = "MONOCHROME2"
    dataset.SamplesPerPixel = stream.channels


def _decode_compressed(dataset: Dataset, syntax: uid.UID) -> np.ndarray:
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError as error:
        raise Refusal("no decoder reads its DICOM compression; export it uncompressed") from error
    if not decoder.is_available:
        raise Refusal(f"its compression, {syntax.name}, needs a decoder; run `{_INSTALL}`")
    cause = DAMAGED_PIXELS
    if decoder.available_plugins == ("pillow",) and dataset.BitsStored > 8:
        cause = f"the decoder at hand fails on its pixels, which may be too deep for it; run `{_INSTALL}`"
    dataset.file_meta.TransferSyntaxUID = syntax
    with blaming(cause):
        return _one_frame(_samples(dataset), dataset)


def _samples(dataset: Dataset) -> np.ndarray:
    """Grey or RGB. Three equal channels are grey even if called YBR, which would make them green and purple."""
    if dataset.PhotometricInterpretation == "YBR_FULL":
        raw = pixel_array(dataset, raw=True, correct_unused_bits=False)
        if (raw == raw[..., :1]).all():
            return raw
    return pixel_array(dataset, correct_unused_bits=False)


def _one_frame(words: np.ndarray, dataset: Dataset) -> np.ndarray:
    if (frames := words.size // (dataset.Rows * dataset.Columns * dataset.SamplesPerPixel)) > 1:
        raise Refusal(f"it holds {frames} times the pixels that its DICOM header describes")
    return words
