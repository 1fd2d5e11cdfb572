"""A real server on loopback turns on two real sites: one as provisioned, and one with NVFlare's own launcher."""

import time
import uuid
from types import SimpleNamespace

import pytest
from nvflare.apis.workspace import Workspace
from nvflare.fuel.utils.zip_utils import zip_directory_to_bytes
from nvflare.lighter.utils import sign_folders
from nvflare.private.admin_defs import Message
from nvflare.private.defs import RequestHeader, SysCommandTopic, TrainingTopic
from nvflare.private.fed.app.default_app_validator import DefaultAppValidator
from nvflare.private.fed.client.client_req_processors import ClientRequestProcessors
from nvflare.private.fed.utils.app_authz import AppAuthzService
from nvflare.private.fed.utils.app_deployer import AppDeployer

from fedmolar.deploy.kits import kit_weaknesses
from fedmolar.deploy.loopback import LoopbackFederation
from fedmolar.flare.jobs import write_job
from fedmolar.flare.launchers import SiteLauncher
from fedmolar.settings.schema import PhantomSettings
from fedmolar_analysis.files import read_json, write_json, write_text
from support.commands import REPOSITORY
from support.hospitals import certificate, key_of, study

STOCK = "nvflare.app_common.job_launcher.client_process_launcher.ClientProcessJobLauncher"
JOB = str(uuid.uuid4())


def deploy(job, in_meta=None):
    headers = {RequestHeader.JOB_ID: job, RequestHeader.JOB_META: {"job_id": in_meta or job}}
    return {"topic": TrainingTopic.DEPLOY, "headers": headers}


ORDERS = {
    "read": {"topic": SysCommandTopic.SHELL, "body": "cat notes/a.txt"},
    "look around": {"topic": SysCommandTopic.REPORT_ENV},
    "delete": {"topic": TrainingTopic.DELETE_RUN, "headers": {RequestHeader.JOB_ID: "notes"}},
    "deploy over": deploy("records"),
    "two names": deploy(JOB, in_meta="local"),
    "deploy": deploy(JOB),
}


def change(path, edit):
    edit(settings := read_json(path))
    write_json(path, settings)


@pytest.mark.nvflare
def test_a_server_can_neither_read_nor_delete_a_sites_files(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY / "tests"))
    with LoopbackFederation(tmp_path, PhantomSettings(sites=2, scale=0.05), {}) as federation:
        server, (guarded, stock) = federation.kits.server, federation.kits.sites
        rogue = {"id": "rogue", "path": "support.rogue_server.Rogue"}
        change(server / "local/resources.json", lambda settings: settings["components"].append(rogue))
        change(stock / "local/resources.json", lambda settings: settings["components"][-1].update(path=STOCK))
        for kit in (guarded, stock):
            write_text(kit / "notes/a.txt", "a secret")
            write_text(kit / "records/a.txt", "a record")
            # A coordinator can sign any job, so this only saves the test the signing.
            change(kit / "startup/fed_client.json", lambda settings: settings.update(require_signed_jobs=False))
        federation.start()
        write_json(server / "orders.json", list(ORDERS.values()))
        for _ in range(1200):
            if (server / "replies.json").exists():
                break
            time.sleep(0.1)
    told = {site: dict(zip(ORDERS, said, strict=True)) for site, said in read_json(server / "replies.json").items()}

    assert "a secret" in told["site-2"]["read"] and str(stock) in told["site-2"]["look around"]
    assert not list(stock.glob("*/a.txt")) and "can read and delete" in kit_weaknesses(stock)[0]

    assert [told["site-1"][name] for name in ("read", "look around", "delete")] == ["invalid_request"] * 3
    assert [told["site-1"][name] for name in ("deploy over", "two names")] == ["a job's id must be a UUID"] * 2
    assert told["site-1"]["deploy"] == told["site-2"]["deploy"] and "Missing config" in told["site-1"]["deploy"]
    assert len(list(guarded.glob("*/a.txt"))) == 2 and kit_weaknesses(guarded) == []


def test_nvflare_leaves_a_job_with_code_ready_to_start_if_its_check_is_made_to_fail(tmp_path, monkeypatch):
    """The reason for the guard below."""
    write_job(tmp_path / "job", study(), simulated=True)
    for part in ("startup", "local"):
        (tmp_path / "kit" / part).mkdir(parents=True)
    monkeypatch.setattr(AppAuthzService, "app_validator", DefaultAppValidator("client"))
    kit, app = Workspace(str(tmp_path / "kit"), "site-1"), zip_directory_to_bytes(str(tmp_path / "job/app"), "")
    with pytest.raises(Exception, match="must be a str"):
        AppDeployer().deploy(kit, JOB, {"submitter_role": 0}, "app", app, None)
    assert read_json(tmp_path / "kit" / JOB / "meta.json")["byoc"] and list(tmp_path.glob("kit/*/*/custom/*"))


@pytest.mark.parametrize(
    ("file", "meta", "is_taken"),
    [
        (None, {}, True),
        ("custom/sitecustomize.py", {}, False),
        ("config/comm_config.json", {}, False),
        (None, {"launcher_spec": {"default": {"docker": {"image": "any"}}}}, False),
    ],
)
def test_a_site_unpacks_only_a_job_of_settings(tmp_path, monkeypatch, file, meta, is_taken):
    write_job(tmp_path / "job", study(), simulated=False)
    if file:
        write_text(tmp_path / "job/app" / file, "")
    (tmp_path / "admin.crt").write_bytes(certificate("admin"))
    sign_folders(str(tmp_path / "job"), key_of("admin"), str(tmp_path / "admin.crt"))
    handler = SimpleNamespace(get_topics=lambda: [TrainingTopic.DEPLOY], process=lambda *_: Message("", "unpacked"))
    monkeypatch.setattr(ClientRequestProcessors, "request_processors", handlers := [handler])
    SiteLauncher()
    request = Message(TrainingTopic.DEPLOY, zip_directory_to_bytes(str(tmp_path / "job/app"), ""))
    request.set_headers({RequestHeader.JOB_ID: JOB, RequestHeader.JOB_META: meta})
    told = handlers[0].process(request, SimpleNamespace(get_client_name=lambda: "site-1")).body
    assert told == ("unpacked" if is_taken else "a job may bring only fedmolar's settings, and no code")
