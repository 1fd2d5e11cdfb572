import pytest

from fedmolar.errors import InputError

TOOTH = (400, 140, 430, 180)
POLYGON = [400, 140, 430, 150, 410, 180]
RUNS = {"size": [256, 512], "counts": [400 * 256 + 140, *[40, 216] * 29, 40, 76 + 82 * 256]}
# An ellipse in the tooth's box, as pycocotools 2 compresses it.
COMPRESSED = {"size": [256, 512], "counts": "kTT3:b78J4L4M2N2N2N2N2N2O000O2O0000000001N10001N2N2N2N2N2N3L4L6HY[d0"}


def export(mark, images=((1, "a.png"),)):
    listed = [{"id": key, "file_name": name, "width": 512, "height": 256} for key, name in images]
    marks = [{"image_id": 1, "category_id": 1} | mark]
    return {"a.png": "", "a.json": {"images": listed, "annotations": marks, "categories": [{"id": 1, "name": "38"}]}}


@pytest.mark.parametrize(
    "mark",
    [
        {"bbox": [0, 0, 0, 0], "segmentation": [POLYGON]},
        {"bbox": [400, 140, 430, 180], "segmentation": [POLYGON]},
        {"bbox": [0.78, 0.55, 0.06, 0.16], "segmentation": [POLYGON]},
        {"bbox": [400, 140, 30, 40], "segmentation": [[402, 141, 429, 150, 410, 178]]},
        {"bbox": [400, 140, 30, 40], "segmentation": [[0, 0, 0, 0, 0, 0]]},
        {"bbox": [400, 140, "30.0", "40.0"], "segmentation": [[]], "category_id": "1"},
        {"bbox": [400, 140, 430, 180], "area": 1200},
        {"bbox": [400, 140, 30, 40], "area": 500, "image_id": 1.0, "category_id": 1.0},
        {"bbox": [], "segmentation": POLYGON},
        {"bbox": None, "segmentation": [[400, 140, 430, 140, 410, 150], [], [405, 160, 420, 160, 410, 180]]},
        {"segmentation": RUNS},
        {"bbox": [0, 0, 0, 0], "segmentation": COMPRESSED},
        {"segmentation": [COMPRESSED]},
        {"bbox": [400, 140, 30, 40], "segmentation": {"size": [256, 512], "counts": "~~"}},
        {"bbox": [395, 145, 40, 30], "segmentation": [], "attributes": {"rotation": 270.0}},
        {"bbox": [400, 140, 30, 40], "attributes": {"rotation": 0.0}},
        {"bbox": [395, 145, 40, 30], "segmentation": [POLYGON], "attributes": {"rotation": 90}},
        {"bbox": [400, 140, 30, 40], "segmentation": COMPRESSED, "attributes": {"rotation": 30}},
    ],
)
def test_every_way_to_store_a_tooth_gives_its_extent(read_folder, mark):
    assert read_folder("coco", export(mark)) == ({"a.png": {38: TOOTH}}, "")


@pytest.mark.parametrize(
    "mark",
    [
        {"segmentation": RUNS | {"size": [512, 256]}},
        {"bbox": [400, 140, 30, 40, 0.5]},
        {"bbox": [400, 140, 30, 40], "attributes": {"rotation": "n/a"}},
    ],
)
def test_a_shape_of_unclear_meaning_is_skipped(read_folder, mark):
    assert read_folder("coco", export(mark)) == ({"a.png": {}}, "the tooth has no box or outline: ")


def test_two_images_with_one_id_are_refused(read_folder):
    with pytest.raises(InputError, match=r"a\.png and b\.png both have the id 1"):
        read_folder("coco", export({"segmentation": [POLYGON]}, [(1, "a.png"), (1, "b.png")]))
