"""What prediction knows of teeth: which images are no crops of a molar, and how a whole radiograph becomes crops."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from fedmolar.data.images.borders import without_border
from fedmolar.data.images.flaws import Flaw, flaw_of, standard_thumbnail
from fedmolar.data.images.picture import Picture
from fedmolar.data.images.preprocessing import to_bytes
from fedmolar.data.images.reading import UnreadableImage, as_text, looks_uncropped, read_picture
from fedmolar.dental.classes import OVERLAP
from fedmolar.dental.cutting import RECIPES, ROOTS, cut_molar, view_of
from fedmolar.dental.flaws import has_lettering, is_negative_crop, symmetry
from fedmolar.dental.formats.boxes import EDGES
from fedmolar.dental.locator.model import NONE_FOUND, Find, load_locator
from fedmolar.dental.locator.views import whole
from fedmolar.errors import InputError
from fedmolar.models.model_file import ModelInfo
from fedmolar_analysis.files import write_text
from fedmolar_analysis.plots.heatmaps import heat_layer

Row = dict[str, Any]
Score = Callable[[Picture, str], Row]  # From a crop, and a name for files about it, to its row of the table.

_LEAST_WIDTH, _LEAST_SYMMETRY = 400, 0.3  # Pixels; the correlation of a picture with its mirror image.
_USUAL_RECIPE = "authors"
_GUESS = (
    f"This model does not say how its crops were cut, so the recipe {_USUAL_RECIPE} is taken. "
    "Name the right one with --recipe."
)
_LARGEST = (2048, 2048)
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
)


def objection_to_crop(pixels: np.ndarray, info: ModelInfo, alike: bool) -> str:
    """Return why a model of molars cannot judge an image, as a clause, or "".

    Args:
        pixels: The image.
        info: The model's description. Nothing is known against the images of another task.
        alike: Whether the image is known to be like the model's training images.
    """
    if not info.crop_recipe and tuple(info.classes) != OVERLAP.classes:
        return ""
    bare = without_border(pixels)
    # Published radiographs are sometimes squashed into squares, but their halves still mirror each other.
    shows_both_sides = bare.shape[1] >= _LEAST_WIDTH and symmetry(standard_thumbnail(bare)) > _LEAST_SYMMETRY
    if (looks_uncropped(bare) and (info.crop_recipe or not alike)) or (shows_both_sides and not alike):
        recipe = f" --recipe {info.crop_recipe}" if info.crop_recipe else ""
        return f"looks like a whole radiograph; add --locator, or cut the molars out with `fedmolar crop{recipe}`"
    # The model's own images tell a negative better, and the rule of thumb does not hold for the paper's crops.
    if not info.appearance and info.crop_recipe != "paper" and info.view != ROOTS and is_negative_crop(pixels):
        return Flaw.NEGATIVE.value
    return Flaw.LETTERING.value if has_lettering(pixels) else ""


class RadiographPredictor:
    """Finds each molar of a radiograph, cuts it as a model's crops were cut, and has it scored.

    Args:
        info: The model's description.
        locator: A locator's file.
        device: Where the locator runs.
        recipe: How the model's crops were cut, if it does not say.

    Attributes:
        cautions: What a user must know of the recipe.
    """

    def __init__(self, info: ModelInfo, locator: Path, device: str, recipe: str | None = None) -> None:
        own = ROOTS if info.view == ROOTS else info.crop_recipe
        if own and recipe and own != recipe:
            raise InputError(f"The model's crops were cut by the recipe {own}. Leave --recipe out.")
        self._info, self._recipe = info, own or recipe or _USUAL_RECIPE
        if self._recipe not in RECIPES:
            remedy = "Upgrade fedmolar to use this model" if own else f"Choose {' or '.join(RECIPES)}"
            raise InputError(f"There is no recipe {self._recipe}. {remedy}.")
        self._locator = load_locator(locator, device)
        self.cautions = [] if own or recipe else [_GUESS]

    @staticmethod
    def columns(of_scores: dict[str, Any]) -> dict[str, Any]:
        """Return the columns of a molar's row with their types, around those `of_scores`."""
        return {"tooth": "Int64", **of_scores, "locator_confidence": float, **dict.fromkeys(EDGES, "Int64")}

    def rows(self, path: Path, name: str, score: Score, pages: Path | None, cautions: Sequence[str]) -> list[Row]:
        """Return a row for each molar of a radiograph or, if it gives none, one row that says why.

        Args:
            path: The radiograph.
            name: A name for files about it.
            score: Scores a crop.
            pages: A folder for its page.
            cautions: What that page must say of the model.
        """
        shared = {"image": as_text(path)}
        try:
            picture = read_picture(path)
            if flaw_of(picture.pixels, self._info.image) is Flaw.NOISE:  # Or it would pass for a jaw without molars.
                raise UnreadableImage(path, Flaw.NOISE.value)
            finds = self._locator.find(whole(picture.pixels, path))
        except UnreadableImage as error:
            return [shared | {"error": as_text(error.reason)}]
        molars = {find.tooth: self._molar(picture, find, name, score) for find in finds if find.found}
        if pages:
            page = pages / f"{name}.html"
            write_text(page, self._page(path, picture.pixels, finds, molars, cautions))
            shared["page"] = as_text(page)
        missed = [f"tooth {find.tooth} is a {find.doubt}" for find in finds if find.doubt and not find.found]
        rows = list(molars.values()) or [{"notes": [NONE_FOUND]}]
        return [shared | row | {"notes": row["notes"] + missed, "heat": None} for row in rows]

    def _molar(self, radiograph: Picture, find: Find, name: str, score: Score) -> Row:
        crop = cut_molar(radiograph.pixels, find.box, find.tooth, self._recipe)
        row = score(replace(radiograph, pixels=crop.pixels, view=view_of(self._recipe)), f"{name}_{find.tooth}")
        box = find.box.as_stored(radiograph.turn, *radiograph.pixels.shape[::-1])
        return row | {
            "tooth": find.tooth,
            "locator_confidence": find.confidence,
            **dict(zip(EDGES, box, strict=True)),
            "notes": list(filter(None, [find.doubt, *row["notes"]])),
        }

    def _page(
        self, source: Path, radiograph: np.ndarray, finds: list[Find], molars: dict[int, Row], cautions: Sequence[str]
    ) -> str:
        """The HTML that shows both sides of a radiograph, with the rows of the `molars` that were found there."""
        (height, width), sides = radiograph.shape, []
        for find in sorted(finds, key=lambda each: each.box.left):
            row, region = molars.get(find.tooth, {}), cut_molar(radiograph, find.box, find.tooth, self._recipe).region
            side = {name: row.get(name) for name in ("probability", "class", "heat", "heat_for")}
            if "heat" in row:
                layer = heat_layer(row["heat"][:, ::-1] if region.mirrored else row["heat"])
                side["heat"] = _data_address(Image.fromarray(np.rint(255 * layer).astype(np.uint8)), "png")
            notes = row.get("notes", [find.doubt] if find.doubt else [])
            sides.append(side | {"find": find, "region": region.box, "notes": notes})
        picture = Image.fromarray(to_bytes(radiograph, robust=True))
        picture.thumbnail(_LARGEST)
        return _TEMPLATES.get_template("prediction_page.html.j2").render(
            name=as_text(source.name),
            model=self._info.model,
            positive=self._info.classes[1] if self._info.task.binary else None,
            cut_off=self._info.threshold_probability,
            cautions=[*cautions, *self.cautions],
            picture=_data_address(picture, "jpeg"),
            width=width,
            height=height,
            sides=sides,
        )


def _data_address(picture: Image.Image, kind: str) -> str:
    content = io.BytesIO()
    picture.save(content, kind, quality=90)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
