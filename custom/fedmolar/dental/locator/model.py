"""A trained locator: what it finds on a radiograph, and its file."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from pydantic import BaseModel, Field, StrictInt

from fedmolar.data.images.borders import picture_extent
from fedmolar.data.images.picture import Picture
from fedmolar.dental.annotations import Finding
from fedmolar.dental.collection import Radiograph
from fedmolar.dental.locator.network import Encoder, Head, best_box, locator_hardware
from fedmolar.dental.locator.views import TEETH, View, plain_view, shrink, whole
from fedmolar.dental.molars import Molars
from fedmolar.dental.shapes import Box
from fedmolar.errors import InputError
from fedmolar.imports import is_import_path
from fedmolar.models.architecture import Architecture
from fedmolar.models.model_file import library_versions
from fedmolar.models.networks import build_network
from fedmolar.models.tensor_files import load_arrays, load_record, prefixed, save_arrays, under
from fedmolar.models.weights import load_weights, to_arrays
from fedmolar_analysis.task import Task

_FORMAT = 1
_POSSIBLE, _FOUND, _SURE = 0.2, 0.5, 0.8  # Steps of confidence.
NONE_FOUND = "no lower third molar was found"


class Find(NamedTuple):
    """What a locator says of one side: the likeliest `box` of its `tooth`, and its `confidence` that it is in there."""

    tooth: int
    box: Box
    confidence: float

    @property
    def found(self) -> bool:
        """Whether the tooth counts as there."""
        return self.confidence >= _FOUND

    @property
    def doubt(self) -> str:
        """Why a person should look at this side, if they should."""
        if not _POSSIBLE <= self.confidence < _SURE:
            return ""
        if self.found:
            return "doubtful find: check that the box holds the third molar"
        return "doubtful absence: a third molar may have been missed"


class _Record(BaseModel):
    locator_format: int = _FORMAT
    design: Architecture
    layers: tuple[StrictInt | str, ...] = Field(min_length=1)
    versions: dict[str, str] = {}  # Of the libraries whose tensor names it has.


@dataclass(frozen=True)
class Locator:
    """A frozen `encoder`, and the `head` that was trained on it."""

    encoder: Encoder
    head: Head

    def find(self, radiograph: np.ndarray) -> list[Find]:
        """Return the likeliest box of 38 and of 48, however unlikely, in the pixels of `radiograph`, border and all."""
        left, top, right, bottom = picture_extent(radiograph)
        shrunk, size = shrink(radiograph[top:bottom, left:right]), (right - left, bottom - top)
        views = [plain_view(shrunk, tooth) for tooth in TEETH]
        finds = find_in_views(self.head, views, self.head.compress(self.encoder.encode(views)))
        return [find._replace(box=find.box.scaled(*size).rounded().moved(left, top)) for find in finds]

    def molars(self, radiograph: Radiograph, picture: Picture) -> Molars:
        """Return what `find` gives on the `picture` of a `radiograph`, in the form that annotations give."""
        file, molars = str(radiograph.path), Molars()
        for find in self.find(whole(picture.pixels, radiograph.path)):
            if find.found:
                molars.boxes[find.tooth] = find.box
                molars.cells[find.tooth] = {"locator_confidence": f"{find.confidence:.3f}", "review": find.doubt}
            if find.doubt:
                box = find.box.as_stored(picture.turn, *picture.pixels.shape[::-1])
                detail = f"confidence {find.confidence:.2f}, box {' '.join(map(str, box))}"
                molars.doubts.append(Finding(file, find.doubt, find.tooth, detail))
        if not molars.boxes:
            molars.skipped.append(Finding(file, NONE_FOUND))
        return molars


@torch.no_grad()
def find_in_views(head: Head, views: list[View], compressed: torch.Tensor) -> list[Find]:
    """Return what `head` finds in `views`, given their `compressed` cells, in fractions of the radiograph."""
    finds = []
    for view, log_probabilities, boxes in zip(views, *head(compressed.to(head.mean)), strict=True):
        box, confidence = best_box(log_probabilities, boxes)
        finds.append(Find(view.tooth, view.to_radiograph(Box(*box.tolist())).within(1, 1), confidence))
    return finds


def save_locator(path: Path, locator: Locator) -> None:
    """Write `locator` to `path`, with every weight and the encoder's architecture."""
    encoder, head = to_arrays(locator.encoder.network.state_dict()), to_arrays(locator.head.state_dict())
    record = _Record(design=locator.encoder.design, layers=locator.encoder.layers, versions=library_versions())
    save_arrays(path, prefixed("encoder", encoder) | prefixed("head", head), record.model_dump(mode="json"))


def load_locator(path: Path, device: str = "auto") -> Locator:
    """Return the locator at `path` on this `device`, or raise InputError. Nothing is fetched."""
    info, arrays, hardware = _read_info(path), load_arrays(path), locator_hardware(device)
    encoder = Encoder(build_network(info.design, Task().outputs), info.design, info.layers, hardware)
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
    if record["locator_format"] != _FORMAT:
        raise InputError(f"{path} has locator format {record['locator_format']}. Upgrade fedmolar to open it.")
    try:
        info = _Record.model_validate(record)
    except ValueError as error:
        raise InputError(f"{path} has a damaged description: {error}") from error
    if is_import_path(info.design.name) or info.design.layer is None:
        raise InputError(f"{path} names the encoder {info.design.name}, which no locator has.")
    return info
