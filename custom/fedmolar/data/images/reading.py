"""The one image reader, for training, cropping and prediction. It goes by a file's content, not its suffix."""

from __future__ import annotations

import hashlib
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedmolar.data.images.picture import DICOM_START_BYTES, Picture, Refusal, blaming, is_dicom
from fedmolar.errors import InputError

IMAGE_SUFFIXES = {
    ".png",
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".tif",
    ".tiff",
    ".bmp",
    ".jp2",
    ".j2k",
    ".webp",
    ".gif",
    ".pgm",
    ".ppm",
    ".dcm",
    ".dicom",
}
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# What turns up under an image's name, by its first bytes.
_OTHER_FILES = {
    rb"\Z": "it is empty",
    rb"version https://git-lfs": "it is a Git LFS pointer; `git lfs pull` fetches the image",
    rb"(?i)\s*<(!doctype html|html)": "it is a web page, as a failed download leaves",
    rb"%PDF-": "it is a PDF; export the image as PNG, TIFF or DICOM",
    rb"(?s)....ftyp(hei|mif1|avif)": "it is HEIC or AVIF; export it as PNG, TIFF or DICOM",
    rb"PK\x03\x04|\x1f\x8b\x08": "it is a zip or gzip archive; unpack it",
}
MAX_IMAGE_BYTES = 1024**3


class UnreadableImage(InputError):
    """The file at `path` gives no picture, for this `reason`."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"Cannot read {self.path}: {self.reason}."


class ChangedImage(InputError):
    """A file no longer has the hash that it was checked with."""


def read_image(path: Path, sha256: str | None = None) -> np.ndarray:
    """Return only the pixels of `read_picture`, which takes the same arguments."""
    return read_picture(path, sha256).pixels


def read_picture(path: Path, sha256: str | None = None) -> Picture:
    """Return the picture at `path`, or raise UnreadableImage. With `sha256`, other bytes raise ChangedImage."""
    content = _content(path)
    if sha256 is not None and hashlib.sha256(content).hexdigest() != sha256:
        raise ChangedImage(f"{path} has changed since it was checked. Put the old file back, or start a new run.")
    return decode_picture(content, path)


def image_hash(path: Path) -> str:
    """Return the SHA-256 of the image at `path` without decoding it, or raise UnreadableImage."""
    return hashlib.sha256(_content(path)).hexdigest()


def _content(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise UnreadableImage(path, "it is not a file" if path.exists() else "there is no such file")
        if path.stat().st_size > MAX_IMAGE_BYTES:
            raise UnreadableImage(path, f"it is past the limit of {MAX_IMAGE_BYTES:,} bytes")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableImage(path, error.strerror or str(error)) from error


def decode_picture(content: bytes, path: Path) -> Picture:
    """As `read_picture`, from the file's `content`. `path` only names the file in an error."""
    try:
        with blaming("its header is cut short or malformed"):
            picture = _decode(content)
    except Refusal as refusal:
        raise UnreadableImage(path, str(refusal)) from refusal
    if not np.isfinite(picture.pixels).all():
        raise UnreadableImage(path, "some of its pixels are NaN or infinite")
    return replace(picture, sha256=hashlib.sha256(content).hexdigest())


def find_files(folder: Path) -> list[Path]:
    """Return every file below `folder`, in order, less hidden ones. Linked folders are followed, once each."""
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
    """Return a file's `name` as valid UTF-8, which the tables that list it must be."""
    return str(name).encode(errors="replace").decode()


def is_image(path: Path) -> bool:
    """Return whether `path` is meant as an image: by its suffix or, for DICOM, which often has none, by its header."""
    by_suffix = path.suffix.lower() in IMAGE_SUFFIXES
    try:
        if path.name.upper() == "DICOMDIR" or not path.is_file():
            return by_suffix
        with path.open("rb") as file:
            if not is_dicom(file.read(DICOM_START_BYTES)):
                return by_suffix
    except OSError:
        return by_suffix or not path.suffix  # Reading it will give the cause.
    from fedmolar.data.images.dicom import is_other_object

    return not is_other_object(path)


def looks_uncropped(image: np.ndarray) -> bool:
    """Return whether `image` is large and much wider than high, where a crop is small or nearly square."""
    height, width = image.shape
    return width >= 500 and width >= 1.55 * height


def _decode(content: bytes) -> Picture:
    """Each decoder is imported when a file needs it, as most studies have only one kind."""
    if is_dicom(content):
        from fedmolar.data.images.dicom import read_dicom

        return read_dicom(content)
    for start, reason in _OTHER_FILES.items():
        if re.match(start, content):
            raise Refusal(reason)
    from fedmolar.data.images.raster import read_raster, read_tiff

    return read_tiff(content) if content.startswith(_TIFF_STARTS) else read_raster(content)
