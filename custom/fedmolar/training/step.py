"""The loss, its gradients, and one optimizer step."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import nn
from torch.nn import functional

from fedmolar.models.networks import CLASSES
from fedmolar.training.hardware import Hardware
from fedmolar.training.winograd import WinogradWhereFaster

Penalty = Callable[[dict[str, torch.Tensor]], torch.Tensor]
Step = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


def case_losses(outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """The paper's loss for each case: binary cross-entropy of both units against the one-hot label."""
    targets = labels.unsqueeze(1) == torch.arange(CLASSES, device=labels.device)
    return functional.binary_cross_entropy_with_logits(outputs.float(), targets.float(), reduction="none").mean(1)


def eager_gradients(network: nn.Module, hardware: Hardware) -> Step:
    """A function of (inputs, labels, case weights) that gives the parameters new gradients, and returns the loss."""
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
    """A function of the same, that steps once and returns the loss without the penalty."""
    parameters: dict[str, torch.Tensor] = dict(network.named_parameters())

    def step(inputs: torch.Tensor, labels: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        loss = gradients(inputs, labels, weights)
        # A penalty may be a plain 0, or rest on frozen layers alone.
        if penalty and (extra := torch.as_tensor(penalty(parameters))).requires_grad:
            extra.backward()
        optimizer.step()
        return loss

    return step
