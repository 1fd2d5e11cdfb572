"""One self-contained page for a radiograph: its molars, each probability against the cut-off, and the heat in place."""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from fedmolar.data.images.preprocessing import to_bytes
from fedmolar.data.images.reading import as_text
from fedmolar.dental.cutting import cut_molar
from fedmolar.dental.locator.model import Find
from fedmolar.models.model_file import ModelInfo
from fedmolar_analysis.files import write_text
from fedmolar_analysis.plots.heatmaps import heat_layer
from fedmolar_analysis.task import Task

_LARGEST = (2048, 2048)
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
)


def write_page(
    path: Path,
    source: Path,
    radiograph: np.ndarray,
    finds: Sequence[Find],
    molars: Mapping[int, Mapping[str, Any]],
    info: ModelInfo,
    recipe: str,
    cautions: Sequence[str],
) -> None:
    """Write a radiograph's page.

    Args:
        path: The page's file.
        source: The radiograph's file.
        radiograph: Its pixels.
        finds: What the locator says of each side.
        molars: The row of each molar that was found, by its number.
        info: The model's description.
        recipe: How the molars were cut.
        cautions: What a reader must know of the model.
    """
    (height, width), sides = radiograph.shape, []
    for find in sorted(finds, key=lambda each: each.box.left):
        row, region = molars.get(find.tooth, {}), cut_molar(radiograph, find.box, find.tooth, recipe).region
        side = {name: row.get(name) for name in ("probability", "class", "heat", "heat_for")}
        if "heat" in row:
            layer = heat_layer(row["heat"][:, ::-1] if region.mirrored else row["heat"])
            side["heat"] = _data_address(Image.fromarray(np.rint(255 * layer).astype(np.uint8)), "png")
        notes = row.get("notes", [find.doubt] if find.doubt else [])
        sides.append(side | {"find": find, "region": region.box, "notes": notes})
    picture = Image.fromarray(to_bytes(radiograph, robust=True))
    picture.thumbnail(_LARGEST)
    page = _TEMPLATES.get_template("prediction_page.html.j2").render(
        name=as_text(source.name),
        model=info.model,
        positive=Task(info.classes).endpoints[0].positive,
        cut_off=info.threshold_probability,
        cautions=cautions,
        picture=_data_address(picture, "jpeg"),
        width=width,
        height=height,
        sides=sides,
    )
    write_text(path, page)


def _data_address(picture: Image.Image, kind: str) -> str:
    content = io.BytesIO()
    picture.save(content, kind, quality=90)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
