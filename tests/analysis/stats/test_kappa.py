import numpy as np
import pandas as pd
import pytest

from fedmolar_analysis import weighted_kappa
from references import EXPECTED, FIXTURES, TOLERANCE


@pytest.mark.parametrize("name", EXPECTED["kappa"])
def test_kappas_match_r(name):
    ratings, expected = pd.read_csv(FIXTURES / f"stats/{name}.csv"), EXPECTED["kappa"][name]
    for pair in expected["pairs"]:
        found = weighted_kappa(ratings[pair["first"]], ratings[pair["second"]], expected["categories"])
        assert found.value == pytest.approx(pair["kappa_quadratic"], abs=TOLERANCE)


def test_the_standard_error_matches_the_spread_of_kappa():
    rng = np.random.default_rng(0)
    ratings = np.digitize(rng.normal(size=(400, 1, 200)) + rng.normal(0, 0.6, (400, 2, 200)), [0, 1])
    kappas = [weighted_kappa(first, second) for first, second in ratings]
    assert np.mean([each.standard_error for each in kappas]) == pytest.approx(
        np.std([each.value for each in kappas]), rel=0.1
    )


def test_a_single_category_has_no_kappa_and_perfect_agreement_no_interval():
    assert weighted_kappa([1, 1], [1, 1]).value is None
    perfect = weighted_kappa([1, 2, 3], [1, 2, 3])
    assert (perfect.value, perfect.low) == (pytest.approx(1), None)
