"""Reasons to look at an image that was read, for the checks' warnings and the notes beside predictions."""

from __future__ import annotations

from fedmolar.data.images.picture import Picture
from fedmolar.data.images.preprocessing import robust_range
from fedmolar.settings.schema import ImageSettings

_CRUSHED = 0.25  # The share of the grey levels below which a picture counts as crushed.


def image_doubts(picture: Picture, settings: ImageSettings) -> list[str]:
    """Why a network with these settings may not be shown the picture that the user sees. Each is a clause."""
    doubts = list(picture.doubts)
    if settings.scaling == "full_range":
        low, high = robust_range(picture.pixels)
        if high - low < _CRUSHED * (float(picture.pixels.max()) - float(picture.pixels.min())):
            doubts.append(
                "extreme pixels, as of a burnt-in letter, crush the picture into under a quarter of the grey levels; "
                "remove them, or train with image.scaling=robust"
            )
    return doubts
