import numpy as np
import pytest

from fedmolar.settings import load_settings
from fedmolar.settings.schema import AugmentSettings, TrainSettings
from fedmolar.training.sampling import batches, case_weights, plan_epoch

LABELS = np.array([0] * 7 + [1] * 3)


def items(plan):
    """The augmented items, whatever their order."""
    return sorted(zip(plan.rows[plan.augmented].tolist(), plan.draws[plan.augmented].tolist(), strict=True))


def test_only_minority_copies_are_added_and_augmented():
    plan = plan_epoch(LABELS, TrainSettings(), AugmentSettings(), 0, "a", epoch=0, renewal=0)
    assert np.bincount(LABELS[plan.rows]).tolist() == [7, 7]
    assert sorted(plan.rows[~plan.augmented]) == list(range(10))
    assert LABELS[plan.rows[plan.augmented]].tolist() == [1, 1, 1, 1]


def test_copies_keep_their_look_until_they_are_renewed():
    first, second, third = (
        plan_epoch(LABELS, TrainSettings(), AugmentSettings(), 0, "a", epoch, epoch // 2) for epoch in range(3)
    )
    assert items(first) == items(second) != items(third)
    assert first.rows.tolist() != second.rows.tolist()


def test_sites_and_seeds_draw_apart():
    plans = [
        plan_epoch(LABELS, TrainSettings(), AugmentSettings(), seed, site, 0, 0)
        for seed, site in [(0, "a"), (0, "b"), (1, "a")]
    ]
    assert items(plans[1]) != items(plans[0]) != items(plans[2])


def test_every_smaller_class_is_filled_up():
    labels = np.array([0, 0, 1, 2, 2, 2, 2])
    assert (
        np.bincount(labels[plan_epoch(labels, TrainSettings(), AugmentSettings(), 0, "a", 0, 0).rows]).tolist()
        == [4] * 3
    )


def test_one_class_is_left_as_it_is():
    assert sorted(plan_epoch(np.zeros(4, int), TrainSettings(), AugmentSettings(), 0, "a", 0, 0).rows) == [0, 1, 2, 3]


def test_weighted_loss_gives_both_classes_the_same_weight():
    settings = load_settings("paper", ["train.balance=weighted_loss"])
    assert case_weights(np.array([0, 0, 0, 1]), settings.train) == pytest.approx([2 / 3, 2 / 3, 2 / 3, 2])
    assert case_weights(np.array([1, 1]), settings.train).tolist() == [1, 1]
    assert len(plan_epoch(LABELS, settings.train, settings.augment, 0, "a", 0, 0).rows) == 10


@pytest.mark.parametrize(("count", "sizes"), [(2, [2]), (4, [4]), (5, [5]), (6, [4, 2]), (9, [4, 5]), (8, [4, 4])])
def test_no_batch_holds_a_single_image(count, sizes):
    assert [batch.stop - batch.start for batch in batches(count, 4)] == sizes
