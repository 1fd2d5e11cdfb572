import numpy as np
import pandas as pd
import pytest

from fedmolar_analysis import wilcoxon_test
from fedmolar_analysis.stats.wilcoxon import shapiro_wilk, signed_rank
from references import EXPECTED, FIXTURES, PAIRED, TOLERANCE


@pytest.mark.parametrize("name", EXPECTED["wilcoxon"])
def test_exact_p_values_match_r(name):
    expected, found = (
        EXPECTED["wilcoxon"][name],
        wilcoxon_test(PAIRED["wilcoxon"][name]["x"], PAIRED["wilcoxon"][name]["y"]),
    )
    assert found.n == expected["n_nonzero"]
    if found.n:
        assert (found.statistic, found.p) == pytest.approx((expected["w_plus"], expected["p_exact"]), abs=TOLERANCE)
    else:
        assert found.p is None and "zero" in found.note


@pytest.mark.parametrize("name", EXPECTED["shapiro"])
def test_shapiro_wilk_matches_r(name):
    values = PAIRED["shapiro"].get(name) or np.subtract(PAIRED["wilcoxon"][name]["x"], PAIRED["wilcoxon"][name]["y"])
    expected, (w, p, note) = EXPECTED["shapiro"][name], shapiro_wilk(values)
    if expected["p"] == "NA":
        assert p is None and note
    else:
        assert (w, p) == pytest.approx((expected["w"], expected["p"]), abs=1e-6)


def test_the_papers_table_6_follows_from_its_tables_2_to_4():
    aucs = pd.read_csv(FIXTURES / "paper/local_validation.csv").pivot(index="client", columns="paradigm", values="auc")
    pairs = (("CL", "LL"), ("FL", "LL"), ("CL", "FL"))
    assert [wilcoxon_test(aucs[first], aucs[second]).p for first, second in pairs] == [0.015625, 0.25, 0.015625]


def test_seven_sites_are_the_fewest_that_can_reach_a_third_of_alpha():
    assert (
        signed_rank(np.arange(1, 7)).p
        == signed_rank(range(1, 6 + 1)).smallest_p
        > 0.05 / 3
        > signed_rank(range(1, 7 + 1)).smallest_p
        == signed_rank(np.arange(1, 8)).p
    )


def test_the_interval_holds_exactly_the_shifts_that_the_test_accepts():
    differences = np.random.default_rng(0).normal(size=9)
    found = signed_rank(differences)
    for limit, outwards in ((found.low, -1e-6), (found.high, 1e-6)):
        assert signed_rank(differences - limit - outwards).p <= 0.05 < signed_rank(differences - limit + outwards).p
    assert signed_rank([1, 2, 6]).estimate == 2.75  # The median of 1, 1.5, 2, 3.5, 4 and 6.
    assert signed_rank([1, 2, 3, 4, 5]).low is None
