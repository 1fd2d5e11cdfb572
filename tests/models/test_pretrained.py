import hashlib
import re
import shutil
import socket
from importlib.metadata import version

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torchvision import models

from fedmolar.api.preflight import check_settings
from fedmolar.errors import InputError
from fedmolar.models import pretrained
from fedmolar.models.architecture import Architecture
from fedmolar.models.backbone import Backbone
from fedmolar.models.hub import Pin
from fedmolar.models.model_file import ModelInfo
from fedmolar.models.networks import build_network
from fedmolar.models.pretrained import pin_weights
from fedmolar.models.weights import initial_network, to_arrays
from fedmolar.runs.model_files import load_model
from fedmolar.settings import load_settings
from fedmolar.settings.schema import ImageSettings, ModelSettings
from support.hub import MEAN, publish, snapshot
from support.model_files import save_model


def publish_for_torchvision(name, tensors, home, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(home))
    (home / "hub/checkpoints").mkdir(parents=True)
    torch.save(tensors, home / "hub/checkpoints" / models.get_model_weights(name).DEFAULT.url.rpartition("/")[2])


def test_a_densenet_takes_weights_under_the_names_they_were_published_with(tmp_path, monkeypatch):
    state = models.densenet121().state_dict()
    old = {re.sub(r"(denselayer\d+\.[a-z]+)([12])", r"\1.\2", name): tensor for name, tensor in state.items()}
    assert "features.denseblock1.denselayer1.norm.1.weight" in old
    publish_for_torchvision("densenet121", old, tmp_path, monkeypatch)
    name = "features.denseblock4.denselayer16.conv2.weight"
    assert torch.equal(initial_network(ModelSettings(name="densenet121"), 0, 2).state_dict()[name], state[name])


def test_a_googlenet_sees_what_torchvisions_pretrained_one_does(tmp_path, monkeypatch, images):
    published = models.googlenet(transform_input=True, init_weights=False).eval()
    publish_for_torchvision("googlenet", published.state_dict(), tmp_path, monkeypatch)
    ours, seen = initial_network(ModelSettings(name="googlenet"), 0, 2).eval(), []
    for network, prepare in ((ours, ours.prepare), (published, Backbone(published).prepare)):
        network.conv1.register_forward_hook(lambda _layer, _inputs, output: seen.append(output))
        network(prepare(images))
    torch.testing.assert_close(*seen)


def test_a_download_that_stalls_ends(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(pretrained, "_SILENCE_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/resnet18-f37072fd.pth"
        monkeypatch.setattr(models.ResNet18_Weights.DEFAULT.value, "url", url)
        with pytest.raises(InputError, match=r"could not be downloaded.*timed out"):
            pin_weights(ModelSettings(name="resnet18"))


def test_a_file_that_changed_is_refused_in_whichever_variant(tmp_path):
    path = tmp_path / "start.safetensors"
    settings = load_settings("demo", {"variants": {"a": {}, "b": {"model": {"weights": str(path)}}}})
    save_file(build_network(Architecture(name="small_resnet"), 2).state_dict(), path)
    pins = check_settings(settings)
    assert pins == {"a": Pin(), "b": Pin(sha256=hashlib.sha256(path.read_bytes()).hexdigest())}
    assert check_settings(settings, pins=pins) == pins
    save_file(build_network(Architecture(name="small_resnet"), 2).state_dict(), path)
    with pytest.raises(InputError, match="has changed since the study began"):
        check_settings(settings, pins=pins)


def test_the_recorded_revision_is_read_after_the_repository_has_moved_on(cache):
    publish(cache, "resnet")
    settings, first = ModelSettings(name="hf:tiny/resnet"), snapshot(cache, "tiny/resnet")
    pin, before = pin_weights(settings), to_arrays(initial_network(settings, 0, 2).state_dict())
    assert pin.revisions == {"tiny/resnet": "0" * 40}

    later = shutil.copytree(first, first.with_name("1" * 40))
    save_file(
        {name: part + 1 for name, part in load_file(first / "model.safetensors").items()}, later / "model.safetensors"
    )
    (later / "preprocessor_config.json").write_text('{"do_normalize": false}')
    (first.parents[1] / "refs/main").write_text(later.name)
    assert pin_weights(settings).sha256 != pin.sha256 and pin_weights(settings, pin) == pin
    network = initial_network(settings, 0, 2, pin)
    np.testing.assert_equal(to_arrays(network.state_dict()), before)
    assert list(network.normalisation.mean) == MEAN

    shutil.rmtree(first)
    with pytest.raises(InputError, match=f"at revision {first.name}"):
        pin_weights(settings, pin)


def test_an_mnasnet_is_saved_in_todays_format_and_loads_as_a_model_and_as_a_start(tmp_path):
    weights = to_arrays(build_network(Architecture(name="mnasnet1_0"), 2).state_dict())
    path = save_model(
        tmp_path,
        weights,
        ModelInfo(
            model="fedavg",
            architecture="mnasnet1_0",
            design=Architecture(name="mnasnet1_0"),
            classes=("a", "b"),
            image=ImageSettings(),
        ),
    )
    model, settings = load_model(path), ModelSettings(name="mnasnet1_0", weights=str(path))
    assert model.info.format == 3 and model.info.versions["timm"] == version("timm")
    for network in (model.network, initial_network(settings, 0, 2)):
        np.testing.assert_equal(to_arrays(network.state_dict()), weights)
    path.write_bytes(path.read_bytes()[:-16_384] + bytes(16_384))
    with pytest.raises(InputError, match="does not match its checksum"):
        initial_network(settings, 0, 2)


def test_the_hubs_whole_refusal_and_its_cause_are_shown(monkeypatch):
    def refuse(*_, **__):
        raise OSError("401 Client Error.\n\nAccess to this model is restricted.") from ConnectionError("proxy said 407")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(InputError, match=r"(?s)401.*is restricted.*proxy said 407"):
        pin_weights(ModelSettings(name="hf:tiny/gated"))
