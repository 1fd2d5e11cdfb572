import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from fedmolar.data.images.preprocessing import preprocess
from fedmolar.data.images.reading import read_image
from fedmolar.models.architecture import Architecture
from fedmolar.models.linear_probe import LinearProbe
from fedmolar.models.networks import build_network
from fedmolar.reporting.build import build_report
from fedmolar.reporting.heat_maps import heat_maps_of
from fedmolar.reporting.run_data import RunData
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.model_files import load_model, read_model_info
from fedmolar_analysis import grad_cam
from fedmolar_analysis.plots.heatmaps import Tile
from fedmolar_analysis.render.document import Figure
from fedmolar_analysis.sections.heat_maps import KINDS, Explanation, HeatMaps, Kind, heat_map_blocks
from support.model_files import save_model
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
    return heat_map_blocks(heat_maps_of(RunData.read(RunFolder(run)), files, ()))


def replace_model(run, network, design):
    (path,) = (run / "models").iterdir()
    info = read_model_info(path).model_copy(update={"architecture": design.name, "design": design})
    save_model(path.parent, {name: value.numpy() for name, value in network.state_dict().items()}, info)


def test_a_transformer_is_explained_by_the_tokens_that_enter_its_last_block(run):
    torch.manual_seed(0)
    design = Architecture(name="hf:tiny/vit", config=VIT)
    replace_model(run, network := build_network(design, 2), design)
    second_block = next(name for name, layer in network.named_modules() if layer is network.find_layer(2))
    text, *_, checks = gradcam_of(run)
    assert f"Grad-CAM (Selvaraju et al., 2017) on the layer {second_block}." in text.text
    assert checks.frame["flat_maps"].item() < 40


def test_a_frozen_encoders_head_is_explained_by_its_own_cells(run):
    torch.manual_seed(0)
    design = Architecture(name="hf:tiny/vit", config=VIT, layer=2, grid=4)
    network = build_network(design, 2)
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
    page = build_report(run, device="meta").with_name("supplement.html").read_text()
    assert "Making them failed on the device meta" in page
    assert (run / "tables/metrics.csv").exists() and (run / "model-card.md").exists()


def test_a_site_that_chose_the_cpu_keeps_off_its_gpu(run, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    files = {path: read_model_info(path) for path in (run / "models").iterdir()}
    checks = heat_map_blocks(heat_maps_of(RunData.read(RunFolder(run)), files, (), "cpu"))[-1]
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


def test_the_share_of_heat_in_the_region_is_that_of_grad_cam_for_each_call(run):
    network, info = load_model(next((run / "models").iterdir()))
    data = RunData.read(RunFolder(run))
    tested = data.predictions.query("split == 'test'")
    images = np.stack([preprocess(read_image(run / f"crops/{case}.png"), info.image) for case in tested["case"]])
    maps = grad_cam(network, network.prepare(images), tested["logit"] >= data.findings.shown.threshold("fedavg").value)
    maps = maps[maps.any(axis=(1, 2))]
    expected = np.mean(maps[:, 16:, 8:24].sum(axis=(1, 2)) / maps.sum(axis=(1, 2)))
    assert gradcam_of(run)[-1].frame["heat_in_region"].item() == pytest.approx(expected, abs=1e-4)


def test_the_reports_mean_maps_owe_nothing_to_an_image_and_are_blank_for_few_patients():
    def shown(image, patients):
        tile = Tile(np.full((8, 8), image), np.eye(8), "N=9")
        checks = dict.fromkeys(["flat_maps", "heat_in_region", "region_area", "heat_in_region_randomised"], 0)
        checks |= {"correlation_with_randomised": 0, "randomised_maps": 0}
        found = Explanation("", dict.fromkeys(KINDS, Kind(9, patients, tile, [tile])), checks)
        (means,) = (block for block in heat_map_blocks(HeatMaps({"m": found}, "")) if isinstance(block, Figure))
        return means.figure.axes[0].images[0].get_array()

    assert np.array_equal(shown(0.1, 5), shown(0.9, 5)) and shown(0.1, 5).min() < 100 < 200 < shown(0.1, 4).min()


def test_phantoms_stay_in_the_report(run):
    folder = RunFolder(run)
    folder.write_info(folder.read_info().model_copy(update={"phantoms": True}))
    assert [block.name for block in gradcam_of(run)[1:]] == ["gradcam-examples", "gradcam-means", "gradcam-checks"]


def test_heads_on_one_encoder_share_one_pass_and_are_held_against_a_random_head(run, monkeypatch):
    design, (path,) = Architecture(name="small_resnet", layer="3"), (run / "models").iterdir()
    probe, info = build_network(design, 2), read_model_info(path).model_copy(update={"design": design})
    path.unlink()
    for site in ("north", "south"):
        probe.head.weight.data.normal_(generator=torch.Generator().manual_seed(len(site) + ord(site[0])))
        weights = {name: value.numpy() for name, value in probe.state_dict().items()}
        save_model(path.parent, weights, info.model_copy(update={"site": site}))
    encoded, encode = [], LinearProbe.features
    monkeypatch.setattr(LinearProbe, "features", lambda self, batch: encoded.append(len(batch)) or encode(self, batch))
    (checks,) = gradcam_of(run)[-1].frame.itertuples()
    assert sum(size for size in encoded if size > 1) == 40  # One image shows what BatchNorm can be folded.
    assert checks.randomised_maps > 0 and abs(checks.correlation_with_randomised) < 0.5
