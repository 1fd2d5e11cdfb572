"""The pictures that raters see: drawn once for each case, and copied into packs under bare numbers."""

from __future__ import annotations

import secrets
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageOps
from PIL.PngImagePlugin import PngInfo

from fedmolar.data.images.preprocessing import to_bytes
from fedmolar.dental.labelling.key import PRIVATE, Key
from fedmolar.dental.shapes import Box

_LONGEST_SIDE, _OVERVIEW_SIDE = 2400, 1200
_CROP, _WHOLE, _RADIOGRAPH = ".png", "-whole.jpg", ".jpg"
_OUTLINE = "#f0e442"
_QUALITY = 90
_MOST_PADDING = 4096  # Bytes.
_SAME_PIXELS = 0.98  # The least correlation. A crop that was saved as JPEG still reaches it.


class Place(NamedTuple):
    """Where a crop lies in its radiograph."""

    radiograph: np.ndarray
    region: Box
    mirrored: bool


def find_crop(crop: np.ndarray, radiograph: np.ndarray) -> Place | None:
    """Return where `radiograph` holds the pixels of `crop`, or None, so that nobody else's jaw is shown beside it."""
    height, width = crop.shape
    if height > radiograph.shape[0] or width > radiograph.shape[1] or crop.min() == crop.max():
        return None
    for mirrored in (False, True):
        sought = crop[:, ::-1] if mirrored else crop
        scores = cv2.matchTemplate(radiograph.astype(np.float32), sought.astype(np.float32), cv2.TM_CCOEFF_NORMED)
        _, best, _, (left, top) = cv2.minMaxLoc(scores)
        if best >= _SAME_PIXELS:
            return Place(radiograph, Box(left, top, left + width, top + height), mirrored)
    return None


def store_radiograph(folder: Path, case: int, radiograph: np.ndarray) -> None:
    """Keep the picture of a `radiograph` in the labelling `folder`, under the number of its `case`."""
    _store(folder, case, _RADIOGRAPH, _shown(radiograph, _LONGEST_SIDE))


def store_crop(folder: Path, case: int, crop: np.ndarray, place: Place | None) -> None:
    """As `store_radiograph`, for a `crop` and any `place`. A mirrored crop is turned back, to face as it does there."""
    _store(folder, case, _CROP, _shown(crop[:, ::-1] if place and place.mirrored else crop, _LONGEST_SIDE))
    if place:
        whole = _shown(place.radiograph, _OVERVIEW_SIDE).convert("RGB")
        scale, line = whole.width / place.radiograph.shape[1], whole.width // 200 + 1
        ImageDraw.Draw(whole).rectangle(place.region.scaled(scale, scale), outline=_OUTLINE, width=line)
    else:
        whole = Image.new("L", (480, 240))
        ImageDraw.Draw(whole).text((240, 120), "No radiograph", "grey", anchor="mm", font_size=28)
    _store(folder, case, _WHOLE, whole)


def copy_pictures(folder: Path, key: Key, case: int, target: Path, number: int) -> None:
    """Copy the pictures of a `case` of `key` from the labelling `folder` into `target`, under this `number`.

    Each copy gains a comment of random length, so that neither size nor checksum shows a repeat.
    """
    crop_endings = (_CROP, _WHOLE) if key.placed else (_CROP,)
    for ending in (_RADIOGRAPH,) if key.task == "boxes" else crop_endings:
        comment, chunks = secrets.token_hex(8 + secrets.randbelow(_MOST_PADDING // 2)), PngInfo()
        chunks.add_text("Comment", comment)
        with Image.open(folder / PRIVATE / "pictures" / f"{case}{ending}") as picture:
            picture.save(target / f"{number}{ending}", quality=_QUALITY, comment=comment, pnginfo=chunks)


def _shown(image: np.ndarray, longest_side: int) -> Image.Image:
    picture = Image.fromarray(to_bytes(image, robust=True))
    return ImageOps.contain(picture, (longest_side, longest_side)) if max(picture.size) > longest_side else picture


def _store(folder: Path, case: int, ending: str, picture: Image.Image) -> None:
    (folder / PRIVATE / "pictures").mkdir(exist_ok=True)
    picture.save(folder / PRIVATE / "pictures" / f"{case}{ending}", quality=_QUALITY)
