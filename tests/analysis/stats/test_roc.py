import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from fedmolar_analysis import auc, auc_difference
from fedmolar_analysis.stats.roc import roc_curve
from references import EXPECTED, TOLERANCE, usable, wide_scores
from simulated_aucs import coverage

cases = st.lists(st.tuples(st.integers(0, 1), st.integers(-5, 5), st.integers(-5, 5), st.integers(0, 9)), min_size=1)
seeded = settings(derandomize=True, deadline=None, max_examples=60)


@pytest.mark.parametrize("name", EXPECTED["scores"])
def test_aucs_match_proc(name):
    table = wide_scores(name)
    for model, expected in EXPECTED["scores"][name]["models"].items():
        found, clustered = auc(table.label, table[model]), auc(table.label, table[model], table.patient)
        assert found.value == pytest.approx(expected["auc"], abs=TOLERANCE)
        if usable(expected["delong_var"]):
            assert found.variance == pytest.approx(expected["delong_var"], abs=TOLERANCE)
            if found.standard_error < 0.03 and found.value < 0.9:
                assert [found.low, found.high] == pytest.approx(expected["ci95"], abs=0.007)
        elif found.value not in (0, 1):
            assert (found.low, found.high) == (None, None) and found.note
        if usable(expected.get("obuchowski_var")):
            assert clustered.variance == pytest.approx(expected["obuchowski_var"], abs=TOLERANCE)
        else:
            assert clustered.standard_error is None


@pytest.mark.parametrize("name", EXPECTED["scores"])
def test_paired_tests_match_proc(name):
    table = wide_scores(name)
    for pair in EXPECTED["scores"][name]["pairs"]:
        arguments = table.label, table[pair["first"]], table[pair["second"]]
        found = auc_difference(*arguments)
        assert found.value == pytest.approx(pair["diff"], abs=TOLERANCE)
        if usable(pair.get("se")):
            expected = [pair["se"], pair["z"], pair["p"], *pair["ci95"]]
            assert [found.standard_error, found.z, found.p, found.low, found.high] == pytest.approx(
                expected, abs=TOLERANCE
            )
            clustered = auc_difference(*arguments, table.patient)
            assert clustered.variance == pytest.approx(pair["obuchowski_var_diff"], abs=TOLERANCE)
        else:
            assert (found.p, found.low) == (None, None) and found.note


@seeded
@given(cases, st.randoms())
def test_row_order_and_monotone_changes_of_score_change_nothing(rows, random):
    labels, first, second, patients = np.array(rows).T
    order = np.array(random.sample(range(len(rows)), len(rows)))
    for clusters in (None, patients):
        before = auc_difference(labels, first, second, clusters)
        shuffled = None if clusters is None else clusters[order]
        after = auc_difference(labels[order], np.exp(first[order]), 3 * second[order] ** 3 - 1, shuffled)
        assert (after.value, after.note) == (before.value, before.note)
        assert after.variance == pytest.approx(before.variance, abs=1e-14)


@seeded
@given(cases.filter(lambda rows: len({row[0] for row in rows}) == 2))
def test_the_auc_and_its_curve_match_scikit_learn(rows):
    labels, scores, *_ = np.array(rows).T
    assert auc(labels, scores).value == pytest.approx(metrics.roc_auc_score(labels, scores))
    np.testing.assert_allclose(
        roc_curve(labels, scores), metrics.roc_curve(labels, scores, drop_intermediate=False)[:2]
    )


def test_one_case_a_patient_makes_obuchowski_equal_delong():
    table = wide_scores("clustered")
    assert auc(table.label, table.a, table.case_id).variance == pytest.approx(auc(table.label, table.a).variance)


@pytest.mark.parametrize(("patients", "molars"), [(300, 1), (150, 2), (14, 2)])
def test_intervals_cover_93_to_97_percent(patients, molars):
    found = coverage(patients, molars, trials=1500)
    assert 0.93 <= found["auc"] <= 0.97
    assert (0.91 if patients == 14 else 0.93) <= found["difference"] <= 0.97
    assert molars == 1 or found["auc, ignoring patients"] < found["auc"] - 0.01


def test_a_small_samples_interval_by_hand():
    # The AUC is 5/6 with a variance of 1/18: logit(5/6) = ln 5, and t(3) x sqrt(1/18) / (5/36) = 5.4008.
    found = auc([0, 0, 0, 1, 1], [-5, -1, 0.3, 0, 2])
    assert [found.low, found.high] == pytest.approx(1 / (1 + np.exp([5.4008, -5.4008]) / 5), abs=1e-5)


def test_separated_classes_get_the_limit_from_which_an_auc_of_1_lies_1_96_errors():
    labels = np.repeat([0, 1], [9, 5])
    found, backwards = auc(labels, labels), auc(labels, -labels)
    low = found.low
    variance = low * (1 - low) * (1 + 6 * ((1 - low) / (2 - low) + low / (1 + low))) / 45
    assert (found.high, (1 - low) / variance**0.5, found.note) == (1, pytest.approx(1.96, abs=1e-4), "")
    assert (backwards.low, backwards.high) == (0, pytest.approx(1 - low))
    assert auc(np.tile(labels, 5), np.tile(labels, 5), np.tile(range(14), 5)).low == pytest.approx(low)
