import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fedmolar_analysis.task import Task


def test_two_classes_have_one_endpoint():
    task = Task(("healthy", "glaucoma"))
    (endpoint,) = task.endpoints
    assert task.outputs == 2 and endpoint.names == ("healthy", "glaucoma")
    assert endpoint.answers(np.array([1, 0, 0, 1])).tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("ordered", "names", "yes", "answers"),
    [(True, ["b or worse", "c or worse"], [0.5, 0.2], [1, 0]), (False, ["a", "b", "c"], [0.5, 0.3, 0.2], [0, 1, 0])],
)
def test_more_classes_are_seen_through_endpoints_which_give_the_classes_back(ordered, names, yes, answers):
    task = Task(("a", "b", "c"), ordered=ordered)
    case = pd.DataFrame([np.log([5, 3, 2])], columns=["logit_a", "logit_b", "logit_c"]).assign(label="b")
    seen = pd.concat(task.by_endpoint(case))
    assert [endpoint.positive for endpoint in task.endpoints] == names and list(seen["label"]) == answers
    np.testing.assert_allclose(expit(seen["logit"]), yes)
    np.testing.assert_allclose(task.class_shares(np.array(yes)[:, None]), [[0.5, 0.3, 0.2]])


@pytest.mark.parametrize(
    ("counts", "ordered", "shared"),
    [
        ((9, 5), False, ["b"]),
        ((9, 4), False, []),
        ((20, 9, 6), False, ["a", "b", "c"]),
        ((20, 9, 1), False, ["a"]),  # With b as well, c's one case would be what is left.
        ((20, 12, 7, 0), False, ["a", "b"]),
        ((20, 2, 9), True, ["b or worse"]),
    ],
)
def test_no_small_group_can_be_counted_from_the_endpoints_that_are_shared(counts, ordered, shared):
    task, labels = Task(tuple("abcd"[: len(counts)]), ordered=ordered), np.repeat(np.arange(len(counts)), counts)
    assert sorted(one.positive for one in task.shareable(labels, 5)) == shared
