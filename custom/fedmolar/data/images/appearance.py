"""What a set of images looks like, as sums that add up over sites, and whether a new image is like them.

An image is described by a few dozen traits of its layout and texture. No network is involved, so this works alike for
every model. The traits are taken at 64 pixels, where a machine's resolution and noise hardly show.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveInt

TRAITS = 54
LEAST_IMAGES = 100  # With fewer, the traits' covariance is too uncertain to reject anything by.
_SIDE, _SCALES = 64, 3
_TINY = 1e-4  # Keeps the logarithms of a flat image finite.
_LEAST_VARIANCE = 1e-6
# Traits have longer tails than a normal distribution, so its 99% limit is widened by this factor.
_LEVEL, _LONG_TAILS = 0.99, 1.45
_UPPER = np.triu_indices(TRAITS)


def traits_of(levels: np.ndarray) -> np.ndarray:
    """Return the traits of an image's robustly scaled `levels`. Model files hold their sums, so they never change."""
    import cv2  # Slow to import, and the server and the checks of tables need only the sums.

    image: np.ndarray = cv2.resize(levels, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32) / 255
    parts = [
        _blocks(image, 4),
        _percentiles(image, [2, 25, 50, 75, 98]),
        np.log(_blocks(np.abs(_detail(image)), 3) + 10 * _TINY),
    ]
    for _ in range(_SCALES):
        parts.append(_texture(image))
        image = cv2.pyrDown(image)
    return np.concatenate(parts, dtype=np.float64)


def inverted(traits: np.ndarray) -> np.ndarray:
    """Return the traits that images with these `traits`, along the last axis, would have as negatives."""
    other = traits.copy()
    other[..., :16], other[..., 16:21] = 1 - traits[..., :16], 1 - traits[..., 20:15:-1]  # Blocks and percentiles.
    other[..., 36::8], other[..., 37::8] = -traits[..., 36::8], 1 - traits[..., 37::8]  # How lopsided the detail is.
    return other


def _texture(image: np.ndarray) -> np.ndarray:
    """How strong the edges are in four directions; how strong the detail is, how sparse, and how lopsided."""
    edges = image[1:] - image[:-1], np.diff(image), image[1:, 1:] - image[:-1, :-1], image[1:, :-1] - image[:-1, 1:]
    detail = _detail(image)
    darkest, brightest = np.abs(_percentiles(detail, [2, 98]))
    sizes = [*(np.abs(steps).mean() for steps in (*edges, detail)), detail.std(), darkest, brightest]
    *strengths, spread, dark, bright = np.log(np.array(sizes) + _TINY)
    return np.array([*strengths, spread - strengths[-1], bright - dark, (detail > 0).mean()])


def _detail(image: np.ndarray) -> np.ndarray:
    import cv2

    return image - cv2.GaussianBlur(image, (0, 0), 1.5)


def _blocks(image: np.ndarray, side: int) -> np.ndarray:
    import cv2

    return cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA).ravel()


def _percentiles(image: np.ndarray, wanted: list[int]) -> np.ndarray:
    return np.sort(image, axis=None)[np.array(wanted) * image.size // 100]


class Appearance(BaseModel):
    """A count of `images`, with the `sums` of their traits and of those traits' `products`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    images: PositiveInt
    sums: Annotated[tuple[float, ...], Field(min_length=TRAITS, max_length=TRAITS)]
    # Of each pair of traits, as the upper triangle of their matrix.
    products: Annotated[tuple[float, ...], Field(min_length=len(_UPPER[0]), max_length=len(_UPPER[0]))]

    @classmethod
    def of(cls, traits: np.ndarray) -> Appearance:
        """Return the appearance of images, given a row of `traits` for each."""
        return cls(images=len(traits), sums=traits.sum(0).tolist(), products=(traits.T @ traits)[_UPPER].tolist())

    def strangeness(self, traits: np.ndarray) -> np.ndarray:
        """Return each row of `traits`' squared Mahalanobis distance over its limit: above 1 is unlike these images."""
        from scipy.stats import f

        count, mean, products = self.images, np.array(self.sums) / self.images, np.zeros((TRAITS, TRAITS))
        products[_UPPER] = products.T[_UPPER] = self.products
        variances, axes = np.linalg.eigh((products - count * np.outer(mean, mean)) / (count - 1))
        distance = (((traits - mean) @ axes) ** 2 / variances.clip(_LEAST_VARIANCE)).sum(-1)
        # Hotelling's limit for a new case, which allows for the error of a mean and covariance from few images.
        limit = TRAITS * (count**2 - 1) / (count * (count - TRAITS)) * f.ppf(_LEVEL, TRAITS, count - TRAITS)
        return distance / (_LONG_TAILS * limit)


def pool(parts: Iterable[Appearance]) -> Appearance | None:
    """Return the appearance of all `parts` together, if they have enough images to judge by."""
    parts = list(parts)
    if (images := sum(part.images for part in parts)) < LEAST_IMAGES:
        return None
    sums, products = np.sum([part.sums for part in parts], 0), np.sum([part.products for part in parts], 0)
    return Appearance(images=images, sums=sums.tolist(), products=products.tolist())
