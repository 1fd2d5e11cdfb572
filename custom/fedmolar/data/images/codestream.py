"""What a JPEG, JPEG-LS or JPEG 2000 stream says of itself, in a file of its own or inside DICOM."""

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
    kind: Literal["JPEG", "JPEG-LS", "JPEG 2000"]
    bits: int
    height: int
    width: int
    channels: int
    start: int  # Where this is said. What comes before may hold a whole thumbnail.


def describe(content: bytes) -> Codestream | None:
    """None for any other content, or if the header is not whole."""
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


def ended(content: bytes, stream: Codestream) -> bytes:
    """A JPEG or JPEG-LS stream with its end marker. One that lacks pixels is refused, as decoders would invent them."""
    if content.find(_END, stream.start) >= 0:
        return content
    # Some writers leave out only the marker. What follows the last pixel then makes no difference.
    one, other = (jpeg_samples(content + tail + _END, stream) for tail in (bytes(64), b"\xaa" * 64))
    if not np.array_equal(one, other):
        raise Refusal("its pixels are cut short")
    return content + _END


def jpeg_samples(content: bytes, stream: Codestream) -> np.ndarray:
    """The samples of a JPEG or JPEG-LS stream of any depth, lossy or lossless."""
    refuse_size(stream.height, stream.width)
    with blaming(DAMAGED_PIXELS):
        return imagecodecs.jpegls_decode(content) if stream.kind == "JPEG-LS" else imagecodecs.jpeg8_decode(content)
