import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fedmolar.data.fingerprint import file_hash
from fedmolar.dental.phantoms import write_cohort
from fedmolar.dental.study_data import check_data, load_data, read_data
from fedmolar.errors import InputError
from fedmolar.settings import load_settings
from fedmolar.settings.growth import conflicts
from fedmolar.settings.schema import PhantomSettings
from image_forms import FORMS, picture, sample
from references import FIXTURES

INPUTS = FIXTURES / "inputs"
ALONE = "data.one_image_per_patient=true"


def demo(*settings):
    return load_settings("demo", settings)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, first = tmp_path_factory.mktemp("images"), picture(0, 48, 48)
    marked = picture(997).astype(np.uint16)
    marked[:4, :4] = 65535
    made = {f"{n}.png": picture(n, 48, 48) for n in range(140)} | {
        "turned.png": np.rot90(first),
        "whole.png": picture(999, 300, 600),
        "blank.png": np.full((9, 9), 7, np.uint8),
        "other.png": picture(998),
        "marked.png": marked,
        "outline.png": (picture(996) > 128).astype(np.uint8) * 255,
    }
    for name, pixels in made.items():
        Image.fromarray(pixels).save(folder / name)
    FORMS["monochrome1.dcm"](folder / "copy-of-0", first)
    Image.fromarray(first[:, ::-1]).resize((96, 96)).save(folder / "resaved-0.jpg", quality=60)
    (folder / "broken.png").write_text("text")
    return folder


@pytest.fixture
def check(folder):
    """Check a sound manifest of 140 rows, with `extra` rows from row 142 on."""

    def run(*extra, settings=(), change=lambda table: table, **options):
        rows = [(f"{n}.png", n % 2, "ab"[n // 70], f"p{n}") for n in range(140)]
        table = change(pd.DataFrame([*rows, *extra], columns=["image", "label", "site", "patient"]))
        table.to_csv(folder / "manifest.csv", index=False)
        return check_data([folder / "manifest.csv"], demo("split.folds=5", *settings), **options)

    return run


def problems(manifest):
    return [*manifest.errors, *map(str, manifest.warnings)]


def test_sound_data_has_no_problem_and_each_file_its_hash(check):
    manifest = check()
    assert problems(manifest) == []
    assert manifest.hashes == {image: file_hash(image) for image in manifest.cases["image"]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("gone.png", 0, "a", "x"), "gone.png: there is no such file"),
        (("broken.png", 0, "a", "x"), "row 142: cannot read"),
        (("blank.png", 0, "a", "x"), "row 142: the image is blank"),
        (("marked.png", 0, "a", "x"), "image.scaling=robust"),
        (("outline.png", 0, "a", "x"), "row 142: the image has only two values, as a mask has"),
        (("other.png", 0, "a", "1.23457E+11"), "row 142: patient '1.23457E+11' is a long id"),
        (("other.png", 0, "b", "P-1"), "rows 3, 142: patient p1 is at two sites (a and b)"),
        (("copy-of-0", 0, "b", "x"), "rows 2, 142: the same picture .* at different sites"),
        (("resaved-0.jpg", 0, "a", "x"), "rows 2, 142: the same picture .* as different patients"),
        (("turned.png", 1, "a", "p0"), "rows 2, 142: the same picture .* with different labels"),
        (("0.png", 0, "a", "p0"), "rows 2, 142: the same picture .* count twice"),
    ],
)
def test_one_bad_row_gives_one_error(check, row, message):
    [error] = problems(manifest := check(row))
    assert manifest.errors and all(part in error for part in message.split(" .* "))


def test_a_setting_settles_a_marker_and_ids_that_each_site_gives(check):
    assert check(("marked.png", 0, "b", "p1"), settings=["image.scaling=robust", "data.ids_by_site=true"]).errors == []


def test_every_problem_is_listed_with_its_rows(tmp_path):
    rows = [",0,a,1,", "b,,a,2,", "c,x,a,3,", "d,1,,4,", "e,1,All,5,", "f,1,a,6,dev", "g,1,a,7,train", "h,1,a,7,test"]
    (tmp_path / "m.csv").write_text("\n".join(["image,label,site,patient,split", *rows, "i,0,A,9,"]))
    with pytest.raises(InputError) as refusal:
        load_data([tmp_path / "m.csv"], demo())
    for problem in (
        "row 2: image is empty",
        "row 3: label is empty",
        "row 4: unknown label 'x'",
        "row 5: site is empty",
        "row 6: the site name 'all' is reserved",
        "row 7: unknown split 'dev'",
        "rows 8, 9: patient 7 is in train and test",
        "rows 2, 10: the sites 'a' and 'A' hardly differ",
        "cannot read 8 of the 8 images",
    ):
        assert problem in str(refusal.value)


def test_one_id_in_two_spellings_cannot_pass_from_one_manifest_to_the_other(tmp_path):
    for name, patient in (("train", "007"), ("test", "7")):
        rows = f"{name}1,0,a,{patient},{name}\n{name}2,1,a,{name},{name}\n"
        (tmp_path / f"{name}.csv").write_text(f"image,label,site,patient,split\n{rows}")
    with pytest.raises(InputError, match=r"train.csv, row 2 and .*test.csv, row 2: these manifests spell"):
        read_data([tmp_path / "train.csv", tmp_path / "test.csv"], demo())


def move(rows, site="c", **columns):
    def change(table):
        table = table.assign(**dict.fromkeys(columns, ""))
        table.loc[rows, ["site", *columns]] = [site, *columns.values()]
        return table

    return change


def test_a_site_that_cannot_train_is_an_error_unless_it_only_tests(check):
    assert "and needs 2" in check(change=move([0])).errors[0]
    assert check(change=move([0]), settings=["federation.test_only=[c]"]).errors == []
    assert check(change=move([0], split="test")).errors == []
    assert "nothing can train" in check(settings=["federation.test_only=[a,b]"]).errors[0]
    assert set(check(trains=False).splits[0]) == {"test"}


def test_settings_must_fit_the_data(check):
    settings = ["analysis.subgroups=[devise,model]", "federation.test_only=[z]"]
    errors = check(settings=settings, change=lambda table: table.assign(device="x", model="y")).errors
    endings = ["Choose from: a, b.", "Did you mean device?", "Did you mean manifest_model?"]
    assert [error.rsplit(". ", 1)[1] for error in errors] == endings
    assert "the manifest has 140" in check(settings=["data.sites=141"]).errors[0]


def test_simulated_sites_replace_the_given_ones_but_never_a_real_site(check):
    cases = check(settings=["data.sites=4"]).cases
    assert set(cases["site"].value_counts()) == {35} and cases["manifest_site"].tolist() == ["a"] * 70 + ["b"] * 70
    own = check(settings=["data.sites=4"], change=lambda table: table[:70], site="north")
    assert set(own.cases["site"]) == {"north"}
    with pytest.raises(InputError, match="holds 2 sites"):
        check(site="north")


def test_what_may_be_shared_of_the_checks_names_no_patient_and_no_file(check, folder):
    def change(table):
        table = move([0, 2, 4, 6, 8], site="NA", source="phantom", crop_recipe="paper")(table)
        table.loc[10:21, "patient"] = "SECRET"
        return table.assign(image=table["image"].str.removesuffix(".png"))

    check(("whole.png", 0, "a", "secret"), (str(sample("mono2-inverse")[0]), 1, "b", "y"), change=change)
    snapshot = load_data([folder / "manifest.csv"], demo("split.folds=5"))
    counts = dict(snapshot.warning_counts)
    counts.pop("sites too small to evaluate on their own", None)
    assert counts == {
        "patient ids that are spelt in two ways": 1,
        "cases whose site looks like a missing value": 5,
        "cases of a patient with very many": 13,
        "images of another crop recipe": 5,
        "phantoms among real images": 5,
        "sites with less than a batch to train on": 1,
        "sites with only one class": 1,
        "images that look like whole radiographs": 1,
        "images whose file can be read in two ways": 1,
    }
    assert not snapshot.phantoms and "SECRET" in str(snapshot.warnings)
    assert not any(word in str(snapshot.notes) for word in ("SECRET", "manifest.csv", ".png", "/"))


@pytest.mark.parametrize(
    ("data", "cause", "settings"),
    [
        ("no-patient-column/manifest.csv", "data.one_image_per_patient", None),
        ("patient-folders/data", "could be patients or sites", None),
        ("nested-copy/data", "data/data holds a copy", None),
        ("negative/manifest.csv", "rows 3, 5: the image looks like a negative", None),
        ("split-named-set/manifest.csv", "--column split=set", ["data.columns.split=set"]),
        ("exclude-column/manifest.csv", "--column exclude=exclude", ["data.columns.exclude=exclude"]),
    ],
)
def test_data_that_once_gave_a_wrong_result_is_refused_or_read_as_its_clean_form(data, cause, settings):
    path = INPUTS / data
    assert cause in "\n".join(check_data([path], demo()).errors)
    if settings:
        found, clean = load_data([path], demo(*settings)), load_data([path.with_name("clean.csv")], demo())
        assert (found.data_hash, found.splits) == (clean.data_hash, clean.splits)


def test_dicoms_patient_ids_give_the_true_patients():
    found, clean = (load_data([INPUTS / f"dicom-patient-id/{name}.csv"], demo()) for name in ("manifest", "clean"))
    assert found.cases["patient"].factorize()[0].tolist() == clean.cases["patient"].factorize()[0].tolist()


def test_masks_are_passed_over():
    snapshot = load_data([INPUTS / "masks-as-cases/data"], demo(ALONE))
    assert snapshot.cases["label"].tolist() == [0] * 6 + [1] * 6 and "12 masks are passed over." in snapshot.notes


def test_mirrored_and_resaved_copies_are_named_in_pairs():
    errors = check_data([INPUTS / "mirrored-copies/manifest.csv"], demo()).errors
    assert [error.split(": ")[0].split(", ", 1)[1] for error in errors] == [f"rows {n}, {n + 8}" for n in range(2, 8)]


def test_a_negative_is_found_among_phantoms_of_any_task(tmp_path):
    manifest = write_cohort(tmp_path, PhantomSettings(sites=2, scale=0.15))
    cases = pd.read_csv(manifest)
    cases.assign(label=cases["label"].ne("1").astype(int)).to_csv(manifest, index=False)
    image = tmp_path / cases["image"][3]
    Image.fromarray(255 - np.asarray(Image.open(image))).save(image)
    [error] = check_data([manifest], demo("data.classes=[a,b]")).errors
    assert "row 5: the image looks like a negative" in error


def test_resuming_hashes_the_images_and_decodes_none(tmp_path, monkeypatch):
    paths, settings = [shutil.copytree(INPUTS / "class-folders/data", tmp_path / "data")], demo(ALONE)
    earlier = load_data(paths, settings)
    monkeypatch.delattr("fedmolar.data.image_checks.read_picture")
    again = load_data(paths, settings, earlier=earlier)
    assert again.data_hash == earlier.data_hash == read_data(paths, settings).data_hash
    assert again.appearances == earlier.appearances != {}
    next(paths[0].rglob("*.png")).write_bytes(b"other")
    assert load_data(paths, settings, earlier=earlier).data_hash != earlier.data_hash


def test_a_run_that_was_begun_without_patients_resumes_once_the_user_vouches_for_them():
    """The hash is what version 0.2.0 recorded for this manifest."""
    assert read_data([INPUTS / "no-patient-column/manifest.csv"], demo(ALONE)).data_hash == (
        "c7135e442c6f18a815483e3a07c628d4d2c8a36dc7b06e03df081d0526bae60f"
    )
    assert conflicts(demo(), demo(ALONE, "data.columns.site=''", "data.ids_by_site=true")) == []
