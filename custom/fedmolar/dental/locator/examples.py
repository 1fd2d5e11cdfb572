"""Annotated folders as examples to learn from. The absence of a molar is learned too, so it must be certain."""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedmolar.data.images.reading import UnreadableImage
from fedmolar.dental.collection import Radiograph, find_radiographs
from fedmolar.dental.findings import Finding, summarise
from fedmolar.dental.formats.reading import FORMATS
from fedmolar.dental.locator.views import TEETH, WINDOW, shrink, whole
from fedmolar.dental.molars import find_molars, numbering_advice, tooth_at
from fedmolar.dental.shapes import Box
from fedmolar.errors import InputError
from fedmolar.phases import counted

LEAST_MOLARS, MAX_RADIOGRAPHS = 10, 5_000


@dataclass(frozen=True, eq=False)
class Example:
    path: Path
    patient: str  # Shared by a radiograph's copies.
    shrunk: np.ndarray
    boxes: dict[int, Box]  # By the tooth that belongs on the box's side, in fractions of the radiograph.

    @property
    def checksum(self) -> int:
        return zlib.crc32(self.shrunk.tobytes())


def read_examples(
    folders: Sequence[Path], format_name: str, numbering: str | None = None
) -> tuple[list[Example], list[Finding]]:
    """The usable radiographs, once each, and what was left out."""
    numbering = numbering or FORMATS[format_name].NUMBERING
    listed, skipped = [], []
    for folder in folders:
        radiographs, left_over = find_radiographs(folder, format_name)
        _refuse_without_molars(folder, radiographs, numbering)
        listed += [(folder, radiograph) for radiograph in radiographs]
        skipped += left_over
    if len(listed) > MAX_RADIOGRAPHS:
        raise InputError(f"The folders hold {len(listed):,} radiographs, past the limit of {MAX_RADIOGRAPHS:,}.")
    examples: dict[bytes, Example] = {}
    for folder, radiograph in counted("Reading radiographs", listed):
        example, faults = _example(folder, radiograph, numbering)
        if example and examples.setdefault(hashlib.sha256(example.shrunk.tobytes()).digest(), example) is not example:
            faults = [Finding(str(radiograph.path), "the same image was read before")]
        skipped += faults
    if (molars := count_molars(list(examples.values()))) < LEAST_MOLARS:
        lines = [f"A locator needs at least {LEAST_MOLARS} marked lower third molars, and {molars} are usable."]
        raise InputError("\n".join([*lines, *summarise(skipped)]))
    return list(examples.values()), skipped


def count_molars(examples: Sequence[Example]) -> int:
    return sum(len(example.boxes) for example in examples)


def cautions(examples: Sequence[Example]) -> list[str]:
    if len(TEETH) * len(examples) - count_molars(examples) >= LEAST_MOLARS:
        return []
    return [
        "Hardly any side lacks its third molar, so the locator will take second molars for third ones. "
        "Add radiographs without them."
    ]


def _refuse_without_molars(folder: Path, radiographs: list[Radiograph], numbering: str) -> None:
    """Beside a sound folder, one that numbers its teeth otherwise would teach that its molars are absent."""
    if advice := numbering_advice(radiographs, numbering):
        last = "If its radiographs truly have none, name a folder that holds others too."
        raise InputError("\n".join([f"No lower third molar is marked in {folder}.", *advice, last]))


def _example(folder: Path, radiograph: Radiograph, numbering: str) -> tuple[Example | None, list[Finding]]:
    file = str(radiograph.path)
    if all(annotation.diseased_only for annotation in radiograph.annotations):
        return None, [Finding(file, "only diseased teeth are marked, so a healthy molar would count as absent")]
    try:
        image = whole(radiograph.read().pixels, radiograph.path)
    except UnreadableImage as error:
        return None, [Finding(file, "unreadable image", detail=error.reason)]
    height, width = image.shape
    molars = find_molars(radiograph, numbering, width, height)
    if molars.skipped:
        return None, molars.skipped
    boxes = {tooth_at(box, width): box.scaled(1 / width, 1 / height) for box in molars.boxes.values()}
    if len(boxes) < len(molars.boxes):
        return None, [Finding(file, "both molars are marked on one side")]
    for tooth, box in boxes.items():
        if not WINDOW.top < (box.top + box.bottom) / 2 < WINDOW.bottom:
            return None, [Finding(file, "the tooth is above or below where the locator looks", tooth)]
    return Example(radiograph.path, f"{folder}/{radiograph.original}", shrink(image), boxes), []
