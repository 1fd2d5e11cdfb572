"""Faster fp32 on a CPU than PyTorch's defaults, with the same results up to rounding.

Matrix products go through oneDNN, where PyTorch would use MKL, which runs at half the speed on recent AMD processors.
Wide 3x3 convolutions use Winograd's F(4x4, 3x3) (Lavin and Gray, 2016): each 4x4 tile of the output costs 36
multiplications for a pair of channels, in place of 144. Its tensors are (point of the tile, tile, channel).
Shapes alone decide what is used, never a timing, so a resumed run computes as it did before.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd.function import once_differentiable
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_REPLACES_MKL = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
# Below these, the transforms cost more than the multiplications that they save. Scoring needs twice the values, as it
# uses each transformed tensor only once.
_MIN_CHANNELS, _MIN_VALUES, _MIN_SHARE_OF_TILES_FILLED = 128, 400_000, 0.75


def _along_both_axes(rows: list[list[float]]) -> torch.Tensor:
    return torch.kron(*torch.tensor([rows, rows], dtype=torch.float64))


# The paper's B', G and A'.
_INPUT = _along_both_axes(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_KERNEL = _along_both_axes([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24**2
_OUTPUT = _along_both_axes([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])


class FastKernels(TorchFunctionMode):
    """Within this context, the layers that gain from these kernels use them. The network itself is not changed."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is functional.conv2d and not kwargs and _gains(*args):
            return Winograd.apply(*args[:2])
        if func is functional.linear and not kwargs and not torch.is_grad_enabled():  # oneDNN's has no gradient.
            return _linear(*args)
        return func(*args, **kwargs or {})


def _linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    if _REPLACES_MKL and inputs.dtype == weight.dtype == torch.float32 and inputs.dim() >= weight.dim() == 2:
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return functional.linear(inputs, weight, bias)


def _gains(images: torch.Tensor, kernel: torch.Tensor, *options: object) -> bool:
    return (
        images.dim() == 4
        and kernel.shape[2:] == (3, 3)
        # As nn.Conv2d passes them: bias, stride, padding, dilation and groups.
        and options[1:] == ((1, 1), (1, 1), (1, 1), 1)
        and options[0] is None
        and min(kernel.shape[:2]) >= _MIN_CHANNELS
        and images.numel() >= _MIN_VALUES * (1 if torch.is_grad_enabled() else 2)
        and images.numel() / images.shape[1] >= _MIN_SHARE_OF_TILES_FILLED * 16 * _tile_grid(images).numel()
    )


class Winograd(torch.autograd.Function):
    """`conv2d(images, kernel, padding=1)`. The gradient is written out, as autograd undoes `unfold` slowly."""

    @staticmethod
    def forward(ctx: Any, images: torch.Tensor, kernel: torch.Tensor) -> torch.Tensor:
        """Return the convolution of `images` (N, C, H, W) with `kernel` (K, C, 3, 3)."""
        tiles = _transform(_INPUT, _tiles(images, border=1))
        filters = _transform(_KERNEL, kernel.permute(2, 3, 0, 1).flatten(0, 1))
        ctx.save_for_backward(tiles, filters)
        grid = _as_grid(_transform(_OUTPUT, _multiply(tiles, filters.mT)), images, side=4)
        # Detached, because autograd lets no later layer work in place on a view that was made here.
        return _as_images(grid, images, border=0).detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the gradients by the images and by the kernel, from the `gradient` by the output."""
        tiles, filters = ctx.saved_tensors
        of_products = _transform(_OUTPUT.T, _tiles(gradient, border=0))
        of_kernel = _transform(_KERNEL.T, _multiply(of_products.mT, tiles)).unflatten(0, (3, 3)).permute(2, 3, 0, 1)
        of_tiles = _as_grid(_transform(_INPUT.T, _multiply(of_products, filters)), gradient, side=6)
        return _as_images(_overlapped(of_tiles), gradient, border=1), of_kernel


def _transform(matrix: torch.Tensor, tiles: torch.Tensor) -> torch.Tensor:
    return _linear(matrix.to(tiles.dtype), tiles.contiguous().flatten(1).T).unflatten(1, tiles.shape[1:])


def _multiply(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """One matrix product for each point of the tile."""
    return torch.stack([_linear(one, other.T) for one, other in zip(left, right, strict=True)])


def _tile_grid(images: torch.Tensor) -> torch.Size:
    return torch.Size([len(images), -(-images.shape[2] // 4), -(-images.shape[3] // 4)])


def _tiles(images: torch.Tensor, border: int) -> torch.Tensor:
    """Each 4x4 tile with this much of its neighbours. Beyond the image lie zeros."""
    (height, width), side = images.shape[2:], 4 + 2 * border
    padding = (0, 0, border, border + -width % 4, border, border + -height % 4)
    grid = functional.pad(images.permute(0, 2, 3, 1), padding).unfold(1, side, 4).unfold(2, side, 4)
    return grid.permute(4, 5, 0, 1, 2, 3).reshape(side**2, -1, images.shape[1])


def _as_grid(tiles: torch.Tensor, like: torch.Tensor, side: int) -> torch.Tensor:
    """(image, row of tiles, row in the tile, column of tiles, column in the tile, channel)."""
    return tiles.view(side, side, *_tile_grid(like), -1).permute(2, 3, 0, 4, 1, 5)


def _overlapped(grid: torch.Tensor) -> torch.Tensor:
    """A 6x6 tile's last two rows and columns lie on the first two of its neighbours, and are added to them."""
    total = grid.new_zeros(len(grid), grid.shape[1] + 1, 4, grid.shape[3] + 1, 4, grid.shape[5])
    total[:, :-1, :, :-1] = grid[:, :, :4, :, :4]
    total[:, 1:, :2, :-1] += grid[:, :, 4:, :, :4]
    total[:, :-1, :, 1:, :2] += grid[:, :, :4, :, 4:]
    total[:, 1:, :2, 1:, :2] += grid[:, :, 4:, :, 4:]
    return total


def _as_images(grid: torch.Tensor, like: torch.Tensor, border: int) -> torch.Tensor:
    inside = grid.flatten(3, 4).flatten(1, 2)[:, border : border + like.shape[2], border : border + like.shape[3]]
    return inside.permute(0, 3, 1, 2).contiguous(memory_format=torch.channels_last)
