import pytest
from PIL import Image

from fedmolar.data.fingerprint import file_hash
from fedmolar.data.image_checks import check_images
from fedmolar.data.manifest import parse_manifests
from fedmolar.settings.loading import load_settings
from image_forms import picture


@pytest.fixture
def check(tmp_path):
    def run(*names, settings=()):
        rows = [f"{name},{number % 2},a,p{number}" for number, name in enumerate(names)]
        (tmp_path / "manifest.csv").write_text("\n".join(["image,label,site,patient", *rows]))
        checked = parse_manifests([tmp_path / "manifest.csv"], load_settings("demo", settings))
        check_images(checked)
        return checked

    return run


def test_each_file_that_was_read_has_its_hash(tmp_path, check):
    for seed in range(2):
        Image.fromarray(picture(seed)).save(tmp_path / f"{seed}.png")
    files = [str(tmp_path / f"{seed}.png") for seed in range(2)]
    assert check("0.png", "1.png", "gone.png").hashes == {file: file_hash(file) for file in files}
