"""A real server on loopback turns on two real sites: one as provisioned, and one with NVFlare's own launcher."""

import time
import uuid

import pytest
from nvflare.private.defs import RequestHeader, SysCommandTopic, TrainingTopic

from fedmolar.deploy.kits import kit_weaknesses
from fedmolar.deploy.loopback import LoopbackFederation
from fedmolar.settings.schema import PhantomSettings
from fedmolar_analysis.files import read_json, write_json, write_text
from support.commands import REPOSITORY

pytestmark = pytest.mark.nvflare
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
