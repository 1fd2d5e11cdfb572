import numpy as np
import pytest

from fedmolar.strategies import Update
from fedmolar.study.signals import update_signals
from fedmolar.training.layout import Layout


def test_norms_and_cosines_cover_the_trainable_weights_only():
    changes = {"a": [3, 0], "b": [0, 4], "c": [-5, 0], "still": [0, 0]}
    updates = [Update(site, {"w": np.float32(w), "stat": np.float32([99])}, 1) for site, w in changes.items()]
    by_site, pairs = update_signals(updates, {"w": np.float32([3, 4])}, Layout(("w",)))
    assert by_site["a"] == pytest.approx({"update_norm": 3, "cosine_to_aggregate": 0.6, "cosine_to_others": -0.5})
    assert by_site["still"] == {"update_norm": 0, "cosine_to_aggregate": None, "cosine_to_others": None}
    assert {"first": "a", "second": "c", "cosine": -1} in pairs
