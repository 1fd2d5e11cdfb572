import numpy as np
import torch

from fedmolar.models.architecture import Architecture
from fedmolar.models.linear_probe import LinearProbe
from fedmolar.models.networks import build_network
from fedmolar.reporting.explanations import Cases, MapMaker, explain
from fedmolar_analysis.gradcam import grad_cam, randomised


def test_shared_chance_maps_are_those_of_each_models_own_randomised_copy():
    torch.manual_seed(0)
    images = np.random.default_rng(0).integers(0, 256, (5, 32, 32), dtype=np.uint8)
    shared = MapMaker(images)
    for cases, units in [([0, 1, 2], [0, 1, 1]), ([1, 2, 4], [0, 1, 0]), ([2], [1])]:
        network = build_network(Architecture(name="small_resnet"))
        expected = grad_cam(randomised(network), network.prepare(images[cases]), units)
        assert expected.any()
        np.testing.assert_allclose(shared.by_chance(network, np.array(cases), np.array(units)), expected, atol=1e-5)


def probe_with_random_head(encoder_seed, head_seed):
    torch.manual_seed(encoder_seed)
    probe = build_network(Architecture(name="small_resnet", layer="3"))
    probe.head.weight.data.normal_(generator=torch.Generator().manual_seed(head_seed))
    return probe


def test_heads_on_one_encoder_share_one_pass_and_are_held_against_a_random_head(monkeypatch):
    images = np.random.default_rng(0).integers(0, 256, (6, 32, 32), dtype=np.uint8)
    cases, calls = Cases(images, np.array([0, 1] * 3), np.full((6, 4), np.nan)), np.array([0, 1, 1, 0, 1, 1])
    probes = [probe_with_random_head(*seeds) for seeds in [(0, 1), (0, 2), (1, 1)]]
    for probe in probes:
        probe.head.center.copy_(probe.features(probe.prepare(images)).mean(0))
    expected = [grad_cam(probe, probe.prepare(images), calls) for probe in probes]

    encoded, encode, maker = [], LinearProbe.features, MapMaker(images)
    monkeypatch.setattr(LinearProbe, "features", lambda self, batch: encoded.append(len(batch)) or encode(self, batch))
    for probe, maps in zip(probes, expected, strict=True):
        found = explain({probe: np.arange(6)}, cases, calls, maker)
        np.testing.assert_allclose(sum(kind.heat_sum for kind in found.kinds.values()), maps.sum(0), atol=1e-5)
        assert abs(np.nanmean(found.correlation)) < 0.5 and "4 x 4 cells" in found.method
    assert encoded == [6, 6]
