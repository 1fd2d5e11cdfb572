"""What a locator says of one side of a radiograph, and how such finds are scored against marked boxes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from fedmolar.dental.shapes import Box

POSSIBLE, FOUND, SURE = 0.2, 0.5, 0.8  # Steps of confidence.
HIT = 0.5  # The least intersection over union with the marked box.
NONE_FOUND = "no lower third molar was found"


class Find(NamedTuple):
    tooth: int
    box: Box
    confidence: float  # That the tooth is there, and in this box.

    @property
    def found(self) -> bool:
        return self.confidence >= FOUND

    @property
    def doubt(self) -> str:
        """Why a person should look at this side, if they should."""
        if not POSSIBLE <= self.confidence < SURE:
            return ""
        if self.found:
            return "doubtful find: check that the box holds the third molar"
        return "doubtful absence: a third molar may have been missed"


class Tally(NamedTuple):
    marked: int
    found: int
    hits: int

    @property
    def recall(self) -> float | None:
        return self.hits / self.marked if self.marked else None

    @property
    def precision(self) -> float | None:
        return self.hits / self.found if self.found else None


def tally(sides: Iterable[tuple[Find, Box | None]]) -> Tally:
    """Each side's find, with the box that is marked there, if any."""
    sides = list(sides)
    return Tally(
        marked=sum(marked is not None for _, marked in sides),
        found=sum(find.found for find, _ in sides),
        hits=sum(find.found and marked is not None and find.box.iou(marked) >= HIT for find, marked in sides),
    )
