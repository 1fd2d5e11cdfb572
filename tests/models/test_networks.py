import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torchvision import models

from fedmolar.api.preflight import check_settings
from fedmolar.data.images.cache import ImageStack
from fedmolar.errors import InputError
from fedmolar.imports import is_import_path
from fedmolar.models.architecture import Architecture, resolve_architecture
from fedmolar.models.networks import build_network
from fedmolar.models.weights import initial_network, load_weights, to_arrays
from fedmolar.seeds import derive_seed
from fedmolar.settings import load_settings
from fedmolar.settings.schema import AugmentSettings, ModelSettings, TrainSettings
from fedmolar.training.hardware import Hardware
from fedmolar.training.loop import Examples, Trainer
from fedmolar.training.scoring import logits, outputs
from fedmolar_analysis import grad_cam
from support.hub import MEAN, STD, publish, snapshot, use_cache


def normalised(images, mean, std):
    return torch.tensor((images[:, None] / 255 - np.reshape(mean, (3, 1, 1))) / np.reshape(std, (3, 1, 1))).float()


def assert_trains(network, images):
    before = logits(network.to(memory_format=torch.channels_last), images)
    examples = Examples(ImageStack([(images, np.arange(4))]), np.array([0, 1, 0, 1]))
    trainer = Trainer(network, Hardware(torch.device("cpu"), winograd=True), TrainSettings(), AugmentSettings())
    assert np.isfinite(trainer.train_epoch(examples, 0, "site", 0, 0, lambda: None))
    assert (logits(network, images) != before).all()


def test_a_torchvision_network_keeps_its_names_weights_and_scores(images):
    network = initial_network(ModelSettings(name="squeezenet1_1", weights="none"), 3, 2)
    torch.manual_seed(derive_seed(3, "initial weights"))
    plain = models.squeezenet1_1(num_classes=2).eval()
    assert list(dict(network.named_modules())) == list(dict(plain.named_modules()))
    np.testing.assert_equal(to_arrays(network.state_dict()), to_arrays(plain.state_dict()))
    expected = plain(normalised(images, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))[:, 1].detach()
    np.testing.assert_allclose(logits(network, images), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("family", "explained"),
    [
        ("dinov2", "dinov2.encoder.layer.1"),
        ("vit", "vit.layers.1"),
        ("resnet", "resnet.encoder.stages.1"),
    ],
)
def test_a_hub_network_has_its_weights_and_normalisation_and_trains_at_another_size(
    cache, images, family, explained, tmp_path, monkeypatch
):
    published, settings = publish(cache, family), ModelSettings(name=f"hf:tiny/{family}")
    weights, sent = to_arrays(initial_network(settings, 0, 2).state_dict()), resolve_architecture(settings)
    use_cache(tmp_path / "a site's empty cache", monkeypatch)
    network = build_network(Architecture.model_validate_json(sent.model_dump_json()), 2).eval()
    load_weights(network, weights)

    inputs = network.prepare(images)
    torch.testing.assert_close(inputs, normalised(images, MEAN, STD))
    options = {"interpolate_pos_encoding": True} if family == "vit" else {}
    ours, theirs = (body(inputs, **options)[0] for body in (network.get_submodule(family), published.base_model))
    torch.testing.assert_close(ours, theirs)
    assert network.explained_layer(inputs[:1]) == explained
    assert grad_cam(network, inputs).any()
    assert_trains(network, images)


@pytest.mark.parametrize(
    ("name", "kept"), [("test_vit.r160_in1k", "pos_embed"), ("test_resnet", "layer1.0.conv1.weight")]
)
def test_a_timm_network_has_its_weights_and_normalisation_and_trains_at_another_size(cache, images, name, kept):
    import timm

    published = timm.create_model(name)
    save_file(published.state_dict(), snapshot(cache, published.pretrained_cfg["hf_hub_id"]) / "model.safetensors")
    network = initial_network(ModelSettings(name=f"timm:{name}"), 0, 2)
    assert torch.equal(network.state_dict()[kept], published.state_dict()[kept])
    torch.testing.assert_close(network.prepare(images), normalised(images, [0.5] * 3, [0.5] * 3))
    assert_trains(network, images)


def test_a_repository_with_only_a_pickle_is_refused(cache):
    torch.save(publish(cache, "vit").state_dict(), snapshot(cache, "tiny/vit") / "pytorch_model.bin")
    (snapshot(cache, "tiny/vit") / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"Cannot get model\.safetensors of tiny/vit"):
        initial_network(ModelSettings(name="hf:tiny/vit"), 0, 2)


def test_weights_of_another_hub_network_are_refused(cache):
    for family in ("vit", "resnet"):
        publish(cache, family)
    with pytest.raises(InputError, match="does not fit"):
        initial_network(ModelSettings(name="hf:tiny/vit", weights="hf:tiny/resnet"), 0, 2)


@pytest.mark.parametrize(
    "change",
    [
        {"auto_map": {"AutoModel": "code.Model"}},
        {"attn_implementation": "tiny/kernel"},
        {"_attn_implementation_internal": "tiny/kernel"},
        {"model_type": "timm_wrapper"},
    ],
)
def test_a_configuration_that_chooses_code_is_refused_from_the_hub_and_from_a_server(cache, change):
    config = {"model_type": "vit"} | change
    (snapshot(cache, "tiny/vit") / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=r"chooses code|builds only"):
        resolve_architecture(ModelSettings(name="hf:tiny/vit"))
    with pytest.raises(InputError, match=r"chooses code|builds only"):
        build_network(Architecture(name="hf:tiny/vit", config=config), 2)


@pytest.mark.parametrize(
    ("architecture", "message"),
    [
        ({"name": "facebook/dinov2-small"}, "write model.name=hf:facebook/dinov2-small"),
        ({"name": "timm:hf-hub:tiny/net"}, "one of timm's own"),
        ({"name": "timm:local-dir:net"}, "one of timm's own"),
        ({"name": "timm:test_resnet", "args": {"pretrained": True}}, "model.args is for"),
        ({"name": "timm:resnet18.a1_in1"}, "Did you mean resnet18.a1_in1k"),
        ({"name": "monai.networks.nets:EfficientNetBN"}, "--set model.args.model_name=VALUE"),
        ({"name": "support.own_code:tiny_network", "args": {"depth": 3}}, "unexpected keyword argument 'depth'"),
        ({"name": "resnet18", "layer": "layer_3"}, "Did you mean layer3"),
        ({"name": "timm:test_vit", "layer": 7}, "numbered 1 to 6"),
        ({"name": "small_resnet", "layer": "8"}, "gives no map"),
        ({"name": "timm:mobilevit_xxs", "layer": 2}, "gives no map"),
    ],
)
def test_what_cannot_be_built_is_refused_with_advice(cache, architecture, message):
    with pytest.raises(InputError, match=message):
        build_network(Architecture(**architecture), 2)


@pytest.mark.parametrize(("name", "size"), [("googlenet", 64), ("inception_v3", 299)])
@pytest.mark.filterwarnings("error")
def test_torchvisions_networks_with_auxiliary_heads_are_built_without(name, size):
    check_settings(load_settings("paper", [f"model.name={name}", f"image.size={size}"]), fetch_weights=False)


@pytest.mark.parametrize(("name", "mean"), [("efficientnet_v2_l", 0.5), ("efficientnet_v2_s", 0.485)])
def test_a_torchvision_network_has_the_normalisation_of_its_weights(name, mean):
    assert resolve_architecture(ModelSettings(name=name)).normalisation.mean[0] == mean


def test_a_folder_is_refused_with_what_to_write_instead(cache, tmp_path, monkeypatch):
    publish(cache, "resnet")
    shutil.copytree(snapshot(cache, "tiny/resnet"), tmp_path / "encoder")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"reads no folders.*model\.weights=encoder/model\.safetensors"):
        resolve_architecture(ModelSettings(name="hf:./encoder"))
    initial_network(ModelSettings(name="hf:tiny/resnet", weights="encoder/model.safetensors"), 0, 2)


@pytest.mark.parametrize("name", ["small_resnet", "timm:test_resnet", "support.own_code:tiny_network"])
def test_a_network_has_a_unit_for_each_class(images, name):
    assert outputs(build_network(Architecture(name=name), 5), images).shape == (4, 5)


def test_monais_densenet_takes_arguments(images):
    changes = ["model.name=monai.networks.nets:DenseNet121", "model.weights=none", "model.args.block_config=[1, 1]"]
    settings = load_settings("demo", changes).model
    network = initial_network(settings, 0, 2)
    assert [name for name, _ in network.features.named_children() if "block" in name] == ["denseblock1", "denseblock2"]
    assert len({settings, settings.model_copy(), settings.model_copy(update={"args": {}})}) == 2
    assert_trains(network, images)


def test_published_names_are_not_code():
    assert [is_import_path(name) for name in ("hf:a/b", "timm:a", "a", "hf_mine:a")] == [False, False, False, True]
