import numpy as np
import torch
from torch import nn
from torchvision import models

from fedmolar.models.architecture import Architecture
from fedmolar.models.linear_probe import LinearProbe
from fedmolar.models.networks import build_network
from fedmolar.reporting.explanations import CasesToExplain, MapMaker, Subject, explain
from fedmolar_analysis import grad_cam


def test_a_transformers_map_is_made_from_the_tokens_that_enter_its_last_block():
    torch.manual_seed(0)
    network, images = models.VisionTransformer(32, 8, 3, 2, 16, 32, num_classes=2).eval(), torch.randn(3, 3, 32, 32)
    nn.init.normal_(network.heads.head.weight)
    encoder = network.encoder
    tokens = torch.cat([network.class_token.expand(3, -1, -1), network._process_input(images)], 1)
    late = encoder.layers[:2](tokens + encoder.pos_embedding)
    (gradients,) = torch.autograd.grad(network.heads(encoder.ln(encoder.layers[2](late))[:, 0])[:, 1].sum(), late)
    cam = torch.einsum("nc,ntc->nt", gradients[:, 1:].mean(1), late[:, 1:]).relu().view(3, 1, 4, 4).detach()
    cam = nn.functional.interpolate(cam, 32, mode="bilinear")[:, 0]
    np.testing.assert_allclose(grad_cam(network, images), cam / cam.amax((1, 2), keepdim=True), atol=1e-4)


def test_an_attention_pool_is_not_taken_for_a_map():
    network = build_network(Architecture(name="timm:test_vit3"), 2)
    assert network.explained_layer(torch.zeros(1, 3, 64, 64)) == "blocks.7"


def probe_with_random_head(encoder_seed, head_seed):
    torch.manual_seed(encoder_seed)
    probe = build_network(Architecture(name="small_resnet", layer="3"), 2)
    probe.head.weight.data.normal_(generator=torch.Generator().manual_seed(head_seed))
    return probe


def test_heads_on_one_encoder_share_one_pass_and_are_held_against_a_random_head(monkeypatch):
    images = np.random.default_rng(0).integers(0, 256, (6, 32, 32), dtype=np.uint8)
    cases, calls = CasesToExplain(images, np.array([0, 1] * 3), np.full((6, 4), np.nan)), np.array([0, 1, 1, 0, 1, 1])
    probes = [probe_with_random_head(*seeds) for seeds in [(0, 1), (0, 2), (1, 1)]]
    for probe in probes:
        probe.head.center.copy_(probe.features(probe.prepare(images)).mean(0))
    expected = [grad_cam(probe, probe.prepare(images), calls) for probe in probes]

    encoded, encode, maker = [], LinearProbe.features, MapMaker(images)
    monkeypatch.setattr(LinearProbe, "features", lambda self, batch: encoded.append(len(batch)) or encode(self, batch))
    for probe, maps in zip(probes, expected, strict=True):
        found = explain({Subject(probe.eval): np.arange(6)}, cases, calls, maker)
        np.testing.assert_allclose(sum(kind.heat_sum for kind in found.kinds.values()), maps.sum(0), atol=1e-5)
        assert abs(np.nanmean(found.correlation)) < 0.5 and "4 × 4 cells" in found.method
    assert [size for size in encoded if size > 1] == [6, 6]  # One image shows what BatchNorm can be folded.
