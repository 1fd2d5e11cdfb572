import cv2
import numpy as np
import pytest

from fedmolar.data.images.preprocessing import preprocess, to_bytes
from fedmolar.data.images.reading import read_picture
from fedmolar.settings.schema import ImageSettings
from image_forms import picture, sample


def test_an_image_is_scaled_from_its_own_range():
    image = np.tile(np.array([1000, 2000, 5000, 5000], np.uint16), (32, 8))
    assert preprocess(image, ImageSettings(size=32, clahe_clip=0))[0, :3].tolist() == [0, 64, 255]


def test_clahe_lifts_faint_detail():
    image = np.random.default_rng(0).integers(100, 110, (256, 256)).astype(np.uint8)
    image[0, :2] = 0, 255
    plain, equalised = (preprocess(image, ImageSettings(size=256, clahe_clip=clip)) for clip in (0, 2))
    assert equalised.std() > 2 * plain.std()


def test_a_constant_image_becomes_black():
    assert not preprocess(np.full((40, 60), 7), ImageSettings(clahe_clip=0)).any()


def test_a_bright_marker_crushes_the_picture_unless_scaling_is_robust():
    path, expected = sample("bright-marker")
    marked = read_picture(path)
    rest = marked.pixels < 65535
    assert to_bytes(marked.pixels)[rest].max() == 16
    np.testing.assert_allclose(to_bytes(marked.pixels, robust=True)[rest], expected[rest], atol=1)


def test_a_letter_with_soft_edges_is_left_out():
    ink = cv2.putText(np.zeros((256, 256), np.uint8), "R", (8, 40), 0, 1.2, 255, 3, cv2.LINE_AA) / 255
    plain = picture(0, 256, 256)
    levels = to_bytes(plain * 16.0 * (1 - ink) + 65535 * ink, robust=True)
    assert levels[ink == 0].max() > 200


@pytest.mark.parametrize("value", [-32768, 32767])
def test_a_wide_border_is_left_out(value):
    bordered = np.pad(picture().astype(np.int16), 30, constant_values=value)
    np.testing.assert_array_equal(to_bytes(bordered, robust=True)[30:-30, 30:-30], picture())


def test_a_picture_without_extreme_pixels_is_scaled_alike_either_way():
    for image in [*map(picture, range(20)), np.eye(8), np.ones((1, 1))]:
        np.testing.assert_array_equal(to_bytes(image, robust=True), to_bytes(image))
