"""The coarse Grad-CAM maps that scoring leaves for the report, so that no network goes over the test set twice.

They stay on the disk that holds the images, and are never sent. The report makes any that it does not find.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import numpy as np

from fedmolar.models.model_file import ModelInfo
from fedmolar.models.tensor_files import DamagedFile, load_arrays, load_record, save_arrays
from fedmolar.protocol.plan import Training
from fedmolar.runs.folder import RunFolder
from fedmolar.training.scoring import CoarseMaps
from fedmolar_analysis.files import safe_name

_MOST_PLACES = 32 * 32  # Finer maps, for every model of a study, would take too much of the disk.


def keep_maps(run: RunFolder, training: Training, site: str, maps: CoarseMaps) -> None:
    stacked = np.stack(list(maps.by_image.values()))
    if stacked[0, 0].size <= _MOST_PLACES:
        record = {"layer": maps.layer, "images": list(maps.by_image)}
        save_arrays(_file(run, training, site), {"maps": stacked}, record)


def forget_maps(run: RunFolder, training: Training, site: str) -> None:
    """Before scoring, which may keep no new ones: a model that was trained again may have other weights."""
    _file(run, training, site).unlink(missing_ok=True)


def read_maps(run: RunFolder, model: ModelInfo) -> CoarseMaps | None:
    """Of every site. Each site's images have the maps of the weights that scored them there."""
    layer = None
    by_image: dict[str, np.ndarray] = {}
    for path in _folder(run, model).glob("site-*.safetensors"):
        with suppress(DamagedFile):
            record = load_record(path)
            by_image.update(zip(record["images"], load_arrays(path)["maps"], strict=True))
            layer = record["layer"]
    return None if layer is None else CoarseMaps(layer, by_image)


def _file(run: RunFolder, training: Training, site: str) -> Path:
    return _folder(run, training) / f"site-{safe_name(site)}.safetensors"


def _folder(run: RunFolder, of: Training | ModelInfo) -> Path:
    return run.kept_maps / safe_name(of.model) / f"{safe_name(of.variant)}-fold{of.fold}-seed{of.seed}"
