"""Forward code on a GPU that is not there. Fake tensors hold no values, but refuse to mix devices as real ones do.

They cannot show a backward pass, an optimizer, a kernel that is missing, or a result.
"""

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from fedmolar.data.images.cache import ImageStack
from fedmolar.dental.locator.fitting import reframe
from fedmolar.dental.locator.network import Encoder, Head
from fedmolar.dental.locator.views import WINDOW, View
from fedmolar.models.architecture import Architecture
from fedmolar.models.networks import build_network
from fedmolar.settings import load_settings
from fedmolar.strategies.proximal import proximal_term
from fedmolar.training.hardware import Hardware
from fedmolar.training.loop import Examples, Trainer
from fedmolar.training.sampling import plan_epoch
from fedmolar.training.scoring import outputs
from fedmolar.training.step import case_losses

GPU = torch.device("cuda", 0)
IMAGES = np.zeros((6, 32, 32), np.uint8)
VIT = {"model_type": "vit", "image_size": 32, "patch_size": 8, "hidden_size": 8, "intermediate_size": 8}
VIT |= {"num_hidden_layers": 2, "num_attention_heads": 1}
PROBE = Architecture(name="small_resnet", layer="4", grid=2)

pytestmark = pytest.mark.filterwarnings("ignore:.*CUDA is not available")


@pytest.fixture
def fake():
    with torch.no_grad():
        yield FakeTensorMode(allow_non_fake_inputs=True)


def on_gpu(module):
    """As `module.to`, which cannot swap real parameters for fake ones. Other tensors stay behind, as they would."""
    for layer in module.modules():
        for tensors in (layer._parameters, layer._buffers):
            for name, one in tensors.items():
                if one is not None:
                    tensors[name] = one.detach().to(GPU).requires_grad_(one.requires_grad)
    return module


def test_a_tensor_left_on_the_cpu_is_caught(fake):
    network = build_network(Architecture(name="small_resnet"), 2)
    network.register_forward_hook(lambda _, inputs, result: result + torch.ones(2))
    with fake, pytest.raises(RuntimeError, match="device"):
        outputs(on_gpu(network), IMAGES)


@pytest.mark.parametrize(
    "design",
    [Architecture(name="small_resnet"), PROBE, Architecture(name="hf:tiny/vit", config=VIT, layer=1, grid=2)],
    ids=["network", "encoder", "transformer"],
)
def test_scoring(fake, design):
    network = build_network(design, 2)
    with fake:
        scores = outputs(on_gpu(network), IMAGES)
        assert (scores.shape, scores.device.type) == ((6, 2), "cpu")
        if design.layer:
            assert network.cell_contributions(network.prepare(IMAGES)).device == GPU


@pytest.mark.parametrize("resident", [False, True])
def test_augmented_batches_and_their_loss(fake, resident, monkeypatch):
    monkeypatch.setattr(torch.optim, "AdamW", lambda *_, **__: None)  # It reads its rate, which has no value here.
    settings = load_settings("demo", ["image.size=32", "train.batch_size=4"])
    network = build_network(Architecture(name="small_resnet"), 2)
    examples = Examples(ImageStack([(IMAGES, np.arange(6))]), np.array([0, 0, 0, 0, 1, 1]))
    plan = plan_epoch(examples.labels, settings.train, settings.augment, 0, "site", 0, 0)
    with fake:
        trainer = Trainer(on_gpu(network), Hardware(GPU), settings.train, settings.augment)
        if resident:
            examples.images.make_resident(GPU)
        else:  # Fake row numbers cannot be looked up on the disk.
            monkeypatch.setattr(ImageStack, "__getitem__", lambda _, rows: torch.tensor(IMAGES[: len(rows)]))
        parameters = dict(network.named_parameters())
        losses = [
            (case_losses(network(inputs), labels) * weights).mean() + proximal_term(parameters, parameters, 1)
            for _, inputs, labels, weights in trainer._batches(examples, plan)
        ]
        assert [loss.device for loss in losses] == [GPU] * 2


def test_the_locator(fake, monkeypatch):
    probe, head = build_network(PROBE, 2), Head(32)
    monkeypatch.setattr(torch.nn.Module, "to", lambda module, device: on_gpu(module) if device == GPU else module)
    with fake:
        encoder = Encoder(probe, PROBE, ["4"], Hardware(GPU))
        compressed = on_gpu(head).compress(encoder.encode([View(image, 38, WINDOW) for image in IMAGES]))
        views, boxes = reframe(compressed, torch.zeros(6, 4, device=GPU))
        assert [tensor.device for tensor in (*head(views), boxes)] == [GPU] * 3
