"""Bare radiographs for `crop`, with a locator in place of annotations."""

from __future__ import annotations

from pathlib import Path

from fedmolar.dental.collection import Radiograph, find_bare_radiographs
from fedmolar.dental.cutting import Crop, cut_molar
from fedmolar.dental.findings import Finding
from fedmolar.dental.formats.boxes import boxes_table
from fedmolar.dental.locator.finds import NONE_FOUND
from fedmolar.dental.locator.model import load_locator
from fedmolar.dental.locator.views import whole
from fedmolar.dental.molars import Molars
from fedmolar.dental.shapes import Box
from fedmolar_analysis.files import write_csv


class LocatedFolder:
    def __init__(self, folder: Path, locator: Path, numbering: str | None = None, device: str = "auto") -> None:
        self.numbering = numbering or "fdi"  # Of a sheet of labels.
        self.radiographs, self.skipped = find_bare_radiographs(folder)
        self._folder, self._locator = folder, load_locator(locator, device)
        self._boxes: dict[str, dict[int, Box]] = {}

    def cut(self, radiograph: Radiograph, recipe: str) -> tuple[list[Crop], Molars]:
        file, picture = str(radiograph.path), radiograph.read()
        image, molars = whole(picture.pixels, radiograph.path), Molars(doubts=radiograph.doubts_about(picture))
        for find in self._locator.find(image):
            if find.found:
                molars.boxes[find.tooth] = find.box
                molars.cells[find.tooth] = {"locator_confidence": f"{find.confidence:.3f}", "review": find.doubt}
            if find.doubt:
                detail = f"confidence {find.confidence:.2f}, box {' '.join(map(str, find.box))}"
                molars.doubts.append(Finding(file, find.doubt, find.tooth, detail))
        if not molars.boxes:
            molars.skipped.append(Finding(file, NONE_FOUND))
        self._boxes[radiograph.path.relative_to(self._folder).as_posix()] = molars.boxes
        return [cut_molar(image, box, tooth, recipe) for tooth, box in molars.boxes.items()], molars

    def finish(self, out: Path) -> None:
        write_csv(out / "boxes.csv", boxes_table(self._boxes))
