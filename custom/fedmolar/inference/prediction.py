"""New images through a model file: the run's own preprocessing, calibration and threshold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from fedmolar.data.images.appearance import traits_of
from fedmolar.data.images.picture import Picture
from fedmolar.data.images.preprocessing import preprocess
from fedmolar.data.images.reading import UnreadableImage, as_text, find_files, is_image, looks_uncropped, read_picture
from fedmolar.data.images.scaling import to_bytes
from fedmolar.data.images.warnings import image_doubts
from fedmolar.errors import InputError
from fedmolar.models.model_file import ModelInfo, TrainedModel
from fedmolar.models.networks import POSITIVE_UNIT
from fedmolar.phases import phase
from fedmolar.training.scoring import BATCH_SIZE, logits
from fedmolar_analysis.classes import MOLAR_CLASSES
from fedmolar_analysis.files import safe_name

_NOT_SCORED = "not scored: "  # Begins the note of an image that could not be read.
_NO_DECISION = ", so there is no decision"
_UNLIKE_ADVICE = "check that it shows the same thing, upright and cut in the same way"


def list_images(inputs: Sequence[Path]) -> list[Path]:
    """Files as they are named, and the images below each folder, once each."""
    paths = []
    for path in inputs:
        found = list(filter(is_image, find_files(path))) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no images.")
        paths += found
    return list(dict.fromkeys(paths))


@dataclass(frozen=True, eq=False)
class Prepared:
    levels: np.ndarray  # As the network takes them.
    notes: tuple[str, ...]  # Every reason to doubt the score.
    foreign: bool  # The model has learned nothing about such an image, so it makes no decision.


def predict_images(
    model: TrainedModel, paths: Sequence[Path], overlays: Path | None = None, hashes: Sequence[str] | None = None
) -> pd.DataFrame:
    """One row an image. One that cannot be scored has empty cells, and the reason in `note`.

    With `hashes`, a file that no longer has its own raises ChangedImage.
    """
    parts = []
    with phase(f"Scoring images with {model.info.model}", len(paths)) as scoring:
        for start in range(0, len(paths), BATCH_SIZE):
            numbered = list(enumerate(paths[start : start + BATCH_SIZE], start + 1))
            images = [_read(path, model.info, hashes[number - 1] if hashes else None) for number, path in numbered]
            files = [overlays / f"{numbered_name(*one)}.png" for one in numbered] if overlays else None
            parts.append(score_images(model, images, files))
            scoring.advance(len(images))
    table = pd.concat(parts or [score_images(model, [])], ignore_index=True)
    table.insert(0, "image", [as_text(path) for path in paths])
    return table


def numbered_name(number: int, path: Path) -> str:
    """For a file about an image. The number keeps images of one name apart."""
    return f"{number}-{safe_name(as_text(path.stem))}"


def not_scored(error: UnreadableImage) -> str:
    return f"{_NOT_SCORED}{as_text(error.reason)}"


def unreadable(table: pd.DataFrame) -> pd.Series:
    """Which rows are failures. A radiograph without third molars has no logit either, but that is an answer."""
    return table["note"].str.startswith(_NOT_SCORED)


def prepare(picture: Picture, info: ModelInfo, unlike_advice: str = _UNLIKE_ADVICE) -> Prepared:
    pixels, notes, foreign = picture.pixels, image_doubts(picture, info.image), False
    if info.appearance:
        foreign = bool(info.appearance.strangeness(traits_of(to_bytes(pixels, robust=True))) > 1)
    if pixels.min() == pixels.max():
        notes.append("the image is blank, so its score means nothing")
    elif looks_uncropped(pixels) and (info.crop_recipe or info.classes == MOLAR_CLASSES):
        recipe = f" --recipe {info.crop_recipe}" if info.crop_recipe else ""
        advice = f"add --locator, or cut the molars out with `fedmolar crop{recipe}`"
        foreign = foreign or bool(info.crop_recipe)
        notes.append(f"looks like a whole radiograph, not a crop{_NO_DECISION if foreign else ''}; {advice}")
    elif foreign:
        notes.append(f"unlike the images that the model was trained on{_NO_DECISION}; {unlike_advice}")
    return Prepared(preprocess(pixels, info.image), tuple(notes), foreign)


def score_images(
    model: TrainedModel, images: Sequence[Prepared | str], overlays: Sequence[Path] | None = None
) -> pd.DataFrame:
    """A row for each of a few images. A text in place of one says why there is none. `overlays` has a file each."""
    scores = np.full(len(images), np.nan, np.float32)
    prepared = {row: image for row, image in enumerate(images) if isinstance(image, Prepared)}
    if rows := list(prepared):
        batch = np.stack([image.levels for image in prepared.values()])
        scores[rows] = logits(model.network, batch)
        if not np.isfinite(scores[rows]).all():
            raise InputError("The model's scores are NaN or infinite, as after training that diverged.")
    table = _decide(scores, np.array([isinstance(one, str) or one.foreign for one in images], bool), model.info)
    table["note"] = [one if isinstance(one, str) else "; also, ".join(one.notes) for one in images]
    if overlays:
        table["gradcam"] = pd.Series([as_text(path) for path in overlays]).mask(np.isnan(scores))
    if overlays and rows:
        from fedmolar.inference.overlays import write_overlays

        write_overlays(model.network, batch, explained_units(table["decision"][rows]), [overlays[row] for row in rows])
    return table


def explained_units(decisions: pd.Series) -> np.ndarray:
    """Heat is drawn for the class that was decided on or, without a decision, for the positive one."""
    return decisions.fillna(POSITIVE_UNIT).to_numpy(int)


def probability_of(scores: np.ndarray | float, info: ModelInfo) -> np.ndarray:
    slope, intercept = (1.0, 0.0) if info.slope is None or info.intercept is None else (info.slope, info.intercept)
    return expit(slope * np.asarray(scores, float) + intercept)


def _read(path: Path, info: ModelInfo, sha256: str | None) -> Prepared | str:
    try:
        return prepare(read_picture(path, sha256), info)
    except UnreadableImage as error:
        return not_scored(error)


def _decide(scores: np.ndarray, withheld: np.ndarray, info: ModelInfo) -> pd.DataFrame:
    decision = pd.Series(pd.NA, index=range(len(scores)), dtype="Int64")
    if info.threshold is not None:
        # The threshold is one of the run's float32 logits, so a case exactly on it must compare equal.
        decision = pd.Series(scores >= np.float32(info.threshold), dtype="Int64").mask(withheld)
    return pd.DataFrame(
        {
            "probability": probability_of(scores, info),
            "decision": decision,
            "class": decision.map(dict(enumerate(info.classes))),
            "logit": scores,
        }
    )
