"""A model file: weights, preprocessing, calibration and threshold together."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict
from safetensors import SafetensorError
from torch import nn

from fedmolar.errors import InputError
from fedmolar.imports import is_import_path
from fedmolar.models.architecture import Architecture
from fedmolar.models.networks import build_network
from fedmolar.models.origin import Origin
from fedmolar.models.tensor_files import load_arrays, load_record, save_arrays
from fedmolar.settings.image import ImageSettings
from fedmolar_analysis.classes import MOLAR_CLASSES
from fedmolar_analysis.files import safe_name

FORMAT = 1


class ModelInfo(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format: int = FORMAT
    model: str
    variant: str = "default"
    fold: int = 0
    seed: int = 0
    site: str | None = None  # Set for one site's model of a personalised arm.
    architecture: str
    image: ImageSettings
    classes: tuple[str, str] = MOLAR_CLASSES
    crop_recipe: str | None = None
    phantoms: bool = False
    origin: Origin | None = None
    threshold: float | None = None  # On the raw logit; positive when logit >= threshold.
    slope: float | None = None  # Platt scaling: probability = sigmoid(slope * logit + intercept).
    intercept: float | None = None
    note: str = ""  # Why the threshold or calibration is missing.

    @property
    def file_name(self) -> str:
        parts = [*self.model.split(":", 1), *([self.site] if self.site else []), self.variant]
        return "-".join(map(safe_name, parts)) + f"-fold{self.fold}-seed{self.seed}.safetensors"


def save_model(folder: Path, weights: Mapping[str, np.ndarray], info: ModelInfo) -> Path:
    path = folder / info.file_name
    save_arrays(path, weights, info.model_dump(mode="json"))
    return path


def read_model_info(path: Path) -> ModelInfo:
    try:
        record = load_record(path)
    except (OSError, SafetensorError, ValueError) as error:
        raise InputError(f"{path} is not a whole safetensors file ({error}). Copy it again from models/.") from error
    if not isinstance(record, dict) or "format" not in record:
        raise InputError(f"{path} holds weights but is not a fedmolar model. Use a file from a run's models/ folder.")
    if record["format"] != FORMAT:
        raise InputError(f"{path} has model format {record['format']}. Upgrade fedmolar to open it.")
    try:
        return ModelInfo.model_validate(record)
    except ValueError as error:
        raise InputError(f"{path} has a damaged description: {error}") from error


def load_model(path: Path, allow_import: str | None = None) -> tuple[nn.Module, ModelInfo]:
    """The network, on the CPU in evaluation mode, and its description.

    A file must not choose code to run, so an architecture given by import path loads only if `allow_import` repeats it.
    """
    info = read_model_info(path)
    if is_import_path(info.architecture) and info.architecture != allow_import:
        raise InputError(f"{path} needs the code {info.architecture}. If you trust it, name it with --allow-import.")
    network = build_network(Architecture(name=info.architecture))
    try:
        network.load_state_dict({name: torch.from_numpy(array) for name, array in load_arrays(path).items()})
    except (RuntimeError, TypeError) as error:
        raise InputError(f"The weights in {path} do not fit its architecture, {info.architecture}.") from error
    return network.to(memory_format=torch.channels_last).eval(), info
