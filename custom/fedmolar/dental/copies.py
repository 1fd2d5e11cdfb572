"""What a user should know about an export that holds augmented copies of its radiographs."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path

from fedmolar.dental.collection import Radiograph
from fedmolar.dental.findings import Finding

_TURNING = re.compile(r"vertical flip|90-degree rotations")


def doubts_about_copies(folder: Path, radiographs: list[Radiograph]) -> list[Finding]:
    first = {radiograph.original: radiograph for radiograph in reversed(radiographs)}
    reason = "a radiograph has several copies, which count as one patient"
    doubts = [
        Finding(str(first[original].path), reason, detail=f"{count} copies of {original}")
        for original, count in Counter(radiograph.original for radiograph in radiographs).items()
        if count > 1
    ]
    # Roboflow lists its augmentations here, but not which copy got which.
    for notes in sorted([*folder.glob("README.roboflow.txt"), *folder.glob("*/README.roboflow.txt")]):
        if turning := _TURNING.search(notes.read_text(encoding="utf-8", errors="replace")):
            reason = "some copies are not upright, so their crops may miss the canal: export without augmentation"
            doubts.append(Finding(str(notes), reason, detail=turning[0]))
    return doubts
