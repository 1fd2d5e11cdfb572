import numpy as np
import pytest
import torch

from fedmolar.models.architecture import Architecture, resolve_architecture
from fedmolar.models.model_file import ModelInfo
from fedmolar.models.networks import build_network
from fedmolar.models.weights import initial_network, layout_of, load_weights, to_arrays
from fedmolar.settings.schema import ImageSettings, ModelSettings
from fedmolar.training.scoring import features, logits, outputs
from fedmolar_analysis import grad_cam
from support.hub import publish
from support.model_files import save_model

DINO = ModelSettings(name="hf:tiny/dinov2", layer=2, grid=2)


def test_features_are_a_blocks_patch_tokens_averaged_into_cells(cache, images):
    published, probe = publish(cache, "dinov2"), initial_network(DINO, 0, 2)
    tokens = published(probe.prepare(images), output_hidden_states=True).hidden_states[2][:, 1:].detach().numpy()
    expected = tokens.reshape(4, 2, 4, 2, 4, 16).mean((2, 4)).transpose(0, 3, 1, 2).reshape(4, 64)
    np.testing.assert_allclose(features(probe, images), expected, atol=1e-5)
    np.testing.assert_allclose(features(probe, images[2:3]), expected[2:3], atol=1e-5)
    assert (features(probe, images[:0]).shape, features(probe, images).dtype) == ((0, 64), np.float32)


def test_the_cells_and_the_heat_can_be_held_to_the_centre_of_the_map(cache, images):
    published, probe = publish(cache, "dinov2"), initial_network(DINO.model_copy(update={"centre": 0.5}), 0, 2)
    tokens = published(probe.prepare(images), output_hidden_states=True).hidden_states[2][:, 1:].detach().numpy()
    central = tokens.reshape(4, 8, 8, 16)[:, 2:6, 2:6].reshape(4, 2, 2, 2, 2, 16).mean((2, 4))
    np.testing.assert_allclose(features(probe, images), central.transpose(0, 3, 1, 2).reshape(4, 64), atol=1e-5)
    probe.head.weight.data.fill_(1)
    heat = probe.cell_contributions(probe.prepare(images))
    assert heat.shape == (4, 2, 8, 8) and heat[..., 2:6, 2:6].count_nonzero() == heat.count_nonzero() > 0


def test_only_the_used_layers_and_a_zero_head_travel_whatever_the_seed(cache):
    publish(cache, "dinov2")
    weights, other = (to_arrays(initial_network(DINO, seed, 2).state_dict()) for seed in (0, 1))
    np.testing.assert_equal(weights, other)
    assert {name.split(".")[4] for name in weights if ".layer." in name} == {"0", "1"}
    assert not any("classifier" in name or "dinov2.layernorm" in name for name in weights)
    head = {name: (array.shape, array.any()) for name, array in weights.items() if not name.startswith("encoder.")}
    assert head == {"head.weight": ((1, 64), False), "head.bias": ((1,), False), "head.center": ((64,), False)}


def test_the_head_alone_learns_and_the_centre_does_not_enter_the_logit(images):
    probe = build_network(Architecture(name="small_resnet", layer="3", grid=2), 2)
    weights = to_arrays(probe.state_dict())
    weight, center = np.random.default_rng(0).normal(size=(2, 64)).astype(np.float32)
    weights |= {"head.weight": weight[None], "head.bias": np.float32([0.5]), "head.center": center}
    load_weights(probe, weights)
    logit = features(probe, images) @ weight + 0.5
    np.testing.assert_allclose(outputs(probe, images), np.stack([-logit, logit], 1), atol=1e-5)
    probe.train()(probe.prepare(images))[:, 1].sum().backward()
    learning = tuple(name for name, parameter in probe.named_parameters() if parameter.grad is not None)
    assert learning == layout_of(probe).trainable == ("head.weight", "head.bias")
    np.testing.assert_equal(to_arrays(probe.state_dict()), weights)


def test_the_heat_lies_in_the_cell_that_moves_the_score_from_that_of_the_mean_image():
    images = np.full((2, 64, 64), 100, np.uint8)
    images[1, 4:28, 36:60] = 255
    probe = build_network(Architecture(name="small_resnet", layer="0", grid=2), 2)
    plain, marked = torch.tensor(features(probe, images))
    probe.head.center.copy_(plain)
    probe.head.weight.data.copy_(marked - plain)
    maps = grad_cam(probe, probe.prepare(images[[0, 1, 1]]), [1, 1, 0])
    assert maps[1, :16, 48:].min() == pytest.approx(1) and maps[1, 48:].max() < 1e-3 > maps[1, :, :16].max()
    assert not maps[2].any()
    added = probe.cell_contributions(probe.prepare(images))[1, 1].sum()
    assert added == pytest.approx(np.diff(logits(probe, images))[0], rel=1e-4)


def test_a_probes_model_file_starts_a_run_with_a_zero_head(cache, tmp_path):
    publish(cache, "dinov2")
    probe, design = initial_network(DINO, 0, 2), resolve_architecture(DINO)
    start = to_arrays(probe.state_dict())
    probe.head.weight.data.normal_()
    info = ModelInfo(model="exact", architecture=design.name, design=design, classes=("a", "b"), image=ImageSettings())
    model = save_model(tmp_path, to_arrays(probe.state_dict()), info)
    again = initial_network(DINO.model_copy(update={"weights": str(model)}), 0, 2)
    np.testing.assert_equal(to_arrays(again.state_dict()), start)
