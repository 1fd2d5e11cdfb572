"""The weights that `model.weights` names, under the names that the network here gives them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Set
from pathlib import Path

import torch
from safetensors.torch import load_file
from torchvision import models

from fedmolar.errors import InputError
from fedmolar.imports import HUGGING_FACE, TIMM
from fedmolar.models import from_timm, from_transformers
from fedmolar.models.architecture import Architecture, timm_card
from fedmolar.models.hub import hub_file
from fedmolar.models.tensor_files import load_record

Tensors = Mapping[str, torch.Tensor]
_HUB_WEIGHTS = "model.safetensors"
# torchvision published its DenseNets and vision transformers under names that it has since changed.
_OLD_NAMES = {
    r"(denselayer\d+\.(?:norm|relu|conv))\.([12]\.)": r"\1\2",
    r"\.mlp\.linear_1\.": ".mlp.0.",
    r"\.mlp\.linear_2\.": ".mlp.3.",
}


def read_pretrained(source: str, architecture: Architecture, names: Set[str]) -> Tensors:
    """`names` are those of the network's own state dict."""
    try:
        tensors = _own_weights(architecture.name) if source == "imagenet" else _read(source)
        if "head.center" in tensors:  # A fedmolar model with a frozen encoder, whose head is not carried over.
            return {name.removeprefix("encoder."): tensors[name] for name in tensors if name.startswith("encoder.")}
        if architecture.name.startswith(HUGGING_FACE) and not tensors.keys() <= names:
            return from_transformers.renamed(architecture, tensors)
        return {name if name in names else _present_name(name): tensor for name, tensor in tensors.items()}
    except Exception as error:  # Several libraries and a network can each fail in many ways; all mean the same here.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot get model.weights={source} for {architecture.name}: {cause}\n"
            "Give imagenet, hf:OWNER/REPO, a .safetensors file (pickles are not loaded), or none for a random start."
        ) from error


def _own_weights(name: str) -> Tensors:
    if name.startswith(HUGGING_FACE):
        return _read(name)
    if name.startswith(TIMM):
        if not (repository := timm_card(name).hf_hub_id):
            raise InputError("timm has no weights for it on Hugging Face.")
        return from_timm.renamed(name, _read(HUGGING_FACE + repository))
    # torchvision publishes no safetensors. The hash is checked, and only plain tensors are accepted.
    return models.get_model_weights(name).DEFAULT.get_state_dict(progress=False, check_hash=True, weights_only=True)


def _read(source: str) -> Tensors:
    if source.startswith(HUGGING_FACE):
        return load_file(hub_file(source.removeprefix(HUGGING_FACE), _HUB_WEIGHTS))
    path = Path(source).expanduser()
    load_record(path)  # Verifies the checksum, if fedmolar wrote the file.
    return load_file(path)


def _present_name(name: str) -> str:
    for old, present in _OLD_NAMES.items():
        name = re.sub(old, present, name)
    return name
