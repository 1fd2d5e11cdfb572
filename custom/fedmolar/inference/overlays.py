"""Heat maps of scored images, as pictures."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from fedmolar.models.backbone import Backbone
from fedmolar_analysis.files import atomic
from fedmolar_analysis.gradcam import grad_cam
from fedmolar_analysis.plots.heatmaps import overlay

_LEAST_SIDE = 256


def write_overlays(network: Backbone, images: np.ndarray, units: np.ndarray, paths: Sequence[Path]) -> None:
    """Save each preprocessed image, as the network saw it, beside itself under the heat for its output unit."""
    maps = grad_cam(network, network.prepare(images), units)
    side = max(images.shape[1], _LEAST_SIDE)
    for image, heat, path in zip(images / 255, maps, paths, strict=True):
        pair = np.hstack([np.dstack([image] * 3), overlay(image, heat)])
        with atomic(path) as partial:
            Image.fromarray(np.rint(255 * pair).astype(np.uint8)).resize((2 * side, side)).save(partial)
