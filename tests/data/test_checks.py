import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fedmolar.data.checks import check_manifest
from fedmolar.settings.loading import load_settings
from image_forms import FORMS, picture


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    for n in range(160):
        Image.fromarray(picture(n, 48, 48)).save(folder / f"{n}.png")
    FORMS["monochrome1.dcm"](folder / "copy-of-0", picture(0, 48, 48))
    Image.fromarray(picture(0, 48, 48)).resize((96, 96)).save(folder / "resaved-0.jpg", quality=90)
    Image.fromarray(picture(999, 300, 600)).save(folder / "whole.png")
    Image.fromarray(np.full((9, 9), 7, np.uint8)).save(folder / "blank.png")
    Image.fromarray(picture(998)).save(folder / "other.png")
    (folder / "broken.png").write_text("text")
    return folder


@pytest.fixture
def check(folder):
    """Check a sound manifest of 160 rows, with `extra` rows from row 162 on."""

    def run(*extra, settings=(), change=lambda table: table):
        rows = [(f"{n}.png", n % 2, "ab"[n // 80], f"p{n}") for n in range(160)]
        table = change(pd.DataFrame([*rows, *extra], columns=["image", "label", "site", "patient"]))
        table.to_csv(folder / "manifest.csv", index=False)
        return check_manifest([folder / "manifest.csv"], load_settings("demo", settings))

    return run


def test_sound_data_has_no_problem(check):
    checked = check()
    assert (checked.errors, checked.warnings) == ([], [])
    checked.raise_errors()


@pytest.mark.parametrize(
    ("row", "kind", "message"),
    [
        (("gone.png", 0, "a", "x"), "errors", "gone.png: there is no such file"),
        (("broken.png", 0, "a", "x"), "errors", "row 162: cannot read"),
        (("blank.png", 0, "a", "x"), "warnings", "row 162: the image is blank"),
        (("other.png", 0, "a", "1.23457E+11"), "warnings", "row 162: patient 1.23457E+11 looks like a long id"),
        (("other.png", 0, "a", "0P1"), "warnings", "rows 3, 162: 'p1' and '0P1' differ only in case or leading zeros"),
        (("whole.png", 0, "a", "x"), "warnings", "row 162: the image looks like a whole radiograph"),
        (("copy-of-0", 0, "b", "x"), "errors", "rows 2, 162: the same picture is there twice, at different sites"),
        (("copy-of-0", 0, "a", "x"), "errors", "rows 2, 162: the same picture is there twice, as different patients"),
        (("0.png", 1, "a", "p0"), "errors", "rows 2, 162: the same picture is there twice, with different labels"),
        (("0.png", 0, "a", "p0"), "warnings", "rows 2, 162: the same picture is there twice, so counts double"),
        (("resaved-0.jpg", 0, "b", "x"), "warnings", "rows 2, 162: nearly the same picture"),
    ],
)
def test_one_bad_row_gives_one_problem(check, row, kind, message):
    checked = check(row)
    assert len(checked.errors + checked.warnings) == 1
    assert message in getattr(checked, kind)[0]


def test_table_and_image_problems_come_together(check):
    errors = check(("gone.png", "?", "a", "x"), ("broken.png", 0, "a", "y")).errors
    assert [error.split(", ", 1)[1][:16] for error in errors] == [
        "row 162: unknown",
        "row 162: cannot ",
        "row 163: cannot ",
    ]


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


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (move([0, 2, 4, 6, 8]), "Site c has only one class, no-overlap"),
        (move(list(range(8))), "less than a batch of 32"),
        (move(list(range(8))), "Site c is too small to evaluate"),
        (move(list(range(8)), site="A"), "'A' and 'a' differ only in case"),
        (lambda table: table.rename(columns={"patient": "Patient ID"}), "'Patient ID' is taken to name the patient"),
        (lambda table: table.rename(columns={"patient": "Our patients"}), "If 'Our patients' is that column"),
    ],
)
def test_what_still_trains_is_a_warning(check, change, message):
    checked = check(change=change)
    assert checked.errors == []
    assert message in "\n".join(checked.warnings)


def test_settings_must_name_real_columns_and_sites(check):
    settings = ["analysis.subgroups=[devise,model]", "federation.test_only=[z]"]
    errors = check(settings=settings, change=lambda table: table.assign(device="x", model="y")).errors
    assert [error.rsplit(". ", 1)[1] for error in errors] == [
        "Did you mean device?",
        "Did you mean manifest_model?",
        "Choose from: a, b.",
    ]
