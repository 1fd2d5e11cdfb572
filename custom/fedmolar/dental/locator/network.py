"""The locator's network: a frozen encoder that describes each cell of a view, and a head that is trained on it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss

from fedmolar.dental.locator.views import CELL, COLUMNS, ROWS, View
from fedmolar.dental.shapes import SAME_TOOTH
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
_COMPONENTS, _WIDTH = 128, 48
_DILATIONS = ((1, 1), (1, 2), (2, 4), (1, 1))  # Wide enough to count the molars in front.
_USUAL_SIZE = (0.15, 0.22)  # A tooth's width and height, in fractions of a view.
_SPREAD = 0.18  # Of a tooth's sides: how far from its centre cells are taught to answer for it.
_BOX_WEIGHT = 4.0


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


class Head(nn.Module):
    """Each cell's `channels` give a logit and a box. A softmax over the cells and a fixed "no molar" picks one."""

    mean: torch.Tensor
    axes: torch.Tensor
    centres: torch.Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        components = min(channels, _COMPONENTS)
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("axes", torch.zeros(channels, components))
        rows, columns = (torch.arange(ROWS) + 0.5) / ROWS, (torch.arange(COLUMNS) + 0.5) / COLUMNS
        self.register_buffer("centres", torch.cartesian_prod(rows, columns).flip(1), persistent=False)
        self.entry = nn.Sequential(nn.Dropout2d(0.1), _layer(components, _WIDTH, 1, (1, 1)))
        self.blocks = nn.ModuleList(_layer(_WIDTH, _WIDTH, 3, dilation) for dilation in _DILATIONS)
        self.exit = nn.Linear(_WIDTH, 5)
        nn.init.normal_(self.exit.weight, std=0.01)
        self.exit.bias.data = torch.tensor([-math.log(ROWS * COLUMNS), 0, 0, 0, 0])  # Even odds of a molar.

    def fit_compression(self, encoded: torch.Tensor) -> None:
        """Keep the principal components of `encoded` views, at equal variance, which saves memory and steps."""
        cells = encoded.flatten(0, 2)
        self.mean, scale = cells.mean(0), cells.std(0) + 1e-6
        variances, axes = torch.linalg.eigh(torch.cov(((cells - self.mean) / scale).T))
        kept = slice(-self.axes.shape[1], None)
        self.axes = (axes[:, kept] / (variances[kept].clamp(min=0) + 1e-3).sqrt() / scale[:, None]).contiguous()

    def compress(self, encoded: torch.Tensor) -> torch.Tensor:
        """Return those components of `encoded` views, as (views, components, ROWS, COLUMNS)."""
        return ((encoded - self.mean) @ self.axes).permute(0, 3, 1, 2)

    def forward(self, compressed: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return log probabilities (views, cells + 1), with "no molar" last, and boxes (views, cells, 4)."""
        hidden = self.entry(compressed)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        with torch.autocast(hidden.device.type, enabled=False):
            logits, shift, growth = self.exit(hidden.float().flatten(2).mT).split([1, 2, 2], dim=2)
        usual = shift.new_tensor(_USUAL_SIZE)
        centre, half = self.centres + shift * usual / 2, (growth / 2).clamp(-2, 2).exp() * usual / 2
        return functional.pad(logits[..., 0], (0, 1)).log_softmax(1), torch.cat([centre - half, centre + half], dim=2)

    def loss(self, compressed: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
        """Return the mean loss on `compressed` views. `truth` is a box a view, or NaN where there is no molar."""
        log_probabilities, boxes = self(compressed)
        present = ~truth[:, 0].isnan()
        wanted = truth[present, None]
        centre, size = (wanted[..., :2] + wanted[..., 2:]) / 2, wanted[..., 2:] - wanted[..., :2]
        shares = (-((self.centres - centre) / (_SPREAD * size)).square().sum(2) / 2).softmax(1)
        misfit = generalized_box_iou_loss(boxes[present], wanted.expand(-1, len(self.centres), -1))
        found = (shares * (_BOX_WEIGHT * misfit - log_probabilities[present, :-1])).sum()
        return (found - log_probabilities[~present, -1].sum()) / len(truth)


def best_box(log_probabilities: torch.Tensor, boxes: torch.Tensor) -> tuple[torch.Tensor, float]:
    """Return the box that the likeliest of one view's cells agree on, and their summed probability."""
    probabilities = log_probabilities[:-1].exp()
    votes = (box_iou(boxes, boxes) >= SAME_TOOTH) * probabilities
    winners = votes[votes.sum(1).argmax()]
    return winners @ boxes / winners.sum().clamp(min=1e-30), float(winners.sum())


def _layer(inputs: int, outputs: int, kernel: int, dilation: tuple[int, int]) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding="same", dilation=dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )
