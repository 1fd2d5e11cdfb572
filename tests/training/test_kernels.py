import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from fedmolar.models.architecture import Architecture
from fedmolar.models.networks import build_network
from fedmolar.training.kernels import FastKernels, Winograd

SIZES = st.integers(1, 4)
SIDES = st.integers(1, 14)


@pytest.fixture(autouse=True)
def _small_batches_too(monkeypatch):
    monkeypatch.setattr("fedmolar.training.kernels._MIN_VALUES", 0)


def with_gradients(result, inputs):
    upstream = torch.randn(result.shape, dtype=result.dtype, generator=torch.Generator().manual_seed(1))
    return [result, *torch.autograd.grad(result, inputs, upstream)]


def used_winograd(result):
    return result.grad_fn.name() == "WinogradBackward"


@settings(derandomize=True, deadline=None, max_examples=60)
@given(SIZES, SIZES, SIZES, SIDES, SIDES, st.sampled_from([torch.contiguous_format, torch.channels_last]))
def test_values_and_gradients_are_pytorchs_at_any_size(count, inputs, outputs, height, width, layout):
    torch.manual_seed(0)
    tensors = [
        torch.randn(shape, dtype=torch.float64).contiguous(memory_format=layout).requires_grad_()
        for shape in [(count, inputs, height, width), (outputs, inputs, 3, 3)]
    ]
    expected = with_gradients(functional.conv2d(*tensors, padding=1), tensors)
    torch.testing.assert_close(with_gradients(Winograd.apply(*tensors), tensors), expected, rtol=0, atol=1e-11)


def test_fp32_rounding_stays_small_in_a_wide_layer():
    torch.manual_seed(0)
    layer, images = nn.Conv2d(256, 256, 3, padding=1, bias=False), torch.randn(4, 256, 7, 7, requires_grad=True)
    with FastKernels():
        result = layer(images)
    assert used_winograd(result)
    inputs = [images, layer.weight]
    for ours, exact in zip(with_gradients(result, inputs), with_gradients(layer(images), inputs), strict=True):
        assert (ours - exact).norm() < 1e-5 * exact.norm()


@pytest.mark.parametrize(
    "change",
    [
        *({"bias": True}, {"stride": 2}, {"padding": 0}, {"dilation": 2}, {"groups": 2}, {"kernel_size": 1}),
        *({"padding": "same"}, {"padding_mode": "reflect"}, {"out_channels": 64}),
    ],
    ids=str,
)
def test_any_other_convolution_is_left_to_pytorch(change):
    plain = {"in_channels": 256, "out_channels": 256, "kernel_size": 3, "padding": 1, "bias": False}
    layer, images = nn.Conv2d(**plain | change), torch.randn(4, 256, 8, 8)
    with FastKernels():
        result = layer(images)
    assert torch.equal(result, layer(images))


@pytest.mark.parametrize("side", [7, 8])
def test_the_next_layer_may_work_in_place(side):
    torch.manual_seed(0)
    layer = nn.Conv2d(128, 128, 3, padding=1, bias=False).double()
    images = torch.randn(4, 128, side, side, dtype=torch.float64)
    with FastKernels():
        ours = with_gradients(layer(images).relu_(), [layer.weight])
    torch.testing.assert_close(ours, with_gradients(layer(images).relu(), [layer.weight]))


def test_a_resnet_gets_the_same_gradients():
    torch.manual_seed(0)
    network = build_network(Architecture(name="resnet18"), 2).double().to(memory_format=torch.channels_last)
    images, parameters = torch.randn(4, 3, 64, 64, dtype=torch.float64), list(network.parameters())
    with FastKernels():
        ours = with_gradients(network(images), parameters)
    exact = with_gradients(network(images), parameters)
    assert not torch.equal(ours[0], exact[0])
    torch.testing.assert_close(ours, exact, rtol=0, atol=1e-9)


@pytest.mark.parametrize("shape", [(40,), (7, 40), (2, 5, 40), (0, 40)])
@pytest.mark.parametrize("bias", [False, True])
def test_a_linear_layer_scores_as_in_float64_and_still_trains(shape, bias):
    torch.manual_seed(0)
    layer, inputs = nn.Linear(40, 9, bias), torch.randn(shape[::-1]).permute(*reversed(range(len(shape))))
    with FastKernels():
        assert layer(inputs).requires_grad
        with torch.no_grad():
            found = layer(inputs)
    torch.testing.assert_close(found, layer.double()(inputs.double()).float())
