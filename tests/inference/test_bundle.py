import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from monai import bundle
from PIL import Image

import fedmolar
from fedmolar.data.images.raster import write_png
from fedmolar.models.architecture import Architecture
from fedmolar.models.model_file import ModelInfo, write_model
from fedmolar.models.networks import build_network
from fedmolar.models.weights import to_arrays
from fedmolar.settings.schema import ImageSettings
from image_forms import picture

pytestmark = pytest.mark.filterwarnings("ignore:This model", "ignore:parsing config_file")


@pytest.fixture
def images(tmp_path):
    (tmp_path / "images").mkdir()
    for seed in range(20):
        Image.fromarray(picture(seed)).save(tmp_path / "images" / f"{seed}.png")
    return tmp_path / "images"


def assert_as_predicted(model, images, found):
    expected, found = fedmolar.load_model(model).predict(images).set_index("image"), pd.read_csv(found, index_col=0)
    found = found.drop(columns="note")
    assert list(found.index) == list(expected.index)
    np.testing.assert_allclose(found, expected[found.columns], atol=1e-4, rtol=0)
    return list(found.columns)


def test_monais_command_scores_a_folder_as_predict_does(cli, model_file, images, tmp_path):
    model, out = model_file(), tmp_path / "a bundle"
    assert cli("export", model, "--format", "bundle", "--out", out).code == 0
    assert {file.suffix for file in out.glob("*/*")} == {".json", ".md", ".safetensors"}
    (line,) = [line for line in (out / "docs/README.md").read_text().splitlines() if line.startswith("python")]
    words = [{"python": sys.executable, "IMAGES": images}.get(word, word) for word in line.split()]
    subprocess.run(words, cwd=out, check=True)
    assert assert_as_predicted(model, images, out / "OUT/predictions.csv") == ["probability", "logit"]
    assert "already holds" in cli("export", model, "--format", "bundle", "--out", out).err


def test_a_head_of_three_classes_whose_names_stay_text_and_no_table_is_replaced(cli, images, tmp_path):
    design = Architecture(name="small_resnet", layer="4", grid=2)
    weights = to_arrays(build_network(design, 3).state_dict())
    weights["head.weight"] += np.random.default_rng(0).normal(size=weights["head.weight"].shape).astype(np.float32)
    about = {"design": design, "image": ImageSettings(size=32, scaling="robust"), "classes": ("$1/0", "@x", "%y")}
    model = tmp_path / "head.safetensors"
    write_model(model, weights, ModelInfo(model="exact", architecture=design.name, **about))
    out = tmp_path / "bundle"
    assert cli("export", model, "--format", "bundle", "--out", out).code == 0
    how = {"config_file": str(out / "configs/inference.json"), "bundle_root": str(out), "dataset_dir": str(images)}
    bundle.run(**how, output_dir=str(tmp_path))
    assert len(assert_as_predicted(model, images, tmp_path / "predictions.csv")) == 6
    with pytest.raises(RuntimeError) as raised:
        bundle.run(**how, output_dir=str(tmp_path))
    assert isinstance(raised.value.__cause__, FileExistsError)


def test_an_image_that_predict_would_not_judge_gets_a_note_and_no_probability(cli, model_file, tmp_path):
    model, out, images = model_file(view="roots"), tmp_path / "bundle", tmp_path / "images"
    write_png(images / "blank.png", np.zeros_like(picture(0)), "roots")
    write_png(images / "roots.png", picture(0), "roots")
    Image.fromarray(picture(0)).save(images / "wide.png")
    assert cli("export", model, "--format", "bundle", "--out", out).code == 0
    how = {"config_file": str(out / "configs/inference.json"), "bundle_root": str(out), "dataset_dir": str(images)}
    bundle.run(**how, output_dir=str(tmp_path))
    assert_as_predicted(model, images, tmp_path / "predictions.csv")
    found = pd.read_csv(tmp_path / "predictions.csv")
    assert list(found["probability"].isna()) == list(found["note"].notna()) == [True, False, True]
    assert "the model takes roots" in found["note"][2]
