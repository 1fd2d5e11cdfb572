"""Between networks and plain arrays, and the weights that every arm starts from."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torchvision import models

from fedmolar.errors import InputError
from fedmolar.models.architecture import resolve_architecture
from fedmolar.models.layout import Layout
from fedmolar.models.networks import CLASSES, build_network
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


def initial_network(settings: ModelSettings, seed: int) -> nn.Module:
    """The pretrained backbone under a new head drawn from the seed. Not thread-safe: it seeds torch."""
    torch.manual_seed(derive_seed(seed, "initial weights"))
    network = build_network(resolve_architecture(settings))
    if settings.weights == "none":
        return network
    pretrained, wanted = _read_pretrained(settings), network.state_dict()
    fitting = {name: pretrained[name] for name in wanted if name in pretrained}
    fitting = {name: tensor for name, tensor in fitting.items() if tensor.shape == wanted[name].shape}
    is_optional = lambda name: name.endswith("num_batches_tracked") or wanted[name].shape[:1] == (CLASSES,)  # noqa: E731
    lacking = [name for name in wanted if name not in fitting and not is_optional(name)]
    surplus = [name for name in pretrained if name not in wanted]
    if lacking or surplus:
        raise InputError(
            f"model.weights={settings.weights} does not fit model.name={settings.name}: {len(lacking)} tensors are "
            f"missing or of another shape and {len(surplus)} are surplus, such as {[*lacking, *surplus][0]}."
        )
    network.load_state_dict(fitting, strict=False)
    return network


def _read_pretrained(settings: ModelSettings) -> Mapping[str, torch.Tensor]:
    source = settings.weights
    try:
        if source == "imagenet":
            # torchvision publishes no safetensors. The hash is checked, and only plain tensors are accepted.
            published = models.get_model_weights(settings.name).DEFAULT
            return published.get_state_dict(progress=False, check_hash=True, weights_only=True)
        if source.startswith("hf:"):
            from huggingface_hub import hf_hub_download

            return load_file(hf_hub_download(source.removeprefix("hf:"), "model.safetensors"))
        return load_file(Path(source).expanduser())
    except Exception as error:  # Three libraries and a network can each fail in many ways; all mean the same here.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot get model.weights={source} for {settings.name}: {cause}\n"
            "Give imagenet, hf:OWNER/REPO, a .safetensors file (pickles are not loaded), or none for a random start."
        ) from error
