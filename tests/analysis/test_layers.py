import pytest
import torch
from torch import nn

from fedmolar_analysis import InputError
from fedmolar_analysis.layers import feature_map


class ChannelsLast(nn.Module):
    def forward(self, maps):
        return maps.permute(0, 2, 3, 1)


class OneSize(nn.Module):
    def forward(self, images):
        assert images.shape[2:] == (16, 16)
        return images


IMAGES = torch.rand(2, 3, 16, 16, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(("patch", "others", "side"), [(8, 5, 2), (4, 9, 4), (4, 1, 4), (2, 0, 4)])
def test_the_patches_are_told_from_the_other_tokens(patch, others, side):
    network, maps = nn.Conv2d(3, 6, patch, patch), torch.rand(2, 6, side, side)
    tokens = torch.cat([torch.zeros(2, others, 6), maps.flatten(2).transpose(1, 2)], dim=1)
    assert torch.equal(feature_map(tokens, network, network, IMAGES), maps)


@pytest.mark.parametrize("ending", [nn.Identity, ChannelsLast])
def test_a_map_with_as_many_channels_as_rows_keeps_its_channels(ending):
    network = nn.Sequential(nn.Conv2d(3, 4, 4, 4), ending(), nn.Flatten(), nn.Linear(64, 2))
    found = feature_map(network[:2](IMAGES), network[1], network, IMAGES)
    assert torch.equal(found, network[0](IMAGES)) and network.training


def test_a_layout_that_the_network_does_not_settle_is_refused():
    network = nn.Sequential(OneSize(), nn.Conv2d(3, 4, 4, 4))
    with pytest.raises(InputError, match="which axis holds the channels"):
        feature_map(network(IMAGES), network[1], network, IMAGES)
    with pytest.raises(InputError, match="which are patches"):
        feature_map(torch.zeros(2, 9, 6), layer := nn.Linear(6, 6), layer, IMAGES)
