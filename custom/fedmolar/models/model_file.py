"""A model file: weights, preprocessing, calibration and threshold together."""

from __future__ import annotations

import math
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, field_serializer

from fedmolar.data.images.appearance import Appearance
from fedmolar.errors import InputError
from fedmolar.models.architecture import Architecture
from fedmolar.models.tensor_files import Arrays, DamagedFile, load_arrays, load_record, save_arrays
from fedmolar.settings.schema import WIDE, ImageSettings
from fedmolar_analysis.files import safe_name
from fedmolar_analysis.results.records import Performance
from fedmolar_analysis.task import Task

if TYPE_CHECKING:
    from fedmolar.models.backbone import Backbone

FORMAT = 3
_SHARED = "shared_encoder"  # In the record of a file that holds only a head.


class SiteUse(BaseModel, frozen=True):
    """How one site's data were divided when they trained a model."""

    data_hash: str
    site: str  # The split depends on the name.
    seed: int
    folds: int
    fold: int  # Equal to `folds` if nothing was held out.
    by_hash: bool = False  # Whether it was the split of a study with differential privacy.


class Origin(BaseModel, frozen=True):
    """Which data trained a model, told by hashes of whole sites. It holds no patient id and no hash of one image."""

    sites: tuple[SiteUse, ...] = ()  # Those of the model that it started from, too.
    complete: bool = True  # False if it started from a model whose own origin is not known, or has an epsilon.


class ModelInfo(BaseModel, frozen=True, allow_inf_nan=False):
    """A model file's description: how to build the network, prepare an image for it, and read its score."""

    format: int = FORMAT
    model: str
    variant: str = "default"
    fold: int = 0
    seed: int = 0
    site: str | None = None  # Set for one site's model of a personalised arm.
    architecture: str  # The value of `model.name`.
    design: Architecture | None = None  # Without it, the name alone builds the network.
    image: ImageSettings
    classes: tuple[str, ...] = Field(min_length=2)
    ordered: bool = False  # Whether more than two classes are grades.
    crop_recipe: str | None = None
    view: str = WIDE  # It decides on no image of another.
    phantoms: bool = False
    origin: Origin | None = None
    appearance: Appearance | None = None  # Of the training images, if enough of them were described.
    epsilon: float | None = None  # Of the weights, for a training patient. It covers nothing else in the file.
    delta: float | None = None
    threshold: float | None = None  # On the raw logit; positive when logit >= threshold.
    slope: float | None = None  # Platt scaling: probability = sigmoid(slope * logit + intercept).
    intercept: float | None = None
    note: str = ""  # Why the threshold or calibration is missing, or what else a user must know of them.
    at_home: Performance | None = None  # On the test cases of its own study.
    recalibrated_on: tuple[str, ...] = ()  # The hashes of the sites' data, in a copy that a validation fitted again.
    versions: dict[str, str] = {}  # Of the libraries that named its weights.

    @field_serializer("at_home")
    def _without_exact_counts(self, at_home: Performance | None) -> Performance | None:
        """Under an epsilon, only noisy counts along the ROC curve are stored."""
        exact = self.epsilon and at_home and at_home.roc and not at_home.roc.noisy
        return at_home.model_copy(update={"roc": None}) if at_home and exact else at_home

    @property
    def task(self) -> Task:
        """What the model classifies."""
        return Task(self.classes, ordered=self.ordered)

    @property
    def threshold_probability(self) -> float | None:
        """The threshold as people are shown it: on the scale of the model's calibrated probability."""
        if self.threshold is None:
            return None
        calibrated = (self.slope or 1) * self.threshold + (self.intercept or 0)
        return (1 + math.tanh(calibrated / 2)) / 2

    @property
    def cautions(self) -> list[str]:
        """What a user must know before trusting the model's scores."""
        applies = {
            "This model was trained on phantoms, so its scores say nothing about a patient.": self.phantoms,
            "This model has no calibration, so its probability is the network's own and may be far off.": (
                self.slope is None or self.intercept is None
            ),
            "This model has no threshold, so it makes no decision.": self.threshold is None and self.task.binary,
            f"The model file says: {self.note}": self.note,
        }
        return [text for text in applies if applies[text]]

    @property
    def file_name(self) -> str:
        """The model's name in a run's `models/` folder."""
        parts = [*self.model.split(":", 1), *([self.site] if self.site else []), self.variant]
        return "-".join(map(safe_name, parts)) + f"-fold{self.fold}-seed{self.seed}.safetensors"


class TrainedModel(NamedTuple):
    """A model file in memory: the network, in evaluation mode, and how to use its scores."""

    network: Backbone
    info: ModelInfo


def library_versions() -> dict[str, str]:
    """Return the installed versions of the libraries whose names for weights can change."""
    return {library: version(library) for library in ("torchvision", "transformers", "timm")}


def write_model(path: Path, weights: Mapping[str, np.ndarray], info: ModelInfo, encoder: str = "") -> None:
    """Write a model file, with the installed libraries' versions unless its `info` has some.

    Args:
        path: The file.
        weights: All of the model's or, with `encoder`, those of its head.
        info: Its description.
        encoder: The id of a frozen encoder whose `encoder_file` lies in the same folder.
    """
    record = info.model_dump(mode="json") | {"versions": info.versions or library_versions()}
    save_arrays(path, weights, record | ({_SHARED: encoder} if encoder else {}))


def encoder_file(folder: Path, encoder: str) -> Path:
    """Return where `folder` holds the `encoder` with this id. Its suffix keeps it out of `*.safetensors`."""
    return folder / f"encoder-{safe_name(encoder[:16])}.weights"


def shared_encoder(path: Path) -> str:
    """Return the id of the encoder that the weights at `path` share with others, or "" if they stand alone."""
    record = load_record(path)
    return str(record.get(_SHARED, "")) if isinstance(record, dict) else ""


def weight_files(path: Path) -> list[Path]:
    """Return the files that hold the weights at `path`: any shared encoder, which must be there, and then itself."""
    if not (encoder := shared_encoder(path)):
        return [path]
    if not (shared := encoder_file(path.resolve().parent, encoder)).is_file():
        raise InputError(
            f"{path} holds only a head, and its encoder, {shared.name}, is not beside it. Take the run's "
            "model.safetensors, or make this one stand alone: `fedmolar export RUN/models/FILE --out FILE.safetensors`."
        )
    return [shared, path]


def read_weights(path: Path) -> Arrays:
    """Return all the weights of the model at `path`, with those of an encoder that it shares."""
    return {name: array for file in weight_files(path) for name, array in load_arrays(file).items()}


def copy_model(source: Path, target: Path) -> None:
    """Write the model file `source` to `target`, where it stands alone."""
    record = {key: value for key, value in read_record(source).items() if key != _SHARED}
    save_arrays(target, read_weights(source), record)


def read_record(path: Path) -> dict[str, Any]:
    """Return the description in the model file at `path`, as it was stored. Raises InputError for any other file."""
    if not path.is_file():
        folder = "it is a folder. Name a run's model.safetensors, or a file in its models/"
        raise InputError(f"Cannot read the model {path}: {folder if path.is_dir() else 'there is no such file'}.")
    try:
        record = load_record(path)
    except DamagedFile as error:
        raise DamagedFile(f"{error} Copy it again from models/.") from error
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error}.") from error
    if not isinstance(record, dict) or "format" not in record:
        raise InputError(f"{path} holds weights but is not a fedmolar model. Use a file from a run's models/ folder.")
    if record["format"] not in range(1, FORMAT + 1):
        raise InputError(f"{path} has model format {record['format']}. Upgrade fedmolar to open it.")
    return record
