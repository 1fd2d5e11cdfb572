"""Grad-CAM (Selvaraju et al., 2017) on a network's last convolutional block, and two checks of its maps."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from torch import nn

from fedmolar_analysis.errors import InputError


def grad_cam(network: nn.Module, inputs: torch.Tensor, unit: ArrayLike = 1) -> np.ndarray:
    """Maps (N, H, W) in [0, 1] for inputs (N, C, H, W). A map with no positive heat is all zero.

    `unit` is the output to explain: one for all inputs, or one for each.
    """
    maps: list[torch.Tensor] = []

    def start_graph(_module: nn.Module, _inputs: Any, output: Any) -> torch.Tensor | None:
        if not _is_feature_map(output):
            return None
        maps.append(output.detach().requires_grad_())
        return maps[-1].clone()  # The next step may work in place.

    with _frozen(network), torch.enable_grad():
        with _hooked([_last_block(network, inputs[:1])], start_graph):
            outputs = network(inputs)
        units = np.broadcast_to(np.asarray(unit, int), len(inputs)).tolist()
        (gradients,) = torch.autograd.grad(outputs[range(len(inputs)), units].sum(), maps[-1])
    heat = (gradients.mean((2, 3), keepdim=True) * maps[-1].detach()).sum(1, keepdim=True).relu().nan_to_num(0, 0)
    heat = nn.functional.interpolate(heat.float(), inputs.shape[2:], mode="bilinear")[:, 0]
    peaks = heat.amax((1, 2), keepdim=True)
    return (heat / torch.where(peaks > 0, peaks, 1)).cpu().numpy()


def _is_feature_map(output: Any) -> bool:
    return isinstance(output, torch.Tensor) and output.ndim == 4 and output.shape[2] * output.shape[3] > 1


def _last_block(network: nn.Module, probe: torch.Tensor) -> nn.Module:
    """The last module to give a map of more than one position. Finding it by running suits any architecture."""
    finished: list[nn.Module] = []

    def note(module: nn.Module, _inputs: Any, output: Any) -> None:
        if _is_feature_map(output):
            finished.append(module)

    with _hooked(network.modules(), note), torch.no_grad():
        network(probe)
    if not finished:
        raise InputError("Grad-CAM needs a network with convolutional feature maps, and this one has none.")
    return finished[-1]


@contextmanager
def _hooked(modules: Iterable[nn.Module], hook: Callable[..., Any]) -> Iterator[None]:
    with ExitStack() as stack:
        for module in modules:
            stack.enter_context(module.register_forward_hook(hook))
        yield


@contextmanager
def _frozen(network: nn.Module) -> Iterator[None]:
    """With no weight asking for a gradient, the backward pass covers only the head."""
    with ExitStack() as restore:
        for weight in network.parameters():
            restore.callback(weight.requires_grad_, weight.requires_grad)
            weight.requires_grad_(False)
        for module in network.modules():
            restore.callback(partial(setattr, module, "training", module.training))
        network.eval()
        yield


def randomised(network: nn.Module, seed: int = 0) -> nn.Module:
    """A copy with every layer initialised afresh. Maps that survive this (Adebayo et al., 2018) explain nothing."""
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
    """Each map's share of heat inside its box (left, top, right, bottom, as fractions). NaN for a map with no heat."""

    def covered(low: np.ndarray, high: np.ndarray, pixels: int) -> np.ndarray:
        edges = np.arange(pixels)
        return np.clip(np.minimum(high[:, None] * pixels, edges + 1) - np.maximum(low[:, None] * pixels, edges), 0, 1)

    down, across = covered(boxes[:, 1], boxes[:, 3], maps.shape[1]), covered(boxes[:, 0], boxes[:, 2], maps.shape[2])
    totals = maps.sum(axis=(1, 2), dtype=float)
    return np.einsum("nyx,ny,nx->n", maps, down, across) / np.where(totals > 0, totals, np.nan)


def rank_correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Spearman's correlation between each pair of maps. NaN where either is flat."""
    ranks = [rankdata(maps.reshape(len(maps), -1), axis=1) for maps in (first, second)]
    one, other = (values - values.mean(axis=1, keepdims=True) for values in ranks)
    scale = np.sqrt((one**2).sum(axis=1) * (other**2).sum(axis=1))
    return (one * other).sum(axis=1) / np.where(scale > 0, scale, np.nan)
