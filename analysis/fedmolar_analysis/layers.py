"""Looking inside any PyTorch network: the order its layers run in, its transformer blocks, and outputs as maps."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

import torch
from torch import nn

from fedmolar_analysis.errors import InputError

_MOST_OTHER_TOKENS = 9  # A class token and eight registers.


@dataclass(frozen=True)
class Call:
    """One run of one module. `started` and `ended` count the starts and ends of all modules."""

    module: nn.Module
    started: int
    ended: int
    shape: tuple[int, ...]


def trace(network: nn.Module, example: torch.Tensor) -> list[Call]:
    """Return every call that a `network` makes on an `example`, in the order in which they end."""
    clock, calls = count(), []
    starts: dict[nn.Module, int] = {}

    def start(module: nn.Module, _inputs: Any) -> None:
        starts[module] = next(clock)

    def end(module: nn.Module, _inputs: Any, output: Any) -> None:
        calls.append(Call(module, starts[module], next(clock), tuple(main_output(output).shape)))

    with ExitStack() as hooks, torch.no_grad():
        for module in network.modules():
            hooks.enter_context(module.register_forward_pre_hook(start))
            hooks.enter_context(module.register_forward_hook(end))
        network(example)
    return calls


def main_output(output: Any) -> torch.Tensor:
    """Return the tensor in a module's `output`, which some give first in a tuple. Empty if there is none."""
    first = output[0] if isinstance(output, tuple) and output else output
    return first if isinstance(first, torch.Tensor) else torch.empty(0)


def transformer_blocks(network: nn.Module) -> list[nn.Module]:
    """Return a `network`'s blocks: the innermost members of lists of layers that hold attention, so not its stages."""
    lists = [module for module in network.modules() if isinstance(module, nn.ModuleList | nn.Sequential)]
    members = [member for layers in lists for member in layers.children() if _holds_attention(member)]
    innermost = {member for member in members if not any(inner in members for inner in list(member.modules())[1:])}
    return [module for module in network.modules() if module in innermost]


def inside_attention_pools(network: nn.Module) -> set[nn.Module]:
    """Return the layers in a `network`'s attention pools. They can give four axes that are no map."""
    pools = [module for module in network.modules() if "AttentionPool" in type(module).__name__]
    return {inner for pool in pools for inner in pool.modules()}


def _holds_attention(module: nn.Module) -> bool:
    # The libraries share no base class for attention, only the word.
    return any("Attention" in type(inner).__name__ for inner in list(module.modules())[1:])


def feature_map(output: torch.Tensor, layer: nn.Module, network: nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    """Return what a layer gave as (N, channels, rows, columns), from tokens or from channels first or last.

    Where the shape allows two layouts the network is asked, which may run it: call this with no hooks attached.

    Args:
        output: The layer's output, or its gradient.
        layer: The module that gave it.
        network: The network that holds it.
        inputs: The images that it was given.

    Raises:
        InputError: If the network does not settle the layout.
    """
    height, width = inputs.shape[2:]
    if output.ndim == 3:
        rows, columns = _patch_grid(output.shape[1], network, height, width)
        return output[:, -rows * columns :].unflatten(1, (rows, columns)).permute(0, 3, 1, 2)
    _, first, second, third = output.shape
    may_be_last, may_be_first = first * width == second * height, second * width == third * height
    if may_be_last and (not may_be_first or _channels_are_last(output, layer, network, inputs)):
        return output.permute(0, 3, 1, 2)
    return output


def _patch_grid(tokens: int, network: nn.Module, height: int, width: int) -> tuple[int, int]:
    """The patches are a grid of the image's shape. Class and register tokens come before them."""
    rows, columns = math.isqrt(tokens * height // width), math.isqrt(tokens * width // height)
    if tokens - (rows - 1) * (columns - 1) > _MOST_OTHER_TOKENS or rows == 1:
        return rows, columns
    # A smaller grid would fit too. The first convolution cuts the patches, and later stages may halve them.
    for stem in [module for module in network.modules() if isinstance(module, nn.Conv2d)][:1]:
        rows, columns = height // stem.stride[0], width // stem.stride[1]
        while rows * columns > tokens:
            rows, columns = math.ceil(rows / 2), math.ceil(columns / 2)
        if 0 <= tokens - rows * columns <= _MOST_OTHER_TOKENS:
            return rows, columns
    raise InputError(f"A layer gives {tokens} tokens, and it is not known which are patches. Use a larger image.size.")


def _channels_are_last(output: torch.Tensor, layer: nn.Module, network: nn.Module, inputs: torch.Tensor) -> bool:
    """A wider image changes the columns, and leaves the channels."""
    shapes: list[torch.Size] = []
    hook = layer.register_forward_hook(lambda _layer, _inputs, wider: shapes.append(main_output(wider).shape))
    # The pass may fail after the layer, where the weights were dropped or the head needs one size.
    with hook, evaluating(network), torch.no_grad(), suppress(Exception):
        network(inputs[:1].repeat(1, 1, 1, 2))
    if not shapes or len(shapes[-1]) != 4 or (shapes[-1][2] == output.shape[2]) == (shapes[-1][3] == output.shape[3]):
        raise InputError(
            f"A layer gives a map of {' x '.join(map(str, output.shape[1:]))}, and it is not known which axis holds "
            "the channels. Choose another model.layer or image.size."
        )
    return shapes[-1][3] == output.shape[3]


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """Put a `network` in evaluation mode, and afterwards each of its modules back as it was."""
    with ExitStack() as restore:
        for module in network.modules():
            restore.callback(setattr, module, "training", module.training)
        restore.callback(network.train, network.training)
        network.eval()
        yield
