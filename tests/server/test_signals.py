import numpy as np
import pytest

from fedmolar.models.arithmetic import Layout
from fedmolar.server.signals import input_shifts, update_signals
from fedmolar.strategies import Update


def test_norms_and_cosines_cover_the_trainable_weights_only():
    changes = {"a": [3, 0], "b": [0, 4], "c": [-5, 0], "still": [0, 0]}
    updates = [Update(site, {"w": np.float32(w), "stat": np.float32([99])}, 1) for site, w in changes.items()]
    by_site, pairs = update_signals(updates, {"w": np.float32([3, 4])}, Layout(("w",)))
    assert by_site["a"] == pytest.approx({"update_norm": 3, "cosine_to_aggregate": 0.6, "cosine_to_others": -0.5})
    assert by_site["still"] == {"update_norm": 0, "cosine_to_aggregate": None, "cosine_to_others": None}
    assert {"first": "a", "second": "c", "cosine": -1} in pairs


def test_input_shift_is_the_distance_from_the_median_site_in_the_first_batchnorm_layer():
    layout = Layout((), ("first.running_mean", "first.running_var", "second.running_var"))
    updates = [
        Update(site, {"first.running_mean": np.float32([x, x])}, 1) for site, x in {"a": 1, "b": 2, "c": 8}.items()
    ]
    shifts = input_shifts(updates, {"first.running_var": np.float32([4, 4])}, layout)
    assert shifts == pytest.approx({"a": 0.5, "b": 0, "c": 3}, abs=1e-4)
    assert input_shifts(updates, {}, Layout(())) == {}
