import numpy as np
import pandas as pd
import pytest

from fedmolar_analysis.results.monitoring import flag_sites, robust_distance, round_signals
from training_signals import change, federation


def flagged(history, updates):
    return list(flag_sites(round_signals(history, updates)))


def test_robust_distance_by_eye():
    # The median is 3 and the median absolute deviation 1, whatever the largest value is.
    others = pd.Series([1, 2, 3, 4, 1000])
    assert robust_distance(13, others, least_gap=0.1) == pytest.approx(10 / (3.5 * 1.4826), rel=1e-4)
    assert robust_distance(13, others, least_gap=20) == 0.5


@pytest.mark.parametrize("sites", [1, 2, 3, 4, 8])
def test_like_sites_are_not_flagged(sites):
    assert all(flagged(*federation(sites, seed=seed)[:2]) == [] for seed in range(3))


def test_two_odd_sites_do_not_hide_each_other():
    history, updates, _ = federation()
    change(updates, "site-2", cosine_to_others=-0.2)
    change(history, "site-7", train_loss=0.9)
    flags = flag_sites(round_signals(history, updates))
    assert list(flags) == ["site-2", "site-7"]
    assert flags["site-2"] == [("cosine_to_others", pytest.approx(-0.2), pytest.approx(0.3, abs=0.005))]
    assert flags["site-7"] == [("first_epoch_loss", pytest.approx(0.9), pytest.approx(0.45, abs=0.05))]


def test_low_prevalence_is_no_fault():
    history, updates, _ = federation()
    change(history, "site-1", train_loss=0.1, validation_loss=1.2, validation_accuracy=0.4)
    assert flagged(history, updates) == []


def test_a_large_update_is_flagged_unless_the_sites_size_explains_it():
    history, updates, _ = federation()
    change(updates, "site-3", update_norm=16.0)
    assert flagged(history, updates) == ["site-3"]
    change(updates, "site-3", weight=1.0)
    change(updates, "site-4", weight=0.001)
    assert flagged(history, updates) == []


@pytest.mark.parametrize("sites", [2, 3])
def test_few_sites_are_judged_only_by_a_reversed_ranking(sites):
    history, updates, _ = federation(sites)
    change(updates, "site-1", cosine_to_others=-0.3, update_norm=50.0)
    assert flagged(history, updates) == []
    change(history, "site-2", validation_auc=0.1)
    assert flagged(history, updates) == ["site-2"]


def test_a_model_that_works_nowhere_blames_nobody():
    history, updates, _ = federation()
    history["validation_auc"] = 0.5
    change(history, "site-2", validation_auc=0.2)
    assert flagged(history, updates) == []


def test_one_training_of_three_is_not_enough():
    runs = [federation(seed=seed)[:2] for seed in range(3)]
    for (_, updates), expected in zip(runs, [[], ["site-5"]], strict=False):
        change(updates, "site-5", cosine_to_others=-0.2)
        assert flagged(*(pd.concat(tables) for tables in zip(*runs, strict=True))) == expected


def test_local_models_are_no_part_of_it():
    history, updates, _ = federation()
    local = history.assign(model="local:" + history["site"])
    change(local, "site-2", train_loss=5.0, validation_auc=0.1)
    assert flagged(pd.concat([history, local]), updates) == []


@pytest.mark.filterwarnings("error")
def test_missing_signals_flag_nobody():
    history, updates, _ = federation()
    withheld = history.assign(validation_auc=np.nan, train_loss=np.nan)
    still = updates.assign(update_norm=0.0, cosine_to_others=np.nan)
    for tables in [(None, None), (history, None), (None, updates), (history[:0], updates[:0]), (withheld, still)]:
        assert flagged(*tables) == []
