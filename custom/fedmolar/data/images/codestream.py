"""JPEG, JPEG-LS and JPEG 2000 streams, in a file of its own or inside DICOM."""

from __future__ import annotations

import struct
from typing import Literal, NamedTuple

import imagecodecs
import numpy as np

from fedmolar.data.images.picture import DAMAGED_PIXELS, Refusal, blaming, refuse_size

_START, _END = b"\xff\xd8", b"\xff\xd9"
_JPEG_LS_FRAME = 0xF7
_FRAME_MARKERS = {*range(0xC0, 0xD0), _JPEG_LS_FRAME} - {0xC4, 0xC8, 0xCC}
_JPEG_2000_SIZES, _JPEG_2000_BOX = b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  "


class Codestream(NamedTuple):
    """What a stream says of itself, and the `start` of that. What comes before may hold a whole thumbnail."""

    kind: Literal["JPEG", "JPEG-LS", "JPEG 2000"]
    bits: int
    height: int
    width: int
    channels: int
    start: int


def describe(content: bytes) -> Codestream | None:
    """Return the header of the stream in `content`; None for any other content, or if it is not whole."""
    if content.startswith((_JPEG_2000_SIZES, _JPEG_2000_BOX)):
        if not 0 <= (start := content.find(_JPEG_2000_SIZES)) < len(content) - 42:
            return None
        right, bottom, left, top, channels, depth = struct.unpack_from(">4I16xHB", content, start + 8)
        return Codestream("JPEG 2000", (depth & 0x7F) + 1, bottom - top, right - left, channels, start)
    start = len(_START)
    while content.startswith(_START) and start + 10 <= len(content) and content[start] == 0xFF:
        if (marker := content[start + 1]) in _FRAME_MARKERS:
            bits, height, width, channels = struct.unpack_from(">BHHB", content, start + 4)
            return Codestream("JPEG-LS" if marker == _JPEG_LS_FRAME else "JPEG", bits, height, width, channels, start)
        start += 1 if marker == 0xFF else 2 + int.from_bytes(content[start + 2 : start + 4])
    return None


def decode_stream(content: bytes, stream: Codestream, stored_as_rgb: bool = False) -> np.ndarray:
    """Return the samples in the `content` of a `stream` of any depth, lossy or lossless.

    A colour JPEG comes as RGB. Unless it says otherwise, or is known to be `stored_as_rgb`, it is taken to hold YCbCr.
    """
    refuse_size(stream.height, stream.width)
    if stream.kind != "JPEG 2000" and content.find(_END, stream.start) < 0:  # A decoder would invent the rest.
        raise Refusal("its pixels are cut short")
    with blaming(DAMAGED_PIXELS):
        if stream.kind != "JPEG":
            return (imagecodecs.jpegls_decode if stream.kind == "JPEG-LS" else imagecodecs.jpeg2k_decode)(content)
        as_it_is = stored_as_rgb and stream.channels == 3 and b"JFIF" not in content[: stream.start]
        return imagecodecs.jpeg8_decode(content, colorspace="RGB" if as_it_is else None)
