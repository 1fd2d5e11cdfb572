"""Pictures that can be read, but that a network must not be trusted with."""

from __future__ import annotations

from enum import Enum

import cv2
import numpy as np

from fedmolar.data.images.appearance import LEAST_IMAGES, Appearance, inverted, traits_of
from fedmolar.data.images.preprocessing import robust_range, to_bytes
from fedmolar.settings.schema import ImageSettings

_BLANK_SHARE = 0.95  # Of the pixels, at one level.
# The share of a thumbnail's variance that survives blurring is 0.49 to 0.82 in phantoms. These limits are far wider.
_LEAST_COARSE, _MOST_COARSE = 0.25, 0.98
_CRUSHED = 0.25  # The share of the grey levels below which a picture counts as crushed.


class Flaw(Enum):
    """Why a picture gets no decision. Each value is a clause for a message."""

    BLANK = "the image is blank"
    NOISE = "the image shows only noise"
    MARKER = (
        "extreme pixels, as of a burnt-in letter, crush the picture into under a quarter of the grey levels; "
        "remove them, or train with image.scaling=robust"
    )
    LETTERING = "a letter or marker is burnt into the image; export it without"
    NEGATIVE = "the image looks like a negative, with black and white inverted; invert it"


def flaw_of(pixels: np.ndarray, settings: ImageSettings) -> Flaw | None:
    """Return BLANK, NOISE or MARKER if that holds of `pixels` under these `settings`. It needs no other image."""
    levels = to_bytes(pixels, robust=True)
    if np.bincount(levels.ravel()).max() >= _BLANK_SHARE * levels.size:
        return Flaw.BLANK
    coarse = cv2.GaussianBlur(standard_thumbnail(levels), (0, 0), 2).var()
    if not _LEAST_COARSE <= coarse <= _MOST_COARSE:
        return Flaw.NOISE if coarse < _LEAST_COARSE else Flaw.BLANK
    return Flaw.MARKER if settings.scaling == "full_range" and is_crushed(pixels) else None


def is_crushed(pixels: np.ndarray) -> bool:
    """Return whether extreme `pixels` leave the rest only a small part of the range."""
    low, high = robust_range(pixels)
    return high - low < _CRUSHED * (float(pixels.max()) - float(pixels.min()))


def is_negative_of(pixels: np.ndarray, appearance: Appearance) -> bool:
    """Return whether `pixels` are far more like the images of this `appearance` once they are inverted."""
    return bool(_fit_better_inverted(traits_of(to_bytes(pixels, robust=True)), appearance))


def negatives_among(traits: np.ndarray) -> np.ndarray:
    """Find the images of a cohort that are negatives of its others.

    Args:
        traits: A row for each image, from `traits_of`.

    Returns:
        Whether each is a negative. None is, if too few remain to compare with, or those look alike either way.
    """
    # Inversion changes the sign of these, so their best fit to a constant sets the rarer kind apart.
    signed = traits - inverted(traits)
    usual = signed @ np.linalg.lstsq(signed, np.ones(len(signed)), rcond=1e-3)[0] > 0
    if usual.sum() < LEAST_IMAGES:
        return np.zeros(len(traits), bool)
    appearance = Appearance.of(traits[usual])
    has_polarity = np.median(appearance.strangeness(inverted(traits[usual]))) > 1
    return has_polarity & ~usual & _fit_better_inverted(traits, appearance)


def standard_thumbnail(pixels: np.ndarray, width: int = 64) -> np.ndarray:
    """Return `pixels` at 64 rows and this `width`, with a mean of 0 and, unless they are blank, a variance of 1."""
    small = cv2.resize(pixels.astype(np.float32), (width, 64), interpolation=cv2.INTER_AREA)
    return (small - small.mean()) / (small.std() or 1)


def _fit_better_inverted(traits: np.ndarray, appearance: Appearance) -> np.ndarray:
    """An image that is merely different fits neither way."""
    as_it_is, as_inverted = appearance.strangeness(traits), appearance.strangeness(inverted(traits))
    return (as_inverted < 2) & (as_it_is > 1.5 * as_inverted)
