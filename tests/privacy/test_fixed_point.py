from fractions import Fraction

import numpy as np
import pytest

from fedmolar.privacy.fixed_point import CASE_SUMS, WEIGHTS, OutOfRange, add, subtract


def as_integers(words):
    return [sum(int(word) << (64 * place) for place, word in enumerate(column)) for column in words.T]


@pytest.mark.parametrize("words", [1, 2])
def test_adding_and_subtracting_are_those_of_pythons_integers(words):
    edges = np.array([0, 1, 2**63, 2**64 - 1], np.uint64)
    first, second = np.random.default_rng(0).choice(edges, (2, words, 400))
    for operation, sign in ((add, 1), (subtract, -1)):
        result = first.copy()
        operation(result, second)
        pairs = zip(as_integers(first), as_integers(second), strict=True)
        assert as_integers(result) == [(a + sign * b) % 2 ** (64 * words) for a, b in pairs]


@pytest.mark.parametrize(("form", "step"), [(WEIGHTS, 2.0**-24), (CASE_SUMS, 2.0**-78)])
def test_a_sum_is_the_exact_one_but_for_rounding(form, step):
    rng = np.random.default_rng(1)
    values = rng.normal(size=(5, 300)) * 10.0 ** rng.integers(-20, 8, 300)
    values[:, :2] = np.nextafter(form.limit(5), 0) * np.array([1, -1])
    values[:, 2] = 2.0 ** -(form.fraction_bits + 1)
    total = np.zeros((form.words, 300), np.uint64)
    for own in values:
        add(total, form.encode(own, parties=5))
    exact = [float(sum(map(Fraction, column))) for column in values.T]
    np.testing.assert_allclose(form.decode(total), exact, rtol=3e-16, atol=2.51 * step)


@pytest.mark.parametrize("value", [np.nan, np.inf, -(2.0**36)])
def test_what_could_wrap_around_is_refused(value):
    with pytest.raises(OutOfRange):
        WEIGHTS.encode(np.array([0, value]), parties=4)
