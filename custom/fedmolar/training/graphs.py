"""The forward and backward pass, replayed as a CUDA graph.

The optimizer and a strategy's penalty stay outside it. They are new in every task, while the network's tensors keep
their addresses, so one graph serves a process for life.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Hashable

import torch
from torch import nn

_WARM_UP_STEPS = 3


class GraphedGradients:
    """Replays `gradients` for full batches, and runs it eagerly for any other.

    The warm-up steps are real ones and capturing executes nothing, so no state has to be put back.
    """

    def __init__(self, gradients: Callable[..., torch.Tensor], network: nn.Module, batch_size: int) -> None:
        self._gradients, self._network, self._batch_size = gradients, network, batch_size
        self._warm_ups = 0
        # cuBLAS and cuDNN give each thread its own handle, and cannot make one during a capture.
        self._warm_thread: threading.Thread | None = None
        self.replay: Callable[[], None] | None = None  # Set once the step is captured.
        self.failed = False

    def __call__(self, *batch: torch.Tensor) -> torch.Tensor:
        """Give the network the gradients of `batch`, and return the loss."""
        if self.failed or len(batch[0]) != self._batch_size:
            return self._gradients(*batch)
        if self.replay is None:
            if self._warm_ups >= _WARM_UP_STEPS and self._warm_thread is threading.current_thread():
                return self._capture(*batch)
            self._warm_ups, self._warm_thread = self._warm_ups + 1, threading.current_thread()
            return on_side_stream(lambda: self._gradients(*batch))
        for static, tensor in zip(self._inputs, batch, strict=True):
            static.copy_(tensor)
        self.replay()
        # An eager step or another graph may have put its own gradients there since.
        for parameter, gradient in self._outputs:
            parameter.grad = gradient
        return self._loss.clone()

    def _capture(self, *batch: torch.Tensor) -> torch.Tensor:
        self._inputs = [tensor.clone() for tensor in batch]
        try:
            self._loss, self.replay = record(lambda: self._gradients(*self._inputs))
            self._outputs = [(parameter, parameter.grad) for parameter in self._network.parameters()]
        except RuntimeError as error:
            self.failed = True
            logging.getLogger(__name__).warning("The step runs eagerly, as no CUDA graph could be captured: %s", error)
        return self(*batch)


Graphs = dict[Hashable, GraphedGradients]  # By all that a graph has baked in.


def on_side_stream(work: Callable[[], torch.Tensor]) -> torch.Tensor:
    """Run `work` on a stream of its own, as a warm-up before a capture must, and return its result."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        result = work()
    torch.cuda.current_stream().wait_stream(side)
    return result


def record(work: Callable[[], torch.Tensor]) -> tuple[torch.Tensor, Callable[[], None]]:
    """Capture `work`. Returns the tensor that each replay fills, and the function that replays."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
    try:
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            result = work()
    finally:
        torch.cuda.set_stream(stream)  # A failed capture leaves its own stream current.
    return result, graph.replay
