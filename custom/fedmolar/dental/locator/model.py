"""A trained locator: what it finds on a radiograph, and its file."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field, StrictInt

from fedmolar.dental.locator.encoder import Encoder, locator_hardware
from fedmolar.dental.locator.finds import Find
from fedmolar.dental.locator.head import Head, best_box
from fedmolar.dental.locator.views import TEETH, View, plain_view, shrink
from fedmolar.dental.shapes import Box
from fedmolar.errors import InputError
from fedmolar.imports import is_import_path
from fedmolar.models.architecture import Architecture
from fedmolar.models.networks import build_network
from fedmolar.models.tensor_files import load_arrays, load_record, prefixed, save_arrays, under
from fedmolar.models.weights import load_weights, to_arrays

FORMAT = 1


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    locator_format: int = FORMAT
    design: Architecture
    layers: tuple[StrictInt | str, ...] = Field(min_length=1)


@dataclass(frozen=True)
class Locator:
    encoder: Encoder
    head: Head

    def find(self, radiograph: np.ndarray) -> list[Find]:
        """The likeliest box for each of teeth 38 and 48, however unlikely, in the radiograph's pixels."""
        shrunk, (height, width) = shrink(radiograph), radiograph.shape
        views = [plain_view(shrunk, tooth) for tooth in TEETH]
        finds = find_in_views(self.head, views, self.head.compress(self.encoder.encode(views)))
        return [find._replace(box=_whole_pixels(find.box.scaled(width, height))) for find in finds]


@torch.no_grad()
def find_in_views(head: Head, views: list[View], compressed: torch.Tensor) -> list[Find]:
    """Boxes are in fractions of the radiograph."""
    finds = []
    for view, log_probabilities, boxes in zip(views, *head(compressed.to(head.mean)), strict=True):
        box, confidence = best_box(log_probabilities, boxes)
        finds.append(Find(view.tooth, view.to_radiograph(Box(*box.tolist())).within(1, 1), confidence))
    return finds


def _whole_pixels(box: Box) -> Box:
    return Box(*map(round, box))


def save_locator(path: Path, locator: Locator) -> None:
    encoder, head = to_arrays(locator.encoder.network.state_dict()), to_arrays(locator.head.state_dict())
    record = _Record(design=locator.encoder.design, layers=locator.encoder.layers)
    save_arrays(path, prefixed("encoder", encoder) | prefixed("head", head), record.model_dump(mode="json"))


def load_locator(path: Path, device: str = "auto") -> Locator:
    """The file holds every weight and the encoder's architecture, so nothing is fetched."""
    info, arrays, hardware = _read_info(path), load_arrays(path), locator_hardware(device)
    encoder = Encoder(build_network(info.design), info.design, info.layers, hardware)
    head = Head(encoder.channels)
    try:
        load_weights(encoder.network, under("encoder", arrays))
        load_weights(head, under("head", arrays))
    except (RuntimeError, TypeError) as error:
        raise InputError(f"The weights in {path} do not fit its architecture, {info.design.name}.") from error
    return Locator(encoder, head.to(hardware.device).eval())


def _read_info(path: Path) -> _Record:
    try:
        record = load_record(path)
    except OSError as error:
        cause = error if path.is_file() else "there is no such file"
        raise InputError(f"Cannot read the locator {path}: {cause}.") from error
    if not isinstance(record, dict) or "locator_format" not in record:
        raise InputError(f"{path} is not a locator. Give --locator a file that `fedmolar locator` wrote.")
    if record["locator_format"] != FORMAT:
        raise InputError(f"{path} has locator format {record['locator_format']}. Upgrade fedmolar to open it.")
    try:
        info = _Record.model_validate(record)
    except ValueError as error:
        raise InputError(f"{path} has a damaged description: {error}") from error
    if is_import_path(info.design.name) or info.design.layer is None:
        raise InputError(f"{path} names the encoder {info.design.name}, which no locator has.")
    return info
