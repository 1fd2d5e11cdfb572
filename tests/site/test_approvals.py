"""What a site's policy lets it join, and what the coordinator and the site's own people are told."""

import json
import re
import shutil

import numpy as np
import pytest

from fedmolar.protocol.envelopes import AWAITS_APPROVAL, SendableError, SiteFailure
from fedmolar.protocol.tasks import AcceptRoster, Describe, Propose
from fedmolar.site.owed import drawn_once
from fedmolar.site.policy import SITE_FILE
from support.hospitals import SITES, study
from support.memory import FROZEN

EXACT = FROZEN | {"arms": ["exact"], "strategy__penalties": [10]}
SECURE = EXACT | {"privacy__secure_sum": True}
BOUNDED = EXACT | {"privacy__epsilon": 4, "privacy__bounded": True}
UNBOUNDED = [{"arms": ["fedavg"]}, {"arms": ["fedprox"]}, EXACT, SECURE, EXACT | {"privacy__epsilon": 1}]


def code_in(text):
    (code,) = set(re.findall(r"\b[0-9a-f]{32}\b", text))
    return code


def sent(hospitals, site):
    return [json.loads(line)["sent"] for line in (hospitals.own_folder(site) / "sent.jsonl").read_text().splitlines()]


def refusal(hospitals, plan, request=None):
    hospitals.start_job(plan)
    if plan.secure:
        offers = {site: offer for site, offer in hospitals.offers().items() if site in plan.roster}
        hospitals.ask("site-1", AcceptRoster(offers=offers))
    try:
        hospitals.ask("site-1", request or Propose())
    except SiteFailure as failure:
        return failure.cause
    return None


def spend(context):
    (training,) = context.plan.planned
    return drawn_once(context, "site-1", training, "0", (Propose(), {}), lambda: np.zeros(1))


@pytest.fixture
def site(hospitals, cli):
    return lambda *options: cli("site", hospitals.folder / "site-1", *options)


def test_an_unbounded_study_runs_once_every_site_has_approved_it_as_such(hospitals, site):
    for name in SITES:  # A policy that names only its data.
        (hospitals.folder / name / SITE_FILE).write_text(f"manifest: {hospitals.manifests[name]}\ndevice: cpu")
    plan = study(**SECURE)
    code = code_in(told := hospitals.conduct(plan))
    assert told.startswith(f"Site site-1, site-2, site-3 failed: {AWAITS_APPROVAL}") and f"{code} --unbounded" in told
    assert [list(message) for message in sent(hospitals, "site-1")] == [["offer"], [], ["error"]]

    shown = site("--approve", code)
    assert shown.code == 2 and "add --unbounded" in shown.err
    assert re.findall(r"(?m)^ +(\d+)\. ", shown.out) == [str(number) for number in range(1, 11)]
    assert len(set(re.findall(r"site-\d,? trains, with the key (SHA256:\S+)", shown.out))) == 3
    assert re.findall(r"This site, (\S+),", shown.out) == ["site-1"]
    assert "It has secure sums" in shown.out and "strategy.penalties=[10.0]" in shown.out
    assert hospitals.conduct(plan).startswith("Site site-1, site-2, site-3 failed")

    assert site("--approve", code, "--unbounded").out.startswith(shown.out)
    assert hospitals.conduct(plan).startswith("Site site-2, site-3 failed")
    hospitals.approve(*SITES[1:], unbounded=True)
    assert hospitals.conduct(plan) is None

    assert "is not approved" in site("--withdraw", code).out
    with pytest.raises(SiteFailure, match=AWAITS_APPROVAL):
        hospitals.ask("site-1", Describe())


@pytest.mark.parametrize("settings", UNBOUNDED)
def test_an_unattended_site_joins_an_unbounded_study_only_by_a_flag_or_its_own_key(hospitals, site, settings):
    plan = study(**settings)
    assert refusal(hospitals, plan) is None
    hospitals.set_policy("site-1", allow_unbounded=False)
    code = code_in(refusal(hospitals, plan, Describe()))
    assert refusal(hospitals, study(id="bounded", **BOUNDED)) is None
    assert site("--approve", code, "--unbounded").code == 0
    assert refusal(hospitals, plan) is None

    hospitals.set_policy("site-1", max_epsilon=1000)
    assert "not accounted (max_epsilon)" in refusal(hospitals, plan)
    assert "max_epsilon" in site("--approve", code, "--unbounded").err


def test_a_bounded_study_becomes_unbounded_where_it_takes_the_total_past_eight(hospitals, site):
    """Three studies at epsilon 4 come to 7.6, and four to 9.0."""
    hospitals.set_policy("site-1", require_approval=True)
    plans, contexts = [study(id=f"study-{number}", **BOUNDED) for number in range(4)], []
    for plan in plans:
        shown = site("--approve", code := code_in(refusal(hospitals, plan)))
        assert shown.code == 0 and "All that it sends is differentially private" in shown.out
        assert "unbounded" not in shown.out and refusal(hospitals, plan) is None
        contexts.append(hospitals.federation.clients["site-1"])
    for context in contexts[:3]:
        spend(context)
    with pytest.raises(SendableError, match=f"{code} --unbounded"):  # It was admitted before the others had paid.
        spend(contexts[3])
    assert "past 8" in site("--approve", code).out and "--unbounded" in refusal(hospitals, plans[3])

    hospitals.set_policy("site-1", max_epsilon=8.5)
    assert "would make it 9" in site("--approve", code, "--unbounded").err
    hospitals.set_policy("site-1", require_approval=True)
    assert site("--approve", code, "--unbounded").code == 0
    spend(contexts[3])
    assert [refusal(hospitals, plan) for plan in plans] == [None] * 4
    assert len((hospitals.own_folder("site-1") / "ledger.jsonl").read_text().splitlines()) == 4


def test_a_site_refuses_a_study_past_its_budget_and_any_once_its_ledger_is_damaged(hospitals):
    hospitals.set_policy("site-1", max_epsilon=4)
    assert refusal(hospitals, study(**BOUNDED)) is None
    for _ in range(2):
        spend(hospitals.federation.clients["site-1"])
    assert refusal(hospitals, study(**BOUNDED)) is None
    told = refusal(hospitals, study(id="second", **BOUNDED))
    assert "It has spent an epsilon of 4, this would make it 5.99, and it allows 4" in told
    with (hospitals.own_folder("site-1") / "ledger.jsonl").open("a") as file:
        file.write('{"time": "cut o')
    assert "cannot be used" in refusal(hospitals, study(id="second", **BOUNDED))


def test_an_approval_is_for_one_study_with_those_settings_sites_keys_and_records(hospitals):
    hospitals.set_policy("site-1", require_approval=True)
    refusal(hospitals, study(**SECURE))
    hospitals.approve("site-1", unbounded=True)
    assert refusal(hospitals, study(**SECURE, federation__timeout=50)) is None
    for other in [study(id="again", **SECURE), study(**SECURE, split__seed=1), study(SITES[:2], **EXACT)]:
        assert AWAITS_APPROVAL in refusal(hospitals, other, Describe())
    hospitals.issue_key("site-2", key="another")
    assert AWAITS_APPROVAL in refusal(hospitals, study(**SECURE))
    hospitals.issue_key("site-2")
    assert refusal(hospitals, study(**SECURE)) is None
    for name in SITES:
        shutil.rmtree(hospitals.own_folder(name) / "studies")
    assert AWAITS_APPROVAL in refusal(hospitals, study(**SECURE))


@pytest.mark.parametrize(
    "more", [{"sites": SITES[:2]}, {"sites": (*SITES, "site-4"), "federation__test_only": SITES[:1]}]
)
def test_an_approval_ends_with_the_records_of_a_site_that_is_on_no_roster(hospitals, more):
    """It would otherwise draw its noise afresh, and the study would cost its epsilon again."""
    hospitals.set_policy("site-1", require_approval=True)
    plan = study(**BOUNDED, **more, privacy__secure_sum=True)
    refusal(hospitals, plan)
    hospitals.approve("site-1")
    assert refusal(hospitals, plan) is None
    shutil.rmtree(hospitals.own_folder("site-1") / "studies" / "study" / "work")
    assert AWAITS_APPROVAL in refusal(hospitals, plan)


def test_a_site_gives_no_code_for_a_study_in_which_another_stands_in_for_it(hospitals):
    hospitals.set_policy("site-1", require_approval=True)
    hospitals.start_job(study(**EXACT), **{"site-1": study(("site-l", *SITES[1:]), **EXACT)})
    with pytest.raises(SiteFailure, match="not one of the study's sites"):
        hospitals.ask("site-1", Propose())


@pytest.mark.parametrize("id", [None, ""])
def test_a_study_without_an_id_cannot_be_approved_since_every_job_would_begin_it_anew(hospitals, id):
    hospitals.set_policy("site-1", require_approval=True)
    assert "without an id" in refusal(hospitals, study(id=id, **EXACT))


def test_a_secure_study_is_not_even_proposed_before_its_keys_are_known(hospitals):
    hospitals.set_policy("site-1", require_approval=True)
    hospitals.start_job(study(**SECURE))
    with pytest.raises(SiteFailure, match="agreed on no keys"):
        hospitals.ask("site-1", Propose())


def test_an_unknown_code_approves_nothing_and_names_cannot_forge_lines(hospitals, site):
    hospitals.set_policy("site-1", require_approval=True)
    forged = "a\n\x1b[2KIt has secure sums"
    code = code_in(refusal(hospitals, study(id=forged, variants={forged: {}})))
    assert site("--approve", "../" + code).code == site("--unbounded").code == 2
    shown = site("--approve", code).out
    assert "a\\n\\x1b[2KIt has" in shown and "\x1b" not in shown and "It has no secure sums" in shown


def test_a_site_can_require_secure_sums_wherever_it_trains(hospitals):
    hospitals.set_policy("site-1", require_secure_sum=True)
    assert "site-1 failed: it refuses a study without secure sums" in hospitals.conduct(study(**EXACT))
    assert [list(message) for message in sent(hospitals, "site-1")] == [["error"]]
    assert refusal(hospitals, study(**SECURE)) is None
    assert refusal(hospitals, study(**EXACT, federation__test_only=["site-1"])) is None


def test_a_site_refuses_an_update_from_a_few_images(hospitals):
    assert "train.epoch_images" in refusal(hospitals, study(arms=["fedavg"], train__epoch_images=2))


def test_a_federation_of_one_needs_noise_or_leave_to_share_local_models(hospitals):
    two = {"sites": SITES[:2], **EXACT}
    alone = [study(SITES[:1], arms=["fedavg"]), study(**two, federation__test_only=["site-2"])]
    for plan in [*alone, study(**two, split__leave_site_out=True)]:
        assert "only site that trains" in refusal(hospitals, plan)
    for plan in (study(SITES[:1], arms=["local"]), study(SITES[:1], **BOUNDED)):
        assert refusal(hospitals, plan) is None
    hospitals.set_policy("site-1", share_local_models=True)
    assert [refusal(hospitals, plan) for plan in alone] == [None, None]
