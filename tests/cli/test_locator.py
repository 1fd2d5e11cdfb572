import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fedmolar.dental.locator.examples import read_examples
from fedmolar.dental.locator.model import load_locator
from fedmolar.dental.phantoms.radiographs import _jaw
from fedmolar.dental.shapes import Box
from fedmolar.models.tensor_files import load_arrays, load_record, save_arrays
from image_forms import dicom, save_dicom
from support.commands import RELEASE_1
from support.locator import answering, drawn_boxes, learn_briefly, phantom_clinic


@pytest.fixture
def clinic():
    return phantom_clinic()


@pytest.fixture
def crop(cli, clinic, tmp_path):
    def run(folder=clinic / "new", *arguments, locator=clinic / "locator.safetensors"):
        return cli("crop", folder, "--locator", locator, "--out", tmp_path / "out", *arguments)

    return run


def found_boxes(table):
    rows = pd.read_csv(table).dropna().itertuples(index=False)
    return {(image.rpartition("/")[2].partition(".")[0], tooth): Box(*box) for image, tooth, *box in rows}


def test_new_molars_are_found_and_cut_as_their_boxes_would_be(crop, cli, clinic, tmp_path):
    assert crop(clinic / "new", "--labels", clinic / "new/labels.csv").code == 0
    drawn, found = drawn_boxes(clinic / "new"), found_boxes(tmp_path / "out/boxes.csv")
    assert len(drawn) < 2 * len(list((clinic / "new/images").iterdir())), "Some side must lack its molar."
    assert found.keys() == drawn.keys()
    assert min(found[molar].iou(drawn[molar]) for molar in drawn) > 0.5
    assert pd.read_csv(tmp_path / "out/manifest.csv")["label"].notna().sum() == len(drawn)

    shutil.copytree(clinic / "new/images", tmp_path / "again/images")
    shutil.copy(tmp_path / "out/boxes.csv", tmp_path / "again")
    assert cli("crop", tmp_path / "again", "--format", "boxes", "--out", tmp_path / "by-boxes").code == 0
    for path in (tmp_path / "out/crops").iterdir():
        assert path.read_bytes() == (tmp_path / "by-boxes/crops" / path.name).read_bytes()


def test_size_and_depth_do_not_matter_and_what_is_no_radiograph_is_skipped(crop, clinic, tmp_path):
    (name, tooth), box = next(iter(drawn_boxes(clinic / "new").items()))
    image = np.asarray(Image.open(clinic / f"new/images/{name}.jpg"))
    (folder := tmp_path / "in").mkdir()
    Image.fromarray(cv2.resize(image, (2048, 768)).astype(np.uint16) * 16).save(folder / "deep.png")
    Image.fromarray(image[200:400, 700:900]).save(folder / "crop.png")
    Image.fromarray(image * 0).save(folder / "blank.png")
    (folder / "broken.png").write_text("text")
    assert crop(folder).code == 0
    assert found_boxes(tmp_path / "out/boxes.csv")["deep", tooth].iou(box.scaled(2, 1.5)) > 0.5
    assert set(pd.read_csv(tmp_path / "out/boxes.csv")["image"]) == {"deep.png"}
    blank, broken, cropped = pd.read_csv(tmp_path / "out/skipped.csv").query("reason == 'unreadable image'")["detail"]
    assert ("blank" in blank, "PNG" in broken, "200 x 200" in cropped) == (True, True, True)


def test_doubtful_finds_and_absences_are_marked(crop, tmp_path, monkeypatch):
    answering(monkeypatch, tooth38=0.6, tooth48=0.3)
    outcome = crop()
    manifest, skipped = pd.read_csv(tmp_path / "out/manifest.csv"), pd.read_csv(tmp_path / "out/skipped.csv")
    assert set(manifest["tooth"]) == {38} and manifest["review"].str.startswith("doubtful find").all()
    reasons = set(zip(skipped["tooth"], skipped["reason"].str.partition(":")[0], strict=True))
    assert reasons == {(38, "doubtful find"), (48, "doubtful absence")}
    assert "Worth a look" in outcome.out


def test_a_radiograph_with_neither_molar_has_a_bare_row(crop, clinic, tmp_path):
    shutil.copytree(clinic / "new/images", tmp_path / "in")
    Image.fromarray(_jaw(100, np.random.default_rng(0)).clip(0, 255).astype(np.uint8)).save(tmp_path / "in/none.png")
    crop(tmp_path / "in")
    table = (tmp_path / "out/boxes.csv").read_text()
    assert "\nnone.png,,,,,\n" in table and ".0" not in table


def test_a_border_a_marker_or_a_mirrored_file_changes_no_find_and_a_negative_gives_none(crop, clinic, tmp_path):
    (name, tooth), _ = next(iter(drawn_boxes(clinic / "new").items()))
    image = np.asarray(Image.open(clinic / f"new/images/{name}.jpg"))
    marked = image.astype(np.uint16) * 16
    marked[20:50, 30:40] = 65535
    bordered = np.pad(image, ((500, 100), (300, 0)))
    (folder := tmp_path / "in").mkdir()
    for form, pixels in {"clean": image, "bordered": bordered, "marked": marked, "negative": 255 - image}.items():
        Image.fromarray(pixels).save(folder / f"{form}.png", compress_level=0)
    save_dicom(folder / "mirrored.dcm", dicom(np.fliplr(image).copy(), PatientOrientation=["R", "F"]))
    assert "looks like a negative" in crop(folder).out
    found = found_boxes(tmp_path / "out/boxes.csv")
    left, top, right, bottom = clean = found["clean", tooth]
    assert found["bordered", tooth] == (left + 300, top + 500, right + 300, bottom + 500)
    assert found["mirrored", tooth] == (1024 - right, top, 1024 - left, bottom)
    assert found["marked", tooth] == pytest.approx(clean, abs=1)
    assert ("negative", tooth) not in found


def test_finds_do_not_depend_on_whether_the_hardware_has_bf16(clinic):
    locator, image = load_locator(clinic / "locator.safetensors"), _jaw(100, np.random.default_rng(0))
    finds = []
    for bf16 in (False, True):
        locator.encoder.hardware = replace(locator.encoder.hardware, bf16=bf16)
        finds.append(locator.find(image))
    assert finds[0] == finds[1]


def test_only_a_whole_locator_that_names_no_code_is_loaded(crop, clinic, tmp_path):
    locator = clinic / "locator.safetensors"
    (tmp_path / "cut").write_bytes(locator.read_bytes()[:-9])
    record = load_record(locator)
    save_arrays(tmp_path / "code", load_arrays(locator), record | {"design": record["design"] | {"name": "os:abort"}})
    save_arrays(tmp_path / "newer", {}, record | {"locator_format": 2})
    causes = {
        tmp_path / "cut": "not a whole safetensors file",
        tmp_path / "code": "which no locator has",
        tmp_path / "newer": "Upgrade",
        tmp_path / "gone": "no such file",
        next((RELEASE_1 / "folds/models").iterdir()): "is not a locator",
    }
    for path, cause in causes.items():
        outcome = crop(locator=path)
        assert (outcome.code, cause in outcome.err) == (2, True), outcome.text
    assert not (tmp_path / "out").exists()


def test_crop_takes_a_format_or_a_locator(crop, cli, clinic, tmp_path):
    for outcome in (
        crop(clinic / "new", "--format", "labelme"),
        cli("crop", clinic / "new", "--out", tmp_path / "out"),
    ):
        assert (outcome.code, "either --format" in outcome.err) == (2, True)


def test_learning_repeats_exactly_and_leaves_out_what_is_uncertain(cli, clinic, tmp_path, monkeypatch):
    learn_briefly(monkeypatch, steps=3)
    shutil.copytree(clinic / "new", tmp_path / "in")
    first, second = sorted((tmp_path / "in/annotations").iterdir())[:2]
    first.write_text(first.read_text().replace('"imageWidth": 1024', '"imageWidth": 2048'))
    second.unlink()
    more = shutil.copytree(clinic / "known", tmp_path / "more", ignore=shutil.ignore_patterns("s2*"))
    arguments = ("locator", tmp_path / "in", more, more, "--format", "labelme", "--encoder", "untrained", "--out")
    outcome = cli(*arguments, tmp_path / "a.safetensors")
    usable = len(list((clinic / "new/images").iterdir())) - 2 + len(list((more / "images").iterdir()))
    assert f"in {usable} radiographs" in outcome.out
    assert all(cause in outcome.out for cause in ("another size", "no annotation names", "read before"))
    assert "already exists" in cli(*arguments, tmp_path / "a.safetensors").err
    cli(*arguments, tmp_path / "b.safetensors")
    assert (tmp_path / "a.safetensors").read_bytes() == (tmp_path / "b.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "advice"), [(("--numbering", "universal"), "--numbering fdi"), (("--device", "gpu"), "device")]
)
def test_bad_input_is_refused_before_any_download(cli, clinic, tmp_path, arguments, advice):
    outcome = cli("locator", clinic / "known", "--format", "labelme", "--out", tmp_path / "a", *arguments)
    assert (outcome.code, advice in outcome.err) == (2, True)


def test_a_locator_is_not_learned_from_jaws_that_all_have_both_molars(cli, clinic, tmp_path):
    folder = shutil.copytree(clinic / "known", tmp_path / "in")
    for path in (folder / "annotations").iterdir():
        if len(json.loads(path.read_text())["shapes"]) < 2:
            path.unlink()
    out = tmp_path / "locator.safetensors"
    ended = cli("locator", folder, "--format", "labelme", "--encoder", "untrained", "--out", out)
    assert ended.code == 2 and "Add radiographs without them" in ended.err and not out.exists()


def test_a_folder_in_another_numbering_is_not_learned_as_having_no_molars(cli, clinic, tmp_path):
    other = shutil.copytree(clinic / "new", tmp_path / "other")
    for path in (other / "annotations").iterdir():
        path.write_text(path.read_text().replace('"38"', '"17"').replace('"48"', '"32"'))
    arguments = ("--format", "labelme", "--encoder", "untrained", "--out", tmp_path / "a")
    outcome = cli("locator", clinic / "known", other, *arguments)
    assert outcome.code == 2 and f"marked in {other}" in outcome.err and "--numbering universal" in outcome.err


def test_the_part_of_dentex_that_marks_only_diseased_teeth_is_not_learned_from(clinic, tmp_path):
    for part, source, more in (
        ("all", "known", {}),
        ("disease", "new", {"categories_3": [{"id": 0, "name": "Caries"}]}),
    ):
        shutil.copytree(clinic / source / "images", tmp_path / part / "xrays")
        boxes = drawn_boxes(clinic / source)
        document = {
            "images": [{"id": name, "file_name": f"{name}.jpg"} for name in sorted({name for name, _ in boxes})],
            "categories_1": [{"id": 2, "name": "3"}, {"id": 3, "name": "4"}],
            "categories_2": [{"id": 7, "name": "8"}],
            "annotations": [
                {"image_id": name, "category_id_1": tooth // 10 - 1, "category_id_2": 7}
                | {"bbox": [box.left, box.top, box.width, box.height]}
                for (name, tooth), box in boxes.items()
            ],
        }
        (tmp_path / part / "train.json").write_text(json.dumps(document | more))
    examples, skipped = read_examples([tmp_path], "dentex")
    assert {example.path for example in examples} == set((tmp_path / "all/xrays").iterdir())
    diseased = {finding.file for finding in skipped if finding.reason.startswith("only diseased teeth")}
    assert diseased == set(map(str, (tmp_path / "disease/xrays").iterdir()))
