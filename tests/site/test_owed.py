"""A server that asks a real site for more than its plan owes."""

import json

import numpy as np
import pandas as pd
import pytest

from fedmolar.models.architecture import Architecture
from fedmolar.models.tensor_files import prefixed
from fedmolar.models.weights import initial_network, to_arrays
from fedmolar.protocol.envelopes import Envelope, SiteFailure
from fedmolar.protocol.plan import Training
from fedmolar.protocol.tasks import (
    Describe,
    Score,
    Summarize,
    TrainRound,
    Validate,
    WriteOwnReport,
    encoder_id,
)
from fedmolar.site.answering import NO_ANSWER
from support.hospitals import SITES, Hospitals, study
from support.memory import FROZEN, TINY_NETWORK

EXACT = FROZEN | {"arms": ["exact"], "strategy__penalties": [10]}
BOUNDED = FROZEN | {"arms": ["exact"], "privacy__epsilon": 4, "privacy__bounded": True}
NETWORKS = {"arms": ["local", "fedavg"], "model__name": TINY_NETWORK, "train__rounds": 1}
FEDAVG = Training(arm="fedavg", variant="default", fold=0, seed=0)
LOCAL = FEDAVG.model_copy(update={"arm": "local", "home": "site-1"})


def last(hospitals, kind):
    """What an honest server last asked of the first site."""
    return Envelope.unpack([one for one in hospitals.federation.exchanges(kind) if one.sites == ["site-1"]][-1].sent)


def refusal(hospitals, request, arrays=None):
    with pytest.raises(SiteFailure) as failure:
        hospitals.ask("site-1", request, arrays)
    return failure.value.cause


@pytest.fixture
def hospitals(tmp_path, manifests):
    return Hospitals(tmp_path, manifests, min_cases=1)


@pytest.fixture
def ask(hospitals):
    """Ask the first site about a network, with the weights of a seed."""
    for site in SITES:
        hospitals.set_policy(site, allow_imports=[TINY_NETWORK], min_cases=1)
    hospitals.start_job(plan := study(**NETWORKS, privacy__secure_sum=True))
    hospitals.agree_on_keys()

    def ask(kind, training, seed=0, **fields):
        sent = prefixed("model", to_arrays(initial_network(plan.settings.model, seed).state_dict()))
        request = kind(training=training, architecture=Architecture(name=TINY_NETWORK), **fields)
        try:
            return hospitals.ask("site-1", request, sent).reply
        except SiteFailure as failure:
            return failure.cause

    return ask


def test_a_head_has_one_encoder_and_is_scored_once_in_any_job(hospitals):
    plan = study(SITES[:2], **EXACT)
    assert hospitals.conduct(plan) is None
    score, encode, sums = (last(hospitals, kind) for kind in ("Score", "Encode", "SumOverCases"))
    summaries = hospitals.ask("site-1", Summarize()).reply
    hospitals.start_job(plan)

    other_head = {name: -array for name, array in score.arrays.items()}
    assert "changed request" in refusal(hospitals, score.request, other_head)
    hospitals.ask("site-1", score.request, score.arrays, finished=[score.request.training.key])
    assert "changed request" in refusal(hospitals, score.request, other_head)
    assert hospitals.ask("site-1", Summarize()).reply == summaries

    weights = {name: array * 2 for name, array in encode.arrays.items()}
    second = {"encoder": encoder_id(encode.request.architecture, weights)}
    assert "second encoder" in refusal(hospitals, encode.request.model_copy(update=second), weights)
    sums.request.questions[0].encoder = second["encoder"]
    assert "second encoder" in refusal(hospitals, sums.request, sums.arrays)


def test_the_pooled_histograms_are_answered_once(hospitals):
    hospitals.set_policy("site-1", sharing="histograms", min_cases=1)
    assert hospitals.conduct(study(SITES[:2], **EXACT)) is None
    request = last(hospitals, "SumPlacements").request
    hospitals.ask("site-1", request)
    request.pooled.groups.clear()
    assert "changed request" in refusal(hospitals, request)


def test_a_network_is_validated_once_a_round_and_scored_once(ask):
    for kind, fields in [(Validate, {"rounds_done": 1}), (Score, {"weights": "sent"})]:
        assert ask(kind, FEDAVG, **fields).curve == ask(kind, FEDAVG, **fields).curve
        assert "changed request" in ask(kind, FEDAVG, seed=1, **fields)
    for done in (0, 2):
        assert "no round of this study" in ask(Validate, FEDAVG, rounds_done=done)
    assert "not its part" in ask(Validate, LOCAL, rounds_done=1)


def test_a_local_model_trains_only_its_own_rounds_and_its_training_loss_stays(hospitals, ask):
    (point,) = ask(TrainRound, LOCAL).curve
    assert point.train_loss is None and point.validation_loss
    assert not any("train_loss" in figures for _, figures, _ in hospitals.federation.scalars)
    (kept,) = hospitals.own_folder("site-1").glob("studies/study/work/records/local*/result.json")
    assert "train_loss" in kept.read_text()
    assert ask(TrainRound, FEDAVG).curve[0].train_loss
    assert "changed request" in ask(TrainRound, LOCAL, seed=1)
    assert "no round of this study" in ask(TrainRound, LOCAL, rounds_done=50, state_round=49)
    assert "not its part" in ask(TrainRound, LOCAL.model_copy(update={"home": "site-2"}))


@pytest.mark.parametrize("same_job_id", [False, True])
def test_nothing_is_answered_once_a_row_is_gone(hospitals, same_job_id):
    """Sums would differ by that row, old scores would join other rows, and an old job's id would bring it back."""
    plan = study(SITES[:2], **EXACT)
    assert hospitals.conduct(plan) is None
    asked = [last(hospitals, kind) for kind in ("Describe", "Encode", "SumOverCases", "Score", "Summarize")]
    fewer = hospitals.manifests["site-1"].with_name("but-the-first.csv")
    pd.read_csv(hospitals.manifests["site-1"], dtype=str)[1:].to_csv(fewer, index=False)
    hospitals.set_policy("site-1", manifest=str(fewer), min_cases=1)
    hospitals.jobs -= same_job_id
    hospitals.start_job(plan)
    for envelope in asked:
        assert "its data have changed" in refusal(hospitals, envelope.request, envelope.arrays)


def test_a_study_may_grow_but_keeps_its_settings_and_sites(hospitals):
    for plan in (study(**EXACT), study(**EXACT, seeds=[0, 1], split__fold="all", federation__quorum=2)):
        hospitals.start_job(plan)
        hospitals.ask("site-1", Describe())
    for plan in (
        study(**EXACT, split__seed=1),
        study(**EXACT, analysis__threshold_data="both"),
        study(SITES[:2], **EXACT),
    ):
        hospitals.start_job(plan)
        assert "other settings or sites" in refusal(hospitals, Describe())


def test_a_bounded_study_cannot_spend_its_epsilon_again_on_another_seed(hospitals):
    hospitals.start_job(study(SITES[:2], **BOUNDED))
    hospitals.ask("site-1", Describe())
    for other in (BOUNDED | {"seeds": [1]}, BOUNDED | {"privacy__bounded": False, "variants": {"other": {}}}):
        hospitals.start_job(study(SITES[:2], **other))
        assert "began with another seed, model or privacy.bounded" in refusal(hospitals, Describe())


def test_a_bounded_study_gets_only_its_own_tasks_and_no_reason_for_a_failure(hospitals):
    hospitals.set_policy("site-1", manifest="gone.csv")
    hospitals.start_job(study(SITES[:2], **BOUNDED))
    assert "no task of a bounded study" in refusal(hospitals, Summarize())
    assert refusal(hospitals, Describe()) == f"failed: {NO_ANSWER}"
    assert "gone.csv" in hospitals.last_error("site-1")
    assert hospitals.ask("site-1", WriteOwnReport()).reply.parts() == {}


def test_no_exchange_key_reaches_the_disk(hospitals, ask):
    assert np.isfinite(ask(TrainRound, FEDAVG).update_norm)
    private = hospitals.federation.clients["site-1"].keys["private"]
    files = [path for path in hospitals.folder.rglob("*") if path.is_file()]
    assert len(private) == 64 and not [path for path in files if private.encode() in path.read_bytes()]


def test_the_hash_of_a_sites_data_shows_a_change_but_confirms_no_guess(hospitals, manifests):
    hospitals.set_policy("site-2", manifest=str(manifests["site-1"]), min_cases=1)
    told = []
    for id, site in [("one", "site-1"), ("other", "site-1"), ("one", "site-2")]:
        hospitals.start_job(study(id=id, **EXACT))
        told.append(hospitals.ask(site, Describe()).reply.description.data_hash)
    plain = hospitals.federation.clients["site-2"].data("site-2").data_hash
    assert told[0] == told[1] != told[2] and plain not in json.dumps(told)
