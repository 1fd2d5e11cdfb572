import pytest

from fedmolar.data.checks import check_manifest
from fedmolar.data.manifest import read_manifest
from fedmolar.errors import InputError
from fedmolar.settings import load_settings


@pytest.fixture
def read(tmp_path):
    def run(files, *settings):
        for name in files.split():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        return read_manifest([tmp_path], load_settings("demo", settings)).cases

    return run


@pytest.mark.parametrize(
    ("files", "settings", "expected"),
    [
        ("No_Overlap/a.png overlap/a.png overlap/Thumbs.db overlap/._a.png notes.txt", [], {"label": [0, 1]}),
        ("1/a.png 2A/b.png 3c/c.png", [], {"label": [0, 1, 1], "subclass": ["1", "2A", "3C"]}),
        ("ill/a.png well/b.png", ["data.classes=[well,ill]"], {"label": [1, 0]}),
        ("all/test/0/a.png all/train/1/b.png", [], {"split": ["test", "train"], "site": ["site-1"] * 2}),
        ("1/val/overlap/a.png 2/test/no-overlap/b.png", [], {"site": ["1", "2"], "label": [1, 0]}),
        ("0/p1/a.png 1/p2/b.png 1/c.png", [], {"label": [0, 1, 1]}),
        (f"0/x_jpg.rf.{'a' * 32}.jpg 0/x_jpg.rf.{'b' * 32}.jpg 1/y.jpg", [], {"patient": ["x", "x", "1/y.jpg"]}),
    ],
)
def test_folders_give_the_columns_of_a_manifest(read, files, settings, expected):
    assert read(files, *settings)[list(expected)].to_dict("list") == expected


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ("", "no subfolders with images"),
        ("a.png", "no subfolders with images"),
        ("cats/a.png dogs/b.png", "its images are in cats, dogs. Name the classes' folders with data.classes"),
        ("0/a.png 1/b.png c.png", "file c.png: in no class's folder"),
        ("0/a.png 1/b.png unsure/c.png", "file unsure/c.png: unknown label 'unsure'"),
        ("crops/a.png manifest.csv", "a manifest in it"),
        ("a/x/0/a.png b/y/1/b.png", "could be the sites"),
    ],
)
def test_an_unclear_folder_is_refused(read, files, cause):
    with pytest.raises(InputError, match=cause):
        read(files)


def test_a_problem_names_the_file(read, tmp_path):
    read("0/a.png 1/b.png")
    assert "0/a.png" in " ".join(check_manifest([tmp_path], load_settings("demo")).errors)
