import cv2
import numpy as np
import pytest

from fedmolar.data.images.borders import picture_extent
from image_forms import picture

PICTURE = picture(0, 200, 400) // 2 + 60


def framed(pixels, value, top=40, left=25):
    return np.pad(pixels, ((top, top + 3), (left, 2 * left)), constant_values=value)


def as_jpeg(pixels):
    return cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 80])[1], cv2.IMREAD_GRAYSCALE)


@pytest.mark.parametrize(
    ("image", "left", "top"),
    [
        (PICTURE, 0, 0),
        (framed(PICTURE, 0, left=0), 0, 40),
        (framed(PICTURE, 255), 25, 40),
        (framed(PICTURE, 0, 1, 2), 2, 1),
        (framed(framed(PICTURE, 0, 3, 3), 255), 28, 43),
        (framed(PICTURE.astype(np.int16), -32768), 25, 40),
        (as_jpeg(framed(PICTURE, 0, 43, 27)), 27, 43),
        (cv2.putText(framed(PICTURE, 0), "2026-01-01 70 kV", (120, 24), 0, 0.6, 255), 25, 40),
    ],
    ids=["bare", "letterbox", "white", "thin", "two frames", "extreme", "jpeg", "caption"],
)
def test_the_picture_is_found_to_the_pixel(image, left, top):
    assert picture_extent(image) == (left, top, left + 400, top + 200)


def test_a_detectors_own_margin_is_part_of_the_picture():
    fade = np.clip((np.arange(400) - 6) / 12, 0, 1)
    faded = np.rint(255 + (PICTURE - 255.0) * fade).astype(np.uint8)
    assert picture_extent(faded) == (0, 0, 400, 200)
    assert picture_extent(framed(faded, 0)) == (25, 40, 425, 240)


@pytest.mark.parametrize("image", [np.zeros((1, 1)), np.zeros((50, 90)), np.pad(picture(0, 30, 30), 100)])
def test_a_blank_or_a_small_object_has_no_border(image):
    assert picture_extent(image) == (0, 0, *image.shape[::-1])
