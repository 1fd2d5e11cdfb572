import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from fedmolar.models.architecture import Architecture
from fedmolar.models.model_file import read_model_info, save_model
from fedmolar.models.networks import build_network
from fedmolar.reporting import pictures
from fedmolar.reporting.build import build_report
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.folder import RunFolder
from fedmolar_analysis.render.document import Figure
from synthetic_run import write_run

VIT = {"model_type": "vit", "image_size": 32, "patch_size": 8, "hidden_size": 8, "intermediate_size": 8}
VIT |= {"num_hidden_layers": 3, "num_attention_heads": 1}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("run"), overrides=["arms=[fedavg]"], images=True)


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def gradcam_of(run, **changes):
    files = {path: read_model_info(path).model_copy(update=changes) for path in (run / "models").iterdir()}
    return pictures.gradcam_section(RunData.read(RunFolder(run)), files, ()).blocks


def replace_model(run, network, design):
    (path,) = (run / "models").iterdir()
    info = read_model_info(path).model_copy(update={"architecture": design.name, "design": design})
    save_model(path.parent, {name: value.numpy() for name, value in network.state_dict().items()}, info)


def test_a_transformer_is_explained_by_the_tokens_that_enter_its_last_block(run):
    torch.manual_seed(0)
    design = Architecture(name="hf:tiny/vit", config=VIT)
    replace_model(run, network := build_network(design), design)
    second_block = next(name for name, layer in network.named_modules() if layer is network.find_layer(2))
    text, *_, checks = gradcam_of(run)
    assert f"Grad-CAM (Selvaraju et al., 2017) on the layer {second_block}." in text.text
    assert checks.frame["flat_maps"].item() < 40


def test_a_frozen_encoders_head_is_explained_by_its_own_cells(run):
    torch.manual_seed(0)
    design = Architecture(name="hf:tiny/vit", config=VIT, layer=2, grid=4)
    network = build_network(design)
    # The head reads one cell, which even when enlarged lies in the lower half of the image.
    network.head.weight.data.view(-1, 4, 4)[:, 3, 1] = torch.randn(8)
    replace_model(run, network, design)
    split = pd.read_csv(run / "split.csv")
    split.assign(roi_left=0, roi_right=1).to_csv(run / "split.csv", index=False)
    text, *_, checks = gradcam_of(run)
    assert "what each of 4 × 4 cells adds" in text.text
    assert checks.frame["heat_in_region"].item() == pytest.approx(1)


def test_the_given_device_is_used_and_its_failure_costs_only_the_pictures(run, undrawn):
    # PyTorch's meta device holds no data, so a network that was really moved there can give no map.
    page = build_report(run, device="meta").read_text()
    assert "There is no Grad-CAM: it failed on the device meta" in page and "No pictures of patients" in page
    assert (run / "tables/metrics.csv").exists() and (run / "model-card.md").exists()


def test_a_site_that_chose_the_cpu_keeps_off_its_gpu(run, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    files = {path: read_model_info(path) for path in (run / "models").iterdir()}
    checks = pictures.gradcam_section(RunData.read(RunFolder(run)), files, (), "cpu").blocks[-1]
    assert np.isfinite(checks.frame["heat_in_region"]).all()


def test_lost_images_are_counted_and_never_stop_the_report(run):
    next((run / "crops").iterdir()).write_text("not an image")
    assert "1 test image could not be read" in gradcam_of(run)[0].text
    shutil.rmtree(run / "crops")
    (only,) = gradcam_of(run)
    assert "no longer where" in only.text


def test_an_empty_kind_shows_n_0_and_a_sites_own_model_explains_only_its_cases(run):
    predictions = pd.read_csv(run / "predictions.csv")
    predictions.assign(logit=predictions.label).to_csv(run / "predictions.csv", index=False)
    blocks = gradcam_of(run, site="north")
    means = next(block for block in blocks if isinstance(block, Figure) and block.name == "gradcam-means")
    assert [text.get_text() for axes in means.figure.axes for text in axes.texts].count("N=0") == 2
    assert set(blocks[-1].frame.true_positives + blocks[-1].frame.true_negatives) == {20}
