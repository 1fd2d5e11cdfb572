"""Each workflow on a GPU against the CPU. With --cpu-as-gpu they run anywhere, which tests only the tests."""

import numpy as np
import pandas as pd
import pytest

import fedmolar
from fedmolar.data.images.reading import read_image
from fedmolar.dental.locator.model import load_locator
from support.commands import logits, run_info, table
from support.hub import publish, use_cache
from support.locator import drawn_boxes, learn_briefly, phantom_clinic
from support.memory import FROZEN, run_in_memory

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("undrawn")]
ONE_ROUND = {"phantoms__sites": 2, "train__rounds": 1}


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("graphs", [False, True])
def test_arms_with_state_and_penalties_train_and_learn(gpu, graphs, tmp_path):
    arms = ["centralized", "fedprox", "scaffold", "fedbn", "ditto"]
    run_in_memory(tmp_path, arms=arms, phantoms__sites=2, run__device=gpu, run__cuda_graphs=graphs)
    info = run_info(tmp_path)
    assert {site["device"] == "cpu" for site in info["sites"].values()} == {gpu == "cpu"}
    assert not [warning for warning in info["incidents"] if "GPU" in warning or "CUDA" in warning]
    losses = table(tmp_path, "training/history.csv").groupby(["model", "epoch"])["train_loss"].mean().unstack()
    assert len(losses) == len(arms) and (losses[3] < losses[1]).all()


def test_a_run_predict_and_validate_give_the_scores_and_maps_of_the_cpu(gpu, cli, tmp_path):
    study = {"model__name": "small_resnet", "arms": ["fedavg"], "analysis__pictures": True}
    run_in_memory(run := tmp_path / "run", report=True, run__device=gpu, **ONE_ROUND, **study)
    (model,), split = (run / "models").iterdir(), table(run, "split.csv").set_index("case")
    images, in_run = [run / name for name in split["image"]], logits(run, "fedavg")
    expected = fedmolar.load_model(model, device="cpu").predict(images).set_axis(split.index)["logit"]
    assert_close(in_run, expected[in_run.index])
    assert table(run, "tables/gradcam-checks.csv")["heat_in_region"].notna().all()

    out, maps = tmp_path / "scores.csv", tmp_path / "maps"
    assert cli("predict", model, *images[:8], "--out", out, "--gradcam", maps, "--device", gpu).code == 0
    assert_close(pd.read_csv(out)["logit"], expected[:8])
    assert len(list(maps.glob("*.png"))) == 8

    how = {"settings": {"run.device": gpu}, "allow_training_images": True}
    done = fedmolar.validate(model, run / "cohort/manifest.csv", tmp_path / "checked", **how)
    assert_close(done.predictions.set_index("case")["logit"][expected.index], expected)
    assert len(done.table("gradcam-checks"))


def test_a_frozen_encoder_gives_the_head_of_the_cpu(gpu, tmp_path):
    for name, device in (("gpu", gpu), ("cpu", "cpu")):
        run_in_memory(tmp_path / name, **FROZEN, **ONE_ROUND, arms=["exact"], run__device=device)
    found, expected = (logits(tmp_path / name, "exact") for name in ("gpu", "cpu"))
    np.testing.assert_allclose(found, expected, atol=0.02 * expected.std())  # The fit magnifies rounding.


def test_a_transformer_trains_and_gives_the_scores_of_the_cpu(gpu, monkeypatch, tmp_path):
    use_cache(tmp_path / "hub", monkeypatch)
    publish(tmp_path / "hub", "dinov2")
    study = {"model__name": "hf:tiny/dinov2", "model__weights": "imagenet", "arms": ["fedavg"]}
    run_in_memory(run := tmp_path / "run", run__device=gpu, **ONE_ROUND, **study)
    (model,), images = (run / "models").iterdir(), sorted((run / "cohort").rglob("*.png"))[:16]
    assert_close(*(fedmolar.load_model(model, device=device).predict(images)["logit"] for device in (gpu, "cpu")))


def test_a_locator_learns_and_finds_the_molars_on_either_device(gpu, cli, monkeypatch, tmp_path):
    learn_briefly(monkeypatch)
    clinic, file = phantom_clinic(), tmp_path / "locator.safetensors"
    how = ["--format", "labelme", "--encoder", "untrained", "--device", gpu]
    assert cli("locator", clinic / "known", "--out", file, *how).code == 0
    for device in (gpu, "cpu"):
        locator = load_locator(file, device)
        assert locator.head.mean.device.type == device
        for (name, tooth), box in drawn_boxes(clinic / "new").items():
            finds = {find.tooth: find for find in locator.find(read_image(clinic / f"new/images/{name}.jpg"))}
            assert finds[tooth].box.iou(box) > 0.5
