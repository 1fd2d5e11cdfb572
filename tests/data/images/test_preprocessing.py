import numpy as np

from fedmolar.data.images.preprocessing import preprocess
from fedmolar.settings.image import ImageSettings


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
