import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torchvision.models import resnet18

from fedmolar.errors import InputError
from fedmolar.models.weights import initial_network, layout_of
from fedmolar.settings.schema import ModelSettings, TrainSettings
from fedmolar.training.final_model import final_weights, kept_after_round


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    path, state = tmp_path_factory.mktemp("weights") / "model.safetensors", resnet18().state_dict()
    save_file(state, path)
    return path, state


def test_the_backbone_is_loaded_and_the_head_follows_the_seed(pretrained):
    path, state = pretrained
    first, again, other = (initial_network(ModelSettings(name="resnet18", weights=str(path)), s, 2) for s in (0, 0, 1))
    assert torch.equal(first.layer4[1].conv2.weight, state["layer4.1.conv2.weight"])
    assert first.fc.out_features == 2
    assert torch.equal(first.fc.weight, again.fc.weight) and not torch.equal(first.fc.weight, other.fc.weight)
    assert "layer2.0.downsample.1.running_var" in layout_of(first).variances


def test_weights_of_another_network_are_refused(pretrained):
    with pytest.raises(InputError, match=r"does not fit model\.name=resnet34"):
        initial_network(ModelSettings(name="resnet34", weights=str(pretrained[0])), 0, 2)


def test_a_pickle_is_not_loaded(tmp_path):
    torch.save({}, tmp_path / "model.pt")
    with pytest.raises(InputError, match="pickles are not loaded"):
        initial_network(ModelSettings(name="small_resnet", weights=str(tmp_path / "model.pt")), 0, 2)


@pytest.mark.parametrize(
    ("settings", "expected"), [({}, 9), ({"final": "best_validation"}, 2), ({"average_last": 3}, (2 + 4 + 9) / 3)]
)
def test_the_final_model(settings, expected):
    kept = {}
    for round, (value, auc) in enumerate([(1, 0.6), (2, 0.8), (4, None), (9, 0.7)], start=1):
        weights = {"w": np.float32([value])}
        kept = kept_after_round(kept, weights, 4 - round, auc, TrainSettings(rounds=4, **settings))
    assert final_weights(kept, weights)["w"].item() == pytest.approx(expected)
