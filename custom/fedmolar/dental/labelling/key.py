"""The coordinator's key, which alone says what each picture in each pack is."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from fedmolar.dental.classes import OVERLAP, task_of
from fedmolar.dental.shapes import Box
from fedmolar.errors import InputError
from fedmolar_analysis.files import write_text
from fedmolar_analysis.task import Task

UNREADABLE = "unreadable"
PRIVATE = "private"

Boxes = dict[int, Box]  # By FDI number, in fractions of the sides of what is shown.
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
    turn: int = 1  # How the file's pixels were turned to face the rater, as an EXIF orientation.
    shown: Box | None = None  # The part that the rater sees: a radiograph without its border.

    def in_pixels(self, box: Box) -> Box:
        """Return a `box` of the page in whole pixels of the file as it is stored, as tables give it."""
        return box.placed_in(self.shown or Box(0, 0, *self.size)).as_stored(self.turn, *self.size).rounded()


class Pack(BaseModel):
    """What one rater is given."""

    id: str
    name: str  # Of its folder.
    rater: str
    cases: list[int]  # Each picture's place in `Key.cases`. A case that comes twice is a hidden repeat.
    settles: bool = False

    def folder(self, labelling: Path) -> Path:
        """Return where this pack lies in the `labelling` folder."""
        return labelling / "packs" / self.name


class Key(BaseModel):
    """All cases and packs of one labelling folder."""

    format: Literal[1] = 1
    task: Literal["classes", "boxes"]
    classes: tuple[str, ...] | None = None  # The user's own, in place of the paper's.
    ordered: bool = True  # False for more than two classes that are no grades.
    placed: bool = False  # Crops are shown with their place in the radiograph.
    source: str  # The manifest or the radiographs' folder, relative to the labelling folder.
    cases: list[Case] = []
    packs: list[Pack] = []
    kept: list[dict[str, str]] = []  # In a review, the manifest's rows that are not read again.

    @property
    def noun(self) -> str:
        """What a case is called."""
        return "radiograph" if self.task == "boxes" else "crop"

    @property
    def labels(self) -> Task:
        """The classes that a network will be trained on."""
        return task_of(self.classes)

    @property
    def scale(self) -> tuple[str, ...]:
        """The categories of kappa. As in the paper, it takes the digit of a class and not its letter."""
        return self.classes or ("1", "2", "3")

    def place_of(self, answer: Answer) -> int:
        """Return the place of `answer` on the scale, or -1 for no rating."""
        return -1 if answer == UNREADABLE else self.scale.index(str(answer) if self.classes else str(answer)[0])

    def label_of(self, answer: str) -> str:
        """Return the label that `answer` counts as, such as overlap for 2A."""
        return answer if self.classes or answer == UNREADABLE else OVERLAP.classes[OVERLAP.subclasses[answer]]

    def save(self, folder: Path) -> None:
        """Write the key into the labelling `folder`."""
        write_text(folder / PRIVATE / "key.json", self.model_dump_json())


def read_key(folder: Path) -> Key:
    """Return the key of a labelling `folder`, or raise InputError if it has none that can be read."""
    path = folder / PRIVATE / "key.json"
    try:
        return Key.model_validate_json(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(
            f"{folder} has no {PRIVATE}/key.json. Name first the folder that `fedmolar label` wrote."
        ) from error
    except ValueError as error:
        raise InputError(f"{path} is damaged, or from a later fedmolar. Restore it from a copy.") from error


def relative(path: Path, folder: Path) -> str:
    """Return the way from `folder` to `path`, which still holds when both are moved together."""
    return Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()
