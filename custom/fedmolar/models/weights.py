"""Between networks and plain arrays, and the weights that every arm starts from."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from fedmolar.errors import InputError
from fedmolar.models.architecture import Architecture, resolve_architecture
from fedmolar.models.arithmetic import Layout
from fedmolar.models.backbone import Backbone, Tensors
from fedmolar.models.hub import Pin
from fedmolar.models.networks import CLASSES, build_network, whole_network, with_cut
from fedmolar.models.pretrained import read_pretrained
from fedmolar.models.tensor_files import Arrays
from fedmolar.seeds import derive_seed
from fedmolar.settings.schema import ModelSettings


def to_arrays(tensors: Tensors) -> Arrays:
    """Return copies of `tensors` as NumPy arrays."""
    return {name: np.array(tensor.detach().cpu().numpy(), order="C") for name, tensor in tensors.items()}


def load_weights(network: nn.Module, weights: Mapping[str, np.ndarray]) -> None:
    """Load `weights` into `network`, also under names that an older library gave. Raises RuntimeError on a misfit."""
    tensors: Tensors = {name: torch.tensor(array) for name, array in weights.items()}
    if isinstance(network, Backbone) and tensors.keys() != network.state_dict().keys():
        tensors = network.convert(tensors)
    network.load_state_dict(tensors)


def renamings(architecture: Architecture, weights: Arrays, outputs: int) -> dict[str, str]:
    """Find the names that the installed library has changed, so that optimizers' moments and the like can follow.

    Args:
        architecture: The network.
        weights: Its weights, as an older library named them.
        outputs: Its number of output units.

    Returns:
        The present name for each old one that differs.

    Raises:
        InputError: If the library did more than rename them.
    """
    network, old = build_network(architecture, outputs), list(weights)
    if weights.keys() == network.state_dict().keys():
        return {}
    # Each tensor is filled with its place, and so tells where the library's conversion has put it.
    names = {}
    with suppress(RuntimeError):
        load_weights(network, {name: np.full_like(weights[name], place) for place, name in enumerate(old)})
        names = {old[int(tensor.flatten()[0])]: name for name, tensor in network.state_dict().items()}
    if len(names) != len(network.state_dict()):
        raise InputError(f"The installed library builds {architecture.name} with other layers. Start a new run.")
    return {before: now for before, now in names.items() if before != now}


def batchnorm_layers(network: nn.Module) -> dict[str, nn.Module]:
    """Return the BatchNorm layers of `network` by name. They are found by type, as not all have "bn" in their names."""
    return {name: module for name, module in network.named_modules() if isinstance(module, _BatchNorm)}


def layout_of(network: nn.Module) -> Layout:
    """Return which entries of `network` are trained, and which belong to BatchNorm."""
    return Layout(
        trainable=tuple(name for name, parameter in network.named_parameters() if parameter.requires_grad),
        batchnorm=tuple(
            f"{layer}.{name}" for layer, module in batchnorm_layers(network).items() for name in module.state_dict()
        ),
    )


def initial_network(settings: ModelSettings, seed: int, outputs: int = CLASSES, pin: Pin | None = None) -> Backbone:
    """Build the network that every arm starts from. Not thread-safe: it seeds torch.

    Args:
        settings: The network and its weights.
        seed: The study's seed.
        outputs: The task's number of output units.
        pin: The revisions to fetch, from `pin_weights`.

    Returns:
        The pretrained network under a new head, which is drawn from the seed or, over a frozen encoder, zero.
    """
    architecture = resolve_architecture(settings, pin)
    torch.manual_seed(derive_seed(seed, "initial weights"))
    network = whole_network(architecture, outputs)
    names = set(network.state_dict())
    # First, because a file need not hold the layers that the cut removes.
    initial = with_cut(network, architecture, outputs)
    if settings.weights == "none":
        return initial
    pretrained, wanted = read_pretrained(settings, pin), network.state_dict()
    if settings.weights == "imagenet" or not pretrained.keys() <= names:
        pretrained = network.convert(pretrained)
    fitting = {name: one for name, one in pretrained.items() if name in wanted and one.shape == wanted[name].shape}
    lacking = [name for name in wanted if name not in fitting and not _is_optional(name, wanted[name], outputs)]
    surplus = [name for name in pretrained if name not in names]
    if lacking or surplus:
        raise InputError(
            f"model.weights={settings.weights} does not fit model.name={settings.name}: {len(lacking)} tensors are "
            f"missing or of another shape and {len(surplus)} are surplus, such as {[*lacking, *surplus][0]}."
        )
    network.load_state_dict(wanted | fitting)
    return initial


def _is_optional(name: str, tensor: torch.Tensor, outputs: int) -> bool:
    """A counter, or part of the head, which published weights have for other classes."""
    return name.endswith("num_batches_tracked") or tensor.shape[:1] == (outputs,)
