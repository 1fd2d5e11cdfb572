"""Scoring's shortcuts against the network's own plain forward pass."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import prune

from fedmolar.models.architecture import Architecture
from fedmolar.models.backbone import Backbone
from fedmolar.models.networks import build_network
from fedmolar.training.folding import Pair, foldable_pairs
from fedmolar.training.hardware import true_fp32
from fedmolar.training.scoring import features, image_key, logits, logits_and_maps
from fedmolar_analysis.gradcam import as_heat, grad_cam

IMAGES = np.random.default_rng(0).integers(0, 256, (35, 64, 64), dtype=np.uint8)


def with_statistics(network, seed=0):
    """A new BatchNorm does nothing, so a fault in folding it would not show."""
    torch.manual_seed(seed)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d) and layer.running_mean is not None:
            for tensor in (layer.running_mean, layer.running_var, *layer.parameters()):
                nn.init.uniform_(tensor, 0.5, 1.5) if tensor is layer.running_var else nn.init.normal_(tensor, 0.3, 0.3)
    return network.to(memory_format=torch.channels_last).eval()


@torch.no_grad()
def plain(network, images=IMAGES):
    return network(network.prepare(images))[:, 1].numpy()


def assert_close(found, expected):
    assert np.abs(found - expected).max() < 1e-4 * np.abs(expected).max()


@pytest.mark.parametrize("name", ["small_resnet", "resnet18", "mobilenet_v3_small"])
def test_scores_differ_only_by_rounding_and_follow_new_weights(name):
    network, images = build_network(Architecture(name=name)), IMAGES[:16]
    for seed in (0, 1):
        expected = plain(with_statistics(network, seed), images)
        assert_close(logits(network, images), expected)
        assert np.array_equal(plain(network, images), expected)
    assert foldable_pairs(network, network.prepare(images[:1]))
    assert np.array_equal(logits(network, images), logits(network, images, winograd=False)) == (name != "resnet18")


class Tangled(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.ModuleDict({name: nn.Conv2d(3, 3, 3, padding=1) for name in "abcdef"})
        self.norm = nn.ModuleDict({name: nn.BatchNorm2d(3, track_running_stats=name != "f") for name in "abcdf"})

    def forward(self, x):
        conv, norm = self.conv, self.norm
        x = norm.a(conv.a(x)).relu()
        x = norm.b(kept := conv.b(x)) + kept  # Another reader.
        x = conv.c(norm.c(conv.c(x)))  # A shared convolution.
        x = norm.d(conv.e(norm.d(conv.d(x))))  # A shared BatchNorm.
        return norm.f(conv.f(x))[:, :2, 0, 0]  # The batch's own statistics.


def test_only_a_convolution_that_feeds_one_batchnorm_alone_is_folded():
    network = with_statistics(Backbone(Tangled()))
    assert foldable_pairs(network, network.prepare(IMAGES[:1])) == [Pair("conv.a", "norm.a")]
    assert_close(logits(network, IMAGES[:4]), plain(network, IMAGES[:4]))


class NormAroundOne(nn.BatchNorm2d):
    def forward(self, x):
        return functional.batch_norm(x, self.running_mean, self.running_var, self.weight + 1, self.bias, eps=self.eps)


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize(
    ("change", "norm"),
    [
        (nn.utils.weight_norm, nn.BatchNorm2d),
        (nn.utils.spectral_norm, nn.BatchNorm2d),
        (lambda convolution: prune.l1_unstructured(convolution, "weight", 0.5), nn.BatchNorm2d),
        (lambda convolution: convolution, NormAroundOne),
    ],
    ids=["weight norm", "spectral norm", "pruned", "own BatchNorm"],
)
def test_layers_that_compute_their_weights_in_each_pass_are_scored_as_they_are(change, norm):
    head = [nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)]
    network = with_statistics(Backbone(nn.Sequential(change(nn.Conv2d(3, 4, 3)), norm(4), *head)))
    assert_close(logits(network, IMAGES[:4]), plain(network, IMAGES[:4]))


@contextmanager
def chosen_by_the_program(switch, precision):
    before, switch.fp32_precision = switch.fp32_precision, precision
    try:
        yield
        assert switch.fp32_precision == precision
    finally:
        switch.fp32_precision = before


def test_scores_keep_every_bit_in_a_program_that_gave_some_up():
    network, seen = Backbone(nn.Sequential(nn.Flatten(), nn.Linear(3 * 64 * 64, 2))), []
    network.register_forward_hook(lambda *_: seen.append(torch.backends.mkldnn.matmul.fp32_precision))
    with chosen_by_the_program(torch.backends.mkldnn.matmul, "bf16"):
        logits(network, IMAGES[:2])
    assert seen == ["ieee"]


@pytest.mark.parametrize("precision", ["ieee", "tf32"])
def test_a_gpu_keeps_every_bit_whichever_switches_the_program_has_set(precision):
    convolutions, products = torch.backends.cudnn.conv, torch.backends.cuda.matmul
    with (
        chosen_by_the_program(convolutions, precision),
        chosen_by_the_program(products, precision),
        true_fp32(torch.device("cuda")),
    ):
        assert convolutions.fp32_precision == products.fp32_precision == "ieee"


@pytest.mark.parametrize("layer", ["0", "1", "3.conv1", "4"])
def test_an_encoder_cut_anywhere_gives_that_layers_own_output(layer):
    probe = with_statistics(build_network(Architecture(name="small_resnet", layer=layer, grid=2)))
    assert_close(features(probe, IMAGES), probe.features(probe.prepare(IMAGES)).numpy())


@pytest.mark.parametrize("name", ["small_resnet", "resnet18"])
def test_one_pass_gives_the_same_scores_to_the_bit_and_grad_cams_maps(name):
    network, wanted = with_statistics(build_network(Architecture(name=name))), np.arange(len(IMAGES)) % 11 == 1
    scores, maps = logits_and_maps(network, IMAGES, wanted)
    assert np.array_equal(scores, logits(network, IMAGES))
    assert list(maps.by_image) == [image_key(image) for image in IMAGES[wanted]]
    heat = [as_heat(torch.tensor(np.stack(list(maps.by_image.values())))[:, unit], (64, 64)) for unit in (0, 1)]
    assert np.any(heat)
    expected = [grad_cam(network, network.prepare(IMAGES[wanted]), unit) for unit in (0, 1)]
    np.testing.assert_allclose(heat, expected, atol=1e-3)


def test_a_network_without_maps_is_still_scored():
    network = Backbone(nn.Sequential(nn.Flatten(), nn.Linear(3 * 64 * 64, 2)))
    scores, maps = logits_and_maps(network, IMAGES, np.ones(len(IMAGES), bool))
    assert maps is None
    assert_close(scores, plain(network))
