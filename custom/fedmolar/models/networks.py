"""Networks by name. Each has two output units: no overlap, then overlap."""

from __future__ import annotations

from torch import nn
from torchvision import models
from torchvision.models.resnet import BasicBlock, conv1x1

from fedmolar.errors import InputError, suggest
from fedmolar.imports import import_object, is_import_path
from fedmolar.models.architecture import Architecture

CLASSES = 2
POSITIVE_UNIT = 1
SMALL_RESNET = "small_resnet"


def build_network(architecture: Architecture) -> nn.Module:
    """A randomly initialised network. An import path names a function that takes `num_classes`."""
    name = architecture.name
    if name == SMALL_RESNET:
        return _small_resnet()
    if is_import_path(name):
        return import_object(name)(num_classes=CLASSES)
    known = models.list_models(module=models)
    if name not in known:
        raise InputError(f"model.name={name} is not a torchvision classifier. {suggest(name, [*known, SMALL_RESNET])}")
    return models.get_model(name, num_classes=CLASSES)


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
