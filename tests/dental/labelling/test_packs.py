import math
from collections import Counter

import numpy as np
import pytest

from fedmolar.dental.labelling.packs import deal, in_order


@pytest.mark.parametrize("seed", range(8))
def test_all_share_the_calibration_set_and_the_rest_is_dealt_evenly_by_patient(seed):
    rng = np.random.default_rng(seed)
    patients = [f"p{each}" for each in rng.integers(0, 80, rng.integers(60, 200))]
    raters, calibration = int(rng.integers(2, 9)), int(rng.integers(0, 40))
    hands = deal(patients, raters, calibration, rng)

    times, largest = Counter(case for hand in hands for case in hand), max(Counter(patients).values())
    assert set(times) == set(range(len(patients))) and set(times.values()) <= {1, raters}
    assert calibration - largest < list(times.values()).count(raters) <= calibration
    for hand in hands:
        theirs = {patients[case] for case in hand}
        assert sorted(hand) == [case for case, patient in enumerate(patients) if patient in theirs]
    assert max(map(len, hands)) - min(map(len, hands)) <= largest


@pytest.mark.parametrize(
    ("cases", "percent", "repeats"), [(100, 10, 10), (7, 10, 1), (40, 50, 20), (9, 0, 0), (1, 10, 0)]
)
def test_a_repeat_comes_well_after_its_first_showing(cases, percent, repeats):
    for seed in range(20):
        order = in_order(range(cases), percent, np.random.default_rng(seed))
        twice = [case for case, times in Counter(order).items() if times == 2]
        assert set(order) == set(range(cases)) and len(order) == cases + repeats and len(twice) == repeats
        for case in twice:
            first = order.index(case)
            assert order.index(case, first + 1) - first > math.ceil(cases / 4)
