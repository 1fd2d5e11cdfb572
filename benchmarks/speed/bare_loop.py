"""The study on fedmolar's own loop, in one process, with no NVFlare, checkpoints or report: the limit to approach."""

import json
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from epochs import log_epoch
from sklearn.metrics import roc_auc_score

from fedmolar.data.fingerprint import file_hash
from fedmolar.data.images.cache import ImageStack, cached_images
from fedmolar.models.architecture import Architecture
from fedmolar.models.arithmetic import weighted_mean
from fedmolar.models.networks import build_network
from fedmolar.models.tensor_files import Arrays, load_arrays
from fedmolar.models.weights import load_weights, to_arrays
from fedmolar.settings import load_settings
from fedmolar.training.hardware import choose_hardware, configure_process
from fedmolar.training.loop import Examples, Trainer
from fedmolar.training.scoring import logits, outputs

STUDY = json.loads(Path(os.environ["BENCH_STUDY"]).read_text())
CASES = pd.read_csv(STUDY["split"])
SITES = sorted(CASES["site"].unique())
SETTINGS = load_settings("paper", STUDY["overrides"])
HARDWARE = choose_hardware(SETTINGS.run, SETTINGS.train.precision)
configure_process(HARDWARE.device, STUDY["cores"])
NETWORK = build_network(Architecture(name=SETTINGS.model.name), 2).to(
    HARDWARE.device, memory_format=torch.channels_last
)
IMAGES = cached_images(
    CASES["image"].tolist(), list(map(file_hash, CASES["image"])), SETTINGS.image, Path(STUDY["scratch"])
)


def examples(site: str, *splits: str) -> Examples:
    rows = np.flatnonzero(CASES["split"].isin(splits) & ((CASES["site"] == site) | (site == "all")))
    images = ImageStack([(IMAGES, rows)])
    images.make_resident(HARDWARE.device)
    return Examples(images, CASES["label"].to_numpy()[rows])


def train(weights: Arrays, site: str, epochs: range, alone: bool) -> Arrays:
    load_weights(NETWORK, weights)
    trainer, data, validation = (
        Trainer(NETWORK, HARDWARE, SETTINGS.train, SETTINGS.augment),
        examples(site, "train"),
        examples(site, "validation"),
    )
    if not alone:
        outputs(NETWORK, validation.images, HARDWARE.bf16)
    for epoch in epochs:
        started, before = time.time(), trainer.images_seen
        trainer.train_epoch(data, STUDY["seed"], site, epoch, epoch // 2, lambda: None)
        log_epoch(STUDY, trainer.images_seen - before, started)
        if alone:
            outputs(NETWORK, validation.images, HARDWARE.bf16)
    return to_arrays(NETWORK.state_dict())


def test_auc(weights: Arrays) -> float:
    load_weights(NETWORK, weights)
    logits(NETWORK, examples("all", "validation").images)
    test = examples("all", "test")
    return float(roc_auc_score(test.labels, logits(NETWORK, test.images)))


def main() -> None:
    initial, per_round = load_arrays(Path(STUDY["weights"])), SETTINGS.train.local_epochs
    shared, sizes = initial, [len(examples(site, "train").labels) for site in SITES]
    for first in range(0, SETTINGS.train.epochs, per_round):
        shared = weighted_mean([train(shared, site, range(first, first + per_round), False) for site in SITES], sizes)
    aucs = {"fedavg": test_auc(shared)}
    for site in ["all", *SITES]:
        name = "centralized" if site == "all" else f"local:{site}"
        aucs[name] = test_auc(train(initial, site, range(SETTINGS.train.epochs), alone=True))
    Path(STUDY["result"]).write_text(json.dumps(aucs))


if __name__ == "__main__":
    main()
