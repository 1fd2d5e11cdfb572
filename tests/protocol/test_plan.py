import pytest

from fedmolar.errors import InputError
from fedmolar.protocol.plan import StudyPlan
from fedmolar.settings import load_settings


def study(*overrides, sites=("a", "b"), workers=("worker",)):
    return StudyPlan(settings=load_settings("demo", overrides), sites=sites, workers=workers)


def test_every_seed_fold_variant_and_local_site_is_one_training():
    planned = study("seeds=[1,2]", "split.folds=3", "split.fold=all", "variants={x: {}, y: {arms: [fedavg]}}")
    trainings = planned.trainings(planned.sites)
    assert len({training.key for training in trainings}) == len(trainings) == 2 * 3 * (4 + 1)


def test_sites_whose_names_differ_only_in_odd_characters_keep_apart():
    planned = study("arms=[local]", sites=("a/b", "a b", "../a"))
    keys = {training.key for training in planned.trainings(planned.sites)}
    assert len(keys) == 3 and not any(set(key) & set("/. ") for key in keys)


def test_a_left_out_site_trains_nothing():
    planned = study("split.leave_site_out=true", "arms=[local]")
    homes = [(training.variant, training.home) for training in planned.trainings(planned.sites)]
    assert homes == [("default", "a"), ("default", "b"), ("without:a", "b"), ("without:b", "a")]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["arms=[fedavgg]"], "Did you mean fedavg"),
        (["arms=['os:getcwd']"], "not a subclass"),
        (["arms=['nowhere:Mine']"], "Cannot import nowhere:Mine"),
        (["federation.quorum=3"], "2 sites train"),
        (["federation.test_only=[a,b]"], "No site is left"),
        (["arms=[fedbn]", "split.leave_site_out=true"], "never trains"),
        (["arms=[fedbn]", "federation.fraction=0.5"], "never trains"),
        (["arms=[finetune]", "strategy.finetune_rounds=3"], "nothing is federated"),
    ],
)
def test_a_study_that_cannot_work_is_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        study(*overrides).check()


def test_real_sites_have_no_centralized_arm():
    with pytest.raises(InputError, match="cannot pool"):
        study(workers=()).check()
