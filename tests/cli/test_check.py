import subprocess
import sys

import pytest
from PIL import Image

from image_forms import picture
from references import FIXTURES

INPUTS = FIXTURES / "inputs"
ALONE = ("--config", "demo", "--set", "data.one_image_per_patient=true")


def test_counts_and_problems_are_printed_and_only_errors_exit_2(cli, tmp_path):
    for n in range(12):
        Image.fromarray(picture(n)).save(tmp_path / f"{n}.png")
    rows = "".join(f"{n}.png,{int(n < 4)},{['[bold]', 'NA'][n % 2]},{n % 2}-{n // 4}{n % 8 > 5}\n" for n in range(12))
    (tmp_path / "m.csv").write_text(f"image,label,site,patient\n{rows}")

    sound = cli("check", tmp_path / "m.csv")
    lines = [line.split() for line in sound.out.splitlines()]
    assert sound.code == 0
    assert ["[bold]", "4", "6", "4", "2"] in lines
    assert ["total", "8", "12", "8", "4"] in lines
    assert "0 = no-overlap" in sound.out
    assert "Warning: Site NA is too small" in sound.out

    (tmp_path / "3.png").unlink()
    broken = cli("check", tmp_path / "m.csv")
    assert broken.code == 2
    assert "row 5: cannot read" in broken.err


def test_a_missing_manifest_is_refused_before_torch_loads(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "fedmolar", "check", tmp_path / "none.csv"]
    outcome = subprocess.run(command, capture_output=True, text=True, check=False)
    assert outcome.returncode == 2 and "none.csv does not exist" in outcome.stderr
    assert " torch\n" not in outcome.stderr and " pandas\n" in outcome.stderr


@pytest.mark.parametrize(
    ("data", "options", "total"),
    [
        ("class-folders/data", ALONE, "total 8 8 4 4"),
        ("classes-yes-no/manifest.csv", [*ALONE, "--set", "data.classes=[no,yes]"], "total 8 8 4 4"),
        ("ids-without-suffix/manifest.csv", ALONE, "total 4 4 2 2"),
        ("patient-folders/data", ["--config", "demo", "--column", "patient=folder1"], "total 6 24 12 12"),
    ],
)
def test_ordinary_data_is_read(cli, data, options, total):
    outcome = cli("check", INPUTS / data, *options)
    assert outcome.code == 0 and total.split() in [line.split() for line in outcome.out.splitlines()]


@pytest.mark.parametrize("setting", ["model.name=nonsense", "arms=[nonsense]", "train.freeze=[nonsense]"])
def test_settings_that_a_run_would_refuse_are_refused(cli, setting):
    outcome = cli("check", INPUTS / "class-folders/data", *ALONE, "--set", setting)
    assert outcome.code == 2 and "nonsense" in outcome.err and "1 error," in outcome.out


def test_it_says_what_difference_the_test_set_can_show(cli, tmp_path):
    for n in range(200):
        Image.fromarray(picture(n)).save(tmp_path / f"{n}.png")
    (tmp_path / "m.csv").write_text("image,label\n" + "".join(f"{n}.png,{n % 2}\n" for n in range(200)))
    every_case = cli("check", tmp_path / "m.csv", *ALONE, "--set", "split.fold=all").out
    # By hand: Hanley and McNeil's standard error is 0.0313 for 100 and 100 cases, and 2.80 of those are 0.088.
    assert "has 200 cases, 100 of them overlap. It can show a difference in AUC of about 0.088" in every_case
    assert "split.fold=all would test every case" in cli("check", tmp_path / "m.csv", *ALONE).out
