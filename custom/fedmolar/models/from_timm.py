"""Networks named `timm:NAME`. timm is imported only when one is used."""

from __future__ import annotations

from functools import partial
from typing import Any

from torch import nn

from fedmolar.imports import TIMM
from fedmolar.models.architecture import Architecture, timm_card
from fedmolar.models.backbone import USUAL_SIZE, Backbone, Tensors

# timm's modules whose transformers have an option to take images of another size than they were trained at.
_RESIZE_POSITIONS = ("vision_transformer", "vision_transformer_hybrid", "deit", "eva")
_RESIZE_WINDOWS = ("swin_transformer", "swin_transformer_v2")


def build(architecture: Architecture, outputs: int) -> Backbone:
    """Return timm's network for `architecture`, with random weights and this many `outputs`."""
    size = timm_card(architecture.name).input_size[-1]
    if _size_option(architecture.name).get("dynamic_img_size"):
        size = min(size, USUAL_SIZE)
    return Backbone(
        _create(architecture.name, num_classes=outputs),
        architecture.normalisation,
        size,
        partial(_converted, architecture.name),
    )


def _converted(name: str, tensors: Tensors) -> Tensors:
    """By timm's own filter of checkpoints, which takes whole networks only. Others are left as they are."""
    try:
        return _create(
            name, pretrained=True, pretrained_cfg_overlay={"state_dict": dict(tensors), "custom_load": False}
        ).state_dict()
    except (RuntimeError, KeyError):
        return tensors


def _create(name: str, **options: Any) -> nn.Module:
    import timm

    return timm.create_model(name.removeprefix(TIMM), **_size_option(name), **options)


def _size_option(name: str) -> dict[str, Any]:
    import timm

    family = timm.models.model_entrypoint(name.removeprefix(TIMM)).__module__.rpartition(".")[2]
    if family in _RESIZE_POSITIONS:
        return {"dynamic_img_size": True}
    return {"strict_img_size": False} if family in _RESIZE_WINDOWS else {}
