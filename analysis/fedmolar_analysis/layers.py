"""Looking inside any PyTorch network: the order its layers run in, its transformer blocks, and outputs as maps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from typing import Any

import torch
from torch import nn


@dataclass(frozen=True)
class Call:
    """One run of one module. `started` and `ended` count the starts and ends of all modules."""

    module: nn.Module
    started: int
    ended: int
    shape: tuple[int, ...]


def trace(network: nn.Module, example: torch.Tensor) -> list[Call]:
    """Every call that a forward pass makes, in the order in which they end."""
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
    """A module's tensor, which some give first in a tuple. Empty if there is none."""
    first = output[0] if isinstance(output, tuple) and output else output
    return first if isinstance(first, torch.Tensor) else torch.empty(0)


def transformer_blocks(network: nn.Module) -> list[nn.Module]:
    """The innermost members of lists of layers that hold attention. Stages of such blocks are not themselves blocks."""
    lists = [module for module in network.modules() if isinstance(module, nn.ModuleList | nn.Sequential)]
    members = [member for layers in lists for member in layers.children() if _holds_attention(member)]
    innermost = {member for member in members if not any(inner in members for inner in list(member.modules())[1:])}
    return [module for module in network.modules() if module in innermost]


def inside_attention_pools(network: nn.Module) -> set[nn.Module]:
    """Such layers can give (N, heads, tokens, width), which has four axes but is no map."""
    pools = [module for module in network.modules() if "AttentionPool" in type(module).__name__]
    return {inner for pool in pools for inner in pool.modules()}


def _holds_attention(module: nn.Module) -> bool:
    # The libraries share no base class for attention, only the word.
    return any("Attention" in type(inner).__name__ for inner in list(module.modules())[1:])


def as_map(output: torch.Tensor, layer: nn.Module, image_size: Sequence[int]) -> torch.Tensor:
    """What `layer` gave as (N, channels, rows, columns), whether that was tokens or had its channels first or last."""
    height, width = image_size
    if output.ndim == 3:
        # The patches are the largest grid of the image's shape that fits. Class and register tokens come before them.
        tokens = output.shape[1]
        rows, columns = math.isqrt(tokens * height // width), math.isqrt(tokens * width // height)
        return output[:, tokens - rows * columns :].unflatten(1, (rows, columns)).permute(0, 3, 1, 2)
    _, first, second, third = output.shape
    may_be_last, may_be_first = first * width == second * height, second * width == third * height
    if may_be_last and (not may_be_first or _holds_attention(layer)):
        return output.permute(0, 3, 1, 2)
    return output
