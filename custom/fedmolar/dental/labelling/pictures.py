"""The pictures that raters see: drawn once for each case, and copied into packs under bare numbers."""

from __future__ import annotations

import secrets
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from fedmolar.data.images.scaling import to_bytes
from fedmolar.dental.labelling.key import PRIVATE, Key
from fedmolar.dental.labelling.placing import Place

_LONGEST_SIDE, _OVERVIEW_SIDE = 2400, 1200
_CROP, _WHOLE, _RADIOGRAPH = ".png", "-whole.jpg", ".jpg"
_OUTLINE = "#f0e442"
_MOST_PADDING = 4096  # Bytes.


def store_radiograph(folder: Path, case: int, radiograph: np.ndarray) -> None:
    _shown(radiograph, _LONGEST_SIDE).save(_new(folder, case, _RADIOGRAPH), quality=90)


def store_crop(folder: Path, case: int, crop: np.ndarray, place: Place | None) -> None:
    """A mirrored crop is turned back, to face as it does in the radiograph beside it."""
    facing = crop[:, ::-1] if place and place.mirrored else crop
    _shown(facing, _LONGEST_SIDE).save(_new(folder, case, _CROP))
    if place:
        whole = _shown(place.radiograph, _OVERVIEW_SIDE).convert("RGB")
        scale = whole.width / place.radiograph.shape[1]
        ImageDraw.Draw(whole).rectangle(
            place.region.scaled(scale, scale), outline=_OUTLINE, width=whole.width // 200 + 1
        )
    else:
        whole = Image.new("L", (480, 240))
        ImageDraw.Draw(whole).text((240, 120), "No radiograph", "grey", anchor="mm", font_size=28)
    whole.save(_new(folder, case, _WHOLE), quality=80)


def copy_pictures(folder: Path, key: Key, case: int, target: Path, number: int) -> None:
    """Each copy gains a comment of random length, so that neither size nor checksum shows a repeat."""
    crop_endings = (_CROP, _WHOLE) if key.placed else (_CROP,)
    for ending in (_RADIOGRAPH,) if key.task == "boxes" else crop_endings:
        comment = secrets.token_hex(8 + secrets.randbelow(_MOST_PADDING // 2)).encode()
        add_comment = _png_with_comment if ending == _CROP else _jpeg_with_comment
        (target / f"{number}{ending}").write_bytes(add_comment(_stored(folder, case, ending).read_bytes(), comment))


def _shown(image: np.ndarray, longest_side: int) -> Image.Image:
    picture = Image.fromarray(to_bytes(image, robust=True))
    return ImageOps.contain(picture, (longest_side, longest_side)) if max(picture.size) > longest_side else picture


def _stored(folder: Path, case: int, ending: str) -> Path:
    return folder / PRIVATE / "pictures" / f"{case}{ending}"


def _new(folder: Path, case: int, ending: str) -> Path:
    path = _stored(folder, case, ending)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _png_with_comment(png: bytes, comment: bytes) -> bytes:
    """A text chunk goes before the closing chunk, which is the last 12 bytes."""
    chunk = b"tEXt" + (text := b"Comment\0" + comment)
    return png[:-12] + len(text).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) + png[-12:]


def _jpeg_with_comment(jpeg: bytes, comment: bytes) -> bytes:
    """A comment segment goes after the JFIF header, which is the first 20 bytes."""
    return jpeg[:20] + b"\xff\xfe" + (len(comment) + 2).to_bytes(2) + comment + jpeg[20:]
