"""What every annotation format is read into, and which tooth a label names."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedmolar.dental.shapes import Box

# 17 and 32 are FDI numbers of other teeth too, so the numbering is always stated, never guessed.
LOWER_THIRD_MOLARS = {"fdi": {38: 38, 48: 48}, "universal": {17: 38, 32: 48}}
# Only words for the tooth itself may come first: `canal 38` and `caries (38)` are other things.
_TOOTH_WORDS = "tooth|teeth|fdi|t|number|no|lower|mandibular|left|right|third|3rd|wisdom|molar"
_TOOTH_NUMBER = re.compile(
    rf"(?:{_TOOTH_WORDS}|[\s_#(:.-])*(?:(?P<quadrant>[1-4])[.,-](?P<place>[1-8])|(?P<number>\d\d?))(?!\d|st|nd|rd|th)",
    re.IGNORECASE,
)
# After the number, these name the canal beside the tooth, whose outline would widen the tooth's box.
_CANAL = re.compile(r"(mandibular|inferior|alveolar|[\W_])*(canal|nerve|ian|iac|idn|mc)(canal|[\W_])*", re.IGNORECASE)
_PALMER = {"ll8": 38, "lr8": 48}

Shape = tuple[str, Box | None]  # A label as written, and its box if it has a usable one.


@dataclass(frozen=True)
class Annotation:
    """The teeth that one file marks on one radiograph."""

    source: Path
    image_names: tuple[str, ...]  # The most trusted first.
    shapes: list[Shape]
    size: tuple[float, float] | None = None  # Width and height, where the file states them.
    in_fractions: bool = False  # Boxes are fractions of the image's sides, not pixels.
    holds_image: bool = False  # The file has its own copy of the radiograph.
    from_table: bool = False  # The image's name has been through a spreadsheet.
    diseased_only: bool = False  # Healthy teeth are not marked, so a tooth without a shape may well be there.


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    """Tools that do not know an image's size write null, 0 or -1."""
    try:
        size = float(width), float(height)
    except (TypeError, ValueError):
        return None
    return size if min(size) > 0 else None


def tooth_number(label: str, numbering: str) -> int | None:
    """The number in a label such as `38`, `3.8`, `38 - 3rd Molar` or `Third Molar (38)`."""
    if not (found := _TOOTH_NUMBER.match(label)) or _CANAL.fullmatch(label, found.end()):
        return None
    if found["number"]:
        return int(found["number"])
    return int(found["quadrant"] + found["place"]) if numbering == "fdi" else None


def lower_third_molar(label: str, numbering: str) -> int | None:
    """38 or 48 if a label names that tooth."""
    palmer = _PALMER.get(label.replace(" ", "").lower())
    return palmer or LOWER_THIRD_MOLARS[numbering].get(tooth_number(label, numbering) or 0)
