import numpy as np
import pytest

from fedmolar.dental.locator.views import plain_view, shrink, varied_view
from fedmolar.dental.shapes import Box, box_around_mask


@pytest.mark.parametrize("seed", range(8))
def test_a_box_follows_its_pixels_into_any_view_and_back(seed):
    rng = np.random.default_rng(seed)
    width, height, tooth = rng.integers(500, 3000), rng.integers(400, 1400), (38, 48)[seed % 2]
    left = rng.uniform(0.65, 0.75) if tooth == 38 else rng.uniform(0.17, 0.27)
    pixels = Box(*map(round, Box(left, 0.5, left + 0.08, 0.66).scaled(width, height)))
    image = np.zeros((height, width), np.uint16)
    image[pixels.top : pixels.bottom, pixels.left : pixels.right] = 4000
    box = pixels.scaled(1 / width, 1 / height)
    for view in (plain_view(shrink(image), tooth), varied_view(shrink(image), tooth, rng)):
        seen = box_around_mask(view.pixels > 127)
        np.testing.assert_allclose(view.to_view(box).scaled(*view.pixels.shape[::-1]), seen, atol=1.3)
        np.testing.assert_allclose(view.to_radiograph(view.to_view(box)), box)
