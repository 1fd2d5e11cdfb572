import base64
import io
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fedmolar
from fedmolar.errors import InputError
from image_forms import dicom, save_dicom
from support.locator import answering, drawn_boxes, phantom_clinic


@pytest.fixture
def clinic():
    return phantom_clinic()


@pytest.fixture
def radiograph(clinic):
    return min((clinic / "new/images").iterdir())


@pytest.fixture
def predict(cli, clinic, tmp_path):
    def run(model, *arguments):
        out = tmp_path / "out.csv"
        outcome = cli("predict", model, *arguments, "--locator", clinic / "locator.safetensors", "--out", out)
        return outcome, pd.read_csv(out) if out.exists() else None

    return run


@pytest.mark.parametrize("recipe", ["authors", "paper", "roots"])
def test_each_molar_scores_as_its_crop_by_the_models_recipe(predict, cli, clinic, model_file, tmp_path, recipe):
    model = model_file(view=recipe) if recipe == "roots" else model_file(crop_recipe=recipe)
    outcome, table = predict(model, clinic / "new/images", "--gradcam", tmp_path / "heat")
    molars = [(Path(image).stem, tooth) for image, tooth in zip(table["image"], table["tooth"], strict=True)]
    assert (outcome.code, molars) == (0, sorted(drawn_boxes(clinic / "new")))
    assert sorted(table["gradcam"]) == sorted(map(str, tmp_path.glob("heat/*.png")))
    locator, cut = clinic / "locator.safetensors", tmp_path / "cut"
    cli("crop", clinic / "new/images", "--locator", locator, "--recipe", recipe.replace("roots", "paper"), "--out", cut)
    assert table["decision"].notna().any()
    cli("predict", model, cut / ("roots" if recipe == "roots" else "crops"), "--out", tmp_path / "crops.csv")
    np.testing.assert_allclose(table["logit"], pd.read_csv(tmp_path / "crops.csv")["logit"], atol=1e-4)


def test_no_molar_is_an_answer_and_an_unreadable_file_an_error(predict, radiograph, model_file, tmp_path, monkeypatch):
    answering(monkeypatch, tooth38=0.3, tooth48=0.01)
    outcome, table = predict(model_file(), radiograph, "--pages", tmp_path / "pages")
    assert outcome.code == 0 and table[["tooth", "logit", "decision"]].isna().all(axis=None)
    assert re.fullmatch("no lower third molar was found; also, tooth 38 is a doubtful absence.*", table["note"].item())
    assert Path(table["page"].item()).read_text().count("No third molar found") == 2
    outcome, table = predict(model_file(), radiograph, tmp_path / "gone.png", "--force", "--gradcam", tmp_path / "heat")
    assert table["gradcam"].isna().all()
    assert (outcome.code, table["note"][1]) == (2, "not scored: there is no such file")


def test_a_bordered_or_mirrored_radiograph_gets_the_clean_ones_answers_and_a_negative_none(
    predict, radiograph, model_file, tmp_path
):
    clean, files = (
        np.asarray(Image.open(radiograph)),
        [tmp_path / name for name in ("b.png", "m.dcm", "n.png", "r.png")],
    )
    Image.fromarray(np.pad(clean, ((90, 200), (300, 40)))).save(files[0])
    save_dicom(files[1], dicom(clean[:, ::-1].copy(), PatientOrientation=["R", "F"]))
    Image.fromarray(255 - clean).save(files[2])
    Image.fromarray(np.random.default_rng(0).integers(0, 256, clean.shape, np.uint8)).save(files[3])
    _, table = predict(model_file(crop_recipe="authors"), radiograph, *files, "--pages", tmp_path / "pages")
    plain, bordered, mirrored, negative, noise = (rows for _, rows in table.groupby("image", sort=False))
    for rows in (bordered, mirrored):
        np.testing.assert_allclose(rows[["tooth", "probability"]], plain[["tooth", "probability"]], equal_nan=False)
    np.testing.assert_array_equal(bordered[["x0", "y0"]], plain[["x0", "y0"]] + [300, 90])
    np.testing.assert_array_equal(mirrored["x0"], clean.shape[1] - plain["x1"])
    heat = r'class="heat" href="(.*?)" x="(.*?)" y="(.*?)" (.*?)/>'
    there, here = (re.findall(heat, Path(rows["page"].iloc[0]).read_text()) for rows in (bordered, plain))
    assert here and [(data, int(x) - 300, int(y) - 90, size) for data, x, y, size in there] == [
        (data, int(x), int(y), size) for data, x, y, size in here
    ]
    assert "negative" in negative["note"].item() and "noise" in noise["note"].item()


def test_teeth_and_boxes_are_whole_numbers_beside_a_row_without_any(predict, radiograph, model_file, tmp_path):
    predict(model_file(), radiograph, tmp_path / "gone.png")
    cells = pd.read_csv(tmp_path / "out.csv", dtype=str)[["tooth", "decision", "x0", "y0", "x1", "y1"]]
    assert cells[:-1].map(str.isdigit).all(axis=None) and cells[-1:].isna().all(axis=None)


@pytest.mark.parametrize(("heat", "pages"), [("out/heat", "out"), ("out", "out/pages"), ("out", "out")])
def test_both_folders_are_checked_before_either_is_made(predict, radiograph, model_file, tmp_path, heat, pages):
    model, heat, pages = model_file(), tmp_path / heat, tmp_path / pages
    assert "already holds" in predict(model, radiograph, "--gradcam", heat, "--pages", model.parent)[0].err
    assert not heat.exists()
    _, table = predict(model, radiograph, "--gradcam", heat, "--pages", pages)
    assert Path(table["gradcam"][0]).parent == heat and Path(table["gradcam"][0]).is_file()
    assert Path(table["page"][0]).parent == pages and Path(table["page"][0]).is_file()


def test_python_gives_the_table_of_the_command(predict, clinic, radiograph, model_file, tmp_path):
    model, images = model_file(crop_recipe="paper"), [radiograph, tmp_path / "gone.png"]
    _, written = predict(model, *images)
    with pytest.warns(UserWarning, match="1 of 2 images were not scored"):
        table = fedmolar.load_model(model).predict(images, locator=clinic / "locator.safetensors")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(table.to_csv(index=False))), written)
    for arguments, cause in (({}, "Give a locator"), ({"locator": clinic / "locator.safetensors"}, "no recipe wide")):
        with pytest.raises(InputError, match=cause):
            fedmolar.load_model(model_file()).predict(radiograph, recipe="wide", **arguments)


def test_a_recipe_is_the_models_own_or_else_stated(predict, radiograph, model_file):
    assert "Leave --recipe out" in predict(model_file(crop_recipe="paper"), radiograph, "--recipe", "authors")[0].err
    assert "the recipe authors is taken" in predict(model_file(), radiograph)[0].text
    stated = predict(model_file(), radiograph, "--recipe", "paper", "--force")[1]
    assert stated.equals(predict(model_file(crop_recipe="paper"), radiograph, "--force")[1])


def test_the_page_gives_each_answer_and_puts_the_heat_back_in_place(
    predict, radiograph, model_file, tmp_path, monkeypatch
):
    answering(monkeypatch, tooth38=0.6, tooth48=0.99)
    distal_heat = np.zeros((1, 48, 48))
    distal_heat[..., 24:] = 1
    monkeypatch.setattr("fedmolar.inference.prediction.grad_cam", lambda *_: distal_heat)
    named = shutil.copy(radiograph, tmp_path / "<b>&.jpg")
    _, table = predict(model_file(crop_recipe="authors"), named, "--pages", tmp_path / "pages")
    assert table["note"].str.startswith("doubtful find", na=False).tolist() == [True, False]
    page = Path(table["page"][0]).read_text()
    assert "<h1>&lt;b&gt;&amp;.jpg</h1>" in page
    assert re.findall(r"overlap: <b>(.*?)</b>", page) == [f"{value:.1%}" for value in table["probability"][::-1]]
    assert page.count("cut-off 46.9%") == 2  # sigmoid(1.5 x 0.25 - 0.5)
    assert page.count("doubtful find") == 1
    hot = {}
    for data, left in re.findall(r'class="heat" href="data:image/png;base64,(.*?)" x="(\d+)"', page):
        opacity = np.asarray(Image.open(io.BytesIO(base64.b64decode(data))))[..., 3]
        hot[int(left)] = "right" if opacity[0, -1] > opacity[0, 0] else "left"
    assert hot == {194 - 70: "left", 760 - 10: "right"}
