from pathlib import Path

import pytest

from fedmolar.data.manifest import read_manifests
from fedmolar.dental.classes import OVERLAP
from fedmolar.dental.study_data import check_data
from fedmolar.settings.schema import DataSettings, Settings


def manifest(folder, cells, files):
    for name in files:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    rows = "".join(f"{cell},{place % 2},{place}\n" for place, cell in enumerate([*cells, "zz.png", "zzz.png"]))
    (folder / "m.csv").write_text(f"image,label,patient\n{rows}", encoding="utf-8")
    return [folder / "m.csv"]


@pytest.mark.parametrize(
    ("cell", "files", "found"),
    [
        ("a", ["a.png", "a.json", "ab.png"], "a.png"),
        ("a", ["a", "a.png"], "a"),
        ("crops\\a", ["crops/a.JPG", "a.png"], "crops/a.JPG"),
        ("a.jpg", ["A.JPG"], "A.JPG"),
        ("a.jpg", ["a.png"], "a.jpg"),
        ("é.png", ["e\u0301.png"], "e\u0301.png"),
        ("Malmö/a.png", ["Malmo\u0308/a.png"], "Malmo\u0308/a.png"),
        ("Crops/a", ["crops/a.png"], "crops/a.png"),
        ("12.0", ["0012.png"], "0012.png"),
        ("7", ["7.png", "007.png"], "7.png"),
        ("1.2.840.10", ["1.2.840.10.dcm", "1.2.840.11.dcm"], "1.2.840.10.dcm"),
    ],
)
def test_a_name_finds_the_one_file_that_fits_it(tmp_path, cell, files, found):
    checked = read_manifests(manifest(tmp_path, [cell], files), OVERLAP, DataSettings())
    assert Path(checked.cases["image"][0]) == tmp_path / found and not checked.errors


def test_a_name_that_fits_two_files_is_refused(tmp_path):
    [error] = read_manifests(manifest(tmp_path, ["a"], ["a.jpg", "a.png"]), OVERLAP, DataSettings()).errors
    assert "row 2: 'a' could be a.jpg or a.png" in error


def test_a_wrong_folder_is_one_error_with_a_count(tmp_path):
    paths = manifest(tmp_path, [f"C:\\study\\{n}.png" for n in range(198)], ["images/0.png"])
    [error] = check_data(paths, Settings()).errors
    assert "cannot read 200 of the 200 images" in error and f"of that name in {tmp_path / 'images'}" in error
