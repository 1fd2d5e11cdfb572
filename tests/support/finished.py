"""Finished models and new cases for them, made without training."""

import numpy as np
import pandas as pd
import torch

from fedmolar.data.images.preprocessing import preprocess
from fedmolar.data.images.reading import read_image
from fedmolar.models.architecture import Architecture
from fedmolar.models.model_file import ModelInfo
from fedmolar.models.networks import build_network
from fedmolar.settings.schema import ImageSettings
from fedmolar.training.scoring import logits
from support.model_files import save_model


def finished_model(folder, manifest, seed=0, size=32, **changes):
    """An untrained network that ranks the manifest's cases the right way round.

    Its threshold is the score of the middle case, which is on no fixed grid, and which one case meets exactly.
    """
    torch.manual_seed(seed)
    network, image = build_network(Architecture(name="small_resnet")), ImageSettings(size=size)
    cases = pd.read_csv(manifest, dtype=str)
    images = np.stack([preprocess(read_image(manifest.parent / name), image) for name in cases["image"]])
    scores, positive = logits(network, images), cases["label"].ne("1").to_numpy()
    scale = np.sign(scores[positive].mean() - scores[~positive].mean()) / scores.std()
    with torch.no_grad():
        head = network.get_submodule("8")
        head.weight *= float(scale)
        head.bias.copy_((head.bias - float(scores.mean())) * float(scale))
    threshold = float(np.sort(logits(network, images))[len(images) // 2])
    fields = {"model": "fedavg", "architecture": "small_resnet", "image": image, "threshold": threshold}
    info = ModelInfo(**fields | {"classes": ("no-overlap", "overlap"), "slope": 1.5, "intercept": -0.5} | changes)
    return save_model(folder, {name: tensor.numpy() for name, tensor in network.state_dict().items()}, info)


def predicted(cli, model, manifest, out):
    """`fedmolar predict`'s table for a manifest of phantoms, with each case's `label` as 0 or 1 and its `site`."""
    cases = pd.read_csv(manifest, dtype=str)
    assert cli("predict", model, *(manifest.parent / name for name in cases["image"]), "--out", out).code == 0
    return pd.read_csv(out).assign(label=cases["label"].ne("1").astype(int), site=cases["site"])


def confusion(table):
    cells = {"tp": (1, 1), "fp": (0, 1), "tn": (0, 0), "fn": (1, 0)}
    return {name: int(((table["label"] == y) & (table["decision"] == call)).sum()) for name, (y, call) in cells.items()}


def reported(metrics, model, site="all"):
    (row,) = metrics[(metrics["model"] == model) & (metrics["site"] == site)].to_dict("records")
    return {name: row[name] for name in ("tp", "fp", "tn", "fn")}
