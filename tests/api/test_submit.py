"""A study at real sites that grows, and its final model. Only NVFlare is left out."""

import re
import shutil
from types import SimpleNamespace

import pytest

from fedmolar.api.finalize import finalize_study
from fedmolar.api.forecast import forecast_study
from fedmolar.api.submit import submit_study
from fedmolar.dental.phantoms import write_cohort
from fedmolar.errors import InputError, RunFailed
from fedmolar.reporting.completion import complete_run
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.model_files import read_model_info
from fedmolar.settings import load_settings
from fedmolar.settings.schema import PhantomSettings
from support.commands import run_info
from support.hospitals import Hospitals, study
from support.memory import TINY_NETWORK

SITES = ("site-1", "site-2")
SMALL = {"model__name": TINY_NETWORK, "train__rounds": 1, "train__lr": 0.02, "arms": ["fedavg"]}
POLICY = {"allow_imports": [TINY_NETWORK], "min_cases": 1}


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    phantoms = PhantomSettings(sites=2, scale=0.15)
    return {site: write_cohort(tmp_path_factory.mktemp(site), phantoms, only=[site]) for site in SITES}


@pytest.fixture
def hospitals(tmp_path, manifests, monkeypatch):
    sites = Hospitals(tmp_path / "hosts", manifests, **POLICY)
    monkeypatch.setattr("fedmolar.api.submit.connect", sites.connect)
    monkeypatch.setattr("fedmolar.reporting.build.build_report", lambda *_, **__: None)
    return sites


def submit(out, sites=(), **settings):
    submit_study(out, out, study(**SMALL | settings).settings, sites, resume=True)
    files = [out / "shared.json", *out.glob("models/*")]
    return {path.name: path.read_bytes() for path in files}


def test_a_grown_study_equals_one_that_began_so_and_trained_nothing_twice(hospitals, tmp_path):
    whole = submit(tmp_path / "whole", arms=["fedavg", "cyclic"], seeds=[0, 1])
    submit(tmp_path / "run")
    assert submit(tmp_path / "run", arms=["fedavg", "cyclic"], seeds=[0, 1]) == whole
    assert not hospitals.federation.exchanges("TrainRound", arm="fedavg", seed=0)
    with pytest.raises(InputError, match="no site can be added"):
        submit(tmp_path / "run", [*SITES, "site-3"], arms=["fedavg", "cyclic"], seeds=[0, 1])


def test_a_site_that_deleted_its_scores_stops_the_growth_which_can_then_be_given_up(hospitals, tmp_path):
    finished, before = submit(tmp_path / "run"), run_info(tmp_path / "run")
    shutil.rmtree(hospitals.own_folder("site-2") / "studies")
    with pytest.raises(RunFailed, match=r"site-2 failed: it no longer has its scores"):
        submit(tmp_path / "run", seeds=[0, 1])
    assert not hospitals.federation.exchanges("TrainRound")
    assert (submit(tmp_path / "run"), run_info(tmp_path / "run"), hospitals.jobs) == (finished, before, 2)


def test_a_server_that_deleted_the_study_cannot_replace_its_results_with_those_of_other_data(
    hospitals, manifests, tmp_path
):
    finished = submit(tmp_path / "run")
    for folder in (hospitals.folder / "server", *(hospitals.own_folder(site) for site in SITES)):
        shutil.rmtree(folder)
    for pointer in hospitals.folder.glob("*/local/fedmolar-records.json"):
        pointer.unlink()
    fewer = manifests["site-1"].with_name("fewer.csv")
    fewer.write_text("\n".join(manifests["site-1"].read_text().splitlines()[:-1]))
    hospitals.set_policy("site-1", manifest=str(fewer), **POLICY)
    with pytest.raises(RunFailed, match="site-1 have changed"):
        submit(tmp_path / "run", seeds=[0, 1])
    assert submit(tmp_path / "run") == finished


def test_the_final_model_is_trained_on_every_case_of_the_sites(hospitals, manifests, tmp_path):
    submit(tmp_path / "run", split__fold="all")
    model = finalize_study(tmp_path / "run", [], tmp_path / "final", kit=tmp_path)
    for described in hospitals.federation.exchanges("Describe"):
        (site,) = described.sites
        counts = described.answered.record[site]["reply"]["description"]["training_cases"]
        assert list(counts.values()) == [len(manifests[site].read_text().splitlines()) - 1]
        assert str(tmp_path) not in hospitals.federation.clients[site].plan.model_dump_json()
    assert [use.site for use in read_model_info(model).origin.sites] == list(SITES)


def test_resuming_keeps_a_studys_own_settings_and_its_folders_have_its_name(hospitals, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("fedmolar.cli.studies._show_results", lambda _: None)
    submit(out := tmp_path / "Canal study (2nd)")
    assert cli("submit", tmp_path, "--out", out, "--resume", "--set", "seeds=[0,1]").code == 0
    assert {read_model_info(path).model for path in out.glob("models/*seed1*")} == {"fedavg"}
    (folder,) = (hospitals.own_folder("site-1") / "studies").iterdir()
    assert re.fullmatch(r"canal-study-2nd-20\d\d-\d\d-\d\d-[0-9a-f]{8}", folder.name)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (["--cases", "10,10,10"], "can give no result. 30 cases are about 18 patients"),
        (["--cases", "30,30", "--config", "demo"], "can give no result. Of 60 cases, about 6 would be tested"),
        (["--cases", "100,many"], "one whole number for each site"),
    ],
)
def test_rough_sizes_that_can_give_no_result_are_refused_before_any_site_is_asked(
    hospitals, cli, tmp_path, more, words
):
    outcome = cli("submit", tmp_path, "--out", tmp_path / "run", *more)
    assert (outcome.code, words in outcome.err, hospitals.jobs, (tmp_path / "run").exists()) == (2, True, 0, False)


def test_a_forecast_gives_hanley_and_mcneils_interval():
    # By hand, for an AUC of 0.8 on 10 and 20 cases: a variance of 1.7622 / 200, and 1.96 of its roots are 0.184.
    lines = forecast_study(load_settings("paper"), [100, 100, 100]).lines
    assert "about 30 would be tested" in lines[0] and "within about 0.18" in lines[0]


def test_the_server_says_who_has_yet_to_approve_and_goes_on(hospitals, tmp_path, monkeypatch):
    for site in SITES:
        hospitals.set_policy(site, **POLICY, require_approval=True)
    late = list(SITES)
    clock = SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: hospitals.approve(late.pop(0), unbounded=True))
    monkeypatch.setattr("fedmolar.server.handshake.time", clock)
    submit(tmp_path / "run")
    said = re.findall(r"Waiting for (.*?) to approve.*--unbounded", hospitals.run.progress_file.read_text())
    assert (said, hospitals.jobs) == (["site-1, site-2", "site-2"], 1)


def test_a_hospital_gets_the_studys_model_and_result(hospitals, tmp_path):
    assert hospitals.conduct(study(SITES, **SMALL), reports=True) is None
    complete_run(hospitals.run, run := RunFolder(tmp_path / "run"), hospitals.run.read_info())
    own = RunFolder(hospitals.own_folder("site-1") / "studies" / "study")
    assert own.model_file.read_bytes() == run.model_file.read_bytes()
    auc = read_model_info(run.model_file).at_home.within_site_auc.value
    assert f"from 2 sites, the mean AUC within a site was {auc:.3f}" in own.read_info().cautions[0]
