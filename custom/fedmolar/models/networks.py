"""Networks by name, each with one output unit for each class."""

from __future__ import annotations

import inspect
import re
from typing import Any

from torch import nn
from torchvision import models
from torchvision.models.resnet import BasicBlock, conv1x1

from fedmolar.errors import InputError, suggest
from fedmolar.imports import HUGGING_FACE, TIMM, import_object, is_import_path
from fedmolar.models import from_timm, from_transformers
from fedmolar.models.architecture import INCEPTIONS, Architecture
from fedmolar.models.backbone import Backbone, Tensors
from fedmolar.models.linear_probe import LinearProbe

CLASSES = 2
POSITIVE_UNIT = 1
SMALL_RESNET = "small_resnet"
# torchvision published its DenseNets and vision transformers under names that it has since changed.
_OLD_NAMES = {
    r"(denselayer\d+\.(?:norm|relu|conv))\.([12]\.)": r"\1\2",
    r"\.mlp\.linear_1\.": ".mlp.0.",
    r"\.mlp\.linear_2\.": ".mlp.3.",
}


def build_network(architecture: Architecture, outputs: int = CLASSES) -> Backbone:
    """Return `architecture` with random weights and this many `outputs`. Nothing is fetched, so a site can do this."""
    return with_cut(whole_network(architecture, outputs), architecture, outputs)


def with_cut(network: Backbone, architecture: Architecture, outputs: int) -> Backbone:
    """Return `network` as it is or, if `architecture` names a layer, frozen and cut under a head of `outputs`."""
    return (
        network
        if architecture.layer is None
        else LinearProbe(network, architecture.layer, architecture.grid, outputs, architecture.centre)
    )


def whole_network(architecture: Architecture, outputs: int) -> Backbone:
    """Return the classifier that `architecture` names, with this many `outputs`, before any cut."""
    architecture.check()
    name = architecture.name
    if name.startswith(HUGGING_FACE):
        return from_transformers.build(architecture, outputs)
    if name.startswith(TIMM):
        return from_timm.build(architecture, outputs)
    if is_import_path(name):
        return Backbone(_imported(architecture, outputs), architecture.normalisation, convert=_torchvision_names)
    if name == SMALL_RESNET:
        return Backbone(_small_resnet(outputs))
    return Backbone(_torchvision(name, outputs), architecture.normalisation, convert=_without_auxiliary_heads)


def _torchvision(name: str, outputs: int) -> nn.Module:
    known = models.list_models(module=models)
    if name not in known:
        advice = (
            f"For Hugging Face, write model.name=hf:{name}." if "/" in name else suggest(name, [*known, SMALL_RESNET])
        )
        raise InputError(f"model.name={name} is not a torchvision classifier. {advice}")
    options = {"aux_logits": False, "init_weights": True} if name in INCEPTIONS else {}
    return models.get_model(name, num_classes=outputs, **options)


def _torchvision_names(tensors: Tensors) -> Tensors:
    for old, present in _OLD_NAMES.items():
        tensors = {re.sub(old, present, name): tensor for name, tensor in tensors.items()}
    return tensors


def _without_auxiliary_heads(tensors: Tensors) -> Tensors:
    return _torchvision_names(
        {name: tensors[name] for name in tensors if not name.startswith(("aux1.", "aux2.", "AuxLogits."))}
    )


def _imported(architecture: Architecture, outputs: int) -> nn.Module:
    """A network given as `module:function`: a user's own, or a library's such as MONAI's."""
    name, function = architecture.name, import_object(architecture.name)
    try:
        network = function(**_arguments(function, architecture, outputs))
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"model.name={name} cannot be built with model.args={architecture.args}: {error}") from error
    if not isinstance(network, nn.Module):
        raise InputError(f"model.name={name} must give a torch.nn.Module, but gave a {type(network).__name__}.")
    return network


def _arguments(function: Any, architecture: Architecture, outputs: int) -> dict[str, Any]:
    """`model.args` and the number of classes, with MONAI's words for the input and output where they are required."""
    parameters = inspect.signature(function).parameters
    required = [
        name
        for name, each in parameters.items()
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    known = {"spatial_dims": 2, "in_channels": 3, "out_channels": outputs}
    arguments: dict[str, Any] = {name: known[name] for name in required if name in known} | architecture.args
    if "num_classes" in parameters or "out_channels" not in arguments:
        arguments.setdefault("num_classes", outputs)
    if missing := [name for name in required if name not in arguments]:
        raise InputError(
            f"model.name={architecture.name} needs the arguments {', '.join(missing)}. "
            f"Give each as --set model.args.{missing[0]}=VALUE."
        )
    return arguments


def _small_resnet(outputs: int) -> nn.Module:
    """Three narrow residual blocks: the demo's model, which trains from nothing in seconds."""

    def halving_block(before: int, after: int) -> nn.Module:
        shortcut = nn.Sequential(conv1x1(before, after, stride=2), nn.BatchNorm2d(after))
        return BasicBlock(before, after, stride=2, downsample=shortcut)

    return nn.Sequential(
        nn.Conv2d(3, 16, kernel_size=5, stride=2, padding=2, bias=False),
        nn.BatchNorm2d(16),
        nn.ReLU(inplace=True),
        halving_block(16, 16),
        halving_block(16, 32),
        BasicBlock(32, 32),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, outputs),
    )
