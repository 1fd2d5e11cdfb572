import numpy as np
import pytest
import torch
from torch import nn
from torchvision import models

from fedmolar_analysis import InputError, grad_cam
from fedmolar_analysis.gradcam import heat_in_boxes, randomised, rank_correlations


def patch_reader():
    """Unit 1 is the mean brightness above 0.5, and unit 0 its negative."""
    block, head = nn.Conv2d(1, 1, 4, stride=4), nn.Linear(1, 2, bias=False)
    nn.init.constant_(block.weight, 1 / 16)
    nn.init.constant_(block.bias, -0.5)
    head.weight.data = torch.tensor([[-1.0], [1.0]])
    return nn.Sequential(block, nn.ReLU(inplace=True), nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)


def test_the_heat_peaks_on_the_patch_that_the_model_reads():
    images = torch.rand(2, 1, 32, 48, generator=torch.Generator().manual_seed(0)) * 0.4
    images[0, 0, 4:12, 32:40] = images[1, 0, 20:28, 8:16] = 1
    maps = grad_cam(patch_reader(), images)
    for image, heat in zip(images, maps, strict=True):
        assert heat.max() == 1 and image.flatten()[heat.argmax()] == 1
    assert heat_in_boxes(maps, np.array([[32 / 48, 4 / 32, 40 / 48, 12 / 32]] * 2)) == pytest.approx(
        [0.77, 0], abs=0.01
    )
    assert [heat.max() for heat in grad_cam(patch_reader(), images, [0, 1])] == [0, 1]


def test_a_flat_map_is_zero_and_has_no_share_or_correlation():
    maps = grad_cam(patch_reader(), torch.zeros(1, 1, 16, 16))
    assert (maps == 0).all()
    assert np.isnan(heat_in_boxes(maps, np.array([[0, 0, 1, 1]]))) and np.isnan(rank_correlations(maps, maps))


def test_a_resnets_map_is_its_class_activation_map_and_the_network_is_left_as_it_was():
    torch.manual_seed(0)
    network, image = models.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1], num_classes=2), torch.randn(1, 3, 96, 96)
    network.fc.weight.data.abs_()
    with torch.no_grad():
        found = grad_cam(network, image)
    assert network.training and all(weight.requires_grad and weight.grad is None for weight in network.parameters())
    with torch.no_grad():
        features = nn.Sequential(*list(network.eval().children())[:-2])(image)
        cam = torch.einsum("c,nchw->nhw", network.fc.weight[1], features).relu()
        cam = nn.functional.interpolate(cam[None], 96, mode="bilinear")[0]
    np.testing.assert_allclose(found, cam / cam.max(), atol=1e-5)


def test_randomising_is_seeded_and_spares_the_original_and_the_global_generator():
    network = patch_reader()
    state = torch.get_rng_state()
    first, second = randomised(network), randomised(network)
    assert torch.equal(first[0].weight, second[0].weight) and first[0].weight.std() > 0 == network[0].weight.std()
    assert torch.equal(state, torch.get_rng_state())


def test_even_heat_has_the_share_of_its_boxs_area():
    assert heat_in_boxes(np.ones((1, 7, 5)), np.array([[0.1, 0.25, 0.6, 0.55]])) == pytest.approx([0.15])


def test_a_network_with_no_feature_map_is_refused():
    with pytest.raises(InputError, match="convolutional"):
        grad_cam(nn.Sequential(nn.Flatten(), nn.Linear(4, 2)), torch.zeros(1, 1, 2, 2))
