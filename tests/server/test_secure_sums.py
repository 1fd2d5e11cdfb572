"""Secure sums against the same study in the clear, with everything that the server received."""

import numpy as np
import pytest
from scipy.stats import spearmanr

from fedmolar.errors import InputError, RunFailed
from fedmolar.models.tensor_files import load_arrays, under
from fedmolar.privacy.fixed_point import CASE_SUMS, WEIGHTS
from fedmolar.privacy.masks import flatten
from fedmolar.strategies import ARMS, Strategy
from support.commands import logits, run_info, table
from support.memory import FROZEN, failing_after, run_in_memory

SECURE = {"privacy__secure_sum": True}
RULES = ["fedavg", "fedadam", "scaffold", "fedbn", "finetune"]
NETWORKS = {
    **{"arms": ["local", "centralized", *RULES], "train__rounds": 2},
    "variants": {"default": {}, "equal": {"arms": ["fedavg"], "federation.weighting": "equal", "train.rounds": 1}},
}
HEADS = FROZEN | {"arms": ["exact", "exact_personal"], "strategy__penalties": [3, 0.3]}


def both_ways(tmp_path_factory, settings):
    runs = tmp_path_factory.mktemp("plain"), tmp_path_factory.mktemp("secure")
    return runs, (run_in_memory(runs[0], **settings), run_in_memory(runs[1], **settings, **SECURE))


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    return both_ways(tmp_path_factory, NETWORKS)


@pytest.fixture(scope="module")
def heads(tmp_path_factory):
    return both_ways(tmp_path_factory, HEADS)


@pytest.mark.parametrize("arm", ["fedavg", "fedadam", "scaffold"])
def test_the_first_aggregate_is_the_plain_one_but_for_rounding(networks, arm):
    plain, secure = (
        federation.exchanges("TrainRound", arm=arm, variant="default")[-1].sent.arrays for federation in networks[1]
    )
    for name, array in plain.items():
        assert secure[name].dtype == array.dtype
        np.testing.assert_allclose(secure[name], array, rtol=1e-6, atol=1e-7)


def test_sites_weigh_themselves_equally_when_asked_to(networks):
    plain, secure = (load_arrays(run / "models/fedavg-equal-fold0-seed0.safetensors") for run in networks[0])
    np.testing.assert_allclose(flatten(secure), flatten(plain), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("arm", ["exact", "exact_personal"])
def test_the_exact_arms_fit_the_same_head(heads, arm):
    plain, secure = (logits(run, arm) for run in heads[0])
    assert (plain - secure).abs().max() < 1e-4 < plain.std()


def assert_unrelated(masked, form, update):
    """Within six standard errors of 0. Without its mask, a message would read as the update and give 1."""
    read = form.decode(masked["masked-0"])[:-1]
    assert abs(spearmanr(read, update).statistic) < 6 / np.sqrt(len(update)) < 0.6


def test_no_message_correlates_with_its_sites_update(networks):
    plain, secure = (
        {
            (str(e.request["training"]), e.request["rounds_done"], *e.sites): e.answered.arrays
            for e in federation.exchanges("TrainRound")
            if e.answered.arrays
        }
        for federation in networks[1]
    )
    assert plain.keys() == secure.keys() and len(secure) == 3 * (4 * 2 + 1 + 1)
    for turn, update in plain.items():
        assert_unrelated(under("0", secure[turn]), WEIGHTS, flatten(update))
    others = [e for e in networks[1][1].log if e.answered.arrays and e.kind != "TrainRound"]
    assert [(e.kind, e.sites) for e in others] == [("SettleOwnModel", ["all"])]


def test_no_message_correlates_with_its_sites_sums(heads):
    plain, secure = (federation.exchanges("SumOverCases") for federation in heads[1])
    for step in range(3):
        for site in range(3):
            sums = plain[step].answered.arrays[f"{site}/0/sums"]
            assert_unrelated(under(f"{site}/0", secure[step].answered.arrays), CASE_SUMS, sums)
    assert {array.dtype.name for e in heads[1][1].log for array in e.answered.arrays.values()} == {"uint64"}


def test_no_site_describes_its_images_appearance(heads):
    plain, secure = (str([exchange.answered.record for exchange in federation.log]) for federation in heads[1])
    assert ("'products'" in plain, "'products'" in secure) == (True, False)


def test_own_models_stay_at_home_and_the_run_says_so(networks):
    run = networks[0][1]
    predictions = table(run, "predictions.csv")
    assert set(predictions.query("model == 'local:site-1'")["site"]) == {"site-1"}
    assert not list(run.glob("models/local*")) and list(run.glob("models/centralized*"))
    assert any("stays at that site" in note for note in run_info(run)["notes"])
    assert any("protects nothing" in caution for caution in run_info(run)["cautions"])


def test_monitoring_keeps_what_a_site_can_compute(networks):
    plain, secure = (table(run, "training/updates.csv").query("round == 1") for run in networks[0])
    np.testing.assert_allclose(secure[["weight", "update_norm"]], plain[["weight", "update_norm"]], rtol=1e-9)
    assert secure[["cosine_to_aggregate", "cosine_to_others", "input_shift"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("finished", "settings", "answered"),
    [("networks", {"arms": ["scaffold"], "train__rounds": 2}, 7), ("heads", HEADS, 30)],
)
def test_a_lost_site_stops_the_study_until_it_is_resumed(tmp_path, request, finished, settings, answered):
    with pytest.raises(RunFailed, match="lost its connection"):
        run_in_memory(tmp_path, before=failing_after(answered), **settings, **SECURE)
    run_in_memory(tmp_path, resume=True, **settings, **SECURE)
    arm = settings["arms"][0]
    assert logits(tmp_path, arm).equals(logits(request.getfixturevalue(finished)[0][1], arm))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"arms": ["cyclic"]}, "cyclic needs each site's own update"),
        ({"variants": {"robust": {"arms": ["median"]}}}, "median needs each site's own update"),
        ({"federation__quorum": 3}, "federation.quorum"),
        ({"federation__fraction": 0.9}, "federation.fraction"),
        ({"split__leave_site_out": True}, "split.leave_site_out"),
        ({"federation__test_only": ["site-1"]}, "at least 3 training sites"),
        ({"variants": {"plain": {"privacy.secure_sum": False}}}, "which all variants of a study share"),
    ],
)
def test_what_cannot_be_protected_is_refused_before_training(tmp_path, settings, cause):
    with pytest.raises(InputError, match=cause):
        run_in_memory(tmp_path / "run", **settings, **SECURE)
    assert not (tmp_path / "run").exists()


def test_a_rule_with_its_own_aggregate_must_opt_in():
    class Own(ARMS["scaffold"]):
        def aggregate(self, weights, updates, state):
            return weights

    class OptedIn(Own):
        needs_only_sum = True

    assert [kind.works_on_sum() for kind in (Strategy, Own, OptedIn)] == [True, False, True]
    assert {arm for arm, kind in ARMS.items() if not kind.works_on_sum()} == {"cyclic", "median", "trimmed_mean"}
