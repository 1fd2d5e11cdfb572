"""Between networks and plain arrays, and the weights that every arm starts from."""

from __future__ import annotations

from collections.abc import Mapping, Set

import numpy as np
import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from fedmolar.errors import InputError
from fedmolar.models.architecture import resolve_architecture
from fedmolar.models.backbone import Backbone
from fedmolar.models.layout import Layout
from fedmolar.models.linear_probe import LinearProbe
from fedmolar.models.networks import CLASSES, whole_network
from fedmolar.models.pretrained import read_pretrained
from fedmolar.models.tensor_files import Arrays
from fedmolar.seeds import derive_seed
from fedmolar.settings.model import ModelSettings


def to_arrays(tensors: Mapping[str, torch.Tensor]) -> Arrays:
    return {name: np.array(tensor.detach().cpu().numpy(), order="C") for name, tensor in tensors.items()}


def load_weights(network: nn.Module, weights: Mapping[str, np.ndarray]) -> None:
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})


def batchnorm_layers(network: nn.Module) -> dict[str, nn.Module]:
    """Found by type: ResNet's downsampling layers have no "bn" in their names."""
    return {name: module for name, module in network.named_modules() if isinstance(module, _BatchNorm)}


def layout_of(network: nn.Module) -> Layout:
    return Layout(
        trainable=tuple(name for name, parameter in network.named_parameters() if parameter.requires_grad),
        batchnorm=tuple(
            f"{layer}.{name}" for layer, module in batchnorm_layers(network).items() for name in module.state_dict()
        ),
    )


def initial_network(settings: ModelSettings, seed: int) -> Backbone:
    """The pretrained network under a new head, which is drawn from the seed or, over a frozen encoder, zero.

    Not thread-safe: it seeds torch.
    """
    architecture = resolve_architecture(settings)
    torch.manual_seed(derive_seed(seed, "initial weights"))
    network = whole_network(architecture)
    names = set(network.state_dict())
    # The cut comes first, because a file need not hold the layers that it takes away.
    initial = network if settings.layer is None else LinearProbe(network, settings.layer, settings.grid)
    if settings.weights != "none":
        _start_from(read_pretrained(settings.weights, architecture, names), network, names, settings)
    return initial


def _start_from(
    pretrained: Mapping[str, torch.Tensor], network: Backbone, names: Set[str], settings: ModelSettings
) -> None:
    """Load all but a head for other classes. `names` are those of the network before any cut."""
    wanted = network.state_dict()
    fitting = {name: pretrained[name] for name in wanted if name in pretrained}
    fitting = {name: tensor for name, tensor in fitting.items() if tensor.shape == wanted[name].shape}
    is_optional = lambda name: name.endswith("num_batches_tracked") or wanted[name].shape[:1] == (CLASSES,)  # noqa: E731
    lacking = [name for name in wanted if name not in fitting and not is_optional(name)]
    surplus = [name for name in pretrained if name not in names]
    if lacking or surplus:
        raise InputError(
            f"model.weights={settings.weights} does not fit model.name={settings.name}: {len(lacking)} tensors are "
            f"missing or of another shape and {len(surplus)} are surplus, such as {[*lacking, *surplus][0]}."
        )
    network.load_state_dict(wanted | fitting)
