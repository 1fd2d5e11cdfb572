"""The one image reader, for training, cropping and prediction."""

from __future__ import annotations

import hashlib
import io
import os
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from fedmolar.data.limits import MAX_IMAGE_BYTES, MAX_PIXELS
from fedmolar.errors import InputError

# Only these of Pillow's decoders see a user's file; some of the others start outside programs.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "JPEG2000", "WEBP", "GIF", "PPM")
IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".jp2", ".webp", ".gif", ".pgm", ".dcm", ".dicom"}
_TIFF_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0

# Our own, lower pixel limit gives the message.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnreadableImage(InputError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"Cannot read {self.path}: {self.reason}."


class ChangedImage(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path

    def __str__(self) -> str:
        return f"{self.path} has changed since it was checked. Put the old file back, or start a new run."


def read_image(path: Path, sha256: str | None = None) -> np.ndarray:
    """The picture as a viewer shows it: upright, grey (height, width), with brighter pixels higher, in any range.

    With `sha256`, the very bytes that are decoded must have that hash.
    """
    content = read_content(path)
    if sha256 is not None and hashlib.sha256(content).hexdigest() != sha256:
        raise ChangedImage(path)
    return decode_image(content, path)


def read_content(path: Path) -> bytes:
    """An image file's bytes, for a caller that both hashes and decodes them."""
    try:
        if not path.is_file():
            raise UnreadableImage(path, "it is not a file" if path.exists() else "there is no such file")
        if path.stat().st_size > MAX_IMAGE_BYTES:
            raise UnreadableImage(path, f"it is past the limit of {MAX_IMAGE_BYTES:,} bytes")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableImage(path, error.strerror or str(error)) from error


def decode_image(content: bytes, path: Path) -> np.ndarray:
    """As `read_image`, from the file's bytes. `path` only names the file in an error."""
    try:
        if not content:
            raise ValueError("it is empty")
        if _is_dicom(content):
            from fedmolar.data.images.dicom import read_dicom

            pixels = read_dicom(content)
        else:
            pixels = _read_picture(content)
        if not np.isfinite(pixels).all():
            raise ValueError("some of its pixels are NaN or infinite")
    except UnidentifiedImageError as error:
        raise UnreadableImage(path, "it is not a whole PNG, JPEG, TIFF, BMP or DICOM image") from error
    except Image.DecompressionBombError as error:
        raise UnreadableImage(path, f"it is past the limit of {MAX_PIXELS:,} pixels") from error
    except Exception as error:  # Decoders raise many kinds for a damaged file.
        raise UnreadableImage(path, (getattr(error, "strerror", None) or str(error)).rstrip(".")) from error
    return pixels


def find_files(folder: Path) -> list[Path]:
    """Every file below a folder, in order, less hidden ones. Linked folders are followed, once each."""
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(found)


def as_text(name: Path | str) -> str:
    """A file's name need not be valid UTF-8, but the tables that list it must be."""
    return str(name).encode(errors="replace").decode()


def is_image(path: Path) -> bool:
    """Whether a file is meant as an image: by its suffix or, as DICOM often has none, by its first bytes."""
    try:
        if path.suffix.lower() in IMAGE_SUFFIXES:
            return True
        if path.name == "DICOMDIR" or not path.is_file():
            return False
        with path.open("rb") as file:
            return _is_dicom(file.read(132))
    except OSError:
        return not path.suffix  # Reading it will give the cause.


def looks_uncropped(image: np.ndarray) -> bool:
    """A panoramic radiograph is large and about twice as wide as it is high; a crop is nearly square."""
    height, width = image.shape
    return width >= 500 and width >= 1.55 * height


def refuse_size(height: int, width: int, frames: int) -> None:
    if height * width > MAX_PIXELS:
        raise ValueError(f"its {width} x {height} pixels are past the limit of {MAX_PIXELS:,}")
    if frames > 1:
        raise ValueError(f"it holds {frames} frames; save the one you mean as a file of its own")


def luminance(colour: np.ndarray) -> np.ndarray:
    """RGB (height, width, 3) to grey by ITU-R 601. Equal channels keep their exact value."""
    return (colour[..., :3] @ np.array([299.0, 587.0, 114.0]) / 1000).astype(np.float32)


def _is_dicom(start: bytes) -> bool:
    # Old files have no preamble, and open with a tag of group 2 or 8.
    return start[128:132] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00")


def _read_picture(content: bytes) -> np.ndarray:
    with Image.open(io.BytesIO(content), formats=_FORMATS) as opened:
        # A camera's JPEG may carry a preview as a second frame.
        refuse_size(opened.height, opened.width, 1 if opened.format == "MPO" else getattr(opened, "n_frames", 1))
        white_is_zero = getattr(opened, "tag_v2", {}).get(_TIFF_PHOTOMETRIC) == _WHITE_IS_ZERO
        deep_colour = opened.mode.startswith("RGB") and any(";16" in str(tile.args) for tile in opened.tile)
        if deep_colour and opened.format in ("PNG", "TIFF"):
            return _read_deep_colour(content)
        picture = ImageOps.exif_transpose(opened)
    if picture.mode.startswith(("I", "F")):
        # Pillow would clip these to 8 bits, and it turns white-is-zero round only up to 8 bits.
        pixels = np.asarray(picture).astype(np.float32)
        return pixels.max() - pixels if white_is_zero else pixels
    return np.array((picture.convert("RGBA") if picture.mode == "P" else picture).convert("L"))


def _read_deep_colour(content: bytes) -> np.ndarray:
    """Pillow keeps only the high byte of 16-bit colour, which leaves 16 grey levels of a 12-bit picture."""
    import cv2

    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    if pixels is None:
        raise ValueError("its pixels are damaged or cut short")
    return luminance(pixels[..., ::-1])
