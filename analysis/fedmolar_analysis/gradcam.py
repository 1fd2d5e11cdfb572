"""Grad-CAM (Selvaraju et al., 2017) on a network's last feature map, and two checks of its maps."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.stats import ConstantInputWarning, pearsonr, rankdata
from torch import nn

from fedmolar_analysis.errors import InputError
from fedmolar_analysis.layers import (
    evaluating,
    feature_map,
    inside_attention_pools,
    main_output,
    trace,
    transformer_blocks,
)

Network = TypeVar("Network", bound=nn.Module)


def grad_cam(network: nn.Module, inputs: torch.Tensor, unit: ArrayLike = 1) -> np.ndarray:
    """Show where in each image a network finds evidence for an output.

    A network that knows exactly what each place adds to each output says so through `cell_contributions(inputs)`, of
    shape (N, outputs, rows, columns).

    Args:
        network: Convolutional, or a transformer.
        inputs: Images (N, C, H, W), as the network takes them.
        unit: The output to explain: one for all inputs, or one for each.

    Returns:
        Maps (N, H, W) in [0, 1]. One with no positive heat is all zero.
    """
    units = np.broadcast_to(np.asarray(unit, int), len(inputs)).tolist()
    if callable(exact := getattr(network, "cell_contributions", None)):
        return as_heat(exact(inputs)[range(len(inputs)), units], inputs.shape[2:])
    return as_heat(_evidence(network, inputs, explained_layer(network, inputs[:1]), units), inputs.shape[2:])


def _evidence(network: nn.Module, inputs: torch.Tensor, layer: nn.Module, units: list[int]) -> torch.Tensor:
    """Each input's coarse map for its unit. The backward pass covers only what follows `layer`."""
    seen = []

    def start_graph(_module: nn.Module, _inputs: Any, output: Any) -> Any:
        if not _has_places(main_output(output).shape):
            return None
        seen.append(main_output(output).detach().requires_grad_())
        onward = seen[-1].clone()  # The next step may work in place.
        return (onward, *output[1:]) if isinstance(output, tuple) else onward

    with _frozen(network), torch.enable_grad():
        with layer.register_forward_hook(start_graph):
            outputs = network(inputs)
        (gradient,) = torch.autograd.grad(outputs[range(len(inputs)), units].sum(), seen[-1])
    activations, slopes = (feature_map(each, layer, network, inputs) for each in (seen[-1].detach(), gradient))
    return (slopes.mean((2, 3), keepdim=True) * activations).sum(1)


def as_heat(evidence: torch.Tensor, size: Sequence[int]) -> np.ndarray:
    """Return the positive part of coarse `evidence` (N, rows, columns), enlarged to `size` and scaled to each peak."""
    heat = evidence.detach().unsqueeze(1).relu().nan_to_num(0, 0)
    heat = nn.functional.interpolate(heat.float(), tuple(size), mode="bilinear")[:, 0]
    peaks = heat.amax((1, 2), keepdim=True)
    return (heat / torch.where(peaks > 0, peaks, 1)).cpu().numpy()


def explained_layer(network: nn.Module, example: torch.Tensor) -> nn.Module:
    """Return the `network`'s last module to give a map of more than one place, found by running an `example`.

    A transformer that ends in tokens is explained by those that enter its last block. After that block, a head that
    reads only the class token gives the others no gradient.
    """
    blocks, pooling = transformer_blocks(network), inside_attention_pools(network)
    with _frozen(network):
        calls = [call for call in trace(network, example) if call.module not in pooling]
    candidates = [call for call in calls if len(call.shape) == 4 and _has_places(call.shape)]
    last_block = next((call for call in reversed(calls) if call.module in blocks), None)
    if last_block and not any(call.ended >= last_block.ended for call in candidates):
        candidates = [call for call in calls if call.ended < last_block.started and _has_places(call.shape)]
    if not candidates:
        raise InputError("Grad-CAM needs convolutional feature maps or transformer blocks; this network has neither.")
    return candidates[-1].module


def _has_places(shape: Sequence[int]) -> bool:
    return len(shape) == 3 or (len(shape) == 4 and shape[2] * shape[3] > 1)


@contextmanager
def _frozen(network: nn.Module) -> Iterator[None]:
    """With no weight asking for a gradient, the backward pass covers only the head."""
    with ExitStack() as restore, evaluating(network):
        for weight in network.parameters():
            restore.callback(weight.requires_grad_, weight.requires_grad)
            weight.requires_grad_(False)
        yield


def randomised(network: Network, seed: int = 0) -> Network:
    """Return a copy of a `network` with weights drawn afresh from `seed`.

    Maps that survive this explain nothing (Adebayo et al., 2018).
    """
    device, fresh = next(network.parameters()).device, copy.deepcopy(network).cpu()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        for module in fresh.modules():
            if isinstance(module, nn.Conv2d):
                # PyTorch's default scale lets the signal die out over a deep network, and every map would be flat.
                module.reset_parameters()
                nn.init.kaiming_normal_(module.weight)
            elif callable(reset := getattr(module, "reset_parameters", None)):
                reset()
    return fresh.to(device)


def heat_in_boxes(maps: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return the share of heat that each of the `maps` has inside its box, or NaN where it has none.

    `boxes` are rows of left, top, right and bottom, as fractions.
    """

    def covered(low: np.ndarray, high: np.ndarray, pixels: int) -> np.ndarray:
        edges = np.arange(pixels)
        return np.clip(np.minimum(high[:, None] * pixels, edges + 1) - np.maximum(low[:, None] * pixels, edges), 0, 1)

    down, across = covered(boxes[:, 1], boxes[:, 3], maps.shape[1]), covered(boxes[:, 0], boxes[:, 2], maps.shape[2])
    totals = maps.sum(axis=(1, 2), dtype=float)
    return np.einsum("nyx,ny,nx->n", maps, down, across) / np.where(totals > 0, totals, np.nan)


def rank_correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return Spearman's correlation of each map in `first` with its fellow in `second`. NaN where either is flat."""
    with warnings.catch_warnings(action="ignore", category=ConstantInputWarning):
        return pearsonr(*(rankdata(maps.reshape(len(maps), -1), axis=1) for maps in (first, second)), axis=1).statistic
