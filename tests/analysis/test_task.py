import numpy as np

from fedmolar_analysis.task import Task


def test_two_classes_have_one_endpoint():
    task = Task(("healthy", "glaucoma"))
    (endpoint,) = task.endpoints
    assert task.outputs == 2 and endpoint.names == ("healthy", "glaucoma")
    assert endpoint.answers(np.array([1, 0, 0, 1])).tolist() == [1, 0, 0, 1]
