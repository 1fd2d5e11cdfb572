import shutil

import numpy as np
import pandas as pd
import pytest

from fedmolar.dental.phantoms import write_cohort
from fedmolar.settings.schema import PhantomSettings
from support.commands import RELEASE_1, table
from support.memory import run_in_memory

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    manifest = write_cohort(folder / "data", PhantomSettings(sites=2, scale=0.1))
    run_in_memory(folder / "run", manifest, arms=["fedavg"], train__rounds=1)
    return folder / "run"


def contents(run, *patterns):
    return {path.relative_to(run): path.read_bytes() for pattern in patterns for path in run.glob(pattern)}


def test_a_new_question_is_marked_and_alters_neither_the_run_nor_its_models(cli, tmp_path):
    run = shutil.copytree(RELEASE_1 / "cases", tmp_path / "run")
    before = contents(run, "run.json", "models/*", "model-card.md")
    questions = ("analysis.subgroups=[Subclass]", "analysis.threshold_rule=sensitivity", "analysis.sensitivity=1")
    assert cli("report", run, "--no-pictures", *(f"--set={question}" for question in questions)).code == 0
    page = (run / "report.html").read_text()
    assert "Chosen after the results were seen: the threshold&#39;s rule, sensitivity (declared: youden)" in page
    validation = table(run, "tables/metrics.csv").query("split == 'validation' and site == 'all' and model == 'fedavg'")
    assert validation["sensitivity"].tolist() == [1]
    assert contents(run, "run.json", "models/*", "model-card.md") == before


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ("train.lr=0.5", "would need new training"),
        ("analysis.subgroups=[age]", "no column"),
        ("analysis.threshold_data=train", "did not score its training cases"),
    ],
)
def test_a_question_that_the_run_cannot_answer_is_refused(cli, run, question, words):
    outcome = cli("report", run, "--set", question)
    assert (outcome.code, words in outcome.err) == (2, True)


def test_a_later_subgroup_comes_from_the_manifest_wherever_it_has_gone(cli, run, tmp_path):
    data, run = run.with_name("data"), shutil.copytree(run, tmp_path / "run")
    cases = pd.read_csv(data / "manifest.csv", dtype=str)
    cases["sex"] = np.resize(["f", "f", "m"], len(cases))
    cases.to_csv(data / "manifest.csv", index=False)
    expected = cases["sex"][table(run, "split.csv")["split"] == "test"].value_counts().to_dict()
    command = ["report", run, "--set", "analysis.subgroups=[sex]"]

    def counted(*more):
        outcome = cli(*command, *more)
        assert outcome.code == 0, outcome.text
        return table(run, "tables/subgroups-sex.csv").set_index("group")["n"].to_dict()

    assert counted() == expected and "sex" not in table(run, "split.csv")
    moved = data.rename(tmp_path / "moved")
    try:
        assert "with --manifest" in cli(*command).err
        assert counted("--manifest", moved / "manifest.csv") == expected
        cases[2:].to_csv(moved / "fewer.csv", index=False)
        assert "no longer has the cases" in cli(*command, "--manifest", moved / "fewer.csv").err
    finally:
        moved.rename(data)


def test_a_folder_that_is_no_run_is_left_alone(cli, tmp_path):
    outcome = cli("report", tmp_path)
    assert (outcome.code, "holds no run" in outcome.err, list(tmp_path.iterdir())) == (2, True, [])


def test_a_jobs_report_goes_into_its_workspace_and_overwrites_nothing(cli, tmp_path, monkeypatch):
    workspace = tmp_path / "simulator_workspace"
    monkeypatch.setattr("fedmolar.api.run.write_results", lambda *_: None)
    monkeypatch.setattr("fedmolar.runs.ownership.discard_work", lambda _: None)
    run_in_memory(workspace / "server/simulate_job/fedmolar-results", arms=["fedavg"], train__rounds=1)
    for folder in (tmp_path, workspace):
        (folder / "predictions.csv").write_text("mine")
    outcome = cli("report", tmp_path)
    assert (outcome.code, "already holds predictions.csv" in outcome.err) == (2, True)
    (workspace / "predictions.csv").unlink()
    assert cli("report", tmp_path).code == 0 and (workspace / "report.html").exists()
    assert {path.name for path in tmp_path.iterdir()} == {"predictions.csv", workspace.name}
    assert (tmp_path / "predictions.csv").read_text() == "mine"
