import cv2
import numpy as np
import pytest

from fedmolar.data.images.appearance import Appearance, inverted, traits_of
from fedmolar.data.images.flaws import Flaw, flaw_of, is_negative_of, negatives_among
from fedmolar.data.images.preprocessing import to_bytes
from fedmolar.data.images.reading import read_image
from fedmolar.dental.phantoms.cohort import draw_site
from fedmolar.settings.schema import ImageSettings, PhantomSettings
from image_forms import picture, sample

SETTINGS = ImageSettings()
RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def phantoms():
    return [case.image for site in range(4) for case in draw_site(site, PhantomSettings(scale=0.08))]


def traits(images):
    return np.array([traits_of(to_bytes(image)) for image in images])


@pytest.mark.parametrize(
    ("pixels", "flaw"),
    [
        (np.zeros((1, 1)), Flaw.BLANK),
        (np.full((90, 90), 77, np.uint8), Flaw.BLANK),
        (cv2.putText(np.zeros((128, 128), np.uint8), "L", (96, 120), 0, 0.8, 255, 2), Flaw.BLANK),
        (np.add.outer(np.arange(99), np.arange(99)), Flaw.BLANK),
        (RNG.integers(0, 256, (32, 32)), Flaw.NOISE),
        (RNG.integers(99, 102, (500, 400)), Flaw.NOISE),
        (cv2.GaussianBlur(RNG.normal(size=(128, 128)), (0, 0), 1.5), Flaw.NOISE),
        (picture(), None),
    ],
)
def test_blanks_and_noise_are_known_without_other_images(pixels, flaw):
    assert flaw_of(pixels, SETTINGS) is flaw


def test_an_extreme_marker_is_a_flaw_unless_scaling_is_robust():
    marked = read_image(sample("bright-marker")[0])
    assert (flaw_of(marked, SETTINGS), flaw_of(marked, ImageSettings(scaling="robust"))) == (Flaw.MARKER, None)


def test_phantoms_have_no_flaw(phantoms):
    assert not any(flaw_of(image, SETTINGS) for image in phantoms)


def test_the_traits_of_a_negative_follow_from_its_positives(phantoms):
    np.testing.assert_allclose(inverted(traits(phantoms[:9])), traits([255 - one for one in phantoms[:9]]), atol=0.06)


def test_negatives_are_told_from_the_rest_and_from_what_is_merely_different(phantoms):
    appearance, others = Appearance.of(traits(phantoms[5:])), [picture(seed) for seed in range(10)]
    assert all(is_negative_of(255 - image, appearance) for image in phantoms[:5])
    assert not any(is_negative_of(image, appearance) for image in phantoms[:5] + others)
    cohort = traits([255 - image for image in phantoms[:5]] + phantoms[5:] + others)
    assert np.flatnonzero(negatives_among(cohort)).tolist() == [0, 1, 2, 3, 4]
    assert not negatives_among(cohort[:50]).any()


@pytest.mark.parametrize("count", [140, 400])
def test_a_cohort_without_a_polarity_has_no_negatives(count):
    assert not negatives_among(traits(picture(seed, 48, 48) for seed in range(count))).any()
