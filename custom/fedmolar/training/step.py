"""One training step: the loss, its gradients, and the layers that get none."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext

import torch
from torch import nn
from torch.nn import functional

from fedmolar.errors import InputError, suggest
from fedmolar.training.hardware import Hardware
from fedmolar.training.kernels import FastKernels

Penalty = Callable[[dict[str, torch.Tensor]], torch.Tensor | float]


def case_losses(outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Return each case's cross-entropy of `outputs` against `labels`: the paper's binary one, or a softmax's."""
    if outputs.shape[1] > 2:
        return functional.cross_entropy(outputs.float(), labels, reduction="none")
    targets = labels.unsqueeze(1) == torch.arange(outputs.shape[1], device=labels.device)
    return functional.binary_cross_entropy_with_logits(outputs.float(), targets.float(), reduction="none").mean(1)


def gradients(
    network: nn.Module, hardware: Hardware, inputs: torch.Tensor, labels: torch.Tensor, weights: torch.Tensor
) -> torch.Tensor:
    """Give `network`, on `hardware`, the gradients of a batch of `inputs`, `labels` and `weights`. Return the loss."""
    network.zero_grad()
    with (
        torch.autocast(hardware.device.type, torch.bfloat16, enabled=hardware.bf16, cache_enabled=False),
        FastKernels() if hardware.winograd else nullcontext(),
    ):
        outputs = network(inputs)
    loss = (case_losses(outputs, labels) * weights).mean()
    loss.backward()
    return loss.detach()


def frozen_parameters(network: nn.Module, layers: Sequence[str]) -> dict[str, nn.Parameter]:
    """Return the parameters of `network` that lie in these `layers`. BatchNorm statistics still follow the data."""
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
