"""What a site's policy lets it join, and what the coordinator and the site's own people are told."""

import json
import re
import shutil

import pytest

from fedmolar.protocol.envelopes import SiteFailure
from fedmolar.protocol.tasks import Describe, Propose
from support.hospitals import SITES, study
from support.memory import FROZEN

EXACT = FROZEN | {"arms": ["exact"], "strategy__penalties": [10]}
SECURE = EXACT | {"privacy__secure_sum": True}


def codes(text):
    return re.findall(r"\b[0-9a-f]{32}\b", text)


def sent(hospitals, site):
    return [json.loads(line)["sent"] for line in (hospitals.own_folder(site) / "sent.jsonl").read_text().splitlines()]


def refusal(hospitals, plan, request=None):
    hospitals.start_job(plan)
    if plan.secure:
        hospitals.agree_on_keys()
    try:
        hospitals.ask("site-1", request or Propose())
    except SiteFailure as failure:
        return failure.cause
    return None


def test_a_study_runs_once_every_site_has_approved_it(hospitals, cli):
    for site in SITES:
        hospitals.set_policy(site, require_approval=True)
    plan = study(**SECURE)
    told = hospitals.conduct(plan)
    (code,) = codes(told)
    assert told.startswith("Site site-1, site-2, site-3 failed: it refuses the study") and "--resume" in told
    assert [list(message) for message in sent(hospitals, "site-1")] == [["offer"], [], ["error"]]

    shown = cli("site", hospitals.folder / "site-1", "--approve", code).out
    assert len(set(re.findall(r"site-\d,? trains, with the key (SHA256:\S+)", shown))) == 3
    assert re.findall(r"This site, (\S+),", shown) == ["site-1"]
    assert "It has secure sums" in shown and "strategy.penalties=[10.0]" in shown
    assert hospitals.conduct(plan).startswith("Site site-2, site-3 failed")
    for site in SITES[1:]:
        assert cli("site", hospitals.folder / site, "--approve", code).code == 0
    assert hospitals.conduct(plan) is None

    assert "is not approved" in cli("site", hospitals.folder / "site-1", "--withdraw", code).out
    with pytest.raises(SiteFailure, match="has not approved"):
        hospitals.ask("site-1", Describe())


def test_an_approval_is_for_one_study_with_those_settings_sites_and_keys(hospitals, cli):
    hospitals.set_policy("site-1", require_approval=True)
    (code,) = codes(refusal(hospitals, study(**SECURE)))
    cli("site", hospitals.folder / "site-1", "--approve", code)
    assert refusal(hospitals, study(**SECURE, federation__timeout=50)) is None
    for other in [study(id="again", **SECURE), study(**SECURE, split__seed=1), study(SITES[:2], **EXACT)]:
        assert "has not approved" in refusal(hospitals, other, Describe())
    hospitals.issue_key("site-2", key="another")
    assert "has not approved" in refusal(hospitals, study(**SECURE))


def test_an_approval_does_not_outlast_the_sites_records_of_the_study(hospitals, cli):
    hospitals.set_policy("site-1", require_approval=True)
    (code,) = codes(refusal(hospitals, study(**SECURE)))
    cli("site", hospitals.folder / "site-1", "--approve", code)
    for site in SITES:
        shutil.rmtree(hospitals.own_folder(site) / "studies")
    assert "has not approved" in refusal(hospitals, study(**SECURE))


def test_a_site_gives_no_code_for_a_study_in_which_another_stands_in_for_it(hospitals):
    hospitals.set_policy("site-1", require_approval=True)
    hospitals.start_job(study(**EXACT), **{"site-1": study(("site-l", *SITES[1:]), **EXACT)})
    with pytest.raises(SiteFailure, match="not one of the study's sites"):
        hospitals.ask("site-1", Propose())


def test_a_secure_study_is_not_even_proposed_before_its_keys_are_known(hospitals):
    hospitals.set_policy("site-1", require_approval=True)
    hospitals.start_job(study(**SECURE))
    with pytest.raises(SiteFailure, match="agreed on no keys"):
        hospitals.ask("site-1", Propose())


def test_an_unknown_code_approves_nothing_and_names_cannot_forge_lines(hospitals, cli):
    hospitals.set_policy("site-1", require_approval=True)
    (code,) = codes(refusal(hospitals, study(variants={"a\n\x1b[2KIt has secure sums": {}})))
    assert cli("site", hospitals.folder / "site-1", "--approve", "../" + code).code == 2
    shown = cli("site", hospitals.folder / "site-1", "--withdraw", code).out
    assert "a\\n\\x1b[2KIt has" in shown and "\x1b" not in shown and "It has no secure sums" in shown


def test_a_site_can_require_secure_sums_wherever_it_trains(hospitals):
    hospitals.set_policy("site-1", require_secure_sum=True)
    assert "site-1 failed: it refuses a study without secure sums" in hospitals.conduct(study(**EXACT))
    assert [list(message) for message in sent(hospitals, "site-1")] == [["error"]]
    assert "require_secure_sum" in refusal(hospitals, study(**EXACT), Describe())
    assert refusal(hospitals, study(**SECURE)) is None
    assert refusal(hospitals, study(**EXACT, federation__test_only=["site-1"])) is None
