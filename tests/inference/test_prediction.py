import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.numpy import save_file

from fedmolar.data.images.appearance import Appearance, traits_of
from fedmolar.data.images.preprocessing import to_bytes
from fedmolar.dental.phantoms.cohort import draw_site
from fedmolar.settings.schema import ImageSettings, PhantomSettings
from fedmolar_analysis.results.records import Performance, RocCounts
from image_forms import FORMS, picture, sample
from support.commands import REPOSITORY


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
    pictures = [picture(seed) for seed in range(33)]
    outcome, table = predict(model_file(), pictures=pictures)
    expected = reference_logits(network, pictures)
    assert outcome.code == 0 and "Warning" not in outcome.text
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
    assert [str(path) for path in tmp_path.glob("heat/*.png")] == [table["gradcam"][1]]
    plain, heated = np.hsplit(np.asarray(Image.open(table["gradcam"][1]), int), 2)
    assert np.ptp(plain[:, :-8], axis=2).max() == 0 < np.ptp(heated, axis=2).max()


@pytest.fixture(scope="module")
def phantoms():
    return [case.image for case in draw_site(0, PhantomSettings(scale=0.35))]


@pytest.mark.parametrize("knows_its_images", [False, True])
def test_what_a_model_cannot_judge_gets_no_decision_and_no_probability(predict, model_file, phantoms, knows_its_images):
    traits = np.array([traits_of(to_bytes(image, robust=True)) for image in phantoms])
    clean, lettered, crushed = phantoms[0], phantoms[0] // 2, phantoms[0].astype(np.uint16) * 16
    lettered[4:24, 4:7] = lettered[21:24, 4:18] = 255
    crushed[:4, :4] = 65535
    noise = np.random.default_rng(0).integers(0, 256, clean.shape, np.uint8)
    causes = {
        "blank": clean * 0,
        "unlike the images" if knows_its_images else "noise": noise,
        "inverted": 255 - clean,
        "whole radiograph": cv2.resize(np.hstack([clean] * 4), (800, 420)),
        "add --locator": cv2.resize(np.hstack([clean, clean[:, ::-1]]), (512, 512)),
        "burnt into": lettered,
        "extreme pixels": crushed,
    }
    model = model_file(appearance=Appearance.of(traits) if knows_its_images else None)
    outcome, table = predict(model, pictures=[*causes.values(), *phantoms[:3]])
    unfit, fit = table[: len(causes)], table[len(causes) :]
    assert outcome.code == 0 and f"No decision: {len(causes)}." in outcome.out
    assert unfit[["probability", "decision", "class"]].isna().all(axis=None)
    assert all(cause in note and note in outcome.text for cause, note in zip(causes, unfit["note"], strict=True))
    assert fit["decision"].notna().all() and fit["note"].isna().all()


def test_the_note_names_inversion_for_negatives_alone(predict, model_file):
    _, table = predict(
        model_file(),
        *(REPOSITORY / "tests/fixtures/inputs/negative" / n for n in ("clean", "inverted")),
        pictures=[picture()],
    )
    assert table["note"][1:].str.contains("inverted", na=False).tolist() == [False] * 4 + [True] * 4
    assert table["probability"][1:].isna().tolist() == [False] * 4 + [True] * 4


def test_a_wide_image_is_judged_by_a_model_of_another_task_but_not_by_one_of_crops(predict, model_file):
    assert predict(model_file(classes=("healthy", "ill")), pictures=[picture(0, 420, 800)])[1]["decision"].notna().all()
    _, table = predict(model_file(classes=("sound", "caries"), crop_recipe="paper"), "--force")
    assert table["decision"].isna().all() and "fedmolar crop --recipe paper" in table["note"][0]


def test_robust_scaling_gives_a_marked_picture_the_clean_ones_answer(predict, model_file):
    plain = picture()
    plain[:4, :4] = 255
    marked = plain.astype(np.uint16) * 16
    marked[:4, :4] = 65535
    _, table = predict(model_file(image=ImageSettings(size=48, scaling="robust")), pictures=[plain, marked])
    assert table["probability"][0] == table["probability"][1]


def test_a_doubt_of_the_reader_is_a_note(predict, model_file):
    outcome, table = predict(model_file(), sample("mono2-inverse")[0], pictures=[picture()])
    assert outcome.code == 0
    assert "MONOCHROME2 and INVERSE" in table["note"][1] and table["note"][1] in outcome.text


def test_what_the_model_lacks_is_said(predict, model_file):
    model = model_file(threshold=None, slope=None, intercept=None, phantoms=True, note="one class")
    outcome, table = predict(model, pictures=[picture()])
    assert all(words in outcome.text for words in ("no calibration", "no threshold", "phantoms", "one class"))
    assert "rejects only plainly unfit" in outcome.out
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
    code += "build = lambda num_classes: build_network(Architecture(name='small_resnet'), 2)"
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


def at_home(**changes):
    roc = RocCounts(positives=39, negatives=100, points=((-1.0, 39, 90), (-0.5, 38, 60), (0.5, 30, 10)), **changes)
    return Performance(cases=139, positives=39, sites=1, roc=roc)


def test_a_sensitivity_takes_its_threshold_from_the_files_counts(predict, model_file):
    outcome, table = predict(model_file(at_home=at_home()), "--sensitivity", "0.95", pictures=map(picture, range(16)))
    assert table["decision"].tolist() == (table["logit"] >= -0.5).astype(int).tolist()
    assert (
        "38 of 39 positives: a sensitivity of 0.974 (95% CI 0.868 to 0.995), at a specificity of 0.400" in outcome.out
    )


@pytest.mark.parametrize(
    ("changes", "asked", "problem"),
    [
        ({"at_home": at_home()}, "0.99", "cannot assure"),
        ({"at_home": at_home()}, "95", "between 0 and 1"),
        ({}, "0.9", "no held-out counts"),
        ({"at_home": at_home(), "epsilon": 4}, "0.9", "no held-out counts"),
    ],
)
def test_a_sensitivity_that_the_file_cannot_give_is_refused(predict, model_file, changes, asked, problem):
    outcome, table = predict(model_file(**changes), "--sensitivity", asked, pictures=[picture(0)])
    assert outcome.code == 2 and problem in outcome.text and table is None
