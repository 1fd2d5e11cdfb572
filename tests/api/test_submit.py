"""A study at real sites that grows, and its final model. Only NVFlare is left out."""

import shutil

import pytest

from fedmolar.api.finalize import finalize_study
from fedmolar.api.submit import submit_study
from fedmolar.dental.phantoms import write_cohort
from fedmolar.errors import InputError, RunFailed
from fedmolar.runs.model_files import read_model_info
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
        assert str(tmp_path) not in hospitals.federation.clients[site].context.plan.model_dump_json()
    assert [use.site for use in read_model_info(model).origin.sites] == list(SITES)
