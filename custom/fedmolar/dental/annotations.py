"""What every annotation format is read into, what was wrong with it, and which tooth a label names."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from fedmolar.dental.shapes import Box

# 17 and 32 are FDI numbers of other teeth too, so the numbering is always stated, never guessed.
LOWER_THIRD_MOLARS = {"fdi": {38: 38, 48: 48}, "universal": {17: 38, 32: 48}}
# Only words for the tooth itself may come first: `canal 38` and `caries (38)` are other things.
_TOOTH_WORDS = (
    "tooth|teeth|fdi|t|number|no|lower|mandibular|left|right|third|3rd|wisdom|molar|m3|permanent|germ|impacted|"
    "partially|unerupted|erupted|mesioangular|distoangular|horizontal|vertical|zahn|diente|dente|dent|tand|"
    "object|bbox|box|region|roi"
)
_TOOTH_NUMBER = re.compile(
    rf"(?:{_TOOTH_WORDS}|[\s_#(:.-])*(?:(?P<quadrant>[1-4])[.,-](?P<place>[1-8])|(?P<number>\d\d?))(?!\d|st|nd|rd|th)",
    re.IGNORECASE,
)
# After the number, these name the canal beside the tooth, whose outline would widen the tooth's box.
_CANAL = re.compile(r"(mandibular|inferior|alveolar|[\W_])*(canal|nerve|ian|iac|idn|mc)(canal|[\W_])*", re.IGNORECASE)
# As DENTEX's test set has it: the number of a diagnosis, its name, and the tooth, which the shape outlines whole.
DIAGNOSED = re.compile(r"\d-(?P<diagnosis>[^\W\d]\D*)-(?P<number>\d\d)")
_NUMBER_ATTRIBUTE = re.compile(r"(tooth|teeth|fdi)([\W_]*(number|num|no|nr|id|code|fdi))*|number", re.IGNORECASE)
_PALMER = {"ll8": 38, "lr8": 48}

Shape = tuple[str, Box | None]  # A label as written, and its box if it has a usable one.


@dataclass(frozen=True)
class Annotation:
    """The teeth that one file marks on one radiograph.

    Attributes:
        source: That file.
        image_names: What it calls the image, the most trusted first.
        shapes: In the image's pixels as a viewer shows them, or else `in_fractions` of its sides.
        size: The image's width and height, where the file states them.
        holds_image: The file has its own copy of the radiograph.
        from_table: The image's name has been through a spreadsheet.
        diseased_only: Healthy teeth are not marked, so a tooth without a shape may well be there.
    """

    source: Path
    image_names: tuple[str, ...]
    shapes: list[Shape]
    size: tuple[float, float] | None = None
    in_fractions: bool = False
    holds_image: bool = False
    from_table: bool = False
    diseased_only: bool = False


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    """Return an image's `width` and `height` as numbers; None for the null, 0 or -1 of a tool that does not know."""
    try:
        size = float(width), float(height)
    except (TypeError, ValueError):
        return None
    return size if min(size) > 0 else None


def full_label(label: Any, attributes: Any) -> str:
    """Return a shape's `label`, followed by the tooth's number where only its `attributes` give one."""
    text = str(label).strip()
    if tooth_number(text, "fdi") is None and isinstance(attributes, Mapping):
        for name, value in attributes.items():
            if value and _NUMBER_ATTRIBUTE.fullmatch(str(name)) and str(value) != text:
                return f"{text} {value}".strip()
    return text


def tooth_number(label: str, numbering: str) -> int | None:
    """Return the number, in this `numbering`, of a `label` such as `38`, `3.8`, `38 - 3rd Molar` or `6-impacted-38`."""
    if found := DIAGNOSED.fullmatch(label):
        return None if _CANAL.fullmatch(found["diagnosis"]) else int(found["number"])
    if not (found := _TOOTH_NUMBER.match(label)) or _CANAL.fullmatch(label, found.end()):
        return None
    if found["number"]:
        return int(found["number"])
    return int(found["quadrant"] + found["place"]) if numbering == "fdi" else None


def lower_third_molar(label: str, numbering: str) -> int | None:
    """Return 38 or 48 if `label` names that tooth in this `numbering`."""
    palmer = _PALMER.get(label.replace(" ", "").lower())
    return palmer or LOWER_THIRD_MOLARS[numbering].get(tooth_number(label, numbering) or 0)


class Finding(NamedTuple):
    """What is wrong with a `file`, or one `tooth` in it. Like causes have the same `reason`, and differ in `detail`."""

    file: str
    reason: str
    tooth: int | str = ""
    detail: str = ""


def summarise(findings: list[Finding]) -> list[str]:
    """Return one line for each reason among `findings`, with its count and first example."""
    first = {finding.reason: finding for finding in reversed(findings)}
    return [
        f"{count:>6}  {reason} ({'first: ' if count > 1 else ''}{_example(first[reason])})"
        for reason, count in Counter(finding.reason for finding in findings).items()
    ]


def _example(finding: Finding) -> str:
    return ", ".join(filter(None, [finding.file, f"tooth {finding.tooth}" if finding.tooth else "", finding.detail]))
