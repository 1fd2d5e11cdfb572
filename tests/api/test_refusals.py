"""Bad input ends with status 2 before any training, and leaves nothing behind."""

import pytest

from fedmolar.dental.phantoms import write_cohort
from fedmolar.settings.schema import PhantomSettings


@pytest.fixture
def manifest(tmp_path):
    return write_cohort(tmp_path / "data", PhantomSettings(sites=2, scale=0.03))


def refusal(cli, manifest, *overrides):
    out = manifest.parent.parent / "run"
    outcome = cli("run", manifest, "--out", out, "--config", "demo", *(f"--set={text}" for text in overrides))
    assert (outcome.code, out.exists()) == (2, False)
    return outcome.err


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epochs=3", "train.epochs"),
        ("arms=[fedsgd]", "fedsgd"),
        ("model.name=resnet43", "Did you mean resnet"),
        ("model.name=vit_b_32", "cannot take images of image.size=64"),
        ("model.weights=missing.safetensors", "missing.safetensors"),
        ("model.weights=imagenet", "Cannot get model.weights=imagenet for small_resnet"),
        ("run.device=cuda:99", "cuda:99"),
        ("privacy={filter: percentile, args: {percentile: 200}}", "privacy.args"),
        ("privacy={filter: svt, args: {epsilom: 1}}", "epsilom"),
        ("federation.test_only=[elsewhere]", "elsewhere"),
    ],
)
def test_a_bad_setting(cli, manifest, override, message):
    assert message in refusal(cli, manifest, override)


def test_an_unreadable_image(cli, manifest):
    image = manifest.parent / manifest.read_text().splitlines()[3].split(",")[0]
    image.write_bytes(image.read_bytes()[:100])
    message = refusal(cli, manifest)
    assert "row 4" in message and image.name in message


def test_a_site_with_one_case(cli, manifest):
    manifest.write_text(manifest.read_text().replace(",site-1,s1p0001,", ",lonely,lone,", 1))
    assert "lonely" in refusal(cli, manifest)


@pytest.mark.parametrize("command", [["demo"], ["demo", "--resume"], ["jobs"], ["poc"]])
def test_a_folder_with_other_files_is_left_alone(cli, tmp_path, command):
    (tmp_path / "thesis.txt").write_text("mine")
    outcome = cli(*command, "--out", tmp_path)
    assert (outcome.code, "other files" in outcome.err) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_report_on_a_folder_that_is_no_run(cli, tmp_path):
    outcome = cli("report", tmp_path)
    assert (outcome.code, "holds no run" in outcome.err, list(tmp_path.iterdir())) == (2, True, [])


def test_a_refused_demo_leaves_its_folder_free(cli, tmp_path):
    outcome = cli("demo", "--out", tmp_path, "--set=phantoms.scale=0.02", "--set=analysis.subgroups=[sex]")
    assert (outcome.code, list(tmp_path.iterdir())) == (2, [])


def test_report_on_the_folder_above_a_workspace_overwrites_nothing(cli, tmp_path):
    records = tmp_path / "simulator_workspace/server/simulate_job/fedmolar-results/work/records"
    records.mkdir(parents=True)
    for path in (records / "complete.json", records.parents[1] / "run.json", tmp_path / "predictions.csv"):
        path.write_text("mine")
    outcome = cli("report", tmp_path)
    assert (outcome.code, "already holds predictions.csv" in outcome.err) == (2, True)
