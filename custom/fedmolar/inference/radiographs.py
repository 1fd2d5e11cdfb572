"""Whole radiographs through a locator and a model: find each molar, cut it as the model's crops were cut, score it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from fedmolar.data.images.picture import Picture
from fedmolar.data.images.reading import UnreadableImage, as_text, read_picture
from fedmolar.dental.cutting import cut_molar
from fedmolar.dental.locator.finds import NONE_FOUND, Find
from fedmolar.dental.locator.model import load_locator
from fedmolar.dental.locator.views import whole
from fedmolar.dental.recipes import RECIPES
from fedmolar.errors import InputError
from fedmolar.inference.outputs import cautions
from fedmolar.inference.page import Side, write_page
from fedmolar.inference.prediction import Prepared, not_scored, numbered_name, prepare, score_images
from fedmolar.models.model_file import TrainedModel
from fedmolar.phases import counted

_USUAL_RECIPE = "authors"
_GUESS = (
    f"This model does not say how its crops were cut, so the recipe {_USUAL_RECIPE} is taken. "
    "Name the right one with --recipe."
)
_UNLIKE_ADVICE = "check that the box holds a third molar, and read this radiograph by eye"


class RadiographPredictor:
    def __init__(self, model: TrainedModel, locator: Path, recipe: str | None = None) -> None:
        own = model.info.crop_recipe
        if recipe and recipe not in RECIPES:
            raise InputError(f"There is no recipe {recipe}. Choose {' or '.join(RECIPES)}.")
        if own and recipe and own != recipe:
            raise InputError(f"The model's crops were cut by the recipe {own}. Leave --recipe out.")
        self._model, self._recipe = model, own or recipe or _USUAL_RECIPE
        if self._recipe not in RECIPES:
            raise InputError(f"The model's crops were cut by the recipe {self._recipe}. Upgrade fedmolar to use it.")
        self._locator = load_locator(locator, str(model.network.device))
        self.guess = "" if own or recipe else _GUESS
        self.cautions = list(filter(None, [*cautions(model.info), self.guess]))

    def predict(self, paths: Sequence[Path], overlays: Path | None = None, pages: Path | None = None) -> pd.DataFrame:
        """One row a molar. A radiograph that gives none has one row, with no tooth and the reason in `note`."""
        tables = []
        for number, path in enumerate(counted("Scoring radiographs", paths), 1):
            tables.append(self._rows(path, numbered_name(number, path), overlays, pages))
        # The columns follow from what was asked for, even if no radiograph gave a molar.
        files = [name for name, folder in (("gradcam", overlays), ("page", pages)) if folder]
        table = pd.concat(tables, ignore_index=True)
        return table.reindex(columns=[*table.columns.drop(files, errors="ignore"), *files])

    def _rows(self, path: Path, name: str, overlays: Path | None, pages: Path | None) -> pd.DataFrame:
        try:
            picture = read_picture(path)
            finds = self._locator.find(whole(picture.pixels, path))
        except UnreadableImage as error:
            return self._table(path, [], [not_scored(error)])
        molars = [find for find in finds if find.found]
        missed = [f"tooth {find.tooth} is a {find.doubt}" for find in finds if find.doubt and not find.found]
        crops = [self._crop(picture, find) for find in molars]
        files = [overlays / f"{name}_{find.tooth}.png" for find in molars] if overlays else None
        table = self._table(path, molars, crops or [NONE_FOUND], files)
        table["note"] = ["; also, ".join(filter(None, [note, *missed])) for note in table["note"]]
        if pages:
            scored = {
                find.tooth: (crop, table.iloc[row]) for row, (find, crop) in enumerate(zip(molars, crops, strict=True))
            }
            sides = [Side(find, *scored.get(find.tooth, ())) for find in finds]
            write_page(
                page := pages / f"{name}.html", path, picture.pixels, sides, self._model, self._recipe, self.cautions
            )
            table["page"] = as_text(page)
        return table

    def _crop(self, radiograph: Picture, find: Find) -> Prepared:
        pixels = cut_molar(radiograph.pixels, find.box, find.tooth, self._recipe).pixels
        crop = prepare(replace(radiograph, pixels=pixels), self._model.info, _UNLIKE_ADVICE)
        return replace(crop, notes=tuple(filter(None, (find.doubt, *crop.notes))))

    def _table(
        self, path: Path, molars: list[Find], crops: Sequence[Prepared | str], overlays: list[Path] | None = None
    ) -> pd.DataFrame:
        table = score_images(self._model, crops, overlays)
        table.insert(0, "image", as_text(path))
        table.insert(1, "tooth", pd.Series([find.tooth for find in molars], dtype="Int64"))
        table["locator_confidence"] = pd.Series([find.confidence for find in molars], dtype=float)
        for place, edge in enumerate(("x0", "y0", "x1", "y1")):
            table[edge] = pd.Series([find.box[place] for find in molars], dtype="Int64")
        return table
