"""A frozen encoder under a linear head, whose loss is convex and can therefore be federated exactly."""

from __future__ import annotations

import copy
from functools import partial
from typing import Self

import torch
from torch import nn
from torch.nn import functional

from fedmolar.errors import InputError
from fedmolar.models.backbone import Backbone, Tensors
from fedmolar_analysis.layers import Call, trace


class GridHead(nn.Module):
    """A logit for each of `outputs` from features laid out as (channels, grid, grid). Two are one z, as (-z, z)."""

    center: torch.Tensor

    def __init__(self, channels: int, grid: int, outputs: int) -> None:
        super().__init__()
        self.grid = grid
        self.weight = nn.Parameter(torch.zeros(1 if outputs == 2 else outputs, channels * grid**2))
        self.bias = nn.Parameter(torch.zeros(len(self.weight)))
        self.register_buffer("center", torch.zeros(channels * grid**2))  # The training mean; only heat maps use it.

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Return the units' logits for `features` (N, D)."""
        return self._units(functional.linear(features, self.weight, self.bias))

    def _units(self, values: torch.Tensor) -> torch.Tensor:
        return torch.cat([-values, values], dim=1) if len(self.weight) == 1 else values

    @torch.no_grad()
    def contributions(self, features: torch.Tensor) -> torch.Tensor:
        """Return what each cell of `features` adds to each unit, beyond the mean image's: (N, units, grid, grid)."""
        terms = (features - self.center).unsqueeze(1) * self.weight
        return self._units(terms.unflatten(2, (-1, self.grid, self.grid)).sum(2))

    @torch.no_grad()
    def randomised(self, seed: int = 0) -> Self:
        """Return a head drawn from `seed`. Each channel's weights keep their size, which undoes the channel's scale."""
        by_channel = self.weight.view(-1, self.grid**2)
        noise = torch.randn(by_channel.shape, generator=torch.Generator().manual_seed(seed)).to(by_channel.device)
        fresh = copy.deepcopy(self)
        fresh.weight.copy_((noise * by_channel.square().mean(1, keepdim=True).sqrt()).view_as(self.weight))
        return fresh


class LinearProbe(Backbone):
    """`encoder` up to `layer`, averaged into grid x grid cells, under a head of `outputs` that starts at zero.

    The cells cover the `centre` of the layer's map, a share of its side. The rest gives the encoder its context.
    The encoder is changed in place: it is frozen, and the layers after the cut lose their weights.
    """

    encoder: Backbone
    head: GridHead

    def __init__(self, encoder: Backbone, layer: int | str, grid: int, outputs: int, centre: float = 1) -> None:
        channels = _cut(encoder.eval().requires_grad_(False), layer)
        super().__init__(
            nn.ModuleDict({"encoder": encoder, "head": GridHead(channels, grid, outputs)}),
            encoder.normalisation,
            encoder.example_size,
            partial(_converted, encoder),
        )
        self._layer, self._centre = layer, centre

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Return the logits of the normalised `inputs`, never in bf16."""
        with torch.autocast(inputs.device.type, enabled=False):
            return self.head(self.features(inputs))

    def train(self, mode: bool = True) -> Self:
        """Set the head's `mode`. The encoder stays in evaluation mode."""
        super().train(mode).encoder.eval()
        return self

    def features(self, inputs: torch.Tensor) -> torch.Tensor:
        """Return (N, channels x grid x grid) for the normalised `inputs` (N, 3, H, W)."""
        return functional.adaptive_avg_pool2d(self._central_map(inputs)[0], self.head.grid).flatten(1).float()

    def cell_contributions(self, inputs: torch.Tensor) -> torch.Tensor:
        """Return the exact heat map of `inputs`, which `grad_cam` gives in place of its own estimate."""
        return self.placed(self.head.contributions(self.features(inputs)), inputs)

    def placed(self, cells: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
        """Return the head's contributions in `cells` as maps of whole images like `inputs`, with no heat at the rim."""
        if self._centre == 1:
            return cells
        found, margin = self._central_map(inputs[:1])
        return functional.pad(functional.interpolate(cells, found.shape[-2:], mode="bilinear"), [margin] * 4)

    def _central_map(self, inputs: torch.Tensor) -> tuple[torch.Tensor, int]:
        """The part of the layer's map that the cells cover, and how many rows are left out at each edge."""
        (found,) = self.encoder.feature_maps(inputs, [self.encoder.find_layer(self._layer)])
        side = min(found.shape[-2:])
        margin = min(round(side * (1 - self._centre) / 2), (side - 1) // 2)
        return functional.pad(found, [-margin] * 4), margin


def _converted(encoder: Backbone, tensors: Tensors) -> Tensors:
    head = {name: tensor for name, tensor in tensors.items() if name.startswith("head.")}
    body = {name.removeprefix("encoder."): tensor for name, tensor in tensors.items() if name not in head}
    return head | {f"encoder.{name}": tensor for name, tensor in encoder.convert(body).items()}


def _cut(encoder: Backbone, layer: int | str) -> int:
    """Drop the weights of all that runs after `layer`, and return the number of channels that it gives."""
    last, size = encoder.find_layer(layer), encoder.example_size
    example = torch.zeros(1, 3, size, size)
    try:
        calls = trace(encoder, example)
    except (RuntimeError, ValueError, AssertionError) as error:
        raise InputError(f"model.layer needs a network that takes images of {size} pixels: {error}") from error
    cut = next((call for call in calls if call.module is last), None)
    # Some blocks fold windows of the image into the batch.
    if cut is None or len(cut.shape) not in (3, 4) or cut.shape[0] != len(example):
        raise InputError(f"model.layer={layer} gives no map of the image. Name a block or a stage of the network.")
    for module in _after(cut, calls):
        for name, _ in [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]:
            setattr(module, name, None)
    return encoder.feature_maps(example, [last])[0].shape[1]


def _after(cut: Call, calls: list[Call]) -> set[nn.Module]:
    """With their inner modules, since some layers use an inner module's weights without calling it."""
    late = {inner for call in calls if call.started > cut.ended for inner in call.module.modules()}
    return late - {inner for call in calls if call.ended <= cut.ended for inner in call.module.modules()}
