import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image

from fedmolar.models.architecture import resolve_architecture
from fedmolar.models.model_file import ModelInfo
from fedmolar.models.weights import initial_network, to_arrays
from fedmolar.settings.schema import ImageSettings, ModelSettings
from fedmolar.training.scoring import outputs
from support.hub import MEAN, publish, use_cache
from support.model_files import save_model


@pytest.mark.parametrize(
    ("fields", "mean"),
    [
        pytest.param({"name": "hf:tiny/swin"}, MEAN, id="hf"),
        pytest.param({"name": "hf:tiny/dinov2", "layer": 2, "grid": 3}, MEAN, id="frozen"),
        pytest.param({"name": "timm:test_resnet", "weights": "none"}, [0.5] * 3, id="timm"),
    ],
)
def test_a_model_file_predicts_explains_and_exports_without_the_hub(
    cache, cli, images, tmp_path, monkeypatch, fields, mean
):
    for family in ("dinov2", "swin"):
        publish(cache, family)
    settings = ModelSettings(**fields)
    network, design = initial_network(settings, 0, 2).eval(), resolve_architecture(settings)
    if settings.frozen:
        network.head.weight.data.normal_()
    info = ModelInfo(
        model="a",
        architecture=design.name,
        design=design,
        classes=("a", "b"),
        image=ImageSettings(size=64, clahe_clip=0),
    )
    model, expected = save_model(tmp_path, to_arrays(network.state_dict()), info), outputs(network, images).numpy()
    assert expected.all()
    use_cache(tmp_path / "empty", monkeypatch)

    Image.fromarray(images[0]).save(tmp_path / "a.png")
    assert cli("predict", model, tmp_path / "a.png", "--out", tmp_path / "a.csv", "--gradcam", tmp_path / "h").code == 0
    assert pd.read_csv(tmp_path / "a.csv")["logit"][0] == pytest.approx(expected[0, 1], abs=1e-4)
    assert (tmp_path / "h/1-a.png").exists()

    assert cli("export", model, "--out", tmp_path / "a.onnx").code == 0
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    steps = json.loads(session.get_modelmeta().custom_metadata_map["preprocessing"])
    assert steps["mean"] == mean
    inputs = (images[:, None] / 255 - np.reshape(mean, (3, 1, 1))) / np.reshape(steps["std"], (3, 1, 1))
    np.testing.assert_allclose(session.run(["logits"], {"image": inputs.astype(np.float32)})[0], expected, atol=1e-4)
