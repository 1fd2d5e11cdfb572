"""Layers that training leaves as they began. Their BatchNorm statistics still follow the data."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from torch import nn

from fedmolar.errors import InputError, suggest


def frozen_parameters(network: nn.Module, layers: Sequence[str]) -> dict[str, nn.Parameter]:
    known = dict(network.named_modules())
    for layer in layers:
        if layer not in known:
            raise InputError(
                f"train.freeze names {layer}, which is no layer of the model. {suggest(layer, known)} "
                "To train every layer, set train.freeze=[]."
            )
    frozen = {parameter for layer in layers for parameter in known[layer].parameters()}
    trainable = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
    if frozen.issuperset(trainable.values()):
        raise InputError("train.freeze leaves no layer to train.")
    return {name: parameter for name, parameter in trainable.items() if parameter in frozen}


@contextmanager
def without_gradients(parameters: Collection[nn.Parameter]) -> Iterator[None]:
    """For a while only, because one network serves every variant of a study."""
    for parameter in parameters:
        parameter.requires_grad_(False)
    try:
        yield
    finally:
        for parameter in parameters:
            parameter.requires_grad_(True)
