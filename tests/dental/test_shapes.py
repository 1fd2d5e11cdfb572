import math
from itertools import groupby

import numpy as np
import pytest
from PIL import Image

from fedmolar.dental.shapes import box_around, box_around_mask, box_around_runs, decode_mask


@pytest.mark.parametrize("points", [None, [], [[1]], [["a", 2]], [[float("nan"), 1]]])
def test_bad_points_give_no_box(points):
    assert box_around(points) is None


def test_a_turned_box_is_the_box_around_its_turned_corners():
    corners = np.array([-15 - 40j, 15 - 40j, 15 + 40j, -15 + 40j])
    for angle in np.random.default_rng(0).uniform(-math.tau, math.tau, 20):
        turned = corners * np.exp(1j * angle) + (415 + 160j)
        expected = turned.real.min(), turned.imag.min(), turned.real.max(), turned.imag.max()
        assert box_around([(400, 120), (430, 200)], angle) == pytest.approx(expected)


def test_a_mask_and_its_runs_give_pillows_box():
    rng = np.random.default_rng(0)
    for _ in range(300):
        mask = rng.random(rng.integers(1, 7, 2)) < rng.random() ** 2
        runs = [len(list(run)) for _, run in groupby([False, *mask.ravel(order="F")])]
        runs[0] -= 1
        assert box_around_mask(mask) == box_around_runs(runs, *mask.shape) == Image.fromarray(mask).getbbox()


@pytest.mark.parametrize("runs", [[], [3, -1, 2], [3, 100]])
def test_runs_that_do_not_fit_their_mask_give_no_box(runs):
    assert box_around_runs(runs, 4, 4) is None


@pytest.mark.parametrize("text", [None, "", "not base64", "iVBORw0KGgoAAAAN"])
def test_a_damaged_mask_gives_none(text):
    assert decode_mask(text) is None
