"""The steps every image takes, in training and after it: 8 bits, CLAHE, resize; then normalisation."""

from __future__ import annotations

import cv2
import numpy as np
import torch
from monai.transforms import Compose, Transform

from fedmolar.settings.image import ImageSettings

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class ScaleToBytes(Transform):
    """Scale from the image's own minimum to its maximum, into 8 bits. A constant image becomes black."""

    def __call__(self, image: np.ndarray) -> np.ndarray:
        values = image.astype(np.float32) - np.float32(image.min())
        span = float(values.max())
        return np.rint(values * (255 / span if span else 0)).astype(np.uint8)


class Clahe(Transform):
    """Contrast-limited adaptive histogram equalisation."""

    def __init__(self, clip: float, tiles: int) -> None:
        self.clip, self.tiles = clip, tiles

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return cv2.createCLAHE(self.clip, (self.tiles, self.tiles)).apply(image) if self.clip else image


class ResizeSquare(Transform):
    """Resize to a square. Shrinking averages over areas, which does not alias."""

    def __init__(self, size: int) -> None:
        self.size = size

    def __call__(self, image: np.ndarray) -> np.ndarray:
        method = cv2.INTER_AREA if min(image.shape) >= self.size else cv2.INTER_LINEAR
        return cv2.resize(image, (self.size, self.size), interpolation=method)


class NormalizeBatch(Transform):
    """Grey images (N, 1, H, W) in [0, 1] to three channels with ImageNet's mean and deviation."""

    def __call__(self, batch: torch.Tensor) -> torch.Tensor:
        channels = [(batch[:, 0] - mean) / std for mean, std in zip(IMAGENET_MEAN, IMAGENET_STD, strict=True)]
        # Stacking last and permuting gives the channels-last layout without a copy.
        return torch.stack(channels, dim=-1).permute(0, 3, 1, 2)


def preprocess(image: np.ndarray, settings: ImageSettings) -> np.ndarray:
    """A grey image (H, W) of any range to the bytes (size, size) that the cache holds."""
    steps = Compose([ScaleToBytes(), Clahe(settings.clahe_clip, settings.clahe_tiles), ResizeSquare(settings.size)])
    return np.asarray(steps(image))


def to_unit(images: torch.Tensor) -> torch.Tensor:
    """Preprocessed bytes (N, H, W) to floats (N, 1, H, W) in [0, 1]."""
    return images.unsqueeze(1).float() / 255


def model_input(images: torch.Tensor) -> torch.Tensor:
    """Preprocessed bytes (N, H, W) to what the network takes, with no augmentation."""
    return NormalizeBatch()(to_unit(images))
