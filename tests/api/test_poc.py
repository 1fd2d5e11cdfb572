"""A smaller `make poc`, and the same study simulated."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from support.commands import Command, flags, run_info, table
from support.memory import simulator_in_memory

pytestmark = pytest.mark.nvflare


def test_the_poc_reports_leaves_nothing_behind_and_equals_the_simulator(cli, tmp_path, undrawn):
    settings = flags(arms=["local", "fedavg"], phantoms__sites=2, phantoms__scale=0.3, train__rounds=2)
    home, work = tmp_path / "home", tmp_path / "work"
    home.mkdir()
    work.mkdir()
    output = Command("poc", *settings, cwd=work, HOME=home).finish()
    (run,) = work.glob("runs/poc-*/run")
    assert "fedavg: round" in output and not (home / ".nvflare").exists()
    assert "--unbounded" in output and output.count("The own report of site-") == 2
    assert (run_info(run)["status"], run_info(run)["simulated"]) == ("complete", False)
    assert run.parent.stat().st_mode & 0o777 == 0o700
    assert not (run / "predictions.csv").exists() and (run / "report.html").exists()

    with simulator_in_memory():
        assert cli("demo", "--out", tmp_path / "simulated", *settings).code == 0
    model = "models/fedavg-default-fold0-seed0.safetensors"
    np.testing.assert_equal(load_file(run / model), load_file(tmp_path / "simulated" / model))
    binned, exact = (
        table(folder, "tables/metrics.csv").query("model == 'fedavg' and split == 'test' and site == 'all'").iloc[0]
        for folder in (run, tmp_path / "simulated")
    )
    assert abs(binned["auc"] - exact["auc"]) <= binned["auc_error_bound"] + 1e-12
