"""New images through a model file: the run's own preprocessing, calibration and threshold."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from fedmolar.data.images.doubts import image_doubts
from fedmolar.data.images.picture import Picture
from fedmolar.data.images.preprocessing import preprocess
from fedmolar.data.images.reading import UnreadableImage, as_text, find_files, is_image, looks_uncropped, read_picture
from fedmolar.errors import InputError
from fedmolar.models.model_file import ModelInfo, TrainedModel
from fedmolar.models.networks import POSITIVE_UNIT
from fedmolar.training.scoring import BATCH_SIZE, logits
from fedmolar_analysis.classes import MOLAR_CLASSES
from fedmolar_analysis.files import safe_name


def list_images(inputs: Sequence[Path]) -> list[Path]:
    """Files as they are named, and the images below each folder, once each."""
    paths = []
    for path in inputs:
        found = list(filter(is_image, find_files(path))) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no images.")
        paths += found
    return list(dict.fromkeys(paths))


def predict_images(model: TrainedModel, paths: Sequence[Path], overlays: Path | None = None) -> pd.DataFrame:
    """One row an image. One that cannot be scored has empty cells, and the reason in `note`."""
    network, info = model.network, model.info
    scores, notes = np.full(len(paths), np.nan, np.float32), [""] * len(paths)
    pictures = [f"{number}-{safe_name(as_text(path.stem))}.png" for number, path in enumerate(paths, 1)]
    for start in range(0, len(paths), BATCH_SIZE):
        prepared = {}
        for row, path in enumerate(paths[start : start + BATCH_SIZE], start):
            try:
                picture = read_picture(path)
                prepared[row], notes[row] = preprocess(picture.pixels, info.image), _note(picture, info)
            except UnreadableImage as error:
                notes[row] = f"not scored: {as_text(error.reason)}"
        if not prepared:
            continue
        rows, batch = list(prepared), np.stack(list(prepared.values()))
        scores[rows] = logits(network, batch)
        if not np.isfinite(scores[rows]).all():
            raise InputError("The model's scores are NaN or infinite, as after training that diverged.")
        if overlays:
            from fedmolar.inference.overlays import write_overlays

            units = _decide(scores[rows], info)["decision"].fillna(POSITIVE_UNIT).to_numpy(int)
            write_overlays(network, batch, units, [overlays / pictures[row] for row in rows])
    table = _decide(scores, info).assign(note=notes)
    table.insert(0, "image", [as_text(path) for path in paths])
    if overlays:
        table["gradcam"] = pd.Series([as_text(overlays / name) for name in pictures]).mask(np.isnan(scores))
    return table


def _note(picture: Picture, info: ModelInfo) -> str:
    """Every reason to doubt the picture's score."""
    doubts = image_doubts(picture, info.image)
    if picture.pixels.min() == picture.pixels.max():
        doubts.append("the image is blank, so its score means nothing")
    elif looks_uncropped(picture.pixels) and (info.crop_recipe or info.classes == MOLAR_CLASSES):
        recipe = f" --recipe {info.crop_recipe}" if info.crop_recipe else ""
        doubts.append(f"looks like a whole radiograph, not a crop; cut the molars out with `fedmolar crop{recipe}`")
    return "; also, ".join(doubts)


def _decide(scores: np.ndarray, info: ModelInfo) -> pd.DataFrame:
    slope, intercept = (1.0, 0.0) if info.slope is None or info.intercept is None else (info.slope, info.intercept)
    decision = pd.Series(pd.NA, index=range(len(scores)), dtype="Int64")
    if info.threshold is not None:
        # The threshold is one of the run's float32 logits, so a case exactly on it must compare equal.
        decision = pd.Series(scores >= np.float32(info.threshold), dtype="Int64").mask(np.isnan(scores))
    return pd.DataFrame(
        {
            "probability": expit(slope * scores.astype(float) + intercept),
            "decision": decision,
            "class": decision.map(dict(enumerate(info.classes))),
            "logit": scores,
        }
    )
