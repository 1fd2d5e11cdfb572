import json
import sys

import numpy as np
import onnxruntime
import pytest
import torch


def test_onnx_runtime_agrees_with_pytorch_and_the_metadata_is_whole(cli, model_file, network, tmp_path):
    out = tmp_path / "onnx/model.onnx"
    assert cli("export", model_file(crop_recipe="authors"), "--out", out).code == 0
    assert list(out.parent.iterdir()) == [out]
    assert sys.prefix.encode() not in out.read_bytes()

    session = onnxruntime.InferenceSession(out)
    for batch in (1, 5):
        inputs = np.random.default_rng(batch).normal(size=(batch, 3, 48, 48)).astype(np.float32)
        [logits] = session.run(["logits"], {"image": inputs})
        np.testing.assert_allclose(logits, network(torch.tensor(inputs)).detach(), atol=1e-4, rtol=0)

    metadata = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    assert (metadata["threshold"], metadata["calibration"]) == (0.25, {"slope": 1.5, "intercept": -0.5})
    assert metadata["threshold_probability"] == pytest.approx(1 / (1 + np.exp(0.5 - 1.5 * 0.25)))
    assert (metadata["crop_recipe"], metadata["classes"][metadata["positive_unit"]]) == ("authors", "overlap")
    expected = {"size": 48, "clahe_clip": 3.0, "clahe_tiles": 4, "mean": [0.485, 0.456, 0.406]}
    assert {key: metadata["preprocessing"][key] for key in expected} == expected


def test_no_file_is_lost(cli, model_file, tmp_path):
    model, out = model_file(), tmp_path / "model.onnx"
    out.write_text("mine")
    assert "add --force" in cli("export", model, "--out", out).err
    assert out.read_text() == "mine"
    assert "must name a .onnx file" in cli("export", model, "--out", model.with_suffix(".txt"), "--force").err
    assert "Cannot write" in cli("export", model, "--out", out / "below.onnx").err
