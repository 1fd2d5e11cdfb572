"""A network's scores for preprocessed images."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from fedmolar.data.images.cache import ImageStack
from fedmolar.data.images.preprocessing import model_input
from fedmolar.models.networks import CLASSES, POSITIVE_UNIT

BATCH_SIZE = 32
Images = np.ndarray | torch.Tensor | ImageStack


@torch.no_grad()
def outputs(
    network: nn.Module, images: Images, bf16: bool = False, tick: Callable[[], None] = lambda: None
) -> torch.Tensor:
    """Both units' logits (N, 2), on the CPU, for preprocessed bytes (N, H, W)."""
    network.eval()
    device = next(network.parameters()).device
    batches = [torch.empty(0, CLASSES, device=device)]
    for start in range(0, len(images), BATCH_SIZE):
        batch = images[start : start + BATCH_SIZE]
        batch = batch if isinstance(batch, torch.Tensor) else torch.tensor(batch)
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            batches.append(network(model_input(batch.to(device))).float())
        tick()
    return torch.cat(batches).cpu()


def logits(network: nn.Module, images: Images, tick: Callable[[], None] = lambda: None) -> np.ndarray:
    """The overlap unit's logit for each image. Always fp32: bf16's 8 bits would turn scores into ties."""
    return outputs(network, images, tick=tick)[:, POSITIVE_UNIT].numpy()
