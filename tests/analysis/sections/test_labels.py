import numpy as np
import pandas as pd
import pytest

from fedmolar_analysis.sections.labels import learning_step, review_step
from site_scores import cohort, findings_of, score

FINDINGS = findings_of(score(cohort(), {"fedavg": 1}))


@pytest.mark.parametrize(
    ("gain", "low", "high", "verdict"),
    [
        (0.021, 0.004, 0.038, "The learning curve is still rising."),
        (0.001, -0.006, 0.008, "The learning curve has levelled off."),
        (0.011, -0.029, 0.051, "These cases cannot tell"),
        (-0.208, -0.41, -0.006, "These cases cannot tell"),
        (-0.1, -0.205, 0.005, "These cases cannot tell"),
        (0, np.nan, np.nan, "These cases cannot tell"),
    ],
)
def test_a_curve_is_level_only_if_its_interval_is_close_to_zero(gain, low, high, verdict):
    (step,) = learning_step(pd.DataFrame({"gain": [gain], "gain_low": low, "gain_high": high}), FINDINGS)
    assert step.text.startswith(verdict)


def test_a_failed_model_is_no_judge_of_labels():
    assert review_step(FINDINGS, False, ()) and not review_step(FINDINGS, False, {"fedavg"})
