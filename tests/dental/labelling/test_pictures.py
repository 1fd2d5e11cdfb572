import cv2
import numpy as np
import pytest

from fedmolar.dental.cutting import cut_molar
from fedmolar.dental.labelling.pictures import find_crop
from fedmolar.dental.shapes import Box


def texture(seed, width=1024):
    noise = np.random.default_rng(seed).integers(0, 256, (32, 64), np.uint8)
    return cv2.resize(noise, (width, width // 2), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize(
    ("box", "region", "mirrored"),
    [((760, 300, 820, 380), (750, 290, 890, 450), False), ((20, 410, 90, 470), (0, 400, 100, 512), True)],
)
@pytest.mark.parametrize("scale", [1, 3])
def test_a_crop_is_found_where_it_was_cut_at_any_depth(box, region, mirrored, scale):
    radiograph = texture(0, 1024 * scale).astype(np.uint16) * 13 + 500
    crop = cut_molar(radiograph, Box(*box).scaled(scale, scale), 38, "authors").pixels
    place = find_crop(crop, radiograph)
    assert (place.region, place.mirrored) == (Box(*region).scaled(scale, scale), mirrored)


def test_another_radiograph_and_a_blank_crop_give_no_place():
    assert find_crop(texture(0)[290:450, 750:890], texture(1)) is None
    assert find_crop(np.zeros((50, 50)), texture(1)) is None
    assert find_crop(texture(0), texture(0)[:100]) is None
