"""A TIFF file's one full-size picture, in any sample type and layout."""

from __future__ import annotations

import io
import logging
from contextlib import suppress

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC, SAMPLEFORMAT, TiffFile, TiffPage

from fedmolar.data.images.picture import DAMAGED_PIXELS, Picture, Refusal, blaming, grey, refuse_size, upright
from fedmolar.data.images.raster import pillow_grey

_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, None)
_PLAIN = (*_GREY, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # It remarks on every odd tag.


def read_tiff(content: bytes) -> Picture:
    """Return the picture in the `content` of a TIFF file, or raise Refusal."""
    with blaming("its TIFF header is cut short or malformed"), TiffFile(io.BytesIO(content)) as file:
        page = _main_page(file)
        photometric = page.tags.valueof("PhotometricInterpretation")
        # Pillow knows more colour spaces, but scrambles some deep or signed samples without an error.
        shallow = page.bitspersample <= 8 and page.sampleformat == SAMPLEFORMAT.UINT and photometric is not None
        known = not page.is_subifd and page.compression != COMPRESSION.WEBP
        if known and (shallow or photometric not in _PLAIN):
            # Where it does not know the layout or the compression, it fails to open the file.
            with suppress(Image.UnidentifiedImageError), Image.open(io.BytesIO(content), formats=["TIFF"]) as opened:
                opened.seek(page.index)
                return Picture(pillow_grey(opened))
        return Picture(upright(_plain_grey(page, photometric), page.tags.valueof("Orientation")))


def _main_page(file: TiffFile) -> TiffPage:
    """The page that is neither a thumbnail nor a mask. It may come after its thumbnail, or hang below it."""
    pages = [page.aspage() for page in file.pages]
    pages += [child.aspage() for child in pages[0].pages or () if pages[0].is_reduced]
    pictures = [page for page in pages if not page.is_reduced and not page.is_mask]
    main = max(pictures or pages, key=lambda page: page.imagelength * page.imagewidth)
    frames = sum(not _is_small_copy(page, main) for page in pictures)
    refuse_size(main.imagelength, main.imagewidth, max(frames, main.imagedepth))
    return main


def _is_small_copy(page: TiffPage, main: TiffPage) -> bool:
    """Not every writer marks its thumbnails. They are half the size or less, and of the same shape but for rounding."""
    scale = page.imagewidth / main.imagewidth
    return 2 * page.imagewidth <= main.imagewidth + 1 and abs(page.imagelength - scale * main.imagelength) <= 2


def _plain_grey(page: TiffPage, photometric: int | None) -> np.ndarray:
    if photometric not in _PLAIN or page.samplesperpixel > (2 if photometric in _GREY else 4):
        raise Refusal("its TIFF channels are neither grey nor RGB; export it as one of those")
    if page.dtype is None or page.dtype.kind not in "buif":
        raise Refusal("its TIFF samples are neither whole nor real numbers of a known size")
    packed_reals = page.dtype.kind == "f" and page.bitspersample == 24 and page.predictor != 1
    if page.compression not in tifffile.TIFF.DECOMPRESSORS or packed_reals:
        raise Refusal("no decoder reads its TIFF compression; export it uncompressed")
    if not all(page.dataoffsets):  # The decoder would fill the gaps with black.
        raise Refusal(DAMAGED_PIXELS)
    with blaming(DAMAGED_PIXELS):
        planes = page.asarray(squeeze=False, maxworkers=1)  # (separate samples, depth, height, width, joined samples)
    samples = np.moveaxis(planes[:, 0], 0, -1).reshape(page.imagelength, page.imagewidth, -1)
    if photometric == PHOTOMETRIC.PALETTE:
        samples = np.asarray(page.colormap).T[samples[..., 0]]
    pixels = grey(samples)
    return pixels.max() - pixels if photometric == PHOTOMETRIC.MINISWHITE else pixels
