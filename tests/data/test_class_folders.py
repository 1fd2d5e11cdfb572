import pytest

from fedmolar.data.manifest import read_manifests
from fedmolar.dental.classes import task_of
from fedmolar.errors import InputError
from fedmolar.settings.schema import DataSettings

ALONE = {"one_image_per_patient": True}


@pytest.fixture
def read(tmp_path):
    def run(files, **settings):
        for name in files.split():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        manifest = read_manifests([tmp_path], task_of(settings.get("classes")), DataSettings(**settings))
        manifest.raise_errors()
        return manifest.cases

    return run


@pytest.mark.parametrize(
    ("files", "settings", "expected"),
    [
        ("No_Overlap/a.png overlap/a.png overlap/Thumbs.db overlap/._a.png notes.txt", ALONE, {"label": [0, 1]}),
        ("1/a.png 2A/b.png 3c/c.png", ALONE, {"label": [0, 1, 1], "subclass": ["1", "2A", "3C"]}),
        ("ill/a.png well/b.png", ALONE | {"classes": ["well", "ill"]}, {"label": [1, 0]}),
        ("all/test/0/a.png all/train/1/b.png", ALONE, {"split": ["test", "train"], "site": ["site-1"] * 2}),
        ("1/val/overlap/a.png 2/test/no-overlap/b.png", ALONE, {"site": ["1", "2"], "label": [1, 0]}),
        ("0/x/a.png 1/y/b.png 1/c.png", ALONE, {"label": [0, 1, 1]}),
        ("0/p/a.png 1/p/b.png 1/q/c.png", {"columns": {"patient": "folder2"}}, {"patient": list("ppq")}),
        ("n/p/0/a.png s/q/1/b.png", {"columns": {"patient": "folder2"}}, {"site": ["n", "s"], "patient": ["p", "q"]}),
        ("x/0/a.png y/1/b.png", ALONE | {"columns": {"site": ""}}, {"site": ["site-1"] * 2}),
        ("0/a.png 0/a_mask.png 0/seg-a.png 1/b.png 1/masks/b.png 1/c_mask.png", ALONE, {"label": [0, 1, 1]}),
        ("images/0/a.png images/1/b.png masks/0/a.png masks/1/b.png", ALONE, {"site": ["site-1"] * 2}),
        (f"0/x_jpg.rf.{'a' * 32}.jpg 0/x_jpg.rf.{'b' * 32}.jpg 1/y.jpg", ALONE, {"patient": ["x", "x", "1/y.jpg"]}),
    ],
)
def test_folders_give_the_columns_of_a_manifest(read, files, settings, expected):
    assert read(files, **settings)[list(expected)].to_dict("list") == expected


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ("", "no subfolders with images"),
        ("a.png", "no subfolders with images"),
        ("cats/a.png dogs/b.png", "its images are in cats, dogs. Name the classes' folders with data.classes"),
        ("0/a.png 1/b.png c.png", "file c.png: in no class's folder"),
        ("0/a.png 1/b.png unsure/c.png", "file unsure/c.png: unknown label 'unsure'"),
        ("crops/a.png manifest.csv", "a manifest in it"),
        ("0/a.png 1/b.png", "data.one_image_per_patient=true"),
        ("p/0/a.png q/1/b.png", "the folders p, q could be patients or sites.* --column patient=folder1"),
        ("0/p/a.png 1/q/b.png", "--column patient=folder2"),
    ],
)
def test_an_unclear_folder_is_refused(read, files, cause):
    with pytest.raises(InputError, match=cause):
        read(files)
