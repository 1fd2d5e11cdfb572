import json
from pathlib import Path

import pandas as pd
import pytest
import yaml
from nvflare.recipe import PocEnv, SimEnv
from nvflare.tool.poc.poc_commands import prepare_poc_provision

import fedmolar
from fedmolar.dental.phantoms import write_cohort
from fedmolar.dental.study_data import load_data
from fedmolar.flare.jobs import write_job
from fedmolar.protocol.plan import StudyPlan
from fedmolar.settings.schema import PhantomSettings
from fedmolar.site.policy import SITE_FILE, read_policy
from support.commands import TINY


@pytest.fixture(autouse=True)
def poc_workspace(monkeypatch, tmp_path):
    monkeypatch.setenv("NVFLARE_POC_WORKSPACE", str(tmp_path / "poc"))
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def recipe():
    return fedmolar.StudyRecipe(config="demo", settings=TINY | {"arms": ["fedavg"]})


@pytest.mark.parametrize("simulated", [True, False])
def test_the_recipe_exports_what_a_job_folder_holds(recipe, tmp_path, simulated):
    recipe.export(str(tmp_path), env=SimEnv(num_clients=2) if simulated else PocEnv(num_clients=3))
    exported = tmp_path / "fedmolar" / "app"
    plan = StudyPlan.read(exported / "config")
    assert plan.clients == (("site-1", "site-2") if simulated else ("site-1", "site-2", "site-3"))
    write_job(tmp_path / "folder", plan, simulated)
    for file in (tmp_path / "folder" / "app" / "config").iterdir():
        written, built = (json.loads(path.read_text()) for path in (file, exported / "config" / file.name))
        assert built == written
    assert not list(exported.rglob("*.py"))


@pytest.mark.parametrize(("clients", "asked", "threads"), [(1, None, 12), (4, None, 3), (1, 2, 2)])
def test_the_simulators_clients_share_all_cores(monkeypatch, tmp_path, clients, asked, threads):
    monkeypatch.setattr("fedmolar.deploy.recipe.cpu_count", lambda **_: 12)
    recipe = fedmolar.StudyRecipe(config="demo", settings=TINY | {"run.threads": asked})
    recipe.export(str(tmp_path), env=SimEnv(num_clients=clients))
    run = StudyPlan.read(tmp_path / "fedmolar" / "app" / "config").settings.run
    assert (run.threads, run.processes) == (threads, clients)


def test_each_poc_kit_gets_its_own_sites_cases_and_the_server_stays_on_loopback(tmp_path, capsys):
    manifest = write_cohort(tmp_path / "data", PhantomSettings(sites=2, scale=0.1))
    cases = pd.read_csv(manifest, dtype=str)[["image", "site", "patient"]]
    cases.assign(label=cases.index % 2).to_csv(manifest, index=False)
    recipe = fedmolar.StudyRecipe(manifest, config="demo", settings=TINY | {"data.classes": ["1", "0"]})
    env = PocEnv(num_clients=2)
    recipe.export(str(tmp_path), env=env)
    assert "no centralized arm" in capsys.readouterr().out
    prepare_poc_provision([], 2, env.poc_workspace, None, project_conf_path=env.project_conf_path)

    assert yaml.safe_load(Path(env.project_conf_path).read_text())["participants"][0]["name"] == "localhost"
    settings = StudyPlan.read(tmp_path / "fedmolar" / "app" / "config").settings
    whole = load_data([manifest], settings).cases
    for site, own in whole.groupby("site"):
        (kit,) = (tmp_path / "poc").glob(f"*/prod_00/{site}")
        at_site = load_data([Path(read_policy(kit / SITE_FILE).manifest)], settings).cases
        assert at_site.equals(own.reset_index(drop=True))


@pytest.mark.parametrize(
    ("arguments", "words"), [({"num_clients": 2}, "num_clients=3"), ({"num_clients": 3, "use_he": True}, "use_he")]
)
def test_a_poc_that_does_not_fit_is_refused_before_it_starts(recipe, tmp_path, arguments, words):
    with pytest.raises(fedmolar.InputError, match=words):
        recipe.export(str(tmp_path), env=PocEnv(**arguments))
