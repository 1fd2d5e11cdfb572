import json
import shutil
from datetime import UTC, datetime

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from nvflare.lighter.utils import serialize_pri_key

from fedmolar.privacy.masks import new_key_pair
from fedmolar.privacy.signatures import sign
from fedmolar.protocol.envelopes import AWAITS_APPROVAL, SendableError, SiteFailure
from fedmolar.protocol.tasks import AcceptRoster, Describe, OfferKey
from fedmolar.site.keys import masker_of
from support.hospitals import SITES, certificate, key_of, study

FOUR = (*SITES, "site-4")
SECURE = {"arms": ["fedavg"], "privacy__secure_sum": True}
LONG_AGO = {"not_valid_before": datetime(2001, 1, 1, tzinfo=UTC), "valid_days": 1}


def refusal(hospitals, offers):
    with pytest.raises(SiteFailure) as failure:
        hospitals.ask("site-1", AcceptRoster(offers=offers))
    return str(failure.value)


def statement(plan, site, offer):
    return json.dumps(["fedmolar exchange key", plan.id, plan.terms, site, offer.key, offer.token]).encode()


def test_a_key_that_its_site_did_not_sign_is_refused(hospitals):
    hospitals.start_job(study(**SECURE))
    offers = hospitals.offers()
    for change, cause in [
        ({"signature": ""}, "is not signed"),
        ({"key": new_key_pair()[1]}, "is not signed"),
        ({"token": "0" * 64}, "is not signed"),
        ({"certificate": "none"}, "has no certificate of this federation"),
        ({"certificate": certificate("site-2", root="site-2").decode()}, "has no certificate of this federation"),
        ({"certificate": certificate("site-2", **LONG_AGO).decode()}, "has a certificate that is out of date"),
        (dict(offers["site-3"]), "has another participant's certificate"),
    ]:
        forged = offers | {"site-2": offers["site-2"].model_copy(update=change)}
        assert f"refuses the key of site-2, which {cause}" in refusal(hospitals, forged)
    hospitals.ask("site-1", AcceptRoster(offers=offers))


def test_a_site_refuses_its_own_key_under_a_certificate_that_is_not_its_own(hospitals):
    """The holder of the root could otherwise show all sites the same false fingerprints."""
    hospitals.start_job(plan := study(**SECURE))
    offers = hospitals.offers()
    signature = sign(statement(plan, "site-1", offers["site-1"]), serialize_pri_key(key_of("forger")))
    forged = {"signature": signature, "certificate": certificate("site-1", key="forger").decode()}
    offers["site-1"] = offers["site-1"].model_copy(update=forged)
    hospitals.ask("site-2", AcceptRoster(offers=offers))
    assert "without the key that it has just made" in refusal(hospitals, offers)


def test_a_coordinator_who_kept_a_kits_key_cannot_swap_an_exchange_key_under_the_same_code(hospitals):
    """With its peers' exchange keys swapped, a site's masks would come off, and leave only its share of the noise."""

    def code_at(site, offers):
        hospitals.set_policy(site, require_approval=True)
        hospitals.start_job(plan)
        hospitals.ask(site, AcceptRoster(offers=offers | {site: hospitals.ask(site, OfferKey()).reply.offer}))
        with pytest.raises(SiteFailure, match=AWAITS_APPROVAL) as told:
            hospitals.ask(site, Describe())
        return told.value.cause

    hospitals.start_job(plan := study(**SECURE))
    offers, kits_key = hospitals.offers(), (hospitals.folder / "site-2/startup/client.key").read_bytes()
    swapped, sealer = offers["site-2"].model_copy(update={"key": new_key_pair()[1]}), Ed25519PrivateKey.generate()
    swapped.signature = sign(statement(plan, "site-2", swapped), kits_key)
    assert "is not sealed with that site's own key" in refusal(hospitals, offers | {"site-2": swapped})

    swapped.token = sealer.public_key().public_bytes_raw().hex()
    forged = statement(plan, "site-2", swapped)
    swapped.seal, swapped.signature = sealer.sign(forged).hex(), sign(forged, kits_key)
    assert code_at("site-1", offers | {"site-2": swapped}) != code_at("site-2", offers) == code_at("site-3", offers)


def test_a_study_does_not_go_on_with_a_site_that_has_forgotten_it(hospitals):
    for _ in range(2):
        hospitals.start_job(study(**SECURE))
        hospitals.agree_on_keys()
    shutil.rmtree(hospitals.own_folder("site-3") / "studies" / "study" / "work")
    hospitals.start_job(study(**SECURE))
    assert "site-3, whose records of this study are gone" in refusal(hospitals, hospitals.offers())


def test_without_an_id_one_site_cannot_be_kept_in_a_job_that_the_others_have_left(hospitals):
    hospitals.start_job(study(id=None, **SECURE))
    hospitals.agree_on_keys()
    stays = hospitals.federation.clients["site-1"]
    hospitals.start_job(study(id=None, **SECURE))
    hospitals.federation.clients["site-1"] = stays
    assert "site-2, site-3, whose records" in refusal(hospitals, hospitals.offers())


def test_keys_do_not_pass_to_other_settings_under_the_same_job_id(hospitals):
    """A longer roster would lower each site's share of the noise, while the masks of the short one still cancelled."""
    hospitals.start_job(study(**SECURE))
    hospitals.agree_on_keys()
    hospitals.jobs -= 1
    hospitals.start_job(study(FOUR, **SECURE))
    with pytest.raises(SendableError, match="agreed on no keys"):
        masker_of(hospitals.federation.clients["site-1"], "site-1")


@pytest.mark.parametrize("other", [{"train__lr": 1e-9}, {"id": "another"}])
def test_sites_that_were_given_different_studies_refuse_each_other(hospitals, other):
    hospitals.start_job(study(**SECURE), **{"site-2": study(**SECURE, **other)})
    assert "not signed for this study" in refusal(hospitals, hospitals.offers())


def test_a_second_roster_is_refused(hospitals):
    hospitals.start_job(study(FOUR, **SECURE))
    stale, offers = hospitals.offers(), hospitals.offers()
    assert "not the study's" in refusal(hospitals, {site: offers[site] for site in SITES})
    assert "without the key that it has just made" in refusal(hospitals, stale)
    hospitals.ask("site-1", AcceptRoster(offers=offers))
    assert "second roster" in refusal(hospitals, offers | {"site-2": stale["site-2"]})

    hospitals.start_job(study(SITES, **SECURE))
    assert "site-4, whose records of this study are gone, or who did not begin" in refusal(
        hospitals, hospitals.offers()
    )


@pytest.mark.parametrize(("sites", "settings"), [(SITES[:2], {}), (SITES, {"federation__quorum": 2})])
def test_a_site_does_not_rely_on_the_servers_checks(hospitals, sites, settings):
    hospitals.start_job(study(sites, **SECURE, **settings))
    with pytest.raises(SiteFailure, match=r"it refuses the study\. privacy\.secure_sum"):
        hospitals.ask("site-1", OfferKey())


def test_a_site_that_does_not_train_will_not_pad_the_roster(hospitals):
    hospitals.set_policy("site-1", test_only=True)
    hospitals.start_job(study(**SECURE))
    hospitals.agree_on_keys()
    with pytest.raises(SiteFailure, match=r"Name it in federation\.test_only"):
        hospitals.ask("site-1", Describe())
