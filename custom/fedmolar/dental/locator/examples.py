"""Annotated folders as examples to learn from. The absence of a molar is learned too, so it must be certain."""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedmolar.data.images.borders import picture_extent
from fedmolar.data.images.reading import UnreadableImage
from fedmolar.dental.annotations import Finding, summarise
from fedmolar.dental.collection import Radiograph, find_radiographs
from fedmolar.dental.cutting import tooth_at
from fedmolar.dental.formats import FORMATS
from fedmolar.dental.locator.views import TEETH, WINDOW, shrink, whole
from fedmolar.dental.molars import find_molars, numbering_advice
from fedmolar.dental.shapes import Box
from fedmolar.errors import InputError
from fedmolar.progress import counted

_LEAST_MOLARS, _MAX_RADIOGRAPHS = 10, 5_000


@dataclass(frozen=True, eq=False)
class Example:
    """One annotated radiograph.

    Attributes:
        path: Its file.
        patient: Shared by its copies.
        shrunk: Its pixels without any border, from `shrink`.
        boxes: By the tooth that belongs on the box's side, in fractions of those pixels.
    """

    path: Path
    patient: str
    shrunk: np.ndarray
    boxes: dict[int, Box]

    @property
    def checksum(self) -> int:
        """Of its pixels, so that its random views do not depend on its name or place."""
        return zlib.crc32(self.shrunk.tobytes())


def read_examples(
    folders: Sequence[Path], format_name: str, numbering: str | None = None, table: Path | None = None
) -> tuple[list[Example], list[Finding]]:
    """Read annotated folders.

    Args:
        folders: Each holds radiographs and their annotations.
        format_name: A key of `FORMATS`.
        numbering: How teeth are numbered, if not as is usual for the format.
        table: A boxes table to read in place of the folders' own annotations.

    Returns:
        The usable radiographs, once each, and what was left out.
    """
    numbering = numbering or FORMATS[format_name].numbering
    listed, skipped = [], []
    for folder in folders:
        radiographs, left_over = find_radiographs(folder, format_name, table)
        # Beside a sound folder, one that numbers its teeth otherwise would teach that its molars are absent.
        if advice := numbering_advice(radiographs, numbering):
            raise InputError(
                "\n".join([f"No lower third molar is marked in {folder}.", *advice])
                + "\nIf its radiographs truly have none, name a folder that holds others too."
            )
        listed += [(folder, radiograph) for radiograph in radiographs]
        skipped += left_over
    if len(listed) > _MAX_RADIOGRAPHS:
        raise InputError(f"The folders hold {len(listed):,} radiographs, past the limit of {_MAX_RADIOGRAPHS:,}.")
    examples: dict[bytes, Example] = {}
    for folder, radiograph in counted("Reading radiographs", listed):
        example, faults = _example(folder, radiograph, numbering)
        if example and examples.setdefault(hashlib.sha256(example.shrunk.tobytes()).digest(), example) is not example:
            faults = [Finding(str(radiograph.path), "the same image was read before")]
        skipped += faults
    if (molars := count_molars(list(examples.values()))) < _LEAST_MOLARS:
        lines = [f"A locator needs at least {_LEAST_MOLARS} marked lower third molars, and {molars} are usable."]
        raise InputError("\n".join([*lines, *summarise(skipped)]))
    if len(TEETH) * len(examples) - molars < min(_LEAST_MOLARS, len(examples) / 10):
        raise InputError(
            "Hardly any side lacks its third molar, so the locator would take second molars for third ones. "
            "Add radiographs without them."
        )
    return list(examples.values()), skipped


def count_molars(examples: Sequence[Example]) -> int:
    """Return how many molars are marked in `examples`."""
    return sum(len(example.boxes) for example in examples)


def _example(folder: Path, radiograph: Radiograph, numbering: str) -> tuple[Example | None, list[Finding]]:
    file = str(radiograph.path)
    if all(annotation.diseased_only for annotation in radiograph.annotations):
        return None, [Finding(file, "only diseased teeth are marked, so a healthy molar would count as absent")]
    try:
        picture = radiograph.read()
        left, top, right, bottom = picture_extent(whole(picture.pixels, radiograph.path))
    except UnreadableImage as error:
        return None, [Finding(file, "unreadable image", detail=error.reason)]
    molars = find_molars(radiograph, numbering, picture)
    if molars.skipped:
        return None, molars.skipped
    fractions = [box.as_share_of(Box(left, top, right, bottom)) for box in molars.boxes.values()]
    boxes = {tooth_at(box, 1): box for box in fractions}
    if len(boxes) < len(molars.boxes):
        return None, [Finding(file, "both molars are marked on one side")]
    if not all(WINDOW.top < box.centre[1] < WINDOW.bottom for box in fractions):
        return None, [Finding(file, "a tooth is above or below where the locator looks")]
    shrunk = shrink(picture.pixels[top:bottom, left:right])
    return Example(radiograph.path, f"{folder}/{radiograph.original}", shrunk, boxes), []
