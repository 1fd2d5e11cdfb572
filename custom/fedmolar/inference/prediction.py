"""New images through a model file: the run's own preprocessing, calibration and threshold."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image
from scipy.special import expit, softmax

from fedmolar.data.images.appearance import traits_of
from fedmolar.data.images.flaws import Flaw, flaw_of, is_negative_of
from fedmolar.data.images.picture import Picture
from fedmolar.data.images.preprocessing import preprocess, to_bytes
from fedmolar.data.images.reading import UnreadableImage, as_text, find_files, is_image, read_picture
from fedmolar.errors import InputError
from fedmolar.models.model_file import ModelInfo, TrainedModel
from fedmolar.models.networks import POSITIVE_UNIT
from fedmolar.progress import counted
from fedmolar.training.scoring import BATCH_SIZE, logits
from fedmolar_analysis.files import atomic, safe_name
from fedmolar_analysis.gradcam import grad_cam
from fedmolar_analysis.plots.heatmaps import overlay
from fedmolar_analysis.stats.thresholds import wilson_interval
from fedmolar_analysis.task import Task

# The cells of a row of the table, where it has them. `notes` is a list of clauses, and `error` says why an image could
# not be read. `heat` and `heat_for`, a map and the class that it explains, are for pages.
Row = dict[str, Any]

_UNLIKE = "unlike the images that the model was trained on; check that it shows the same thing, upright and cut alike"
_LEAST_SIDE = 256  # Of an overlay.


def list_images(inputs: Sequence[Path]) -> list[Path]:
    """Return the files among `inputs` as they are named, and the images below its folders, once each."""
    paths = []
    for path in inputs:
        found = list(filter(is_image, find_files(path))) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no images.")
        paths += found
    return list(dict.fromkeys(paths))


def numbered(paths: Sequence[Path]) -> Iterator[tuple[Path, str]]:
    """Yield each of `paths` with a name for files about it. A number keeps images of one name apart."""
    for number, path in enumerate(counted("Scoring images", paths), 1):
        yield path, f"{number}-{safe_name(as_text(path.stem))}"


def score_columns(task: Task) -> dict[str, Any]:
    """Return the columns that a model of this `task` fills, each with its type."""
    return {
        **dict.fromkeys(task.columns("probability"), float),
        "decision": "Int64",
        "class": object,
        **dict.fromkeys(task.columns("logit"), np.float32),
        "note": str,
    }


def at_sensitivity(model: TrainedModel, sensitivity: float) -> tuple[TrainedModel, str]:
    """Return the `model` with the threshold that reaches a `sensitivity`, and a sentence on what that did at home."""
    info = model.info
    if not 0 < sensitivity < 1:
        raise InputError(f"The sensitivity must lie between 0 and 1, as 0.95 does, but is {sensitivity:g}.")
    if not info.task.binary:
        raise InputError("A model of more than two classes decides for the likeliest, so it takes no sensitivity.")
    if not (roc := info.at_home and info.at_home.roc):
        raise InputError(
            "This model's file has no held-out counts to choose a threshold from. Leave the sensitivity out."
        )
    if not (point := roc.reaching(sensitivity)):
        raise InputError(
            f"The {roc.positives:,} held-out cases of {info.classes[1]} behind this model cannot assure a sensitivity "
            f"of {sensitivity:g}. Choose a lower one or, for more cases, take a model from all folds."
        )
    threshold, true, false = point
    low, high = wilson_interval(found := true / roc.positives, roc.positives * roc.independent_share)
    certainty = "these counts are noisy" if roc.noisy else f"95% CI {low:.3f} to {high:.3f}"
    text = (
        f"On the held-out cases of its own study, this threshold found {true:,} of {roc.positives:,} positives: "
        f"a sensitivity of {found:.3f} ({certainty}), at a specificity of {1 - false / max(roc.negatives, 1):.3f}."
    )
    return model._replace(info=info.model_copy(update={"threshold": threshold})), text


def to_table(rows: Sequence[Row], columns: Mapping[str, Any]) -> pd.DataFrame:
    """Return `rows` as a table with these `columns`, each of its type, whatever cells the rows lack."""
    notes = [f"not scored: {row['error']}" if "error" in row else "; also, ".join(row["notes"]) for row in rows]
    return pd.DataFrame(rows, columns=list(columns)).assign(note=notes).astype(columns)


class _Prepared(NamedTuple):
    levels: np.ndarray  # As the network takes them.
    name: str
    withheld: bool  # The model has learned nothing about such an image.
    row: Row


@dataclass(frozen=True)
class Scorer:
    """Gives images a model's probability and decision, or neither if it cannot judge them.

    Attributes:
        model: The model.
        objection: What the model's field knows against an image, as a clause, or "". It gets the pixels, the model's
            description, and whether they are known to be like its training images.
        overlays: A folder for Grad-CAM pictures.
        keeps_heat: Whether rows get `heat`.
    """

    model: TrainedModel
    objection: Callable[[np.ndarray, ModelInfo, bool], str]
    overlays: Path | None = None
    keeps_heat: bool = False

    def score_files(self, paths: Sequence[Path]) -> list[Row]:
        """Return a row for each of the image files in `paths`."""
        rows: list[Row] = []
        batch = []
        for path, name in numbered(paths):
            rows.append({"image": as_text(path)})
            try:
                batch.append(self._prepare(read_picture(path), name, rows[-1]))
            except UnreadableImage as error:
                rows[-1]["error"] = as_text(error.reason)
            if batch and (len(batch) == BATCH_SIZE or len(rows) == len(paths)):
                self._score(batch)
                batch = []
        return rows

    def score_picture(self, picture: Picture, name: str) -> Row:
        """Return the row of one `picture`, whose overlay gets this `name`."""
        self._score([prepared := self._prepare(picture, name, {})])
        return prepared.row

    def _prepare(self, picture: Picture, name: str, row: Row) -> _Prepared:
        reason = self.reason_to_withhold(picture)
        row["notes"] = [*([f"{reason} (no decision)"] if reason else []), *picture.doubts]
        return _Prepared(preprocess(picture.pixels, self.model.info.image), name, bool(reason), row)

    def reason_to_withhold(self, picture: Picture) -> str:
        """Return why the model cannot judge `picture`, as a clause, or "" if it can."""
        info, appearance, pixels = self.model.info, self.model.info.appearance, picture.pixels
        if picture.view != info.view:
            return (
                f"shows the view {picture.view}, but the model takes {info.view}; give it such crops as `fedmolar "
                "crop` wrote them, or whole images with --locator"
            )
        flaw = flaw_of(pixels, info.image)
        if flaw and not (flaw is Flaw.NOISE and appearance):  # Its own images tell a model's textures from noise.
            return flaw.value
        alike = appearance is not None and bool(appearance.strangeness(traits_of(to_bytes(pixels, robust=True))) <= 1)
        if (objection := self.objection(pixels, info, alike)) or not appearance:
            return objection
        if is_negative_of(pixels, appearance):
            return Flaw.NEGATIVE.value
        return "" if alike else _UNLIKE

    def _score(self, batch: Sequence[_Prepared]) -> None:
        network, info = self.model.network, self.model.info
        levels = np.stack([each.levels for each in batch])
        scores = logits(network, levels)
        if not np.isfinite(scores).all():
            raise InputError("The model's scores are NaN or infinite, as after training that diverged.")
        for each, score in zip(batch, scores, strict=True):
            each.row.update(zip(info.task.columns("logit"), np.ravel(score), strict=True))
            each.row.update({} if each.withheld else _judged(score, info))
        if not (self.overlays or self.keeps_heat):
            return
        # Heat is drawn for the class that was decided on or, without a decision, for the positive one.
        units = np.array([each.row.get("decision", POSITIVE_UNIT) for each in batch])
        for each, unit, heat in zip(batch, units, grad_cam(network, network.prepare(levels), units), strict=True):
            if self.keeps_heat and not each.withheld:
                each.row.update(heat=heat, heat_for=info.classes[unit])
            if self.overlays:
                _write_overlay(path := self.overlays / f"{each.name}.png", each.levels / 255, heat)
                each.row["gradcam"] = as_text(path)


def _judged(score: np.ndarray, info: ModelInfo) -> Row:
    if not info.task.binary:
        chances, likeliest = softmax(score.astype(float)), int(score.argmax())
        named = dict(zip(info.task.columns("probability"), chances, strict=True))
        return named | {"probability": chances[likeliest], "decision": likeliest, "class": info.classes[likeliest]}
    slope, intercept = (1.0, 0.0) if info.slope is None or info.intercept is None else (info.slope, info.intercept)
    row = {"probability": expit(slope * float(score) + intercept)}
    if info.threshold is None:
        return row
    # The threshold is one of the run's float32 logits, so a case exactly on it must compare equal.
    decision = int(score >= np.float32(info.threshold))
    return row | {"decision": decision, "class": info.classes[decision]}


def _write_overlay(path: Path, image: np.ndarray, heat: np.ndarray) -> None:
    """The image as the network saw it, beside itself under the heat. A small one is enlarged."""
    pair = np.hstack([np.dstack([image] * 3), overlay(image, heat)])
    side = max(len(image), _LEAST_SIDE)
    with atomic(path) as partial:
        Image.fromarray(np.rint(255 * pair).astype(np.uint8)).resize((2 * side, side)).save(partial)
