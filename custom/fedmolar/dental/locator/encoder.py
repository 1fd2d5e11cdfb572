"""The frozen network that describes each cell of a view."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch.nn import functional

from fedmolar.dental.locator.views import CELL, COLUMNS, ROWS, View
from fedmolar.models.architecture import Architecture, resolve_architecture
from fedmolar.models.backbone import Backbone
from fedmolar.models.linear_probe import LinearProbe
from fedmolar.models.networks import SMALL_RESNET
from fedmolar.models.weights import initial_network
from fedmolar.settings.loading import validated
from fedmolar.settings.schema import ComputeSettings, ModelSettings
from fedmolar.training.hardware import Hardware, choose_hardware
from fedmolar_analysis.task import Task

# By the name that `--encoder` takes: the network up to its cut, and the layers whose outputs the head is given.
ENCODERS: dict[str, tuple[ModelSettings, tuple[int | str, ...]]] = {
    "dinov2": (ModelSettings(name="hf:facebook/dinov2-small", layer=9), (6, 9)),
    "untrained": (ModelSettings(name=SMALL_RESNET, weights="none", layer="4"), ("2", "4")),
}


class Encoder:
    """A frozen network.

    Args:
        probe: What `design` builds: a network that is cut after its last wanted layer, under an unused head.
        design: Its architecture.
        layers: Those whose outputs describe a cell.
        hardware: Where it runs.
    """

    def __init__(self, probe: Backbone, design: Architecture, layers: Sequence[int | str], hardware: Hardware) -> None:
        self.network = cast(LinearProbe, probe).encoder.to(hardware.device).eval()
        self.design, self.layers, self.hardware = design, tuple(layers), hardware

    @property
    def channels(self) -> int:
        """How many numbers describe a cell."""
        return self._cells(np.zeros((1, ROWS * CELL, COLUMNS * CELL), np.uint8)).shape[-1]

    def encode(self, views: Sequence[View], fast: bool = False) -> torch.Tensor:
        """Return the layers' outputs for `views`, side by side, as (views, ROWS, COLUMNS, channels).

        With `fast`, bf16 is used where the hardware has it. That is for training, as finds must be alike anywhere.
        """
        return self._cells(np.stack([view.pixels for view in views]), fast and self.hardware.bf16)

    @torch.no_grad()
    def _cells(self, pixels: np.ndarray, bf16: bool = False) -> torch.Tensor:
        layers = [self.network.find_layer(layer) for layer in self.layers]
        with torch.autocast(self.hardware.device.type, torch.bfloat16, enabled=bf16):
            maps = self.network.feature_maps(self.network.prepare(pixels), layers)
        cells = [functional.adaptive_avg_pool2d(found.float(), (ROWS, COLUMNS)) for found in maps]
        return torch.cat(cells, dim=1).permute(0, 2, 3, 1)


def locator_hardware(device: str = "auto") -> Hardware:
    """Return the hardware that `device` names; for `auto`, a GPU if there is one."""
    return choose_hardware(validated(ComputeSettings, {"device": device}), "auto")


def new_encoder(name: str, hardware: Hardware, seed: int) -> Encoder:
    """Return the encoder of this `name` on `hardware`. It may download weights, or draw them from `seed`."""
    settings, layers = ENCODERS[name]
    return Encoder(initial_network(settings, seed, Task().outputs), resolve_architecture(settings), layers, hardware)
