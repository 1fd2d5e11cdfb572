"""PNG, JPEG, TIFF and their like. Pillow reads them, except where it would spoil a deep picture."""

from __future__ import annotations

import io
import logging
import re
import struct
import warnings
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, PngImagePlugin
from tifffile import COMPRESSION, PHOTOMETRIC, SAMPLEFORMAT, TiffFile, TiffPage

from fedmolar.data.images.codestream import decode_stream, describe
from fedmolar.data.images.picture import (
    DAMAGED_PIXELS,
    MAX_PIXELS,
    Picture,
    Refusal,
    blaming,
    grey,
    refuse_size,
    upright,
)
from fedmolar.settings.schema import WIDE

# Only these of Pillow's decoders see a user's file; some of the others start outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "JPEG2000", "WEBP", "GIF", "PPM")
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, None)
_PLAIN = (*_GREY, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
_VIEW = "fedmolar-view"  # The key of a PNG's text.

# Our own, lower pixel limit gives the message.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module="PIL")  # Remarks on metadata, which name no file.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # Colour profiles pass its 1 MB.
logging.getLogger("imagecodecs").setLevel(logging.CRITICAL)

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # It remarks on every odd tag.


def read_raster(content: bytes) -> Picture:
    """Return the picture in the `content` of a file that is neither DICOM nor TIFF, or raise Refusal."""
    stream = describe(content)
    if stream and (stream.kind == "JPEG-LS" or (stream.bits > 8 and (stream.kind == "JPEG" or stream.channels > 1))):
        return Picture(grey(decode_stream(content, stream)))
    try:
        opened = Image.open(io.BytesIO(content), formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise Refusal(f"it is past the limit of {MAX_PIXELS:,} pixels") from error
    except Image.UnidentifiedImageError as error:
        raise Refusal("it is not a whole PNG, JPEG, TIFF, BMP or DICOM image") from error
    # A camera's JPEG may carry a preview as a second frame.
    refuse_size(opened.height, opened.width, 1 if opened.format == "MPO" else getattr(opened, "n_frames", 1))
    with blaming(DAMAGED_PIXELS):
        Image.open(io.BytesIO(content), formats=_FORMATS).verify()  # Only this reads a PNG's checksums.
        # Of several channels, Pillow keeps only the high byte.
        is_deep = opened.format in ("PNG", "PPM") and re.search(r";16|\d{4}", str(opened.tile[0].args))
        if is_deep and len(opened.getbands()) > 1:
            samples = np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED))
            return Picture(upright(grey(samples[..., 2::-1]), _orientation(opened)))
    view = opened.info.get(_VIEW, WIDE)
    return Picture(_pillow_grey(opened), view=view if re.fullmatch("[a-z]{1,20}", view) else WIDE)


def write_png(path: Path, pixels: np.ndarray, view: str = WIDE) -> None:
    """Write grey `pixels` to `path`, marked with their `view` unless that is the wide one."""
    texts = PngImagePlugin.PngInfo()
    if view != WIDE:
        texts.add_text(_VIEW, view)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, "PNG", pnginfo=texts, compress_level=1)


def _pillow_grey(opened: Image.Image) -> np.ndarray:
    with blaming(DAMAGED_PIXELS):
        opened.load()
    if opened.mode.startswith(("I", "F")):
        pixels = np.asarray(opened).astype(np.float32)  # Converting would clip these to 8 bits.
    else:
        pixels = np.array(opened.getchannel("L") if opened.mode == "LAB" else opened.convert("L"))
    return upright(pixels, _orientation(opened))


def _orientation(opened: Image.Image) -> object:
    try:
        return opened.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, struct.error):  # Editors write malformed EXIF, which viewers ignore.
        return None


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
                return Picture(_pillow_grey(opened))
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
    cause = f"{DAMAGED_PIXELS}, or in a form that no decoder reads; export it as an uncompressed TIFF"
    # The decoder would fill missing strips with black.
    if page.dtype is None or page.dtype.kind not in "buif" or not all(page.dataoffsets):
        raise Refusal(cause)
    with blaming(cause):
        planes = page.asarray(squeeze=False, maxworkers=1)  # (separate samples, depth, height, width, joined samples)
    samples = np.moveaxis(planes[:, 0], 0, -1).reshape(page.imagelength, page.imagewidth, -1)
    if photometric == PHOTOMETRIC.PALETTE:
        samples = np.asarray(page.colormap).T[samples[..., 0]]
    pixels = grey(samples)
    return pixels.max() - pixels if photometric == PHOTOMETRIC.MINISWHITE else pixels
