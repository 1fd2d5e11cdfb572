"""The steps every image takes, in training and after it: 8 bits, CLAHE, resize; then normalisation."""

from __future__ import annotations

import cv2
import numpy as np
import torch

from fedmolar.data.images.scaling import to_bytes
from fedmolar.settings.image import ImageSettings

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class NormalizeBatch:
    """Grey images (N, 1, H, W) in [0, 1] to three channels with ImageNet's mean and deviation."""

    def __call__(self, batch: torch.Tensor) -> torch.Tensor:
        channels = [(batch[:, 0] - mean) / std for mean, std in zip(IMAGENET_MEAN, IMAGENET_STD, strict=True)]
        # Stacking last and permuting gives the channels-last layout without a copy.
        return torch.stack(channels, dim=-1).permute(0, 3, 1, 2)


def preprocess(image: np.ndarray, settings: ImageSettings) -> np.ndarray:
    """A grey image (H, W) of any range to the bytes (size, size) that the cache holds."""
    levels = to_bytes(image, robust=settings.scaling == "robust")
    if settings.clahe_clip:
        levels = cv2.createCLAHE(settings.clahe_clip, (settings.clahe_tiles, settings.clahe_tiles)).apply(levels)
    # Shrinking averages over areas, which does not alias.
    method = cv2.INTER_AREA if min(levels.shape) >= settings.size else cv2.INTER_LINEAR
    return cv2.resize(levels, (settings.size, settings.size), interpolation=method)


def to_unit(images: torch.Tensor) -> torch.Tensor:
    """Preprocessed bytes (N, H, W) to floats (N, 1, H, W) in [0, 1]."""
    return images.unsqueeze(1).float() / 255


def model_input(images: torch.Tensor) -> torch.Tensor:
    """Preprocessed bytes (N, H, W) to what the network takes, with no augmentation."""
    return NormalizeBatch()(to_unit(images))
