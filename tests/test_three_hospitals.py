"""The tutorial's federation on loopback, whose patient ids all carry a marker. The tests follow one another."""

import json
import logging
import re
import shutil
import zipfile
from datetime import date

import pandas as pd
import pytest
import yaml
from nvflare.fuel.hci.client.api import AdminAPI

from fedmolar import progress
from fedmolar.api.submit import submit_study
from fedmolar.deploy import admin
from fedmolar.deploy.loopback import trial_project
from fedmolar.errors import RunFailed
from fedmolar.runs.model_files import read_model_info
from fedmolar.settings import load_settings
from support.commands import REPOSITORY, flags, overrides, run_info, table, wait_until
from support.hosts import Hosts, finished
from support.keys import certify
from support.relay import Relay

pytestmark = pytest.mark.nvflare
MARKER = "zq7marker"
CLINICS = ["clinic-a", "clinic-b", "clinic-c"]
LAST_SITES = ["clinic-b", "clinic-c", "clinic-d"]  # Once one has left and one has joined.
UNATTENDED = {
    "require_approval": False,
    "allow_unbounded": True,
    "allow_imports": ["support.own_code:Raises", "support.own_code:Waits"],
}
PAGE = (REPOSITORY / "docs" / "tutorials" / "three-hospitals.md").read_text(encoding="utf-8")
MAKE_KITS, JOIN, STATUS, SUBMIT, APPROVE, PREDICT, STOP = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
# Later settings win, so these shrink the tutorial's own, and need no download.
SHORTER = """fedmolar() {
  case $1 in
    phantoms) set -- "$@" --set phantoms.scale=0.4 ;;
    submit) set -- "$@" --set model='{name: small_resnet, weights: none, layer: "4", grid: 2}' --set image.size=32 \\
      --set augment.pad=4 --set privacy.steps=2 --set analysis.pictures=false ;;
  esac
  command fedmolar "$@"
}
"""


@pytest.fixture(scope="module")
def project():
    """The repository's project file on a free port, with the coordinator behind a link that can break."""
    file = yaml.safe_load((REPOSITORY / "poc" / "project.yml").read_text())
    port = file["participants"][0]["fed_learn_port"] = trial_project([])["participants"][0]["fed_learn_port"]
    link = Relay(port)
    file["participants"][-1]["connect_to"] = {"host": "localhost", "port": link.port}
    yield yaml.safe_dump(file), link
    link.close()


@pytest.fixture(scope="module")
def hosts(tmp_path_factory, project):
    folder = tmp_path_factory.mktemp("Dr O'Brien's federation #1")
    (folder / "poc").mkdir()
    (folder / "poc" / "project.yml").write_text(project[0])
    hosts = Hosts(folder, SHORTER, SECRET=MARKER, HOLD=str(folder / "hold"), CULPRIT="clinic-b")
    try:
        hosts.run(MAKE_KITS)
        hosts.first_check = hosts.run(JOIN)
        for manifest in folder.glob("clinic-?/manifest.csv"):
            cases = pd.read_csv(manifest, dtype=str)
            for images in list(manifest.parent.rglob("site-1")):
                images.rename(images.with_name(MARKER))
            named = {name: cases[name].str.replace("site-1", MARKER) for name in cases.filter(like="image")}
            cases.assign(**named, patient=MARKER + cases["patient"]).to_csv(manifest, index=False)
        hosts.await_sites(*CLINICS)
        yield hosts
    finally:
        hosts.kill()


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


def assert_nothing_leaked(hosts, run):
    assert files_with_marker(hosts.kits / "localhost", hosts.coordinator, run) == []
    assert MARKER not in (hosts.folder / "server.log").read_text()


def submit(hosts, out, *more, **settings):
    return ["submit", hosts.coordinator, "--out", out, "--config", "demo", *more, *flags(**settings)]


def test_the_tutorial_waits_for_approvals_and_gives_everyone_the_model_and_the_result(hosts, cli):
    assert "Connected sites: clinic-a, clinic-b, clinic-c." in hosts.run(STATUS)
    assert "sites of this size" in hosts.first_check and "No study is waiting" in hosts.first_check
    submitting = hosts.begin(SUBMIT)

    def code():
        assert submitting.poll() is None, submitting.stdout.read()
        waiting = "Waiting for clinic-a, clinic-b, clinic-c to approve.*--approve (\\w+)"
        return re.search(waiting, cli("status", hosts.coordinator).out)

    wait_until(code)
    hosts.run(APPROVE.replace("CODE", code()[1]))
    output, run = finished(submitting), hosts.folder / "molars"
    model = read_model_info(run / "model.safetensors")
    auc = f"{model.at_home.auc.value:.3f}"
    assert auc in output and model.epsilon == 4 and model.at_home.auc.low < model.at_home.auc.high
    for clinic in CLINICS:
        (own,) = (hosts.records(clinic) / "studies").iterdir()
        assert re.fullmatch(r"molars-\d{4}-\d\d-\d\d-\w{8}", own.name) and str(date.today().year) in own.name
        assert read_model_info(own / "model.safetensors") == model and auc in (own / "report.html").read_text()
        assert len((hosts.records(clinic) / "ledger.jsonl").read_text().splitlines()) == 1
    assert_nothing_leaked(hosts, run)
    hosts.run(PREDICT)
    assert len(table(hosts.folder, "scores.csv")) == len(table(hosts.folder, "clinic-a/manifest.csv"))


def test_small_sites_form_a_pool_and_a_failing_job_names_the_site_and_leaks_nothing(hosts, cli, tmp_path):
    for clinic in CLINICS:
        hosts.set_policy(clinic, **UNATTENDED)
    outcome = cli(*submit(hosts, tmp_path, arms=["support.own_code:Raises"]))
    assert "clinic-a, clinic-b, clinic-c report as one" in outcome.out, outcome.text
    assert (outcome.code, "Site clinic-b failed: OSError" in outcome.err) == (1, True), outcome.text
    assert run_info(tmp_path)["status"] == "failed"
    assert MARKER in (hosts.records("clinic-b") / "errors.log").read_text()
    assert_nothing_leaked(hosts, tmp_path)


def test_a_removed_site_cannot_come_back_or_take_part(hosts, cli, tmp_path):
    renewed = certify(cli, hosts.folder / "authority", shutil.copytree(hosts.coordinator, tmp_path / "kit"))
    assert "clinic-a is disconnected" in cli("keys", "remove", renewed, "clinic-a").out
    hosts.kill("clinic-a")
    hosts.serve("clinic-a")
    wait_until(lambda: "Reject disabled client registration: clinic-a" in (hosts.folder / "server.log").read_text())
    hosts.kill("clinic-a")
    outcome = cli("submit", renewed, "--out", tmp_path / "run", "--config", "demo", "--site", "clinic-a")
    assert (outcome.code, "Absent: clinic-a" in outcome.err) == (2, True)


class Killed(BaseException):
    """Ends the command without a word to the server, as a power cut does."""


def submit_and_react(hosts, out, settings, reactions):
    """Each reaction happens once, in turn, at the first line of progress that holds its words."""
    waiting = list(reactions.items())

    def react(record):
        if waiting and waiting[0][0] in record.getMessage():
            waiting.pop(0)[1]()

    chosen = load_settings("demo", overrides(**settings))
    progress.logger.setLevel(logging.INFO)
    progress.logger.addFilter(react)
    try:
        submit_study(hosts.coordinator, out, chosen, LAST_SITES, resume=True)
    finally:
        progress.logger.removeFilter(react)
        progress.logger.setLevel(logging.NOTSET)
        assert waiting == []


def sent_by(hosts, name):
    return [json.loads(line) for line in (hosts.records(name) / "sent.jsonl").read_text().splitlines()]


def job_count(hosts):
    return len(list(hosts.kits.glob("localhost/job-store/*/meta")))


@pytest.mark.usefixtures("undrawn")
def test_a_study_with_a_new_site_outlives_every_outage_and_gets_no_more_than_the_sites_allow(
    hosts, project, cli, tmp_path, monkeypatch
):
    certify(cli, hosts.folder / "authority", hosts.kits / "clinic-d", "clinic-d")  # It joins while the others run.
    hosts.set_policy("clinic-d", manifest="../../../clinic-a/manifest.csv", **UNATTENDED)
    hosts.set_policy("clinic-c", test_only=True)
    hosts.serve("clinic-d")
    hosts.await_sites(*LAST_SITES)
    (hosts.folder / "hold").touch()
    study = {"arms": ["local", "centralized", "support.own_code:Waits"], "analysis__pictures": True}
    earlier_jobs, link = job_count(hosts), project[1]

    def die():
        raise Killed

    def restart_everyone():
        assert job_count(hosts) == earlier_jobs + 1
        assert any("weights" in entry for entry in sent_by(hosts, "clinic-d"))
        hosts.kill()
        (hosts.folder / "hold").unlink()
        hosts.run("for kit in localhost clinic-b clinic-c; do kits/$kit/startup/start.sh >> $kit.log 2>&1; done")
        wait_until(hosts.listens)
        hosts.serve("clinic-d")
        hosts.await_sites(*LAST_SITES)

    with pytest.raises(Killed):
        first_site = {"waits: round 1/3": lambda: None}  # The round is saved only once the second has answered too.
        gap = {"waits: round 1/3, site": link.cut, "No answer from the server": link.mend, "answers again": die}
        submit_and_react(hosts, tmp_path, study, first_site | gap)
    with pytest.raises(RunFailed, match="The server was restarted"):
        submit_and_react(hosts, tmp_path, study, {"is still running": restart_everyone})
    assert "cut off by a restart" in cli("status", hosts.coordinator).out

    resume = ["submit", hosts.coordinator, "--out", tmp_path, "--resume"]
    with monkeypatch.context() as patch:
        patch.setattr(AdminAPI, "download_file", lambda *_: None)  # What it returns when the line drops.
        patch.setattr(admin, "_RETRY_SECONDS", 0)
        outcome = cli(*resume)
    assert "resuming after" in outcome.out and "waits: round 1/3" not in outcome.out, outcome.text
    assert (outcome.code, outcome.out.count("The download of the results failed")) == (1, 2)
    assert "They stay on the server" in outcome.err

    hosts.kill("clinic-c", "clinic-d")
    outcome = cli(*resume)
    assert (outcome.code, job_count(hosts)) == (0, earlier_jobs + 2), outcome.text

    shared = json.loads((tmp_path / "shared.json").read_text())
    assert {site: set(sent) for site, sent in shared.items()} == {site: {"level", "summaries"} for site in LAST_SITES}
    assert [path.name.partition("-")[0] for path in (tmp_path / "models").iterdir()] == ["waits"]
    assert not (tmp_path / "predictions.csv").exists()
    assert set(table(tmp_path, "training/updates.csv")["site"]) == {"clinic-b", "clinic-d"}
    assert_nothing_leaked(hosts, tmp_path)

    own = hosts.records("clinic-d")
    (report,) = own.glob("studies/*/report.html")
    assert report.parent / "predictions.csv" in files_with_marker(own)  # The search can find what it looks for.
    assert list(report.parent.glob("*/gradcam-means.png"))
    models = sorted(read_model_info(path).model for path in report.parent.glob("models/*"))
    assert models == ["local:clinic-d", "waits"]
    summaries = [entry["sent"]["summaries"] for entry in sent_by(hosts, "clinic-d") if entry["task"] == "Summarize"]
    assert summaries == [shared["clinic-d"]["summaries"]]


def test_status_aborts_a_job_that_waits_and_the_tutorial_stops_what_it_started(hosts, cli):
    hosts.set_policy("clinic-b", require_approval=True)
    submitting = hosts.begin(f"{SUBMIT.strip()} --site clinic-b --out unwanted")
    wait_until(lambda: submitting.poll() is not None or "Waiting for clinic-b" in cli("status", hosts.coordinator).out)
    assert cli("status", hosts.coordinator, "--abort").code == 0
    output, _ = submitting.communicate(timeout=300)
    assert submitting.returncode == 1 and "abort" in output, output
    assert "0 are unfinished" in cli("status", hosts.coordinator, "--abort").err
    assert hosts.processes("clinic-b")
    hosts.run(STOP)
    wait_until(lambda: not hosts.processes())
