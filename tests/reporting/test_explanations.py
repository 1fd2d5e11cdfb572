import numpy as np
import torch

from fedmolar.models.architecture import Architecture
from fedmolar.models.networks import build_network
from fedmolar.reporting.explanations import MapMaker, Subject
from fedmolar_analysis.gradcam import grad_cam, randomised


def test_shared_chance_maps_are_those_of_each_models_own_randomised_copy():
    torch.manual_seed(0)
    images = np.random.default_rng(0).integers(0, 256, (5, 32, 32), dtype=np.uint8)
    shared = MapMaker(images)
    for cases, units in [([0, 1, 2], [0, 1, 1]), ([1, 2, 4], [0, 1, 0]), ([2], [1])]:
        network = build_network(Architecture(name="small_resnet"))
        expected = grad_cam(randomised(network), network.prepare(images[cases]), units)
        assert expected.any()
        found = shared.by_chance(Subject(network.eval), np.array(cases), np.array(units))
        np.testing.assert_allclose(found, expected, atol=1e-5)
