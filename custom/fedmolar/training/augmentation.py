"""The paper's augmentations as MONAI transforms that take a whole batch, on any device.

They draw nothing themselves. Each image comes with its own uniform numbers, so it looks the same in any batch.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from monai.transforms import Compose, Transform
from torch.nn import functional

from fedmolar.settings.schema import AugmentSettings
from fedmolar.training.sampling import Draw

_BLUR_RADIUS = 2


@dataclass(frozen=True)
class Batch:
    images: torch.Tensor  # (N, 1, H, W), in [0, 1]
    draws: torch.Tensor  # (N, len(Draw)), uniform in [0, 1)

    def chance(self, draw: Draw, probability: float) -> torch.Tensor:
        return (self.draws[:, draw] < probability).view(-1, 1, 1, 1)

    def within(self, draw: Draw, limit: float) -> torch.Tensor:
        """One value an image, uniform between -limit and limit."""
        return (2 * self.draws[:, draw] - 1) * limit


class BatchTransform(Transform):
    def __init__(self, settings: AugmentSettings) -> None:
        self.settings = settings

    def __call__(self, batch: Batch) -> Batch:
        return Batch(self.apply(batch), batch.draws)

    def apply(self, batch: Batch) -> torch.Tensor:
        raise NotImplementedError


class ReflectPad(BatchTransform):
    def apply(self, batch: Batch) -> torch.Tensor:
        return functional.pad(batch.images, [self.settings.pad] * 4, mode="reflect")


class HorizontalFlip(BatchTransform):
    def apply(self, batch: Batch) -> torch.Tensor:
        flipped = batch.chance(Draw.FLIP, self.settings.flip_probability)
        return torch.where(flipped, batch.images.flip(-1), batch.images)


class RotateShiftScale(BatchTransform):
    """All three in one resampling. Shifts are shares of the side before padding."""

    def apply(self, batch: Batch) -> torch.Tensor:
        side = batch.images.shape[-1]
        angle = batch.within(Draw.ROTATION, math.radians(self.settings.rotation))
        zoom = 1 + batch.within(Draw.SCALE, self.settings.scale)
        reach = 2 * self.settings.shift * (side - 2 * self.settings.pad) / side
        cos, sin = angle.cos() / zoom, angle.sin() / zoom
        rows = [cos, -sin, batch.within(Draw.SHIFT_X, reach), sin, cos, batch.within(Draw.SHIFT_Y, reach)]
        grid = functional.affine_grid(torch.stack(rows, 1).view(-1, 2, 3), list(batch.images.shape), False)
        return functional.grid_sample(batch.images, grid, padding_mode="reflection", align_corners=False)


class CenterCrop(BatchTransform):
    def apply(self, batch: Batch) -> torch.Tensor:
        inner = slice(self.settings.pad, batch.images.shape[-1] - self.settings.pad)
        return batch.images[..., inner, inner]


class Jitter(BatchTransform):
    """Brightness, then contrast about the mean. A grey image has no hue or saturation to change."""

    def apply(self, batch: Batch) -> torch.Tensor:
        brightness, contrast = (
            1 + batch.within(draw, self.settings.jitter).view(-1, 1, 1, 1) for draw in (Draw.BRIGHTNESS, Draw.CONTRAST)
        )
        images = (batch.images * brightness).clamp(0, 1)
        mean = images.mean(dim=(1, 2, 3), keepdim=True)
        return (mean + contrast * (images - mean)).clamp(0, 1)


class GaussianBlur(BatchTransform):
    def apply(self, batch: Batch) -> torch.Tensor:
        taps = [math.exp(-0.5 * (x / self.settings.blur_sigma) ** 2) for x in range(-_BLUR_RADIUS, _BLUR_RADIUS + 1)]
        blurred = functional.pad(batch.images, [_BLUR_RADIUS] * 4, mode="reflect")
        # Shifted sums, because a convolution over one channel is several times slower on a CPU.
        for axis in (-1, -2):
            shifted = [blurred.narrow(axis, start, batch.images.shape[axis]) for start in range(len(taps))]
            blurred = torch.zeros_like(shifted[0])
            for view, tap in zip(shifted, taps, strict=True):
                blurred.add_(view, alpha=tap / sum(taps))
        return torch.where(batch.chance(Draw.BLUR, self.settings.blur_probability), blurred, batch.images)


def augmentations(settings: AugmentSettings) -> Compose:
    steps = (ReflectPad, HorizontalFlip, RotateShiftScale, CenterCrop, Jitter, GaussianBlur)
    return Compose([step(settings) for step in steps])
