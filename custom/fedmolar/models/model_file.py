"""A model file: weights, preprocessing, calibration and threshold together."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from fedmolar.data.images.appearance import Appearance
from fedmolar.errors import InputError
from fedmolar.imports import is_import_path
from fedmolar.models.architecture import Architecture
from fedmolar.models.origin import Origin
from fedmolar.models.tensor_files import DamagedFile, load_arrays, load_record, save_arrays
from fedmolar.settings.image import ImageSettings
from fedmolar_analysis.classes import MOLAR_CLASSES
from fedmolar_analysis.files import safe_name
from fedmolar_analysis.performance import Performance

if TYPE_CHECKING:
    import torch

    from fedmolar.models.backbone import Backbone

FORMAT = 2  # Format 1 has no checksum and no `design`.


class ModelInfo(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format: int = FORMAT
    model: str
    variant: str = "default"
    fold: int = 0
    seed: int = 0
    site: str | None = None  # Set for one site's model of a personalised arm.
    architecture: str  # The value of `model.name`.
    design: Architecture | None = None  # Without it, the name alone builds the network.
    image: ImageSettings
    classes: tuple[str, str] = MOLAR_CLASSES
    crop_recipe: str | None = None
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

    @property
    def threshold_probability(self) -> float | None:
        """The threshold as people are shown it: on the scale of the model's calibrated probability."""
        if self.threshold is None:
            return None
        calibrated = (self.slope or 1) * self.threshold + (self.intercept or 0)
        return (1 + math.tanh(calibrated / 2)) / 2

    @property
    def file_name(self) -> str:
        parts = [*self.model.split(":", 1), *([self.site] if self.site else []), self.variant]
        return "-".join(map(safe_name, parts)) + f"-fold{self.fold}-seed{self.seed}.safetensors"


class TrainedModel(NamedTuple):
    """A model file in memory: the network, in evaluation mode, and how to use its scores."""

    network: Backbone
    info: ModelInfo


def save_model(folder: Path, weights: Mapping[str, np.ndarray], info: ModelInfo) -> Path:
    path = folder / info.file_name
    save_arrays(path, weights, info.model_dump(mode="json"))
    return path


def read_model_info(path: Path) -> ModelInfo:
    try:
        record = load_record(path)
    except DamagedFile as error:
        raise DamagedFile(path, f"{error.problem}. Copy it again from models/") from error
    except OSError as error:
        cause = error if path.is_file() else "there is no such file"
        if path.is_dir():
            cause = "it is a folder. Name a file in a run's models/"
        raise InputError(f"Cannot read the model {path}: {cause}.") from error
    if not isinstance(record, dict) or "format" not in record:
        raise InputError(f"{path} holds weights but is not a fedmolar model. Use a file from a run's models/ folder.")
    if record["format"] not in range(1, FORMAT + 1):
        raise InputError(f"{path} has model format {record['format']}. Upgrade fedmolar to open it.")
    try:
        return ModelInfo.model_validate(record)
    except ValueError as error:
        raise InputError(f"{path} has a damaged description: {error}") from error


def load_model(path: Path, allow_import: str | None = None, device: torch.device | str = "cpu") -> TrainedModel:
    """A file must not choose code to run, so a network given by import path loads only if `allow_import` repeats it."""
    # Imported here because the server reads descriptions of models, and needs no torch.
    import torch

    from fedmolar.models.networks import build_network
    from fedmolar.models.weights import load_weights

    info = read_model_info(path)
    design = info.design or Architecture(name=info.architecture)
    if is_import_path(design.name) and design.name != allow_import:
        raise InputError(f"{path} needs the code {design.name}. If you trust it, name it with --allow-import.")
    network = build_network(design)
    try:
        load_weights(network, load_arrays(path))
    except (RuntimeError, TypeError) as error:
        raise InputError(f"The weights in {path} do not fit its architecture, {design.name}.") from error
    return TrainedModel(network.to(memory_format=torch.channels_last).to(device).eval(), info)
