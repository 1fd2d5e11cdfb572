import numpy as np
import pandas as pd
import pytest

from fedmolar.data.splits import assign_splits, deal_sites
from fedmolar.settings.schema import DataSettings, SplitSettings


def cohort(seed, patients=300, sites=3):
    rng = np.random.default_rng(seed)
    rows = [
        {"site": f"s{patient % sites}", "patient": f"p{patient}", "label": int(rng.random() < 0.35), "split": ""}
        for patient in range(patients)
        for _ in range(rng.integers(1, 3))
    ]
    return pd.DataFrame(rows)


@pytest.mark.parametrize("seed", [0, 1, 7])
def test_no_patient_is_in_two_splits_and_each_is_tested_in_one_fold(seed):
    cases, settings = (cohort(seed, patients=5 + 30 * seed), SplitSettings(folds=5, seed=seed))
    folds = [assign_splits(cases, settings, fold) for fold in range(5)]
    assert all(split.groupby(cases["patient"]).nunique().max() == 1 for split in folds)
    assert (sum(split == "test" for split in folds) == 1).all()


def test_each_site_is_split_80_10_10_within_each_class():
    cases = cohort(0, patients=3000)
    shares = (
        assign_splits(cases, SplitSettings(), 0).groupby([cases["site"], cases["label"]]).value_counts(normalize=True)
    )
    for split, share in {"train": 0.8, "validation": 0.1, "test": 0.1}.items():
        assert shares.xs(split, level=-1).to_numpy() == pytest.approx(share, abs=0.01)


def test_a_site_alone_and_shuffled_gets_the_split_it_gets_in_the_pool():
    cases, settings = cohort(1), SplitSettings()
    alone = cases[cases["site"] == "s1"].sample(frac=1, random_state=0)
    assert (
        assign_splits(alone, settings, 0)
        .sort_index()
        .equals(assign_splits(cases, settings, 0)[alone.index].sort_index())
    )


def test_the_seed_changes_the_split():
    cases = cohort(1)
    assert not assign_splits(cases, SplitSettings(), 0).equals(assign_splits(cases, SplitSettings(seed=1), 0))


def test_a_given_split_is_kept_and_validation_comes_from_its_training_patients():
    cases = cohort(2)
    cases["split"] = np.where(cases["patient"].str.endswith("7"), "test", "train")
    splits = assign_splits(cases, SplitSettings(), 0)
    assert ((splits == "test") == (cases["split"] == "test")).all()
    assert (splits == "validation").mean() == pytest.approx(0.1, abs=0.02)


def test_a_site_that_only_tests_has_only_test_cases():
    cases = cohort(3)
    splits = assign_splits(cases, SplitSettings(), 0, ["s2"])
    assert set(splits[cases["site"] == "s2"]) == {"test"}


PATIENTS = np.repeat(np.arange(600), 2)
CASES = pd.DataFrame({"patient": PATIENTS.astype(str), "label": (PATIENTS % 3 == 0).astype(int)})


def deal(skew, seed=0, cases=CASES, alpha=0.5):
    return cases.assign(site=deal_sites(cases, 4, DataSettings(skew=skew, alpha=alpha), seed))


@pytest.mark.parametrize("skew", ["none", "label", "size"])
@pytest.mark.parametrize("seed", range(3))
def test_whole_patients_go_to_every_site_whatever_the_row_order(skew, seed):
    dealt = deal(skew, seed, alpha=0.01)
    assert dealt.groupby("patient")["site"].nunique().max() == 1
    assert sorted(set(dealt["site"])) == ["site-1", "site-2", "site-3", "site-4"]
    assert dealt.groupby("site")["patient"].nunique().min() >= 5
    assert deal(skew, seed, CASES.sample(frac=1, random_state=1), alpha=0.01).sort_index().equals(dealt)
    assert not deal(skew, seed + 1, alpha=0.01).equals(dealt)


def test_an_even_deal_is_even_in_size_and_class():
    assert deal("none").groupby("site")["label"].agg(["size", "sum"]).to_numpy().tolist() == [[300, 100]] * 4


def test_each_skew_moves_what_it_names():
    def spread(skew, alpha=0.5):
        sites = [deal(skew, seed, alpha=alpha).groupby("site")["label"].agg(["size", "mean"]) for seed in range(8)]
        return np.mean([table.std() for table in sites], axis=0)

    (sizes, rates), (_, label_rates), (_, mild_rates) = spread("size"), spread("label"), spread("label", alpha=1000)
    assert sizes > 150
    assert label_rates > 0.2 > 0.1 > rates
    assert mild_rates < 0.03
