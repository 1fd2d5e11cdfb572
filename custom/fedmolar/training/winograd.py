"""3x3 convolutions by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016), for fp32 on a CPU.

Each 4x4 tile of the output costs 36 multiplications for a pair of channels, where PyTorch's CPU kernels spend 144. The
result is the same up to rounding. Tensors here are (tile or output channel, point of the tile, channel).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd.function import once_differentiable
from torch.nn import functional
from torch.overrides import TorchFunctionMode

# Below these sizes, the transforms cost more than the multiplications that they save.
_MIN_CHANNELS, _MIN_SIDE, _MIN_TILES = 128, 4, 16
_MIN_TILES_FORWARD_ONLY = 64  # Scoring uses each transformed kernel once, and training three times.


def _along_both_axes(rows: list[list[float]]) -> torch.Tensor:
    matrix = torch.tensor(rows, dtype=torch.float64)
    return torch.kron(matrix, matrix)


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


class WinogradWhereFaster(TorchFunctionMode):
    """Within this context, the convolutions that gain from it use Winograd. The network itself is not changed."""

    def __init__(self, forward_only: bool = False) -> None:
        super().__init__()
        self._min_tiles = _MIN_TILES_FORWARD_ONLY if forward_only else _MIN_TILES

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is functional.conv2d and not kwargs and _gains(self._min_tiles, *args):
            return Convolution.apply(*args[:2])
        return func(*args, **kwargs or {})


def _gains(min_tiles: int, images: torch.Tensor, kernel: torch.Tensor, *options: object) -> bool:
    is_plain = images.dim() == 4 and kernel.shape[2:] == (3, 3)
    # As nn.Conv2d passes them: bias, stride, padding, dilation and groups.
    if not (is_plain and options and options[0] is None and options[1:] == ((1, 1), (1, 1), (1, 1), 1)):
        return False
    rows, columns = _tile_grid(images)
    return (
        min(kernel.shape[:2]) >= _MIN_CHANNELS
        and min(images.shape[2:]) >= _MIN_SIDE
        and len(images) * rows * columns >= min_tiles
    )


class Convolution(torch.autograd.Function):
    """`conv2d(images, kernel, padding=1)`. The gradient is written out, as autograd undoes `unfold` slowly."""

    @staticmethod
    def forward(ctx: Any, images: torch.Tensor, kernel: torch.Tensor) -> torch.Tensor:
        """Return the convolution of `images` (N, C, H, W) with `kernel` (K, C, 3, 3)."""
        tiles = _transform(_INPUT, _overlapping_tiles(images))
        filters = _transform(_KERNEL, kernel.permute(0, 2, 3, 1).flatten(1, 2))
        ctx.save_for_backward(tiles, filters)
        products = _multiply(tiles.transpose(0, 1), filters.permute(1, 2, 0))
        # Detached, because autograd lets no later layer work in place on a view that was made here.
        return _join_tiles(_transform(_OUTPUT, products), images).detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the gradients by the images and by the kernel, from the `gradient` by the output."""
        tiles, filters = ctx.saved_tensors
        of_products = _transform(_OUTPUT.T, _adjacent_tiles(gradient))
        of_kernel = _transform(_KERNEL.T, _multiply(of_products.permute(1, 2, 0), tiles.transpose(0, 1)))
        of_tiles = _transform(_INPUT.T, _multiply(of_products.transpose(0, 1), filters.transpose(0, 1)))
        return _add_overlapping_tiles(of_tiles, gradient), of_kernel.unflatten(1, (3, 3)).permute(0, 3, 1, 2)


def _transform(matrix: torch.Tensor, tiles: torch.Tensor) -> torch.Tensor:
    return torch.bmm(matrix.to(tiles.dtype).expand(len(tiles), -1, -1), tiles)


def _multiply(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """One matrix product for each point of the tile, written straight into the layout that `_transform` reads."""
    products = left.new_empty(left.shape[1], len(left), right.shape[2])
    torch.bmm(left, right, out=products.transpose(0, 1))
    return products


def _tile_grid(images: torch.Tensor) -> tuple[int, int]:
    return -(-images.shape[2] // 4), -(-images.shape[3] // 4)


def _padded(images: torch.Tensor, border: int) -> torch.Tensor:
    """(N, H, W, C), filled with zeros to whole tiles and a border around them."""
    height, width = images.shape[2:]
    return functional.pad(images.permute(0, 2, 3, 1), (0, 0, border, border + -width % 4, border, border + -height % 4))


def _cropped(padded: torch.Tensor, border: int, like: torch.Tensor) -> torch.Tensor:
    inside = padded[:, border : border + like.shape[2], border : border + like.shape[3]]
    return inside.permute(0, 3, 1, 2).contiguous(memory_format=torch.channels_last)


def _overlapping_tiles(images: torch.Tensor) -> torch.Tensor:
    return _padded(images, 1).unfold(1, 6, 4).unfold(2, 6, 4).movedim(3, 5).reshape(-1, 36, images.shape[1])


def _add_overlapping_tiles(tiles: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    rows, columns = _tile_grid(like)
    tiles = tiles.view(len(like), rows, columns, 6, 6, -1).transpose(2, 3)
    total = tiles.new_zeros(len(like), rows + 1, 4, columns + 1, 4, tiles.shape[-1])
    # A tile's last two rows and columns lie on the first two of its neighbours.
    total[:, :-1, :, :-1] = tiles[:, :, :4, :, :4]
    total[:, 1:, :2, :-1] += tiles[:, :, 4:, :, :4]
    total[:, :-1, :, 1:, :2] += tiles[:, :, :4, :, 4:]
    total[:, 1:, :2, 1:, :2] += tiles[:, :, 4:, :, 4:]
    return _cropped(total.flatten(3, 4).flatten(1, 2), 1, like)


def _adjacent_tiles(images: torch.Tensor) -> torch.Tensor:
    return _padded(images, 0).unfold(1, 4, 4).unfold(2, 4, 4).movedim(3, 5).reshape(-1, 16, images.shape[1])


def _join_tiles(tiles: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    grid = tiles.view(len(like), *_tile_grid(like), 4, 4, -1).transpose(2, 3)
    return _cropped(grid.flatten(3, 4).flatten(1, 2), 0, like)
