"""The shapes of LabelMe and Supervisely."""

import base64
import io
import math
import zlib

import pytest
from PIL import Image

TOOTH = (400, 140, 430, 180)


def mask(size, box, mode="1", pack=bytes):
    picture = Image.new(mode, size)
    picture.paste((0, 0, 0, 255) if mode == "RGBA" else 1, box)
    options = {"transparency": 0} if mode == "P" else {}
    if mode == "P":
        picture.putpalette([0, 0, 0, 255, 255, 255])
    picture.save(file := io.BytesIO(), "PNG", **options)
    return base64.b64encode(pack(file.getvalue())).decode()


@pytest.mark.parametrize(
    ("kind", "points", "data", "expected"),
    [
        ("rectangle", [[430, 140], [400, 180]], None, TOOTH),
        ("circle", [[400, 150], [412, 166]], None, (380, 130, 420, 170)),
        ("rotation", [[410, 140], [430, 150], [420, 180], [400, 170]], None, TOOTH),
        ("oriented_rectangle", [[410, 140], [430, 150], [420, 180], [400, 170]], None, TOOTH),
        ("mask", [[400, 140], [430, 180]], mask((31, 41), (0, 0, 31, 41)), TOOTH),
        ("mask", [[380, 100], [479, 199]], mask((100, 100), (20, 40, 50, 80), "L"), TOOTH),
        ("mask", [], mask((512, 256), TOOTH), TOOTH),
    ],
    ids=["rectangle", "circle", "rotation", "oriented", "tight mask", "loose mask", "whole mask"],
)
def test_labelme_shapes(read_folder, kind, points, data, expected):
    shapes = [{"label": "38", "shape_type": kind, "points": points, "mask": data}]
    files = {"a.png": "", "a.json": {"shapes": shapes, "imageWidth": 512, "imageHeight": 256}}
    assert read_folder("labelme", files) == ({"a.png": {38: expected}}, "")


@pytest.mark.parametrize(
    "shape",
    [
        {"bitmap": {"origin": [400, 140], "data": mask((30, 40), (0, 0, 30, 40), "P", zlib.compress)}},
        {"bitmap": {"origin": [390, 135], "data": mask((60, 60), (10, 5, 40, 45), "P", zlib.compress)}},
        {"bitmap": {"origin": [0, 0], "data": mask((512, 256), TOOTH, "RGBA")}, "points": {"exterior": []}},
        {"bitmap": None, "points": {"exterior": [[400, 140], [430, 180]], "interior": []}},
        {"points": [[395, 145], [435, 175]], "angle": math.pi / 2},
    ],
)
def test_supervisely_shapes(read_folder, shape):
    files = {"img/a.png": "", "ann/a.png.json": {"objects": [{"classTitle": "38"} | shape]}}
    assert read_folder("supervisely", files) == ({"img/a.png": {38: TOOTH}}, "")
