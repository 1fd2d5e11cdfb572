"""For gpu_check.py: graphed against eager training, then the trained network's scores on the GPU against the CPU's.

Arguments: the JSON file to write, the number of steps, and settings over the paper's.
"""

import json
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from fedmolar.data.images.cache import ImageStack
from fedmolar.data.images.preprocessing import preprocess
from fedmolar.dental.phantoms.cohort import draw_site
from fedmolar.models.backbone import Backbone
from fedmolar.models.weights import initial_network
from fedmolar.settings import load_settings
from fedmolar.settings.schema import Settings
from fedmolar.training.hardware import Hardware, choose_hardware, configure_process
from fedmolar.training.loop import Examples, Trainer
from fedmolar.training.scoring import logits

_SCORED = 64


def phantoms(settings: Settings, count: int) -> Examples:
    drawn = list(islice(draw_site(1, settings.phantoms), count))
    images = np.stack([preprocess(case.image, settings.image) for case in drawn])
    return Examples(
        ImageStack([(images, np.arange(len(images)))]), np.array([int(case.label != "1") for case in drawn])
    )


def weights_of(network: Backbone) -> torch.Tensor:
    return torch.cat([parameter.detach().cpu().flatten() for parameter in network.parameters()])


def train(settings: Settings, hardware: Hardware, examples: Examples) -> tuple[Backbone, torch.Tensor, float, bool]:
    """The network, how its weights moved, images a second, and whether a graph was replayed.

    There are two tasks, as at a site. The first pays for warming up and capturing, so the second is timed.
    """
    network, graphs = initial_network(settings.model, 0, 2).to(hardware.device, memory_format=torch.channels_last), {}
    before = weights_of(network)
    for epoch in range(2):
        trainer = Trainer(network, hardware, settings.train, settings.augment, graphs)
        trainer.train_epoch(examples, 0, "site", epoch, 0, lambda: None)
    graphed = trainer.graph is not None and trainer.graph.replay is not None
    return network, weights_of(network) - before, trainer.images_seen / trainer.seconds, graphed


def main(result: str, steps: str, *overrides: str) -> None:
    settings = load_settings("paper", overrides)
    hardware = choose_hardware(settings.run, "auto")
    configure_process(hardware.device, threads=None)
    on_gpu = hardware.device.type == "cuda"
    examples = phantoms(settings, int(steps) * settings.train.batch_size)
    if on_gpu:
        examples.images.make_resident(hardware.device)
    network, eager, eager_rate, _ = train(settings, hardware, examples)
    _, again, _, _ = train(settings, hardware, examples)
    _, graphed, graphed_rate, captured = train(settings, replace(hardware, cuda_graphs=on_gpu), examples)
    images = examples.images[:_SCORED].cpu()
    scores = logits(network, images)
    with torch.no_grad():  # PyTorch's plain forward pass, with none of scoring's shortcuts.
        plain = network.cpu().eval()(network.prepare(images))[:, 1].numpy()
    found = {
        "precision": hardware.precision,
        "captured": captured,
        "eager rate": eager_rate,
        "graphed rate": graphed_rate,
        "graphed gap": float((graphed - eager).norm() / eager.norm()),
        "eager gap": float((again - eager).norm() / eager.norm()),
        "score gap": float(np.abs(scores - plain).max() / np.abs(plain).max()),
    }
    Path(result).write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
