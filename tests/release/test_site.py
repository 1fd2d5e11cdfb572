"""A site's kit, ledger and records of version 0.2.0."""

import json
import shutil
import stat

import pytest

from fedmolar.data.snapshot import Snapshot
from fedmolar.models.tensor_files import load_arrays
from fedmolar.protocol.envelopes import SendableError, SiteFailure
from fedmolar.protocol.tasks import Describe, Propose, Summarize
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.records import Records
from fedmolar.site.owed import drawn_once
from fedmolar.site.policy import SITE_FILE, read_policy
from fedmolar_analysis.files import write_json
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


@pytest.fixture
def upgraded(hospitals, cli):
    assert cli("site", hospitals.folder / "site-1", "--config", "demo").code == 0
    return hospitals


def private(id, epsilon, **more):
    return study(["site-1"], id, **HEADS, arms=["exact"], privacy__epsilon=epsilon, privacy__steps=2, **more)


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def change_policy(hospitals, old, new):
    path = hospitals.folder / "site-1" / SITE_FILE
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("names_its_folder", [True, False])
def test_its_records_move_out_of_the_kit_whole_and_it_keeps_its_key(hospitals, cli, names_its_folder):
    if not names_its_folder:
        change_policy(hospitals, "folder: ../fedmolar-data", "")
        (hospitals.own_folder("site-1") / "sent.jsonl").unlink()  # A site may let its log go, and keep its ledger.
    kit, old = hospitals.folder / "site-1", hospitals.own_folder("site-1")
    records, startup = files(old), files(kit / "startup")
    write_json(next(old.glob("studies/*/work/job-*")) / "keys" / "site-1.json", {"private": "left by a job"})
    with pytest.raises(SendableError, match="Run `fedmolar site KIT`"):
        hospitals.start_job(private("third", 1))

    for moves in (True, False):
        outcome = cli("site", kit, "--config", "demo")
        assert outcome.code == 0 and ("moved out of its kit" in outcome.out) == moves
        assert "spent an epsilon of 2.31 at delta 1e-05, and it allows 6" in outcome.out
    folder, policy = hospitals.own_folder("site-1"), read_policy(kit / SITE_FILE)
    assert not old.exists() and not folder.is_relative_to(kit) and stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert files(folder).items() >= records.items() and files(kit / "startup") == startup
    assert b"left by a job" not in b"".join(files(folder).values())
    assert (policy.max_epsilon, policy.sharing, policy.columns) == (6, "summaries", {})


def test_what_it_has_spent_counts_against_a_new_study_even_under_an_old_name(upgraded):
    for id in ("third", FIRST_STUDY):
        upgraded.start_job(private(id, 5.9, privacy__bounded=True))
        with pytest.raises(SiteFailure, match=r"It has spent an epsilon of 2\.3"):
            upgraded.ask("site-1", Propose())


@pytest.mark.parametrize(("epsilon", "bounded"), [(0.1, True), (2, False)])
def test_its_stored_noisy_answers_are_neither_sent_under_another_plan_nor_paid_twice(upgraded, epsilon, bounded):
    upgraded.start_job(plan := private(FIRST_STUDY, epsilon, privacy__bounded=bounded))
    ledger, (training,) = upgraded.own_folder("site-1") / "ledger.jsonl", plan.planned
    paid = ledger.read_text()
    with pytest.raises(SendableError, match=r"began under version 0\.2\.0"):
        drawn_once(upgraded.federation.clients["site-1"], "site-1", training, "0", (Describe(), {}), list)
    assert ledger.read_text() == paid


def test_without_approval_it_now_joins_bounded_studies_only(upgraded):
    change_policy(upgraded, "max_epsilon: 6", "max_epsilon: null")
    upgraded.start_job(private("third", 4, privacy__bounded=True))
    upgraded.ask("site-1", Propose())
    upgraded.start_job(private("third", 4))
    with pytest.raises(SiteFailure, match="--unbounded"):
        upgraded.ask("site-1", Propose())


def test_a_study_that_knows_the_plain_hash_of_its_data_goes_on_with_that(hospitals, cli):
    folder = hospitals.own_folder("site-1")
    plain = Snapshot.read(next(folder.glob("studies/a*/work/*/snapshot.json"))).sites["site-1"].data_hash
    with (folder / "sent.jsonl").open("a") as log:
        print(json.dumps({"sent": {"description": {"data_hash": plain}}}), file=log)
    assert cli("site", hospitals.folder / "site-1", "--config", "demo").code == 0
    for id in (FIRST_STUDY, "third"):
        hospitals.start_job(study(["site-1"], id))
        assert (hospitals.federation.clients["site-1"].data_hash("site-1") == plain) == (id == FIRST_STUDY)


def test_its_records_give_what_it_sent_then(upgraded):
    hospitals, folder = upgraded, upgraded.own_folder("site-1")
    change_policy(hospitals, "max_epsilon: 6", "allow_unbounded: true")
    log = [json.loads(line)["sent"] for line in (folder / "sent.jsonl").read_text().splitlines()]
    then = {part: next(sent[part] for sent in log if part in sent) for part in ("description", "summaries")}
    records = Records(RunFolder(folder / "studies" / FIRST_STUDY))
    (result,) = records.results()
    ((_, head),) = records.models(result.training)
    assert result.epsilon == 2 and "head.weight" in head and load_arrays(records.encoder_file(result.encoder))

    hospitals.start_job(private(FIRST_STUDY, 2))
    described = hospitals.ask("site-1", Describe(scored={"site-1": [result.training]})).reply.description
    assert described.data_hash == then["description"]["data_hash"]
    groups = hospitals.ask("site-1", Summarize()).reply.parts()["summaries"]["groups"]
    for now, earlier in zip(groups, then["summaries"]["groups"], strict=True):
        assert all(now.get(name) == earlier.get(name) for name in ("split", "withheld", "auc", "true_positives"))


def test_the_site_command_says_what_each_kind_of_study_could_show_and_get(upgraded, cli):
    kit = upgraded.folder / "site-1"
    log = (upgraded.own_folder("site-1") / "sent.jsonl").read_text()
    bounded, paper = cli("site", kit).out, cli("site", kit, "--config", "paper").out
    assert "This study is bounded" in bounded and "at epsilon 4" in bounded
    assert '"training_cases": {"0": null}, "data_hash": ""' in bounded
    leaves, _, stays = paper.partition("These stay here")
    assert "is unbounded" in leaves and "confusion counts" in leaves and "A histogram of each" in stays
    assert (upgraded.own_folder("site-1") / "sent.jsonl").read_text() == log
