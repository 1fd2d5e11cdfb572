import numpy as np
import pytest
from PIL import Image

from fedmolar.data.fingerprint import file_hash
from fedmolar.data.image_checks import check_images
from fedmolar.data.manifest import parse_manifests
from fedmolar.settings.loading import load_settings
from image_forms import picture, sample


@pytest.fixture
def check(tmp_path):
    def run(*names, settings=()):
        rows = [f"{name},{number % 2},a,p{number}" for number, name in enumerate(names)]
        (tmp_path / "manifest.csv").write_text("\n".join(["image,label,site,patient", *rows]))
        loaded = load_settings("demo", settings)
        checked = parse_manifests([tmp_path / "manifest.csv"], loaded)
        check_images(checked, loaded.image)
        return checked

    return run


def test_each_file_that_was_read_has_its_hash(tmp_path, check):
    for seed in range(2):
        Image.fromarray(picture(seed)).save(tmp_path / f"{seed}.png")
    files = [str(tmp_path / f"{seed}.png") for seed in range(2)]
    assert check("0.png", "1.png", "gone.png").hashes == {file: file_hash(file) for file in files}


def test_a_wrong_folder_is_one_error_with_a_count(tmp_path, check):
    (tmp_path / "empty.png").touch()
    missing, empty = check(*(f"gone/{number}.png" for number in range(1200)), "empty.png").errors
    assert "cannot read 1,200 of the 1,201 images" in missing
    assert str(tmp_path / "gone/0.png") in missing
    assert missing.endswith("there is no such file.")
    assert len(missing) < 1000
    assert empty.endswith("empty.png: it is empty.")


def test_markers_give_one_warning_unless_scaling_is_robust(tmp_path, check):
    for seed in range(3):
        marked = picture(seed).astype(np.uint16)
        marked[:4, :4] = 65535
        Image.fromarray(marked).save(tmp_path / f"{seed}.png")
    (warning,) = check("0.png", "1.png", "2.png").warnings
    assert "rows 2, 3, 4: extreme pixels" in warning
    assert "image.scaling=robust" in warning
    assert check("0.png", "1.png", "2.png", settings=["image.scaling=robust"]).warnings == []


def test_a_doubt_of_the_reader_is_a_warning(check):
    (warning,) = check(sample("mono2-inverse")[0]).warnings
    assert "row 2: the DICOM header says both MONOCHROME2 and INVERSE" in warning
