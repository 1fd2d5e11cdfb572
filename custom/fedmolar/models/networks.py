"""Networks by name. Each has two output units: no overlap, then overlap."""

from __future__ import annotations

from torch import nn
from torchvision import models
from torchvision.models.resnet import BasicBlock, conv1x1

from fedmolar.errors import InputError, suggest
from fedmolar.imports import HUGGING_FACE, TIMM, is_import_path
from fedmolar.models import from_import, from_timm, from_transformers
from fedmolar.models.architecture import Architecture
from fedmolar.models.backbone import Backbone
from fedmolar.models.linear_probe import LinearProbe

CLASSES = 2
POSITIVE_UNIT = 1
SMALL_RESNET = "small_resnet"


def build_network(architecture: Architecture) -> Backbone:
    """A randomly initialised network. Nothing is fetched, so a site can do this."""
    network = whole_network(architecture)
    return network if architecture.layer is None else LinearProbe(network, architecture.layer, architecture.grid)


def whole_network(architecture: Architecture) -> Backbone:
    """The classifier that the architecture names, before any cut."""
    architecture.check()
    name = architecture.name
    if name.startswith(HUGGING_FACE):
        return from_transformers.build(architecture, CLASSES)
    if name.startswith(TIMM):
        return from_timm.build(architecture, CLASSES)
    if is_import_path(name):
        return from_import.build(architecture, CLASSES)
    if name == SMALL_RESNET:
        return Backbone(_small_resnet())
    known = models.list_models(module=models)
    if name not in known:
        raise InputError(f"model.name={name} is not a torchvision classifier. {suggest(name, [*known, SMALL_RESNET])}")
    return Backbone(models.get_model(name, num_classes=CLASSES))


def _small_resnet() -> nn.Module:
    """Three narrow residual blocks: the demo's model, which trains from nothing in seconds."""

    def halving_block(inputs: int, outputs: int) -> nn.Module:
        shortcut = nn.Sequential(conv1x1(inputs, outputs, stride=2), nn.BatchNorm2d(outputs))
        return BasicBlock(inputs, outputs, stride=2, downsample=shortcut)

    return nn.Sequential(
        nn.Conv2d(3, 16, kernel_size=5, stride=2, padding=2, bias=False),
        nn.BatchNorm2d(16),
        nn.ReLU(inplace=True),
        halving_block(16, 16),
        halving_block(16, 32),
        BasicBlock(32, 32),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, CLASSES),
    )
