"""One self-contained page for a radiograph: its molars, each probability against the cut-off, and the heat in place."""

from __future__ import annotations

import base64
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from PIL import Image

from fedmolar.data.images.reading import as_text
from fedmolar.data.images.scaling import to_bytes
from fedmolar.dental.cutting import crop_region
from fedmolar.dental.locator.finds import Find
from fedmolar.inference.prediction import Prepared, explained_units
from fedmolar.models.model_file import TrainedModel
from fedmolar_analysis.files import write_text
from fedmolar_analysis.gradcam import grad_cam
from fedmolar_analysis.plots.heatmaps import heat_layer

_LARGEST = (2048, 2048)
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("fedmolar.inference", "."), autoescape=True, undefined=jinja2.StrictUndefined
)


@dataclass(frozen=True, eq=False)
class Side:
    find: Find
    crop: Prepared | None = None  # With its row of the table, if a molar was found.
    row: pd.Series | None = None


def write_page(
    path: Path,
    source: Path,
    radiograph: np.ndarray,
    sides: list[Side],
    model: TrainedModel,
    recipe: str,
    cautions: list[str],
) -> None:
    info, (height, width) = model.info, radiograph.shape
    picture = Image.fromarray(to_bytes(radiograph, robust=True))
    picture.thumbnail(_LARGEST)
    page = _TEMPLATES.get_template("page.html.j2").render(
        name=as_text(source.name),
        info=info,
        cautions=cautions,
        picture=_data_address(picture, "jpeg"),
        width=width,
        height=height,
        cut_off=info.threshold_probability,
        # From left to right, as they lie on the radiograph.
        sides=[
            _described(side, model, recipe, width, height) for side in sorted(sides, key=lambda one: -one.find.tooth)
        ],
    )
    write_text(path, page)


def _described(side: Side, model: TrainedModel, recipe: str, width: int, height: int) -> dict[str, Any]:
    region = crop_region(side.find.box, recipe, width, height)
    described: dict[str, Any] = {"find": side.find, "region": region.box}
    described |= dict.fromkeys(["heat", "probability", "decision"])
    if side.crop is None or side.row is None:
        return described | {"notes": list(filter(None, [side.find.doubt]))}
    described["notes"] = side.crop.notes
    if side.crop.foreign:
        return described
    (unit,) = explained_units(pd.Series([side.row["decision"]], dtype="Int64"))
    (heat,) = grad_cam(model.network, model.network.prepare(side.crop.levels[None]), unit)
    layer = np.rint(255 * heat_layer(heat[:, ::-1] if region.mirrored else heat)).astype(np.uint8)
    return described | {
        "heat": _data_address(Image.fromarray(layer), "png"),
        "heat_for": model.info.classes[unit],
        "probability": side.row["probability"],
        "decision": None if pd.isna(side.row["decision"]) else side.row["class"],
    }


def _data_address(picture: Image.Image, kind: str) -> str:
    content = io.BytesIO()
    picture.save(content, kind, quality=90)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
