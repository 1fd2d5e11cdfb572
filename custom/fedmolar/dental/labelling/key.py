"""The coordinator's key, which alone says what each picture in each pack is."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from fedmolar.dental.shapes import Box
from fedmolar.errors import InputError
from fedmolar_analysis.files import write_text

UNREADABLE = "unreadable"
PAPER_CLASSES = ("1", "2A", "2B", "2C", "3A", "3B", "3C")
PRIVATE = "private"

Boxes = dict[int, Box]  # By FDI number, in fractions of the radiograph's sides.
Answer = str | Boxes  # A class or UNREADABLE; or a radiograph's molars, of which there may be none.


class Case(BaseModel):
    """A crop to label, or a radiograph to draw on."""

    name: str  # As the manifest writes it, or its path below the radiographs' folder.
    path: str  # Relative to the labelling folder.
    sha256: str
    patient: str
    size: tuple[int, int]  # Width and height.
    cells: dict[str, str] = {}  # The rest of its row in the manifest.
    start: Boxes = {}  # Boxes to correct.


class Pack(BaseModel):
    id: str
    name: str  # Of its folder.
    rater: str
    cases: list[int]  # Each picture's place in `Key.cases`. A case that comes twice is a hidden repeat.
    settles: bool = False


class Key(BaseModel):
    format: Literal[1] = 1
    task: Literal["classes", "boxes"]
    classes: tuple[str, str] | None = None  # The user's own two, in place of the paper's.
    placed: bool = False  # Crops are shown with their place in the radiograph.
    source: str  # The manifest or the radiographs' folder, relative to the labelling folder.
    cases: list[Case]
    packs: list[Pack] = []

    @property
    def noun(self) -> str:
        return "radiograph" if self.task == "boxes" else "crop"

    def save(self, folder: Path) -> None:
        write_text(folder / PRIVATE / "key.json", self.model_dump_json())


def read_key(folder: Path) -> Key:
    path = folder / PRIVATE / "key.json"
    if not path.is_file():
        raise InputError(f"{folder} has no {PRIVATE}/key.json. Name first the folder that `fedmolar label` wrote.")
    try:
        return Key.model_validate_json(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged, or from a later fedmolar. Restore it from a copy.") from error
