import pytest

TOOTH = {38: (400, 140, 430, 180)}


def coco(*names):
    """Only the first image has a tooth."""
    images = [{"id": key, "file_name": name} for key, name in enumerate(names)]
    marks = [{"image_id": 0, "category_id": 1, "bbox": [400, 140, 30, 40]}]
    return {"result.json": {"images": images, "annotations": marks, "categories": [{"id": 1, "name": "38"}]}}


@pytest.mark.parametrize(
    "name",
    [
        "..\\..\\label-studio\\media\\upload\\4\\cb0618f6-Scan_1.png",
        "images/cb0618f6__Scan%20%281%29.png",
        "/data/local-files/?d=clinic%5CScan%20%281%29.png",
        "/data/local-files/?d=Scan (1).png",
    ],
)
def test_a_label_studio_export_finds_the_images_that_were_uploaded(read_folder, name):
    assert read_folder("coco", coco(name) | {"Scan (1).png": ""}) == ({"Scan (1).png": TOOTH}, "")


@pytest.mark.parametrize("names", [("cb0618f6-a.png", "1a2b3c4d-a.png"), ("one/a.png", "two/a.png")])
def test_one_image_does_not_get_the_teeth_of_two(read_folder, names):
    found, left = read_folder("coco", coco(*names) | {"a.png": ""})
    assert not found
    assert left.startswith("the annotations of several images fit")


def test_an_augmented_copys_boxes_are_never_put_on_its_original(read_folder):
    assert not read_folder("coco", coco(f"a_png.rf.{'0' * 32}.jpg") | {"a.png": ""})[0]


def test_a_whole_path_beats_a_namesake_beside_the_annotations(read_folder):
    files = coco("later/a.png", "a.png") | {"a.png": "", "later/a.png": ""}
    assert read_folder("coco", files) == ({"later/a.png": TOOTH, "a.png": {}}, "")
