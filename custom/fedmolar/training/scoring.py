"""A network's scores, or a frozen encoder's features, for preprocessed images."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch

from fedmolar.data.images.cache import ImageStack
from fedmolar.models.backbone import Backbone
from fedmolar.models.linear_probe import LinearProbe
from fedmolar.models.networks import CLASSES, POSITIVE_UNIT
from fedmolar.training.hardware import true_fp32

BATCH_SIZE = 32
Images = np.ndarray | torch.Tensor | ImageStack
Tick = Callable[[], None]


@torch.no_grad()
def outputs(network: Backbone, images: Images, bf16: bool = False, tick: Tick = lambda: None) -> torch.Tensor:
    """Both units' logits (N, 2), on the CPU, for preprocessed bytes (N, H, W)."""
    network.eval()
    device = next(network.parameters()).device
    with _exact_on(device), torch.autocast(device.type, torch.bfloat16, enabled=bf16):
        batches = [network(inputs).float() for inputs in _batches(network, images, tick)]
    return torch.cat([torch.empty(0, CLASSES, device=device), *batches]).cpu()


def logits(network: Backbone, images: Images, tick: Tick = lambda: None) -> np.ndarray:
    """The overlap unit's logit for each image. Always fp32: bf16's 8 bits would turn scores into ties."""
    return outputs(network, images, tick=tick)[:, POSITIVE_UNIT].numpy()


@torch.no_grad()
def features(network: LinearProbe, images: Images, tick: Tick = lambda: None, batch: int = BATCH_SIZE) -> np.ndarray:
    """What the linear head sees of each image: (N, D) in fp32."""
    with _exact_on(network.head.weight.device):
        batches = [network.features(inputs).cpu() for inputs in _batches(network, images, tick, batch)]
    return torch.cat([torch.empty(0, network.head.weight.shape[1]), *batches]).numpy()


def _exact_on(device: torch.device) -> AbstractContextManager[None]:
    return true_fp32() if device.type == "cuda" else nullcontext()


def _batches(network: Backbone, images: Images, tick: Tick, size: int = BATCH_SIZE) -> Iterator[torch.Tensor]:
    for start in range(0, len(images), size):
        yield network.prepare(images[start : start + size])
        tick()
