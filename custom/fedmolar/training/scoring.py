"""A network's scores and coarse Grad-CAM maps, or a frozen encoder's features, for preprocessed images."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import nn

from fedmolar.data.images.cache import ImageStack
from fedmolar.errors import InputError, is_out_of_memory
from fedmolar.models.backbone import Backbone
from fedmolar.models.linear_probe import LinearProbe
from fedmolar.models.networks import CLASSES, POSITIVE_UNIT
from fedmolar.training.folding import folded_batchnorm
from fedmolar.training.hardware import true_fp32
from fedmolar.training.winograd import WinogradWhereFaster
from fedmolar_analysis.gradcam import outputs_and_evidence
from fedmolar_analysis.layers import transformer_blocks

BATCH_SIZE = 32
Images = np.ndarray | torch.Tensor | ImageStack
Tick = Callable[[], None]
_LAYERS: WeakKeyDictionary[Backbone, dict[torch.Size, str]] = WeakKeyDictionary()  # Finding one costs a pass.

logger = logging.getLogger(__name__)


class CoarseMaps(NamedTuple):
    layer: str
    by_image: dict[str, np.ndarray]  # (units, rows, columns), by `image_key`.


def image_key(image: np.ndarray) -> str:
    return hashlib.blake2b(image.tobytes(), digest_size=12).hexdigest()


@torch.no_grad()
def outputs(
    network: Backbone, images: Images, bf16: bool = False, tick: Tick = lambda: None, winograd: bool = True
) -> torch.Tensor:
    """Both units' logits (N, 2), on the CPU, for preprocessed bytes (N, H, W)."""
    device = network.device
    with _scoring(network, images, winograd and not bf16), torch.autocast(device.type, torch.bfloat16, enabled=bf16):
        batches = [network(inputs).float() for inputs in _batches(network, images, tick)]
    return torch.cat([torch.empty(0, CLASSES, device=device), *batches]).cpu()


def logits(network: Backbone, images: Images, tick: Tick = lambda: None, winograd: bool = True) -> np.ndarray:
    """The overlap unit's logit for each image. Always fp32: bf16's 8 bits would turn scores into ties."""
    return outputs(network, images, tick=tick, winograd=winograd)[:, POSITIVE_UNIT].numpy()


def logits_and_maps(
    network: Backbone, images: Images, wanted: np.ndarray, tick: Tick = lambda: None, winograd: bool = True
) -> tuple[np.ndarray, CoarseMaps | None]:
    """The same logits and, where the pass gives them almost free, the maps of the `wanted` images.

    A transformer's would cost two backward passes through a block, whose kernels may then also round otherwise.
    """
    if wanted.any() and not transformer_blocks(network):
        try:
            return _explained(network, images, wanted, tick, winograd)
        except (InputError, RuntimeError) as error:
            if is_out_of_memory(error):
                raise
            logger.info("Scoring goes on without maps, and the report will say why it has none: %s", error)
    return logits(network, images, tick, winograd), None


def coarse_maps(network: Backbone, images: np.ndarray) -> CoarseMaps:
    return _explained(network, images, np.ones(len(images), bool), lambda: None, winograd=True)[1]


@torch.no_grad()
def features(
    network: LinearProbe, images: Images, tick: Tick = lambda: None, batch: int = BATCH_SIZE, winograd: bool = True
) -> np.ndarray:
    """What the linear head sees of each image: (N, D) in fp32."""
    with _scoring(network, images, winograd):
        batches = [network.features(inputs).cpu() for inputs in _batches(network, images, tick, batch)]
    return torch.cat([torch.empty(0, network.head.weight.shape[1]), *batches]).numpy()


def _explained(
    network: Backbone, images: Images, wanted: np.ndarray, tick: Tick, winograd: bool
) -> tuple[np.ndarray, CoarseMaps]:
    example, layers = network.prepare(images[:1]), _LAYERS.setdefault(network, {})
    if example.shape not in layers:
        layers[example.shape] = network.explained_layer(example)
    maps, scores = CoarseMaps(layers[example.shape], {}), []
    with _scoring(network, images, winograd):
        for number, inputs in enumerate(_batches(network, images, tick)):
            values, evidence = outputs_and_evidence(network, inputs, network.get_submodule(maps.layer), CLASSES)
            scores.append(values[:, POSITIVE_UNIT].float().cpu())
            batch = slice(number * BATCH_SIZE, (number + 1) * BATCH_SIZE)
            chosen = zip(_on_cpu(images[batch])[wanted[batch]], _on_cpu(evidence)[wanted[batch]], strict=True)
            maps.by_image.update((image_key(image), own) for image, own in chosen)
    return torch.cat(scores).numpy(), maps


@contextmanager
def _scoring(network: Backbone, images: Images, winograd: bool) -> Iterator[None]:
    """Evaluation mode, in true fp32, with the shortcuts that change nothing but rounding."""
    network.eval()
    with true_fp32(network.device), ExitStack() as stack:
        # Any mode turns PyTorch's fused attention off, so only a network that can gain is given these.
        if len(images) and any(isinstance(layer, nn.BatchNorm2d) for layer in network.modules()):
            folded = folded_batchnorm(network, network.prepare(images[:1]))
            if winograd and network.device.type == "cpu":
                stack.enter_context(WinogradWhereFaster(forward_only=True))
            stack.enter_context(folded)
        yield


def _batches(network: Backbone, images: Images, tick: Tick, size: int = BATCH_SIZE) -> Iterator[torch.Tensor]:
    for start in range(0, len(images), size):
        yield network.prepare(images[start : start + size])
        tick()


def _on_cpu(values: np.ndarray | torch.Tensor) -> np.ndarray:
    return values.cpu().numpy() if isinstance(values, torch.Tensor) else values
