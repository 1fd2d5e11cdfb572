import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.numpy import save_file

from fedmolar.settings.image import ImageSettings
from image_forms import FORMS, picture, sample


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def predict(cli, folder, tmp_path):
    def run(model, *arguments, pictures=()):
        for number, pixels in enumerate(pictures):
            Image.fromarray(pixels).save(folder / f"{number:02}.png")
        outcome = cli("predict", model, folder, *arguments, "--out", tmp_path / "out.csv")
        return outcome, pd.read_csv(tmp_path / "out.csv") if (tmp_path / "out.csv").exists() else None

    return run


def reference_logits(network, pictures):
    """The documented preprocessing, written out."""
    small = [
        cv2.resize(cv2.createCLAHE(3.0, (4, 4)).apply(p), (48, 48), interpolation=cv2.INTER_AREA) for p in pictures
    ]
    mean, std = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    with torch.no_grad():
        return network(torch.tensor((np.stack(small)[:, None] / 255 - mean) / std).float())[:, 1].numpy()


def test_the_file_alone_gives_logit_probability_and_decision(predict, model_file, network):
    pictures = [picture(seed) for seed in range(35)]
    outcome, table = predict(model_file(), pictures=pictures)
    expected = reference_logits(network, pictures)
    assert (outcome.code, outcome.err) == (0, "")
    assert list(table) == ["image", "probability", "decision", "class", "logit", "note"]
    np.testing.assert_allclose(table["logit"], expected, atol=1e-4)
    np.testing.assert_allclose(table["probability"], 1 / (1 + np.exp(0.5 - 1.5 * expected)), atol=1e-4)
    assert table["decision"].tolist() == (expected >= 0.25).astype(int).tolist()
    assert "overlap from a probability of 0.469." in outcome.out  # sigmoid(1.5 × 0.25 − 0.5)
    assert table["decision"].tolist() == (table["probability"] >= 0.469).tolist()
    assert set(zip(table["decision"], table["class"], strict=True)) == {(0, "no-overlap"), (1, "overlap")}


def test_a_logit_on_the_threshold_is_positive(predict, model_file):
    _, table = predict(model_file(), pictures=[picture(seed) for seed in range(4)])
    for row, logit in table["logit"].items():
        assert predict(model_file(threshold=logit), "--force")[1]["decision"][row] == 1


def test_every_form_of_one_picture_gets_the_same_probability(predict, model_file, folder):
    for name, save in FORMS.items():
        save(folder / name, picture())
    outcome, table = predict(model_file(), pictures=[picture().T, 255 - picture()])
    misread, forms = table["probability"][:2], table["probability"][2:]
    assert (outcome.code, len(forms)) == (0, len(FORMS))
    assert np.ptp(forms) < 0.03
    assert (abs(misread - forms.mean()) > 0.03).all()
    assert "MARKER" not in outcome.text + table.to_csv()


def test_an_unreadable_image_gets_an_empty_row_and_the_others_are_scored(predict, model_file, folder, tmp_path):
    (folder / "00-\udcf8.png").write_text("text")
    (folder / "notes.txt").write_text("not an image")
    outcome, table = predict(model_file(), tmp_path / "gone.png", "--gradcam", tmp_path / "heat", pictures=[picture()])
    assert outcome.code == 2
    assert table[["probability", "decision", "logit", "gradcam"]].notna().sum(axis=1).tolist() == [0, 4, 0]
    assert "not a whole PNG" in table["note"][0]
    assert "gone.png: not scored: there is no such file" in outcome.err
    assert [str(path) for path in (tmp_path / "heat").iterdir()] == [table["gradcam"][1]]
    plain, heated = np.hsplit(np.asarray(Image.open(table["gradcam"][1]), int), 2)
    assert np.ptp(plain[:, :-8], axis=2).max() == 0 < np.ptp(heated, axis=2).max()


def test_a_blank_image_and_a_whole_radiograph_are_scored_with_a_warning(predict, model_file):
    outcome, table = predict(model_file(crop_recipe="paper"), pictures=[picture() * 0, picture(0, 420, 800)])
    assert outcome.code == 0
    assert table["probability"].notna().all()
    assert "00.png: the image is blank" in outcome.err
    assert "01.png: looks like a whole radiograph" in outcome.err
    assert "fedmolar crop --recipe paper" in table["note"][1]
    assert table["decision"].isna().tolist() == [False, True]
    assert predict(model_file(), "--force")[1]["decision"].notna().all()


def test_a_bright_marker_is_warned_of_unless_the_model_file_scales_robustly(predict, model_file):
    plain = picture()
    plain[:4, :4] = 255
    marked = plain.astype(np.uint16) * 16
    marked[:4, :4] = 65535
    outcome, table = predict(model_file(), pictures=[plain, marked])
    assert outcome.code == 0 and "01.png: extreme pixels" in outcome.err
    assert table["note"].notna().tolist() == [False, True]
    assert abs(np.ptp(table["logit"])) > 0.1

    outcome, table = predict(model_file(image=ImageSettings(size=48, scaling="robust")), "--force")
    assert outcome.err == ""
    assert table["logit"][0] == table["logit"][1]


def test_a_doubt_of_the_reader_is_a_note(predict, model_file):
    outcome, table = predict(model_file(), sample("mono2-inverse")[0], pictures=[picture()])
    assert outcome.code == 0
    assert "MONOCHROME2 and INVERSE" in table["note"][1] and table["note"][1] in outcome.err


def test_what_the_model_lacks_is_said(predict, model_file):
    model = model_file(threshold=None, slope=None, intercept=None, phantoms=True, note="one class")
    outcome, table = predict(model, pictures=[picture()])
    assert all(words in outcome.err for words in ("no calibration", "no threshold", "phantoms", "one class"))
    assert "rejects none as unlike" in outcome.out
    assert table["decision"].isna().all()
    assert table["probability"][0] == pytest.approx(1 / (1 + np.exp(-table["logit"][0])))


def test_a_file_is_replaced_only_with_force(predict, model_file, tmp_path):
    (tmp_path / "out.csv").write_text("mine\n1\n")
    outcome, table = predict(model_file(), pictures=[picture()])
    assert (outcome.code, list(table)) == (2, ["mine"])
    assert "probability" in predict(model_file(), "--force")[1]


def test_a_cut_or_foreign_model_and_an_empty_folder_are_refused(predict, model_file, tmp_path):
    model = model_file()
    assert "holds no images" in predict(model)[0].err
    model.write_bytes(model.read_bytes()[:-100])
    save_file({"weight": np.zeros(2)}, tmp_path / "foreign.safetensors")
    for path, cause in ((model, "not a whole safetensors"), (tmp_path / "foreign.safetensors", "not a fedmolar model")):
        outcome, table = predict(path, pictures=[picture()])
        assert (outcome.code, table) == (2, None)
        assert cause in outcome.err


def test_a_models_own_code_runs_only_when_allowed(predict, model_file, tmp_path, monkeypatch):
    code = "from fedmolar.models.networks import *\n"
    code += "build = lambda num_classes: build_network(Architecture(name='small_resnet'))"
    (tmp_path / "own_network.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    model = model_file(architecture="own_network:build")
    assert "--allow-import" in predict(model, pictures=[picture()])[0].err
    assert predict(model, "--allow-import", "own_network:build")[0].code == 0
    disguised = model_file(design={"name": "own_network:build"})
    assert "--allow-import" in predict(disguised, "--force")[0].err


def test_a_model_with_16_kb_zeroed_is_refused(predict, model_file):
    model = model_file()
    content = bytearray(model.read_bytes())
    content[-40_000 : -40_000 + 16_384] = bytes(16_384)
    model.write_bytes(content)
    outcome, table = predict(model, pictures=[picture()])
    assert (outcome.code, table) == (2, None)
    assert "does not match its checksum" in outcome.err
