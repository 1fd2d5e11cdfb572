"""PNG, JPEG, TIFF and their like. Pillow reads them, except where it would spoil a deep picture."""

from __future__ import annotations

import io
import logging
import re
import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image, ImageFile, PngImagePlugin
from tifffile import COMPRESSION, PHOTOMETRIC, SAMPLEFORMAT, TiffFile, TiffPage

from fedmolar.data.images.codestream import decode_stream, describe, ended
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
_PNG = b"\x89PNG\r\n\x1a\n"
_PNG_PICTURE_CHUNKS = (b"IHDR", b"PLTE", b"acTL", b"IDAT", b"IEND")
_VIEW = "fedmolar-view"  # The key of a PNG's text.

# Our own, lower pixel limit gives the message.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module="PIL")  # Remarks on metadata, which name no file.
logging.getLogger("imagecodecs").setLevel(logging.CRITICAL)
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, None)
_PLAIN = (*_GREY, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # It remarks on every odd tag.


def read_raster(content: bytes) -> Picture:
    """Return the picture in the `content` of a file that is neither DICOM nor TIFF, or raise Refusal."""
    if content.startswith(_PNG):
        return _read_png(content)
    if not (stream := describe(content)):
        return Picture(_read(content))
    is_deep = stream.bits > 8 and (stream.kind == "JPEG" or stream.channels > 1)
    if is_deep or stream.kind == "JPEG-LS":
        return Picture(grey(decode_stream(content, stream)))
    return Picture(_read(ended(content, stream)))


def write_png(path: Path, pixels: np.ndarray, view: str = WIDE) -> None:
    """Write grey `pixels` to `path`, marked with their `view` unless that is the wide one."""
    texts = PngImagePlugin.PngInfo()
    if view != WIDE:
        texts.add_text(_VIEW, view)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, "PNG", pnginfo=texts, compress_level=1)


def pillow_grey(opened: Image.Image) -> np.ndarray:
    """Return the upright grey pixels of an `opened` image."""
    with blaming(DAMAGED_PIXELS):
        opened.load()
    if opened.mode.startswith(("I", "F")):
        pixels = np.asarray(opened).astype(np.float32)  # Converting would clip these to 8 bits.
    elif opened.mode == "LAB":
        pixels = np.array(opened.getchannel("L"))
    else:
        pixels = np.array((opened.convert("RGBA") if opened.mode == "P" else opened).convert("L"))
    return upright(pixels, _orientation(opened))


def _read(content: bytes) -> np.ndarray:
    try:
        opened = Image.open(io.BytesIO(content), formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise Refusal(f"it is past the limit of {MAX_PIXELS:,} pixels") from error
    except Image.UnidentifiedImageError as error:
        raise Refusal("it is not a whole PNG, JPEG, TIFF, BMP or DICOM image") from error
    with opened:
        # A camera's JPEG may carry a preview as a second frame.
        refuse_size(opened.height, opened.width, 1 if opened.format == "MPO" else getattr(opened, "n_frames", 1))
        with blaming(DAMAGED_PIXELS):
            samples = _deep_channels(opened, content)
        return pillow_grey(opened) if samples is None else upright(grey(samples), _orientation(opened))


def _deep_channels(opened: ImageFile.ImageFile, content: bytes) -> np.ndarray | None:
    """The samples of an image with several channels of more than 8 bits, of which Pillow keeps only the high byte."""
    if len(opened.getbands()) == 1:
        return None
    if opened.format == "PNG" and ";16" in str(opened.tile[0].args):
        return imagecodecs.png_decode(content)
    if opened.format == "PPM" and opened.tile[0].codec_name != "raw":
        samples = np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED))
        return samples[..., ::-1] if samples.dtype == np.uint16 else None
    return None


def _orientation(opened: Image.Image) -> object:
    try:
        return opened.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, struct.error):  # Editors write malformed EXIF, which viewers ignore.
        return None


def _read_png(content: bytes) -> Picture:
    chunks = list(_png_chunks(content))
    try:
        pixels = _read(content)
    except (Refusal, ValueError, OSError):
        # Pillow also gives up over what is no part of the picture: a large colour profile, a comment's checksum.
        kept = [chunk for kind, chunk in chunks if kind in _PNG_PICTURE_CHUNKS or (kind == b"eXIf" and _intact(chunk))]
        pixels = _read(b"".join([_PNG, *kept]))
    is_whole = all(_intact(chunk) for kind, chunk in chunks if kind == b"IDAT")
    doubts = () if is_whole else ("the pixels do not match the file's own checksum, so may be damaged",)
    marks = (re.fullmatch(rb"tEXt%b\0([a-z]{1,20})" % _VIEW.encode(), chunk[4:-4]) for _, chunk in chunks)
    return Picture(pixels, doubts, view=next((mark[1].decode() for mark in marks if mark), WIDE))


def _png_chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each chunk's kind, and the whole of it: length, kind, data and checksum."""
    start, kind = len(_PNG), b""
    while start < len(content) and kind != b"IEND":
        end = start + 12 + int.from_bytes(content[start : start + 4])
        kind = content[start + 4 : start + 8]
        yield kind, content[start:end]
        start = end


def _intact(chunk: bytes) -> bool:
    return zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:])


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
