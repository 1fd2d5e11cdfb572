"""Scoring's shortcuts against the network's own plain forward pass."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch import nn

from fedmolar.models.architecture import Architecture
from fedmolar.models.backbone import Backbone
from fedmolar.models.networks import build_network
from fedmolar.training.hardware import true_fp32
from fedmolar.training.scoring import logits

IMAGES = np.random.default_rng(0).integers(0, 256, (35, 64, 64), dtype=np.uint8)


@torch.no_grad()
def plain(network, images=IMAGES):
    return network(network.prepare(images))[:, 1].numpy()


def assert_close(found, expected):
    assert np.abs(found - expected).max() < 1e-4 * np.abs(expected).max()


def test_winograd_changes_scores_only_by_rounding(monkeypatch):
    monkeypatch.setattr("fedmolar.training.kernels._MIN_VALUES", 0)
    network, images = build_network(Architecture(name="resnet18"), 2).eval(), IMAGES[:16]
    fast, usual = logits(network, images), logits(network, images, winograd=False)
    assert_close(fast, plain(network, images))
    assert np.array_equal(usual, plain(network, images)) and not np.array_equal(fast, usual)
    assert logits(network, images[:0]).shape == (0,)


def test_batches_are_halved_until_they_fit():
    network = build_network(Architecture(name="small_resnet"), 2).eval()
    expected, room = plain(network), 5

    def allocate(_, inputs):
        if len(inputs[0]) > room:
            raise torch.OutOfMemoryError

    network.register_forward_pre_hook(allocate)
    assert_close(logits(network, IMAGES), expected)
    room = 0
    with pytest.raises(torch.OutOfMemoryError):
        logits(network, IMAGES)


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
