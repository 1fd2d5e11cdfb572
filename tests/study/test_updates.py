import numpy as np
import pytest

from fedmolar.strategies import Update
from fedmolar.study.messages import SiteFailure
from fedmolar.study.updates import checked, update_signals, with_valid_variances
from fedmolar.training.layout import Layout

EXPECTED = {"w": np.zeros(2, np.float32), "count": np.array(0)}


@pytest.mark.parametrize(
    ("arrays", "problem"),
    [
        (EXPECTED | {"w": np.float32([1, np.nan])}, "NaN or infinity in w"),
        (EXPECTED | {"w": np.float64([1, 1e300])}, "NaN or infinity in w"),
        (EXPECTED | {"w": np.array(["a", "b"])}, "NaN or infinity in w"),
        (EXPECTED | {"w": np.zeros(1)}, r"shape \(1,\) in place of \(2,\)"),
        (EXPECTED | {"other": np.zeros(2)}, "keys, such as other"),
        ({"w": np.zeros(2)}, "keys, such as count"),
    ],
)
def test_a_bad_update_is_rejected_with_its_site(arrays, problem):
    with pytest.raises(SiteFailure, match=f"Site north sent weights with .*{problem}"):
        checked("north", arrays, EXPECTED)


def test_a_counter_that_a_filter_made_a_float_is_an_integer_again():
    count = checked("north", EXPECTED | {"count": np.float64(2.9999)}, EXPECTED)["count"]
    assert (count, count.dtype) == (3, np.int64)


def test_noise_cannot_leave_a_negative_variance():
    weights = with_valid_variances({"bn.running_var": np.float32([-1, 2])}, Layout((), ("bn.running_var",)))
    assert weights["bn.running_var"].tolist() == [0, 2]


def test_norms_and_cosines_cover_the_trainable_weights_only():
    changes = {"a": [3, 0], "b": [0, 4], "c": [-5, 0], "still": [0, 0]}
    updates = [Update(site, {"w": np.float32(w), "stat": np.float32([99])}, 1) for site, w in changes.items()]
    by_site, pairs = update_signals(updates, {"w": np.float32([3, 4])}, Layout(("w",)))
    assert by_site["a"] == pytest.approx({"update_norm": 3, "cosine_to_aggregate": 0.6, "cosine_to_others": -0.5})
    assert by_site["still"] == {"update_norm": 0, "cosine_to_aggregate": None, "cosine_to_others": None}
    assert {"first": "a", "second": "c", "cosine": -1} in pairs
