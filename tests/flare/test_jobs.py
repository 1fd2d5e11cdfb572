import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from nvflare.apis.fl_constant import ConfigVarName

from fedmolar.dental.phantoms import write_cohort
from fedmolar.flare.jobs import write_job
from fedmolar.protocol.plan import StudyPlan
from fedmolar.settings import load_settings
from fedmolar.settings.loading import PRESETS, shortened
from fedmolar.settings.schema import PhantomSettings
from support.commands import REPOSITORY, Command, flags, table


def contents(folder):
    return {path.relative_to(folder): path.read_text() for path in folder.rglob("[!.]*") if path.is_file()}


def test_the_committed_jobs_are_what_the_command_writes(cli, tmp_path):
    assert cli("jobs", "--config", "demo", "--out", tmp_path).code == 0
    assert contents(REPOSITORY / "jobs") == contents(tmp_path), "Run `make jobs`."
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"fedavg", "fedprox", "local", "centralized"}


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"image.size": 96, "view.size": 168},
        {"variants": {"a.b": {"train": {"lr": 1}}}, "data.columns": {"patient": "M.R.N"}},
    ],
)
def test_a_short_plan_gives_the_settings_that_it_was_written_from(preset, changes, tmp_path):
    settings = load_settings(preset, changes)
    (tmp_path / "study.json").write_text(json.dumps({"sites": ["a"], "settings": shortened(settings)}))
    assert StudyPlan.read(tmp_path).settings == settings
    assert changes or shortened(settings) == {"extends": preset}


@pytest.mark.nvflare
def test_a_jobs_script_trains_on_a_users_manifest(tmp_path):
    manifest = write_cohort(tmp_path / "data", PhantomSettings(sites=2, scale=0.1))
    command = [sys.executable, REPOSITORY / "jobs/fedprox/job.py", "--manifest", manifest, *flags(train__rounds=1)]
    output = subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout
    report = Path(output.rpartition("Report: ")[2].strip())
    assert report.exists() and report.is_relative_to(tmp_path / "runs")
    assert set(table(report.parent, "predictions.csv")["model"]) == {"fedprox"}
    assert len(table(report.parent, "split.csv")) == len(pd.read_csv(manifest))


def test_a_job_has_one_client_unless_each_site_is_to_have_its_own(cli, tmp_path):
    def clients(jobs):
        return json.loads((jobs / "fedavg" / "meta.json").read_text())["deploy_map"]["app"][1:]

    assert cli("jobs", "--config", "demo", "--out", tmp_path, "--client-per-site").code == 0
    assert clients(REPOSITORY / "jobs") == ["site-1"]
    assert clients(tmp_path) == [f"site-{number}" for number in range(1, 9)]
    assert not StudyPlan.read(tmp_path / "fedavg" / "app" / "config").workers


@pytest.mark.nvflare
def test_the_local_job_trains_its_one_site_on_a_users_manifest(cli, tmp_path):
    manifest = write_cohort(tmp_path / "data", PhantomSettings(sites=2, scale=0.1))
    names = {"site-1": "=1+1", "site-2": "<script> {SITE_NAME} Århus"}
    pd.read_csv(manifest, dtype=str).replace({"site": names}).to_csv(manifest, index=False)
    assert cli("jobs", manifest, "--config", "demo", "--out", tmp_path / "jobs", *flags()).code == 0
    Command("simulator", "jobs/local", "-w", "space", module="nvflare.cli", cwd=tmp_path).finish()
    assert cli("report", tmp_path / "space").code == 0
    predictions = table(tmp_path / "space", "predictions.csv")
    assert set(predictions["model"]) == {"local:=1+1"}
    assert set(predictions["site"]) == {"'=1+1", names["site-2"]}
    assert "<script> {" not in (tmp_path / "space" / "report.html").read_text()


def test_a_job_for_real_sites_does_not_start_a_slow_upload_again(tmp_path):
    write_job(tmp_path / "job", StudyPlan(sites=("a", "b"), settings=load_settings("demo", [])), simulated=False)
    client = json.loads((tmp_path / "job" / "app" / "config" / "config_fed_client.json").read_text())
    assert client[ConfigVarName.SUBMIT_TASK_RESULT_TIMEOUT] > 85e6 * 8 / 100e3  # ResNet-34 at 100 kbit/s.
