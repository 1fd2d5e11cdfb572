import numpy as np
import pytest

from fedmolar.models.arithmetic import Layout
from fedmolar.protocol.envelopes import SiteFailure
from fedmolar.server.updates import checked, with_valid_variances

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
