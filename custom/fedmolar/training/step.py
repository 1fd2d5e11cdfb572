"""One optimizer step, run eagerly or replayed as a CUDA graph."""

from __future__ import annotations

import logging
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
_WARM_UP_STEPS = 3

logger = logging.getLogger(__name__)


def case_losses(outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """The paper's loss for each case: binary cross-entropy of both units against the one-hot label."""
    targets = labels.unsqueeze(1) == torch.arange(CLASSES, device=labels.device)
    return functional.binary_cross_entropy_with_logits(outputs.float(), targets.float(), reduction="none").mean(1)


def eager_step(
    network: nn.Module, optimizer: torch.optim.Optimizer, hardware: Hardware, penalty: Penalty | None
) -> Step:
    """A function of (inputs, labels, case weights) that steps once and returns the loss without the penalty."""
    parameters: dict[str, torch.Tensor] = dict(network.named_parameters())

    def step(inputs: torch.Tensor, labels: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        optimizer.zero_grad()
        with (
            torch.autocast(hardware.device.type, torch.bfloat16, enabled=hardware.bf16, cache_enabled=False),
            WinogradWhereFaster() if hardware.winograd else nullcontext(),
        ):
            outputs = network(inputs)
        loss = (case_losses(outputs, labels) * weights).mean()
        (loss + penalty(parameters) if penalty else loss).backward()
        optimizer.step()
        return loss.detach()

    return step


class GraphedStep:
    """Replays `step` as a CUDA graph for full batches, and runs it eagerly for any other.

    The warm-up steps are real ones and capturing executes nothing, so no state has to be put back.
    """

    def __init__(self, step: Step, batch_size: int) -> None:
        self._step, self._batch_size = step, batch_size
        self._warm_ups = 0
        self._graph: torch.cuda.CUDAGraph | None = None
        self.failure: str | None = None

    @property
    def captured(self) -> bool:
        return self._graph is not None

    def __call__(self, *batch: torch.Tensor) -> torch.Tensor:
        if self.failure or len(batch[0]) != self._batch_size:
            return self._step(*batch)
        if self._graph is None:
            return self._warm_up(*batch) if self._warm_ups < _WARM_UP_STEPS else self._capture(*batch)
        for static, tensor in zip(self._inputs, batch, strict=True):
            static.copy_(tensor)
        self._graph.replay()
        return self._loss.clone()

    def _warm_up(self, *batch: torch.Tensor) -> torch.Tensor:
        self._warm_ups += 1
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            loss = self._step(*batch)
        torch.cuda.current_stream().wait_stream(side)
        return loss

    def _capture(self, *batch: torch.Tensor) -> torch.Tensor:
        self._inputs = [tensor.clone() for tensor in batch]
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        try:
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                self._loss = self._step(*self._inputs)
            self._graph = graph
        except RuntimeError as error:
            torch.cuda.set_stream(stream)  # A failed capture leaves its own stream current.
            self.failure = type(error).__name__
            logger.warning("The step could not be captured as a CUDA graph, so it runs eagerly: %s", error)
        return self(*batch)
