"""Whole phantom radiographs with LabelMe files and a sheet of labels: what a clinic has before `fedmolar crop`."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from fedmolar.dental.phantoms.cohort import Phantom, draw_site, site_names
from fedmolar.progress import counted
from fedmolar.seeds import generator
from fedmolar.settings.schema import PhantomSettings
from fedmolar_analysis.files import atomic, write_csv, write_json

WIDTH, HEIGHT = 1024, 512
_PATCH, _FADE = 208, 20  # A molar's picture, and its border that fades into the jaw, in pixels.


def write_radiographs(folder: Path, settings: PhantomSettings) -> Path:
    """Write a radiograph and its annotation into `folder` for each patient of `settings`. Return the labels' path."""
    rows = []
    for index, site in enumerate(counted("Drawing the sites' radiographs", site_names(settings))):
        for patient, grouped in groupby(draw_site(index, settings), key=lambda molar: molar.patient):
            molars = list(grouped)
            image, outlines = draw_radiograph(molars, generator(settings.seed, "radiograph", patient))
            with atomic(folder / "images" / f"{patient}.jpg") as partial:
                Image.fromarray(image).save(partial, quality=92)
            write_json(folder / "annotations" / f"{patient}.json", _labelme(patient, outlines))
            rows += [
                {"radiograph": patient, "tooth": molar.tooth, "label": molar.label, "site": site}
                | {"patient": patient, "age_group": molar.age_group, "source": "phantom"}
                for molar in molars
            ]
    write_csv(folder / "labels.csv", pd.DataFrame(rows))
    return folder / "labels.csv"


def draw_radiograph(molars: Sequence[Phantom], rng: np.random.Generator) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """Return a jaw, drawn from `rng`, with these `molars` set into it, and each one's outline as (x, y) pixels."""
    image, outlines = _jaw(float(np.median(molars[0].image)), rng), {}
    ramp = np.clip(np.minimum(np.arange(_PATCH), np.arange(_PATCH)[::-1]) / _FADE, 0, 1)
    for molar in molars:
        left, top = rng.integers(680, 700), rng.integers(200, 225)
        patch, outline = cv2.resize(molar.image, (_PATCH, _PATCH)), molar.anatomy.outline * _PATCH + (left, top)
        if molar.tooth == 48:
            patch, left, outline[:, 0] = patch[:, ::-1], WIDTH - _PATCH - left, WIDTH - outline[:, 0]
        under = image[top : top + _PATCH, left : left + _PATCH]
        under += np.outer(ramp, ramp) * (patch - under)
        outlines[molar.tooth] = outline
    return np.rint(image.clip(0, 255)).astype(np.uint8), outlines


def _jaw(bone: float, rng: np.random.Generator) -> np.ndarray:
    image: np.ndarray = np.full((HEIGHT, WIDTH), 0.35 * bone, np.float32)
    cv2.ellipse(image, (WIDTH // 2, 230), (500, 275), 0, 0, 360, bone, cv2.FILLED)
    image = cv2.blur(image, (41, 41))
    for x in range(WIDTH // 2 - 156, WIDTH // 2 + 157, 39):
        bite = 265 - (x - WIDTH // 2) ** 2 // 1500
        for side in (-1, 1):
            cv2.ellipse(image, (x, bite + side * 60), (9, 48), 0, 0, 360, bone + 45, cv2.FILLED)
            cv2.ellipse(image, (x, bite + side * 26), (17, 22), 0, 0, 360, bone + 75, cv2.FILLED)
    return cv2.blur(image, (5, 5)) + 4 * rng.standard_normal(image.shape, np.float32)


def _labelme(name: str, outlines: dict[int, np.ndarray]) -> dict[str, object]:
    shapes = [
        {"label": str(tooth), "points": outline.round(1).tolist(), "shape_type": "polygon", "flags": {}}
        for tooth, outline in outlines.items()
    ]
    return {
        "version": "5.2.1",
        "flags": {},
        "shapes": shapes,
        "imagePath": f"../images/{name}.jpg",
        "imageData": None,
        "imageWidth": WIDTH,
        "imageHeight": HEIGHT,
    }
