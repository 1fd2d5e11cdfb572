"""For compare.py: one epoch of the study's pooled training cases, after one to warm up, from the image files on.

The argument is `textbook`, or fedmolar's precision. It writes the epoch's images, seconds and CPU seconds.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import textbook
import torch
from textbook import STUDY

from fedmolar.data.images.cache import ImageStack
from fedmolar.data.images.preprocessing import preprocess
from fedmolar.data.images.reading import read_image
from fedmolar.models.weights import initial_network
from fedmolar.settings import load_settings
from fedmolar.training.hardware import choose_hardware, configure_process
from fedmolar.training.loop import Examples, Trainer

CASES = textbook.cases_of(None, "train")


def usual() -> Callable[[], object]:
    network = textbook.new_network()
    return lambda: textbook.train(network, None, 1, validate=False)


def ours(precision: str) -> Callable[[], object]:
    settings = load_settings("paper", STUDY["overrides"])
    hardware = choose_hardware(settings.run, precision)
    configure_process(hardware.device, threads=None)
    network = initial_network(settings.model, 0, 2).to(memory_format=torch.channels_last)

    def epoch() -> None:
        images = np.stack([preprocess(read_image(Path(file)), settings.image) for file in CASES["image"]])
        examples = Examples(ImageStack([(images, np.arange(len(images)))]), CASES["label"].to_numpy())
        Trainer(network, hardware, settings.train, settings.augment).train_epoch(examples, 0, "all", 0, 0, lambda: None)

    return epoch


if __name__ == "__main__":
    epoch = usual() if sys.argv[1] == "textbook" else ours(sys.argv[1])
    epoch()
    started, cpu_started = time.perf_counter(), time.process_time()
    epoch()
    spent = {"seconds": time.perf_counter() - started, "cpu": time.process_time() - cpu_started}
    Path(STUDY["result"]).write_text(json.dumps(spent | {"images": 2 * int(CASES["label"].value_counts().max())}))
