"""A PNG writer for figures.

Pillow tries five filters on every row. Figures are mostly flat colour, which packs as well with none, in a fifth of
the time.
"""

from __future__ import annotations

import struct
import zlib

import numpy as np
from PIL import Image

_INCHES_A_METRE = 1 / 0.0254


def to_png(rgba: np.ndarray, dpi: int) -> bytes:
    """From opaque (H, W, 4) bytes. The file is RGB, since some journals refuse an alpha channel."""
    height, width, _ = rgba.shape
    rgb = Image.fromarray(rgba).tobytes("raw", "RGB")
    rows = np.zeros((height, 1 + 3 * width), np.uint8)  # Each starts with its filter, where 0 is none.
    rows[:, 1:] = np.frombuffer(rgb, np.uint8).reshape(height, -1)
    density = round(dpi * _INCHES_A_METRE)
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),  # 8 bits a channel, RGB, not interlaced.
        b"pHYs": struct.pack(">IIB", density, density, 1),
        b"IDAT": zlib.compress(rows.data, 3),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )
