"""What real sites do when the server departs from the protocol of secure sums."""

import numpy as np
import pytest

from fedmolar.models.architecture import Architecture
from fedmolar.models.tensor_files import prefixed
from fedmolar.models.weights import initial_network, to_arrays
from fedmolar.privacy.fixed_point import WEIGHTS
from fedmolar.privacy.masks import MaskedSum, MasksRemain
from fedmolar.protocol.envelopes import Envelope, SiteFailure
from fedmolar.protocol.plan import Training
from fedmolar.protocol.tasks import TrainRound
from support.hospitals import SITES, study
from support.memory import FROZEN, TINY_NETWORK, failing_after

PLAN = study(arms=["fedavg"], privacy__secure_sum=True, model__name=TINY_NETWORK)
TRAINING = Training(arm="fedavg", variant="default", fold=0, seed=0)


@pytest.fixture
def train(hospitals):
    for site in SITES:
        hospitals.set_policy(site, allow_imports=[TINY_NETWORK])
    hospitals.start_job(PLAN)
    hospitals.agree_on_keys()

    def ask(site, weights=0, round=0, finished=(), **changes):
        sent = prefixed("model", to_arrays(initial_network(PLAN.settings.model, weights).state_dict()))
        request = {"training": TRAINING, "rounds_done": round, "state_round": round - 1 if round else None} | changes
        request = TrainRound(architecture=Architecture(name=TINY_NETWORK), **request)
        return hospitals.ask(site, request, sent, finished).arrays

    return ask


def reveal(messages):
    total = MaskedSum(sum(piece.size for piece in messages[0].values()) - 1, WEIGHTS)
    for message in messages:
        total.add(message)
    return total.reveal()


def test_a_repeated_request_needs_fresh_keys_and_a_changed_one_is_refused(hospitals, train):
    first = [train(site) for site in SITES]
    with pytest.raises(SiteFailure, match="has answered this round under these keys"):
        train("site-1")
    hospitals.start_job(PLAN)
    hospitals.agree_on_keys()
    with pytest.raises(SiteFailure, match="refuses a changed request"):
        train("site-1", weights=1, finished=[TRAINING.key])
    second = [train(site) for site in SITES]
    assert not np.any(first[0]["masked-0"] == second[0]["masked-0"])
    np.testing.assert_array_equal(reveal(first), reveal(second))


def test_a_site_whose_sum_overflowed_answers_no_more(hospitals):
    """Or the server could find the site's own loss for any head, by scaling the head until the site refuses."""
    plan = study(**FROZEN, arms=["exact"], privacy__secure_sum=True)
    assert "lost its connection" in hospitals.conduct(plan, failing_after(30))
    last = Envelope.unpack(hospitals.federation.exchanges("SumOverCases")[-1].sent)
    for scale in (1e30, 1):
        hospitals.start_job(plan)
        hospitals.agree_on_keys()
        head = {"0/head": np.full_like(last.arrays["0/head"], scale)}
        with pytest.raises(SiteFailure, match="too large for a secure sum"):
            hospitals.ask("site-1", last.request, head)
    assert hospitals.ask("site-2", last.request, head).arrays


def test_sites_that_were_once_sent_different_weights_give_no_sum_then_or_later(train):
    apart = [train(site, weights=int(site == "site-1")) for site in SITES]
    alike = [train(site, round=1) for site in SITES]
    for messages in (apart, alike):
        with pytest.raises(MasksRemain):
            reveal(messages)


@pytest.mark.parametrize(
    "changes", [{"round": 3}, {"round": 1, "state_round": None}, {"training": TRAINING.model_copy(update={"seed": 1})}]
)
def test_no_round_is_answered_beyond_those_of_the_study(train, changes):
    with pytest.raises(SiteFailure, match="of this study"):
        train("site-1", **changes)


def test_no_update_leaves_before_keys_are_agreed(hospitals, train):
    hospitals.start_job(PLAN)
    with pytest.raises(SiteFailure, match="agreed on no keys"):
        train("site-1")


def test_secure_sums_lift_the_refusals_of_the_exact_arms(hospitals):
    for site in SITES:
        hospitals.set_policy(site, min_cases=1000)
    settings = FROZEN | {"arms": ["exact", "exact_personal"], "strategy__penalties": [10], "split__fold": "none"}
    assert "refuses the exact arms" in hospitals.conduct(study(id="plain", **settings))
    assert hospitals.conduct(study(**settings, privacy__secure_sum=True)) is None
    assert {array.dtype.name for e in hospitals.federation.log for array in e.answered.arrays.values()} == {"uint64"}
