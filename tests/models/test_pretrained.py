import re

import numpy as np
import pytest
import torch
from torchvision import models

from fedmolar.errors import InputError
from fedmolar.models.architecture import Architecture
from fedmolar.models.model_file import ModelInfo, load_model, save_model
from fedmolar.models.networks import build_network
from fedmolar.models.tensor_files import load_arrays
from fedmolar.models.weights import initial_network, to_arrays
from fedmolar.settings.image import ImageSettings
from fedmolar.settings.model import ModelSettings
from support.commands import RELEASE_1


def test_a_densenet_takes_weights_under_the_names_they_were_published_with(monkeypatch):
    state = models.densenet121().state_dict()
    old = {re.sub(r"(denselayer\d+\.[a-z]+)([12])", r"\1.\2", name): tensor for name, tensor in state.items()}
    assert "features.denseblock1.denselayer1.norm.1.weight" in old
    monkeypatch.setattr(models.WeightsEnum, "get_state_dict", lambda *_, **__: old)
    name = "features.denseblock4.denselayer16.conv2.weight"
    assert torch.equal(initial_network(ModelSettings(name="densenet121"), 0).state_dict()[name], state[name])


def test_an_mnasnet_is_saved_in_format_2_and_loads_as_a_model_and_as_a_start(tmp_path):
    weights = to_arrays(build_network(Architecture(name="mnasnet1_0")).state_dict())
    path = save_model(tmp_path, weights, ModelInfo(model="fedavg", architecture="mnasnet1_0", image=ImageSettings()))
    model, settings = load_model(path), ModelSettings(name="mnasnet1_0", weights=str(path))
    assert model.info.format == 2
    for network in (model.network, initial_network(settings, 0)):
        np.testing.assert_equal(to_arrays(network.state_dict()), weights)
    path.write_bytes(path.read_bytes()[:-16_384] + bytes(16_384))
    with pytest.raises(InputError, match="does not match its checksum"):
        initial_network(settings, 0)


def test_a_model_of_format_1_opens_and_serves_as_a_start():
    path = RELEASE_1 / "cases/models/fedavg-default-fold0-seed0.safetensors"
    info = load_model(path).info
    assert (info.format, info.design, info.image.scaling) == (1, None, "full_range")
    start = initial_network(ModelSettings(name=info.architecture, weights=str(path)), 0)
    np.testing.assert_equal(to_arrays(start.state_dict()), load_arrays(path))
