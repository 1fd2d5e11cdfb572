"""The paper's augmentations for a whole batch, on any device. `fedmolar.transforms` offers them to MONAI.

Each takes `images` (N, 1, H, W) in [0, 1], their `draws` (N, len(Draw)) uniform in [0, 1), and the `settings`, and
returns the changed images. None draws anything itself, so an image looks the same in any batch.
"""

from __future__ import annotations

import math

import torch
from torch.nn import functional

from fedmolar.settings.schema import AugmentSettings
from fedmolar.training.sampling import Draw

_BLUR_RADIUS = 2


def reflect_pad(images: torch.Tensor, draws: torch.Tensor, settings: AugmentSettings) -> torch.Tensor:
    """Add a reflected border, so that a rotation brings in no empty corner."""
    return functional.pad(images, [settings.pad] * 4, mode="reflect")


def flip(images: torch.Tensor, draws: torch.Tensor, settings: AugmentSettings) -> torch.Tensor:
    """Mirror some images from left to right."""
    return torch.where(_chance(draws, Draw.FLIP, settings.flip_probability), images.flip(-1), images)


def rotate_shift_scale(images: torch.Tensor, draws: torch.Tensor, settings: AugmentSettings) -> torch.Tensor:
    """Do all three in one resampling. Shifts are shares of the side before padding."""
    side = images.shape[-1]
    angle = _within(draws, Draw.ROTATION, math.radians(settings.rotation))
    zoom = 1 + _within(draws, Draw.SCALE, settings.scale)
    reach = 2 * settings.shift * (side - 2 * settings.pad) / side
    cos, sin = angle.cos() / zoom, angle.sin() / zoom
    rows = [cos, -sin, _within(draws, Draw.SHIFT_X, reach), sin, cos, _within(draws, Draw.SHIFT_Y, reach)]
    grid = functional.affine_grid(torch.stack(rows, 1).view(-1, 2, 3), list(images.shape), False)
    return functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)


def center_crop(images: torch.Tensor, draws: torch.Tensor, settings: AugmentSettings) -> torch.Tensor:
    """Take the border away again."""
    inner = slice(settings.pad, images.shape[-1] - settings.pad)
    return images[..., inner, inner]


def jitter(images: torch.Tensor, draws: torch.Tensor, settings: AugmentSettings) -> torch.Tensor:
    """Change the brightness, then the contrast about the mean. A grey image has no hue or saturation to change."""
    brightness, contrast = (
        1 + _within(draws, draw, settings.jitter).view(-1, 1, 1, 1) for draw in (Draw.BRIGHTNESS, Draw.CONTRAST)
    )
    images = (images * brightness).clamp(0, 1)
    mean = images.mean(dim=(1, 2, 3), keepdim=True)
    return (mean + contrast * (images - mean)).clamp(0, 1)


def blur(images: torch.Tensor, draws: torch.Tensor, settings: AugmentSettings) -> torch.Tensor:
    """Blur some images with a Gaussian over five pixels."""
    taps = [math.exp(-0.5 * (x / settings.blur_sigma) ** 2) for x in range(-_BLUR_RADIUS, _BLUR_RADIUS + 1)]
    blurred = functional.pad(images, [_BLUR_RADIUS] * 4, mode="reflect")
    # Shifted sums, because a convolution over one channel is several times slower on a CPU.
    for axis in (-1, -2):
        padded, blurred = blurred, torch.zeros_like(blurred.narrow(axis, 0, images.shape[axis]))
        for start, tap in enumerate(taps):
            blurred.add_(padded.narrow(axis, start, images.shape[axis]), alpha=tap / sum(taps))
    return torch.where(_chance(draws, Draw.BLUR, settings.blur_probability), blurred, images)


def augmented(images: torch.Tensor, draws: torch.Tensor, settings: AugmentSettings) -> torch.Tensor:
    """Return `images` after all steps, in the paper's order."""
    for step in (reflect_pad, flip, rotate_shift_scale, center_crop, jitter, blur):
        images = step(images, draws, settings)
    return images


def _chance(draws: torch.Tensor, draw: Draw, probability: float) -> torch.Tensor:
    return (draws[:, draw] < probability).view(-1, 1, 1, 1)


def _within(draws: torch.Tensor, draw: Draw, limit: float) -> torch.Tensor:
    """One value an image, uniform between -limit and limit."""
    return (2 * draws[:, draw] - 1) * limit
