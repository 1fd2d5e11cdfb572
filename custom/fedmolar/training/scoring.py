"""A network's scores, or a frozen encoder's features, for preprocessed images."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import torch

from fedmolar.data.images.cache import ImageStack
from fedmolar.errors import is_out_of_memory
from fedmolar.models.backbone import Backbone
from fedmolar.models.linear_probe import LinearProbe
from fedmolar.models.networks import POSITIVE_UNIT
from fedmolar.training.hardware import true_fp32
from fedmolar.training.kernels import FastKernels
from fedmolar.training.step import case_losses

BATCH_SIZE = 32
Images = np.ndarray | torch.Tensor | ImageStack
Tick = Callable[[], None]


def outputs(
    network: Backbone, images: Images, bf16: bool = False, tick: Tick = lambda: None, winograd: bool = True
) -> torch.Tensor:
    """Score images in evaluation mode.

    Args:
        network: On any device.
        images: Preprocessed bytes (N, H, W).
        bf16: Compute in bf16, and not in true fp32.
        tick: Called after each batch.
        winograd: Allow `FastKernels`, as `run.winograd` does.

    Returns:
        The logits of all units, on the CPU, with a row for each image.
    """
    with torch.autocast(network.device.type, torch.bfloat16, enabled=bf16):
        return torch.cat(
            _in_batches(network, network, images, tick, BATCH_SIZE, winograd and not bf16) or [torch.empty(0)]
        )


def logits(network: Backbone, images: Images, tick: Tick = lambda: None, winograd: bool = True) -> np.ndarray:
    """Return `outputs` as scores: of two, the positive unit's. Always fp32: bf16's 8 bits would make them ties."""
    scores = outputs(network, images, tick=tick, winograd=winograd).numpy()
    return scores[:, POSITIVE_UNIT] if scores.shape[1:] == (2,) else scores


def features(
    network: LinearProbe, images: Images, tick: Tick = lambda: None, batch: int = BATCH_SIZE, winograd: bool = True
) -> np.ndarray:
    """Return what the head sees of each image, (N, D) in fp32, `batch` at a time. The rest is as for `outputs`."""
    batches = _in_batches(network.features, network, images, tick, batch, winograd)
    return torch.cat([torch.empty(0, network.head.weight.shape[1]), *batches]).numpy()


def validation_figures(scores: torch.Tensor, labels: np.ndarray) -> dict[str, float]:
    """Return the loss, accuracy and AUC of the `scores` from `outputs`, without those that `labels` cannot give.

    With more than two classes, the AUC is the mean of each class against the rest.
    """
    from sklearn.metrics import roc_auc_score  # Slow to import, and `predict` does not need it.

    if not len(labels):
        return {}
    binary = scores.shape[1] == 2
    chances = (scores if binary else scores.log_softmax(1)).numpy()
    figures = {
        "validation_loss": case_losses(scores, torch.tensor(labels)).mean().item(),
        "validation_accuracy": float(
            np.mean((chances[:, POSITIVE_UNIT] >= 0 if binary else chances.argmax(1)) == labels)
        ),
    }
    if len(present := np.unique(labels)) > 1:
        units = [POSITIVE_UNIT] if binary else present
        figures["validation_auc"] = float(np.mean([roc_auc_score(labels == unit, chances[:, unit]) for unit in units]))
    return figures


@torch.no_grad()
def _in_batches(
    compute: Callable[[torch.Tensor], torch.Tensor],
    network: Backbone,
    images: Images,
    tick: Tick,
    size: int,
    winograd: bool,
) -> list[torch.Tensor]:
    """Batches are halved for as long as memory runs out."""
    network.eval()
    results, done = [], 0
    with true_fp32(network.device), FastKernels() if winograd and network.device.type == "cpu" else nullcontext():
        while done < len(images):
            try:
                results.append(compute(network.prepare(images[done : done + size])).float().cpu())
                done += size
            except (RuntimeError, MemoryError) as error:
                if size == 1 or not is_out_of_memory(error):
                    raise
                size //= 2
            tick()
    return results
