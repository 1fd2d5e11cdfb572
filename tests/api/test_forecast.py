"""The forecast of a bounded study, against what docs/results.md measured."""

import re

import pytest

from fedmolar.api.forecast import forecast_study
from fedmolar.settings import load_settings

PRIVATE = load_settings("private")


def test_it_foretells_the_measured_study():
    _, auc, interval = forecast_study(PRIVATE, [156, 160, 219, 220]).lines
    (_, expected), (low, high) = (map(float, re.findall(r"0\.\d\d", line)) for line in (auc, interval))
    assert (expected, high - low) == pytest.approx((0.763, 0.205), abs=0.02)


@pytest.mark.parametrize(("size", "warns", "hopeless"), [(20, True, True), (100, True, False), (1000, False, False)])
def test_it_says_beforehand_when_the_cases_are_too_few(size, warns, hopeless):
    expected = forecast_study(PRIVATE, [size] * 3)
    assert ("too few cases" in expected.lines[-1], expected.hopeless) == (warns, hopeless)
