"""A site's kit, ledger and records of version 0.2.0."""

import json
import shutil
import stat

import pytest

from fedmolar.protocol.envelopes import SiteFailure
from fedmolar.protocol.tasks import Describe, Propose, Summarize
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.records import Records
from fedmolar.site.policy import SITE_FILE, read_policy
from support.commands import RELEASE_1, RELEASE_2
from support.hospitals import Hospitals, study

FIRST_STUDY = "a" * 32
HEADS = {"model__name": "hf:tiny/dinov2", "model__weights": "imagenet", "model__layer": 2, "model__grid": 2}


@pytest.fixture
def hospitals(tmp_path):
    kit = shutil.copytree(RELEASE_2 / "kits/site-1", tmp_path / "release-2/kits/site-1")
    cohort = shutil.copytree(RELEASE_1 / "cohort", tmp_path / "release-1/cohort")
    shutil.copy(RELEASE_2 / "site-1.csv", cohort)
    return Hospitals(kit.parent, {})


def private(id, epsilon):
    return study(["site-1"], id, **HEADS, arms=["exact"], privacy__epsilon=epsilon, privacy__steps=2)


def test_its_policy_and_ledger_open_and_its_folder_becomes_private(hospitals, cli):
    kit, folder = hospitals.folder / "site-1", hospitals.own_folder("site-1")
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    policy = read_policy(kit / SITE_FILE)
    assert (policy.max_epsilon, policy.sharing, policy.columns) == (6, "summaries", {})
    outcome = cli("site", kit)
    assert outcome.code == 0 and "spent an epsilon of 2.31 at delta 1e-05, and it allows 6" in outcome.out
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert all(path.read_bytes() == held for path, held in before.items())


def test_what_it_has_spent_counts_against_a_new_study(hospitals):
    hospitals.start_job(private("third", 5.9))
    with pytest.raises(SiteFailure, match=r"It has spent an epsilon of 2\.3"):
        hospitals.ask("site-1", Propose())


def test_its_records_give_what_it_sent_then(hospitals):
    folder = hospitals.own_folder("site-1")
    log = [json.loads(line)["sent"] for line in (folder / "sent.jsonl").read_text().splitlines()]
    then = {part: next(sent[part] for sent in log if part in sent) for part in ("description", "summaries")}
    records = Records(RunFolder(folder / "studies" / FIRST_STUDY))
    (result,) = records.results()
    ((_, head),) = records.models(result.training)
    assert result.epsilon == 2 and "head.weight" in head and records.read_encoder(result.encoder)

    hospitals.start_job(private(FIRST_STUDY, 2))
    described = hospitals.ask("site-1", Describe(scored={"site-1": [result.training]})).reply.description
    assert described.data_hash == then["description"]["data_hash"]
    groups = hospitals.ask("site-1", Summarize()).reply.parts()["summaries"]["groups"]
    for now, earlier in zip(groups, then["summaries"]["groups"], strict=True):
        assert all(now.get(name) == earlier.get(name) for name in ("split", "withheld", "auc", "true_positives"))
