"""What TensorBoard is told of heads."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

from support.commands import table
from support.memory import FROZEN, run_in_memory

SITES = ["site-1", "site-2", "site-3"]


def curves(federation):
    found = {}
    for run, figures, step in federation.scalars:
        found.setdefault(run, {})[step] = figures["validation_loss"]
    return found


def test_each_site_has_its_validation_loss_at_each_penalty_in_every_arm(tmp_path):
    arms = ["local", "centralized", "exact"]
    found = curves(run_in_memory(tmp_path, **FROZEN, arms=arms, strategy__penalties=[0.1, 10, 1]))
    assert len(found) == 7 and all(list(curve) == [1, 2, 3] for curve in found.values())
    scores = table(tmp_path, "predictions.csv").query("split == 'validation'")
    penalties = table(tmp_path, "training/models.csv").set_index("model")["penalty"]
    for site in SITES:
        for arm, model in (("exact", "exact"), ("local", f"local:{site}")):
            own, step = scores.query("model == @model and site == @site"), [10, 1, 0.1].index(penalties[model]) + 1
            expected = log_loss(own["label"], 1 / (1 + np.exp(-own["logit"])), labels=[0, 1])
            assert found[f"{arm}/{site}"][step] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("privacy", "arms"), [({"secure_sum": True}, {"local"}), ({"bounded": True, "epsilon": 4}, set())], ids=str
)
def test_no_curve_undoes_a_protection(tmp_path, privacy, arms):
    federation = run_in_memory(tmp_path, **FROZEN, arms=["local", "exact"], privacy=privacy, split__folds=10)
    assert {run.partition("/")[0] for run in curves(federation)} == arms
