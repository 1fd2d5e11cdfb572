"""Graphed training against eager training: on a GPU, and on a CPU under a stand-in for CUDA's graphs."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from fedmolar.data.images.cache import ImageStack
from fedmolar.models.backbone import Backbone
from fedmolar.models.weights import load_weights, to_arrays
from fedmolar.settings import load_settings
from fedmolar.strategies.proximal import proximal_term
from fedmolar.training import graphs as graphs_module
from fedmolar.training.hardware import Hardware, configure_process
from fedmolar.training.loop import Examples, Trainer
from support import recorded_graphs
from support.own_code import tiny_network

USUAL = ["image.size=32", "train.batch_size=8", "train.schedule=cosine", "train.lr=0.01"]
IMAGES = np.random.default_rng(0).integers(0, 256, (44, 32, 32), dtype=np.uint8)
DATA = Examples(ImageStack([(IMAGES, np.arange(44))]), np.array([0, 1] * 22))  # Five full batches and a short one.


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def hardware(request, monkeypatch):
    device = torch.device(request.param)
    if device.type == "cuda":
        configure_process(device, threads=None)
    else:
        monkeypatch.setattr(graphs_module, "record", recorded_graphs.record)
        monkeypatch.setattr(graphs_module, "on_side_stream", lambda work: work())
    return Hardware(device, cuda_graphs=True)


def new_network(device, seed=0):
    torch.manual_seed(seed)
    return Backbone(tiny_network(2)).to(device, memory_format=torch.channels_last)


def shrink(parameters, rate):
    for parameter in parameters.values():
        parameter.mul_(1 - rate)


def synchronising(parameters):
    return sum(parameter.square().sum() for parameter in parameters.values() if parameter.sum().item())


def tasks(network, hardware, graphs):
    """What one process may be asked in turn, each time from other weights. Gives each task's loss and weights."""
    outcomes, state = [], {}
    kinds = ["plain", "plain", "proximal", "frozen", "proximal", "resumed", "statistics", "small", "shrunk", "reading"]
    for number, kind in enumerate(kinds):
        load_weights(network, to_arrays(new_network("cpu", number).state_dict()))
        anchor = {name: parameter.detach().clone() for name, parameter in network.named_parameters()}
        hooks = {
            "proximal": {"penalty": partial(proximal_term, anchor=anchor, mu=number)},
            "statistics": {"freeze_batchnorm": True},
            "shrunk": {"after_step": shrink},
            "reading": {"penalty": synchronising},
        }
        changes = {"frozen": ["train.freeze=['0']"], "small": ["train.batch_size=6"]}
        settings = load_settings("demo", USUAL + changes.get(kind, []))
        trainer = Trainer(network, hardware, settings.train, settings.augment, graphs, **hooks.get(kind, {}))
        if kind == "resumed":
            trainer.restore_optimizer(state)
        loss = trainer.train_epoch(DATA, 0, "site", number % 2, 0, lambda: None)
        state = trainer.optimizer_state()
        outcomes.append({"loss": loss} | to_arrays(network.state_dict()))
    return outcomes


def assert_same(graphed, eager):
    for number, (one, other) in enumerate(zip(graphed, eager, strict=True)):
        # BatchNorm cancels the bias before it. Its gradient is rounding, which AdamW blows up to whole steps.
        for name in one.keys() - {"0.bias", "1.running_mean"}:
            np.testing.assert_allclose(one[name], other[name], rtol=1e-3, atol=1e-4, err_msg=f"task {number}, {name}")


def test_one_graph_serves_task_after_task_and_gives_the_eager_results(hardware, monkeypatch):
    captures, record, graphs = [], graphs_module.record, {}
    monkeypatch.setattr(graphs_module, "record", lambda work: captures.append(work) or record(work))
    graphed = tasks(new_network(hardware.device), hardware, graphs)
    assert len(captures) == 4 and all(graph.replay for graph in graphs.values())  # Usual, frozen, statistics, small.
    assert_same(graphed, tasks(new_network(hardware.device), replace(hardware, cuda_graphs=False), {}))


def test_a_thread_captures_only_once_it_has_taken_a_step_itself(hardware):
    network = new_network(hardware.device)
    settings = load_settings("demo", USUAL)
    trainer = Trainer(network, hardware, settings.train, settings.augment)
    batch = network.prepare(IMAGES[:8]), *torch.ones(2, 8, device=hardware.device)

    def captured_after_a_step(_):
        trainer.step(0.01, *batch)
        return bool(trainer.graph.replay)

    assert not any(map(captured_after_a_step, range(3)))
    with ThreadPoolExecutor(1) as other:
        assert list(other.map(captured_after_a_step, range(2))) == [False, True]


def test_a_network_that_cannot_be_captured_runs_eagerly(hardware):
    def reading_network():
        network = new_network(hardware.device)
        network.register_forward_hook(lambda _, inputs, outputs: outputs * (outputs.abs().sum().item() > 0))
        return network

    graphs = {}
    graphed = tasks(reading_network(), hardware, graphs)
    assert graphs and all(graph.failed and not graph.replay for graph in graphs.values())
    assert_same(graphed, tasks(reading_network(), replace(hardware, cuda_graphs=False), {}))
