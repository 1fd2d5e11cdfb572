"""One provisioned federation on loopback, whose file names and patient ids all carry a marker."""

import json
import logging
import re
import shutil
import zipfile
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from nvflare.fuel.flare_api.api_spec import AuthorizationError, InternalError
from nvflare.fuel.flare_api.flare_api import new_secure_session
from nvflare.fuel.hci.client.api import AdminAPI

from fedmolar import progress
from fedmolar.api.submit import submit_study
from fedmolar.deploy import admin, loopback
from fedmolar.deploy.kits import kit_weaknesses, provision
from fedmolar.deploy.loopback import LoopbackFederation
from fedmolar.errors import RunFailed
from fedmolar.runs.model_files import read_model_info
from fedmolar.settings import load_settings
from fedmolar.settings.schema import PhantomSettings
from support.commands import REPOSITORY, flags, overrides, run_info, table
from support.keys import certify
from support.memory import FROZEN
from support.relay import relayed

pytestmark = pytest.mark.nvflare
MARKER = "zq7marker"
COORDINATOR = "coordinator@example.org"
POLICY = {"threads": 1, "device": "cpu", "allow_imports": ["support.own_code:Raises", "support.own_code:Waits"]}
LAST_SITES = ["site-2", "site-3", "site-4"]  # Once one has left and one has joined.


@pytest.fixture(scope="module")
def links():
    """The relay through which the coordinator reaches the server, by the participant's name."""
    with relayed(COORDINATOR) as relays:
        yield relays


@pytest.fixture(scope="module")
def federation(tmp_path_factory, links):
    folder = tmp_path_factory.mktemp("Dr O'Brien's federation #1")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(REPOSITORY / "tests"))
        patch.setenv("SECRET", MARKER)
        patch.setenv("HOLD", str(folder / "hold"))
        patch.setattr(loopback, "provision", partial(provision, authority=folder / "authority"))
        with LoopbackFederation(folder, PhantomSettings(sites=3, scale=0.3), POLICY) as running:
            for manifest in folder.glob("data/*/manifest.csv"):
                plant_markers(manifest)
            running.change_policy(running.kits.sites[2], test_only=True)
            running.start()
            yield running


def plant_markers(manifest):
    cases = pd.read_csv(manifest, dtype=str)
    names = [f"{MARKER}-{Path(image).name}" for image in cases["image"]]
    for old, new in zip(cases["image"], names, strict=True):
        (manifest.parent / old).rename(manifest.parent / new)
    cases.assign(image=names, patient=MARKER + cases["patient"]).to_csv(manifest, index=False)


def files_with_marker(*folders):
    found = []
    for path in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        contents = [path.read_bytes()]
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                contents += [archive.read(name) for name in archive.namelist()]
        if any(MARKER.encode() in content for content in contents):
            found.append(path)
    return found


def assert_nothing_leaked(federation, run):
    assert files_with_marker(federation.kits.server, federation.kits.admins[0], run) == []
    assert MARKER not in (federation.folder / "localhost.log").read_text()


def submit(federation, out, *more, **settings):
    return ["submit", federation.kits.admins[0], "--out", out, "--config", "demo", *more, *flags(**settings)]


def test_the_site_check_prints_what_would_leave(federation, cli):
    outcome = cli("site", federation.kits.sites[0], "--config", "demo")
    leaves, _, stays = outcome.out.partition("These stay here")
    assert outcome.code == 0 and "confusion counts" in leaves and "histogram of" not in leaves
    assert "histogram of" in stays and '"training_cases"' in stays and MARKER not in stays
    assert kit_weaknesses(federation.kits.sites[0]) == []


def test_the_coordinator_can_neither_read_a_sites_files_nor_operate_it(federation):
    def answer(command, *arguments, **options):
        try:
            return str(command(*arguments, **options)).lower()
        except (AuthorizationError, InternalError) as error:
            return str(error).lower()

    session = new_secure_session(COORDINATOR, str(federation.kits.admins[0]), timeout=30)
    try:
        assert "class_allow_list" in answer(session.cat_target, "server", file="local/resources.json")
        assert "not authorized" in answer(session.cat_target, "site-1", file="local/resources.json")
        assert "not authorized" in answer(session.api.do_command, "report_env site-1")
    finally:
        session.close()


@pytest.fixture
def strict_sites(federation):
    """All three train, for as long as one test."""
    approving, _, tester = sites = federation.kits.sites
    federation.change_policy(approving, require_approval=True, require_secure_sum=True, max_epsilon=4)
    federation.change_policy(tester, test_only=False)
    yield sites
    federation.change_policy(approving, require_approval=False, require_secure_sum=False, max_epsilon=None)
    federation.change_policy(tester, test_only=True)


def test_a_private_study_with_secure_sums_runs_once_it_is_approved(federation, strict_sites, cli, tmp_path):
    study = FROZEN | {"arms": ["exact"], "split__fold": "none"}
    study |= {"privacy__secure_sum": True, "privacy__epsilon": 4, "privacy__steps": 1}
    refused = cli(*submit(federation, tmp_path, **study))
    (code,) = re.findall(r"Site site-1 failed: it refuses the study (\w+), which it has not approved", refused.err)
    assert cli("site", strict_sites[0], "--approve", code).code == 0
    outcome = cli(*submit(federation, tmp_path, "--resume", **study))
    assert (refused.code, outcome.code) == (1, 0), outcome.text
    assert [read_model_info(path).epsilon for path in (tmp_path / "models").iterdir()] == [4]
    for kit in strict_sites:
        assert len((kit / "fedmolar-data" / "ledger.jsonl").read_text().splitlines()) == 1
    assert_nothing_leaked(federation, tmp_path)


def test_a_removed_site_cannot_come_back_or_take_part(federation, cli, tmp_path):
    authority, site = federation.folder / "authority", federation.kits.sites[0]
    renewed = certify(cli, authority, shutil.copytree(federation.kits.admins[0], tmp_path / "kit"))
    assert "site-1 is disconnected" in cli("keys", "remove", renewed, "site-1").out
    federation.stop(site)
    with pytest.raises(RunFailed, match="site-1 exited"):
        federation.start()
    federation.stop(federation.kits.sites.pop(0))
    assert "Reject disabled client registration: site-1" in (federation.folder / "localhost.log").read_text()
    outcome = cli("submit", renewed, "--out", tmp_path / "run", "--config", "demo", "--site", "site-1")
    assert (outcome.code, "Absent: site-1" in outcome.err) == (2, True)


def test_a_failing_job_names_the_site_and_leaks_nothing(federation, cli, tmp_path):
    outcome = cli(*submit(federation, tmp_path, "--site", "site-2", arms=["support.own_code:Raises"]))
    assert (outcome.code, "Site site-2 failed: OSError" in outcome.err) == (1, True)
    assert run_info(tmp_path)["status"] == "failed"
    assert MARKER in (federation.folder / "kits" / "site-2" / "fedmolar-data" / "errors.log").read_text()
    assert_nothing_leaked(federation, tmp_path)


class Killed(BaseException):
    """Ends the command without a word to the server, as a power cut does."""


def submit_and_react(federation, out, settings, reactions):
    """Each reaction happens once, in turn, at the first line of progress that holds its words."""
    waiting = list(reactions.items())

    def react(record):
        if waiting and waiting[0][0] in record.getMessage():
            waiting.pop(0)[1]()

    chosen = load_settings("demo", overrides(**settings))
    progress.logger.setLevel(logging.INFO)
    progress.logger.addFilter(react)
    try:
        submit_study(federation.kits.admins[0], out, chosen, LAST_SITES, resume=True)
    finally:
        progress.logger.removeFilter(react)
        progress.logger.setLevel(logging.NOTSET)
        assert waiting == []


def sent_by(kit):
    return [json.loads(line) for line in (kit / "fedmolar-data" / "sent.jsonl").read_text().splitlines()]


def job_count(federation):
    return len(list(federation.kits.server.glob("job-store/*/meta")))


@pytest.fixture
def fourth_site(federation, cli):
    """It makes its own key, and joins while the others run."""
    kit = certify(cli, federation.folder / "authority", federation.folder / "own" / "site-4", "site-4")
    federation.change_policy(kit, manifest=str(federation.folder / "data" / "site-1" / "manifest.csv"), **POLICY)
    federation.kits.sites.append(kit)
    federation.start()
    return kit


@pytest.mark.usefixtures("undrawn")
def test_a_study_with_a_new_site_outlives_every_outage_and_gets_no_more_than_the_sites_allow(
    federation, fourth_site, links, cli, tmp_path, monkeypatch
):
    (federation.folder / "hold").touch()
    study = {"arms": ["local", "centralized", "support.own_code:Waits"], "analysis__pictures": True}
    study["federation__sharing"] = "cases"
    earlier_jobs, link = job_count(federation), links[COORDINATOR]

    def die():
        raise Killed

    def restart_everyone():
        assert job_count(federation) == earlier_jobs + 1
        assert any("weights" in entry for entry in sent_by(fourth_site))  # It has trained, with no restart of anyone.
        federation.stop()
        (federation.folder / "hold").unlink()
        federation.start()

    with pytest.raises(Killed):
        first_site = {"waits: round 1/3": lambda: None}  # The round is saved only once the second has answered too.
        gap = {"waits: round 1/3, site": link.cut, "No answer from the server": link.mend, "answers again": die}
        submit_and_react(federation, tmp_path, study, first_site | gap)
    with pytest.raises(RunFailed, match="The server was restarted"):
        submit_and_react(federation, tmp_path, study, {"is still running": restart_everyone})

    with monkeypatch.context() as patch:
        patch.setattr(AdminAPI, "download_file", lambda *_: None)  # What it returns when the line drops.
        patch.setattr(admin, "_RETRY_SECONDS", 0)
        outcome = cli(*submit(federation, tmp_path, "--resume", **study))
    assert "resuming after" in outcome.out and "waits: round 1/3" not in outcome.out
    assert (outcome.code, outcome.out.count("The download of the results failed")) == (1, 2)
    assert "They stay on the server" in outcome.err

    federation.stop(*federation.kits.sites)
    outcome = cli(*submit(federation, tmp_path, "--resume", **study))
    assert (outcome.code, job_count(federation)) == (0, earlier_jobs + 2), outcome.text

    shared = json.loads((tmp_path / "shared.json").read_text())
    assert {site: set(sent) for site, sent in shared.items()} == {site: {"level", "summaries"} for site in LAST_SITES}
    assert [path.name.partition("-")[0] for path in (tmp_path / "models").iterdir()] == ["waits"]
    assert not (tmp_path / "predictions.csv").exists()
    assert set(table(tmp_path, "training/updates.csv")["site"]) == {"site-2", "site-4"}
    assert_nothing_leaked(federation, tmp_path)

    own = fourth_site / "fedmolar-data"
    (report,) = own.glob("studies/*/report.html")
    assert report.parent / "predictions.csv" in files_with_marker(own)  # The search can find what it looks for.
    assert (report.parent / "figures" / "gradcam-means.png").exists()
    assert sorted(read_model_info(path).model for path in report.parent.glob("models/*")) == ["local:site-4", "waits"]
    assert [entry["sent"]["summaries"] for entry in sent_by(fourth_site) if entry["task"] == "Summarize"] == [
        shared["site-4"]["summaries"]
    ]
