from pathlib import Path

import pytest

from fedmolar.radiographs.annotations import box_around, lower_third_molar
from fedmolar.radiographs.formats import labelme


@pytest.mark.parametrize(
    ("label", "fdi", "universal"),
    [
        ("38 - 3rd Molar", 38, None),
        ("Tooth_48", 48, None),
        ("4.8", 48, None),
        ("17", None, 38),
        ("32(polygon)", None, 48),
        ("380", None, None),
        ("3rd molar", None, None),
        ("K", None, None),
    ],
)
def test_a_label_names_a_tooth_in_the_stated_numbering_only(label, fdi, universal):
    assert (lower_third_molar(label, "fdi"), lower_third_molar(label, "universal")) == (fdi, universal)


@pytest.mark.parametrize("points", [None, [], [[1]], [["a", 2]], [[float("nan"), 1]]])
def test_bad_points_give_no_box(points):
    assert box_around(points) is None


def test_a_labelme_circle_is_its_centre_and_a_point_on_it():
    shape = {"label": "38", "shape_type": "circle", "points": [[100, 100], [130, 140]]}
    assert labelme.read(Path("a.json"), {"shapes": [shape]})[0].shapes == [("38", (50, 50, 150, 150))]
