import copy
import math

import numpy as np
import pytest
import torch

from fedmolar.api.preflight import check_settings
from fedmolar.data.images.cache import ImageStack
from fedmolar.errors import InputError
from fedmolar.models.architecture import Architecture
from fedmolar.models.backbone import Backbone
from fedmolar.models.networks import build_network
from fedmolar.models.weights import layout_of, to_arrays
from fedmolar.settings import load_settings
from fedmolar.settings.schema import ComputeSettings, TrainSettings
from fedmolar.training.hardware import Hardware, choose_hardware, has_native_bf16
from fedmolar.training.loop import Examples, Trainer, learning_rate
from fedmolar.training.scoring import logits
from fedmolar.training.step import case_losses

CPU = Hardware(torch.device("cpu"))
SETTINGS = load_settings("demo", ["image.size=32", "train.batch_size=8", "augment.images=copies"])


def examples(labels):
    images = np.random.default_rng(0).integers(0, 256, (len(labels), 32, 32), dtype=np.uint8)
    return Examples(ImageStack([(images, np.arange(len(labels)))]), np.array(labels))


def new_network(device="cpu"):
    torch.manual_seed(0)
    return build_network(Architecture(name="small_resnet"), 2).to(device, memory_format=torch.channels_last)


def train(trainer, data, epochs):
    return [trainer.train_epoch(data, 0, "site", epoch, epoch // 2, lambda: None) for epoch in epochs]


def test_the_loss_is_one_hot_bce_over_both_units():
    losses = case_losses(torch.tensor([[0.0, math.log(3)], [0.0, math.log(3)]]), torch.tensor([1, 0]))
    assert losses.tolist() == pytest.approx([-(math.log(1 / 2) + math.log(p)) / 2 for p in (3 / 4, 1 / 4)])


def test_the_cosine_schedule_spans_all_rounds():
    train_settings = load_settings("paper", ["train.schedule=cosine", "train.lr=2"]).train
    assert [learning_rate(train_settings, epoch) for epoch in (0, 5, 10)] == pytest.approx([2, 1, 0])


def test_an_epoch_equals_a_textbook_adamw_step():
    settings = load_settings("paper", ["train.balance=none", "train.lr=0.01", "train.weight_decay=0.5"])
    data, network = examples([0, 1, 1, 0]), torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 32 * 32, 2))
    reference = copy.deepcopy(network)
    train(Trainer(Backbone(network), CPU, settings.train, settings.augment), data, [0])
    targets = torch.eye(2)[data.labels]
    torch.nn.BCEWithLogitsLoss()(reference(Backbone(network).prepare(data.images[:])), targets).backward()
    torch.optim.AdamW(reference.parameters(), 0.01, weight_decay=0.5).step()
    assert torch.allclose(network[1].weight, reference[1].weight, atol=1e-4)


def test_only_training_copies_are_augmented():
    data, network, seen = examples([0] * 9 + [1] * 3), new_network(), []
    network.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[0]))
    plain = network.prepare(data.images[:])

    def changed():
        return sum(not any(torch.equal(image, original) for original in plain) for image in seen)

    train(Trainer(network, CPU, SETTINGS.train, SETTINGS.augment), data, [0])
    assert (len(seen), changed()) == (18, 6)
    seen.clear()
    logits(network, data.images)
    assert changed() == 0 and torch.equal(torch.stack(seen), plain)


@pytest.mark.parametrize("labels", [[0, 1], [0] * 9, [1] * 17], ids=["below a batch", "last of one", "one class"])
def test_awkward_sites_train(labels):
    torch.manual_seed(0)
    # Its last maps are 1 x 1 here, where BatchNorm refuses a single image.
    network = Backbone(torch.nn.Sequential(torch.nn.Conv2d(3, 2, 32), torch.nn.BatchNorm2d(2), torch.nn.Flatten()))
    before = to_arrays(network.state_dict())
    assert math.isfinite(train(Trainer(network, CPU, SETTINGS.train, SETTINGS.augment), examples(labels), [0])[0])
    assert not np.array_equal(before["0.weight"], to_arrays(network.state_dict())["0.weight"])


def test_a_restored_optimizer_goes_on_exactly():
    data, unbroken, broken = examples([0, 0, 1] * 6), new_network(), new_network()
    train(Trainer(unbroken, CPU, SETTINGS.train, SETTINGS.augment), data, range(3))
    first = Trainer(broken, CPU, SETTINGS.train, SETTINGS.augment)
    train(first, data, [0])
    second = Trainer(broken, CPU, SETTINGS.train, SETTINGS.augment)
    second.restore_optimizer(first.optimizer_state())
    train(second, data, [1, 2])
    np.testing.assert_equal(to_arrays(broken.state_dict()), to_arrays(unbroken.state_dict()))


def test_frozen_batchnorm_keeps_its_statistics():
    network = new_network()
    train(Trainer(network, CPU, SETTINGS.train, SETTINGS.augment, freeze_batchnorm=True), examples([0, 1] * 4), [0])
    assert all((network.state_dict()[name] == 1).all() for name in layout_of(network).variances)


def test_frozen_layers_keep_their_weights_and_the_network_is_left_trainable():
    settings = load_settings("demo", ["train.freeze=[0, 1, 3.conv1]", "train.weight_decay=0.5"])
    network = new_network()
    before, layout = to_arrays(network.state_dict()), layout_of(network)
    train(Trainer(network, CPU, settings.train, settings.augment, penalty=pull_to_zero), examples([0, 1] * 4), [0])
    same = {name for name, array in to_arrays(network.state_dict()).items() if np.array_equal(array, before[name])}
    assert same == {"0.weight", "1.weight", "1.bias", "3.conv1.weight"}
    assert layout_of(network) == layout


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ("[layer_1]", "layer_1, which is no layer.*layer1"),
        ("[conv1, bn1, layer1, layer2, layer3, layer4, fc]", "no layer to"),
    ],
)
def test_layers_that_cannot_be_frozen_are_refused_before_training(layers, message):
    settings = load_settings("demo", ["model.name=resnet18", f"variants={{a: {{}}, b: {{train.freeze: {layers}}}}}"])
    with pytest.raises(InputError, match=message):
        check_settings(settings)


def test_a_trial_epoch_stops_at_its_number_of_images():
    trainer = Trainer(new_network(), CPU, TrainSettings(batch_size=4, epoch_images=10), SETTINGS.augment)
    train(trainer, examples([0, 0, 1] * 6), [0])
    assert (trainer.images_seen, trainer.steps_taken) == (10, 3)


def test_winograd_is_the_default_for_fp32_on_a_cpu_and_gives_the_same_loss(monkeypatch):
    monkeypatch.setattr("fedmolar.training.kernels._MIN_VALUES", 0)

    def loss(hardware):
        torch.manual_seed(0)
        wide = [torch.nn.Conv2d(3, 128, 4, 4), torch.nn.Conv2d(128, 128, 3, padding=1, bias=False)]
        network = torch.nn.Sequential(*wide, torch.nn.Flatten(), torch.nn.Linear(128 * 8 * 8, 2))
        return train(Trainer(Backbone(network), hardware, SETTINGS.train, SETTINGS.augment), examples([0, 1] * 4), [0])[
            0
        ], network[1].weight.grad

    fast, plain = (choose_hardware(ComputeSettings(device="cpu", **off), "fp32") for off in ({}, {"winograd": False}))
    assert not torch.equal(loss(fast)[1], loss(plain)[1])
    torch.testing.assert_close(loss(fast), loss(plain), rtol=1e-4, atol=1e-6)
    assert not choose_hardware(ComputeSettings(device="cpu"), "bf16").winograd


def test_bf16_trains_and_keeps_fp32_weights():
    data, network = examples([0, 1] * 4), new_network()
    (exact,) = train(Trainer(new_network(), CPU, SETTINGS.train, SETTINGS.augment), data, [0])
    (rounded,) = train(Trainer(network, Hardware(CPU.device, bf16=True), SETTINGS.train, SETTINGS.augment), data, [0])
    assert rounded != exact and rounded == pytest.approx(exact, abs=0.02)
    assert {parameter.dtype for parameter in network.parameters()} == {torch.float32}


def test_auto_precision_follows_the_processors_flags():
    flags = pytest.importorskip("numpy._core._multiarray_umath").__cpu_features__
    if not flags.get("AVX512F"):
        assert not has_native_bf16(CPU.device)
    assert choose_hardware(ComputeSettings(device="cpu"), "auto").bf16 == has_native_bf16(CPU.device)
    assert not choose_hardware(ComputeSettings(device="cpu"), "fp32").bf16


def pull_to_zero(parameters):
    return sum(parameter.square().sum() for parameter in parameters.values()) / 100
