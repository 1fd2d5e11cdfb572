"""Pages of captioned crops, for checking by eye."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from fedmolar.dental.cutting import Crop
from fedmolar_analysis.files import atomic
from fedmolar_analysis.task import Task

_COLUMNS, _PER_PAGE = 8, 48
_SIDE, _CAPTION, _MARGIN = 192, 40, 8
_OUTLINE, _DOUBT = "#f0e442", "#b84a00"


class ContactSheet:
    """Writes `contact-sheet.png`, `contact-sheet-2.png`, ... into a `folder` as they fill, for a `task`."""

    def __init__(self, folder: Path, task: Task) -> None:
        self._folder, self._task = folder, task
        self._pages: list[Path] = []
        self._tiles: list[Image.Image] = []
        # Pillow's own font has no accents.
        self._font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 13)

    def add(self, crop: Crop, radiograph: str, row: Mapping[str, str], doubtful: bool = False) -> None:
        """Add a `crop`, with its `radiograph`'s name, the label in its manifest `row`, and a flag if `doubtful`."""
        label = self._task.classes[int(row["label"])] if row["label"] else "no label"
        label += f" ({row['subclass']})" if row.get("subclass") else ""
        levels = crop.pixels if crop.pixels.dtype == np.uint8 else (crop.pixels >> 8).astype(np.uint8)
        picture = ImageOps.contain(ImageOps.autocontrast(Image.fromarray(levels)), (_SIDE, _SIDE)).convert("RGB")
        scale = picture.width / levels.shape[1]
        ImageDraw.Draw(picture).rectangle([edge * scale for edge in crop.tooth_box], outline=_OUTLINE)
        tile = Image.new("RGB", (_SIDE, _SIDE + _CAPTION), "white")
        tile.paste(picture, (0, _SIDE - picture.height))
        name = radiograph if len(radiograph) <= 24 else f"…{radiograph[-23:]}"
        ImageDraw.Draw(tile).text((0, _SIDE + 3), f"{name}\n{crop.tooth}  {label}", "black", self._font)
        if doubtful:
            ImageDraw.Draw(tile).rectangle([0, 0, 70, 19], _DOUBT)
            ImageDraw.Draw(tile).text((35, 10), "REVIEW", "white", self._font, anchor="mm")
        self._tiles.append(tile)
        if len(self._tiles) == _PER_PAGE:
            self.finish()

    def finish(self) -> list[Path]:
        """Write the open page, and return all pages."""
        if not self._tiles:
            return self._pages
        across, down = _SIDE + _MARGIN, _SIDE + _CAPTION + _MARGIN
        columns, rows = min(len(self._tiles), _COLUMNS), math.ceil(len(self._tiles) / _COLUMNS)
        page = Image.new("RGB", (columns * across + _MARGIN, rows * down + _MARGIN), "white")
        for place, tile in enumerate(self._tiles):
            page.paste(tile, (_MARGIN + place % _COLUMNS * across, _MARGIN + place // _COLUMNS * down))
        path = self._folder / f"contact-sheet{f'-{len(self._pages) + 1}' if self._pages else ''}.png"
        with atomic(path) as partial:
            page.save(partial, compress_level=3)
        self._pages.append(path)
        self._tiles = []
        return self._pages
