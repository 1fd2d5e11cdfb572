"""One training step: the loss, its gradients, the layers that get none, and the optimizer."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext

import torch
from torch import nn
from torch.nn import functional

from fedmolar.errors import InputError, suggest
from fedmolar.training.hardware import Hardware
from fedmolar.training.winograd import WinogradWhereFaster

Penalty = Callable[[dict[str, torch.Tensor]], torch.Tensor]
Step = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


def case_losses(outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Return each case's cross-entropy of `outputs` against `labels`: the paper's binary one, or a softmax's."""
    if outputs.shape[1] > 2:
        return functional.cross_entropy(outputs.float(), labels, reduction="none")
    targets = labels.unsqueeze(1) == torch.arange(outputs.shape[1], device=labels.device)
    return functional.binary_cross_entropy_with_logits(outputs.float(), targets.float(), reduction="none").mean(1)


def eager_gradients(network: nn.Module, hardware: Hardware) -> Step:
    """Return a function of (inputs, labels, case weights) that gives `network` new gradients, and returns the loss."""
    parameters = list(network.parameters())

    def gradients(inputs: torch.Tensor, labels: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        for parameter in parameters:
            parameter.grad = None
        with (
            torch.autocast(hardware.device.type, torch.bfloat16, enabled=hardware.bf16, cache_enabled=False),
            WinogradWhereFaster() if hardware.winograd else nullcontext(),
        ):
            outputs = network(inputs)
        loss = (case_losses(outputs, labels) * weights).mean()
        loss.backward()
        return loss.detach()

    return gradients


def optimizer_step(
    gradients: Step, network: nn.Module, optimizer: torch.optim.Optimizer, penalty: Penalty | None
) -> Step:
    """Return a function like `gradients` that also adds the `penalty` on `network` and steps `optimizer`.

    The loss that it returns is without the penalty.
    """
    parameters: dict[str, torch.Tensor] = dict(network.named_parameters())

    def step(inputs: torch.Tensor, labels: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        loss = gradients(inputs, labels, weights)
        # A penalty may be a plain 0, or rest on frozen layers alone.
        if penalty and (extra := torch.as_tensor(penalty(parameters))).requires_grad:
            extra.backward()
        optimizer.step()
        return loss

    return step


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


@contextmanager
def without_gradients(parameters: Collection[nn.Parameter]) -> Iterator[None]:
    """Freeze `parameters` for a while only, because one network serves every variant of a study."""
    for parameter in parameters:
        parameter.requires_grad_(False)
    try:
        yield
    finally:
        for parameter in parameters:
            parameter.requires_grad_(True)
