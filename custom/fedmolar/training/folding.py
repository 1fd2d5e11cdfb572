"""BatchNorm folded into the convolution before it, for scoring. The network itself is not changed.

What may be folded is found by watching one pass, so it suits any architecture.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves


class Pair(NamedTuple):
    """By the layers' names, since moving a network to another device replaces its buffers."""

    convolution: str
    norm: str


_PAIRS: WeakKeyDictionary[nn.Module, dict[torch.Size, list[Pair]]] = WeakKeyDictionary()


@torch.no_grad()
def folded_batchnorm(network: nn.Module, example: torch.Tensor) -> AbstractContextManager[object]:
    """A context for `network` in evaluation mode, with its present weights, on inputs like the one in `example`."""
    known = _PAIRS.setdefault(network, {})
    if example.shape not in known:
        known[example.shape] = foldable_pairs(network, example)
    kernels, means = {}, set()
    for pair in known[example.shape]:
        convolution: Any = network.get_submodule(pair.convolution)
        norm: Any = network.get_submodule(pair.norm)
        kernel, bias = fuse_conv_bn_weights(
            convolution.weight, convolution.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
        kernels[id(convolution.weight)] = (kernel.detach(), bias.detach())
        means.add(id(norm.running_mean))
    return _Folded(kernels, means) if kernels else nullcontext()


def foldable_pairs(network: nn.Module, example: torch.Tensor) -> list[Pair]:
    """Each layer runs once with its own weights, and nothing but the BatchNorm reads the convolution's output.

    Folding costs a pass over the kernel and saves one over the output, so large kernels on small maps are left alone.
    """
    with _Watcher() as seen:
        network(example)
    convolutions, norms = {}, {}
    for name, layer in network.named_modules():
        if type(layer) is nn.Conv2d and _are_stored(layer.weight, layer.bias):
            convolutions[_ids(layer.weight, layer.bias)] = name
        elif isinstance(layer, nn.BatchNorm2d) and _are_stored(layer.weight, layer.bias):
            norms[_ids(layer.running_mean, layer.running_var, layer.weight, layer.bias), layer.eps] = name
    return [
        Pair(convolutions[convolution], norms[norm, eps])
        for convolution, norm, eps, output, kernel_size in seen.chains
        if convolution in convolutions and (norm, eps) in norms and output.numel() > kernel_size
        if seen.reads[convolution[0]] == seen.reads[id(output)] == seen.reads[norm[0]] == 1
    ]


def _are_stored(*weights: torch.Tensor | None) -> bool:
    """Pruning, weight norm and spectral norm put a new tensor in a parameter's place before every pass."""
    return all(weight is None or isinstance(weight, nn.Parameter) for weight in weights)


def _ids(*tensors: torch.Tensor | None) -> tuple[int, ...]:
    return tuple(map(id, tensors))


class _Chain(NamedTuple):
    """A convolution and the BatchNorm of its output, by the tensors that each was really given."""

    convolution: tuple[int, ...]  # Kernel and bias.
    norm: tuple[int, ...]  # Mean, variance, weight and bias.
    eps: float
    output: torch.Tensor
    kernel_size: int


class _Watcher(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.reads: Counter[int] = Counter()
        self.chains: list[_Chain] = []
        self._weights_of: dict[int, tuple[torch.Tensor, ...]] = {}  # By the convolution's output.
        self._alive: list[object] = []  # A freed tensor's id would be given to another.

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs := kwargs or {}))
        if not isinstance(result, int | torch.Size | torch.dtype | torch.device):  # These read no values.
            self._alive.append((args, kwargs, result))
            self.reads.update(id(leaf) for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor))
        if func is functional.conv2d and not kwargs:
            self._weights_of[id(result)] = args[1:3]
        elif func is functional.batch_norm and not kwargs.get("training", True) and id(args[0]) in self._weights_of:
            weights, norm = self._weights_of[id(args[0])], _ids(*args[1:3], kwargs["weight"], kwargs["bias"])
            self.chains.append(_Chain(_ids(*weights), norm, kwargs["eps"], args[0], weights[0].numel()))
        return result


class _Folded(TorchFunctionMode):
    def __init__(self, kernels: Mapping[int, tuple[torch.Tensor, torch.Tensor]], means: set[int]) -> None:
        super().__init__()
        self._kernels, self._means = kernels, means

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is functional.conv2d and not kwargs and id(args[1]) in self._kernels:
            return func(args[0], *self._kernels[id(args[1])], *args[3:])
        if func is functional.batch_norm and id(args[1]) in self._means:
            return args[0]
        return func(*args, **kwargs or {})
