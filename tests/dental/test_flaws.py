from pathlib import Path

import cv2
import numpy as np
import pytest

from fedmolar.data.images.reading import UnreadableImage
from fedmolar.dental.flaws import has_lettering, is_negative_crop, refuse_negative
from fedmolar.dental.phantoms.cohort import draw_site
from fedmolar.dental.phantoms.radiographs import draw_radiograph
from fedmolar.settings.schema import PhantomSettings


@pytest.fixture(scope="module")
def molars():
    return [molar for site in range(4) for molar in draw_site(site, PhantomSettings(scale=0.04))]


def test_most_negative_crops_are_known_alone_and_no_positive_is_taken_for_one(molars):
    assert not any(is_negative_crop(molar.image) for molar in molars)
    assert np.mean([is_negative_crop(255 - molar.image) for molar in molars]) > 0.85


def test_a_negative_radiograph_is_refused(molars):
    radiograph, _ = draw_radiograph(molars[:1], np.random.default_rng(0))
    refuse_negative(radiograph, Path("a.png"))
    with pytest.raises(UnreadableImage, match="negative"):
        refuse_negative(255 - radiograph, Path("a.png"))


@pytest.mark.parametrize("corner", [(8, 120), (96, 120), (100, 24)])
def test_a_burnt_in_letter_is_found(molars, corner):
    assert not any(has_lettering(molar.image) for molar in molars)
    lettered = [cv2.putText(molar.image.copy(), "L", corner, 0, 0.8, 255, 2, cv2.LINE_AA) for molar in molars]
    assert np.mean(list(map(has_lettering, lettered))) > 0.7


def test_a_bright_filling_is_no_letter(molars):
    filled = cv2.ellipse(molars[0].image.copy(), (60, 30), (14, 7), 20, 0, 360, 255, -1)
    assert not has_lettering(cv2.GaussianBlur(filled, (0, 0), 0.6))
