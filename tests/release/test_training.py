"""Work that release 1 began, or a job that it wrote, gives the same results today."""

import shutil

import pytest

from support.commands import RELEASE_1, Command, run_info, table
from support.memory import run_in_memory

INTERRUPTED = {
    "arms": ["local", "fedadam", "scaffold", "ditto"],
    "train__lr": 0.02,
    "train__average_last": 2,
    "federation__keep_optimizer": True,
    "phantoms": {"sites": 8, "scale": 0.4},
}
KEYS = ["case", "site", "patient", "split", "label", "model"]


def test_an_interrupted_run_resumes(tmp_path):
    run = shutil.copytree(RELEASE_1 / "interrupted", tmp_path / "run")
    said = run_in_memory(
        run, RELEASE_1 / "cohort/manifest.csv", resume=True, config=RELEASE_1 / "study.yaml", **INTERRUPTED
    )
    assert not said.exchanges("TrainRound", arm="fedadam") and len(said.exchanges("TrainRound", arm="ditto")) == 6
    then, now = table(RELEASE_1, "resumed-predictions.csv"), table(run, "predictions.csv")
    assert now[KEYS].equals(then[KEYS])
    # Processors round differently. That moves a local model, trained here from its first step, by up to 0.006, and
    # the others by 0.0002. Other batches move a local model by 0.3 or more, and lost moments move Ditto by 0.25.
    gaps = (now["logit"] - then["logit"]).abs()
    local = now["model"].str.startswith("local:")
    assert (gaps[local] < 0.05).all() and (gaps[~local] < 2e-3).all(), gaps.groupby(now["model"]).max()


@pytest.mark.nvflare
def test_a_job_folder_runs_in_the_bare_simulator(cli, tmp_path):
    """With its one thread, the simulator gives every task a new process. Each site draws its own phantoms."""
    job = shutil.copytree(RELEASE_1 / "job", tmp_path / "job")
    assert "The data are phantoms" in Command("simulator", job, module="nvflare.cli", cwd=tmp_path).finish()
    workspace = tmp_path / "simulator_workspace"
    assert cli("report", workspace).code == 0
    assert run_info(workspace)["status"] == "complete" and (workspace / "report.html").exists()
    assert set(table(workspace, "predictions.csv")["site"]) == {"site-1", "site-2"}
    assert [path.parent.name for path in workspace.glob("site-2/*/phantoms/*/s*p0001_*")][:1] == ["site-2"]
