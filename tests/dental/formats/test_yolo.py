import pytest

from fedmolar.errors import InputError

TOOTH = (400, 140, 430, 180)
BOX = "0.810547 0.625 0.058594 0.15625"
CORNERS = "0.8 0.546875 0.839844 0.6 0.82 0.703125 0.78125 0.66"
NAMES = {"data.yaml": "nc: 2\nnames: ['37', '38']\n"}


@pytest.mark.parametrize(
    "text",
    [
        f"1 {BOX}",
        f"\ufeff0 0.7 0.6 0.1 0.1\r\n\r\n1.0\t{BOX} \r\n",
        f"1 {BOX.replace('.', ',')}",
        f"1 {BOX} 0.93",
        f"1 {BOX} 0.93 12",
        f"1 {CORNERS}",
        f"1 {CORNERS} 4",
        f"1 {CORNERS} 0.8 0.6",
    ],
)
def test_boxes_polygons_and_oriented_boxes(read_folder, text):
    assert read_folder("yolo", NAMES | {"a.jpg": "", "a.txt": text}) == ({"a.jpg": {38: TOOTH}}, "")


@pytest.mark.parametrize(
    "names",
    [
        {"data.yaml": "names:\n- 37\n- 38\n", "args.yaml": "epochs: 3"},
        {"dataset.yml": "names:\n  1: Third Molar (38)\n  0: no\n"},
        {"config/teeth.yaml": "names: {'0': '3.7', '1': 3.8}"},
        {"classes.txt": "37\r\n38\r\n\r\n", "train.txt": "images/a.jpg", "val.txt": "", "README.roboflow.txt": "1."},
        {"labels/classes.txt": "37\n38", "data.yaml": "names: [38, 37]"},
        {"obj.names": "37\n38\n"},
        {"_darknet.labels": "37\n38"},
    ],
)
def test_class_names_in_each_form(read_folder, names):
    files = names | {"images/a.jpg": "", "labels/a.txt": f"1 {BOX}"}
    assert read_folder("yolo", files) == ({"images/a.jpg": {38: TOOTH}}, "")


def test_keypoints_are_not_taken_for_a_polygon(read_folder):
    files = {"data.yaml": "kpt_shape: [2, 2]\nnames: [38]", "a.jpg": "", "a.txt": f"0 {BOX} 0.8 0.6 0.8 0.7"}
    assert read_folder("yolo", files)[0] == {"a.jpg": {38: TOOTH}}


def test_yolov5_oriented_boxes_are_in_pixels_and_named(read_folder):
    files = {"images/a.jpg": "", "labelTxt/a.txt": "410 140 430 150 420 180 400 170 38 0\n"}
    assert read_folder("yolo", files)[0] == {"images/a.jpg": {38: TOOTH}}


@pytest.mark.parametrize("layout", ["{kind}/{split}/a", "{split}/{kind}/a", "obj_{split}_data/a"])
def test_split_folders_stay_apart_and_an_empty_file_means_neither_molar(read_folder, layout):
    train, valid = (layout.format(kind="images", split=split) + ".jpg" for split in ("train", "valid"))
    texts = {"train": f"1 {BOX}", "valid": "", "test": f"1 {BOX}"}
    files = {layout.format(kind="labels", split=split) + ".txt": text for split, text in texts.items()}
    found, left = read_folder("yolo", NAMES | files | {train: "", valid: ""})
    assert found == {train: {38: TOOTH}, valid: {}}
    assert len(left.splitlines()) == 1


def test_each_dataset_has_its_own_class_order(read_folder):
    files = {"one/data.yaml": "names: [38, 37]", "two/data.yaml": "names: [37, 38]"}
    files |= {f"{name}/images/a.jpg": "" for name in ("one", "two")}
    files |= {f"{name}/labels/a.txt": f"0 {BOX}" for name in ("one", "two")}
    assert read_folder("yolo", files)[0] == {"one/images/a.jpg": {38: TOOTH}, "two/images/a.jpg": {}}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.txt": f"1 {BOX}"}, "^The files in .* no data.yaml, classes.txt or obj.names"),
        (NAMES | {"a.txt": f"1 {BOX}", "classes.txt": "38\n37"}, "name the classes differently"),
        ({"data.yaml": "names: [38", "a.txt": f"0 {BOX}"}, "Cannot read the class names in .*data.yaml"),
        (NAMES | {"a.txt": f"\n2 {BOX}"}, "line 2: class 2 is not among the 2"),
        (NAMES | {"a.txt": "1 415 160 30 40"}, "not fractions"),
        (NAMES | {"a.txt": f"1 {BOX} -0.4"}, "as four corners"),
    ],
)
def test_unclear_files_are_refused_with_their_cause(read_folder, files, cause):
    with pytest.raises(InputError, match=cause):
        read_folder("yolo", files | {"a.jpg": ""})
