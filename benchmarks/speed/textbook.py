"""The study in ordinary PyTorch, as a tutorial would write it. Flower trains and scores with this.

It reads the JSON file that BENCH_STUDY names, and uses nothing of fedmolar's.
"""

import json
import os
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from PIL import Image
from safetensors.torch import load_file
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import models, transforms

STUDY = json.loads(Path(os.environ["BENCH_STUDY"]).read_text())
CASES = pd.read_csv(STUDY["split"])
SITES = sorted(CASES["site"].unique())
State = dict[str, torch.Tensor]

RESIZE = transforms.Resize((STUDY["size"], STUDY["size"]))
AUGMENT = transforms.Compose(
    [
        transforms.Pad(16, padding_mode="reflect"),
        transforms.RandomHorizontalFlip(),
        transforms.RandomRotation(3),
        transforms.CenterCrop(STUDY["size"]),
        transforms.ColorJitter(0.1, 0.1),
        transforms.RandomApply([transforms.GaussianBlur(5, 0.5)]),
    ]
)
NORMALIZE = transforms.Compose(
    [transforms.ToTensor(), transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
)


class Crops(Dataset):
    def __init__(self, cases: pd.DataFrame, balance: bool) -> None:
        self.items = [(case.image, case.label, False) for case in cases.itertuples()]
        if balance:
            smaller, larger = sorted((rows for _, rows in cases.groupby("label")), key=len)
            copies = smaller.sample(len(larger) - len(smaller), replace=True)
            self.items += [(case.image, case.label, True) for case in copies.itertuples()]

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        path, label, is_copy = self.items[index]
        grey = cv2.normalize(np.array(Image.open(path).convert("L")), None, 0, 255, cv2.NORM_MINMAX)
        image = RESIZE(Image.fromarray(cv2.createCLAHE(2.0, (8, 8)).apply(grey)).convert("RGB"))
        return NORMALIZE(AUGMENT(image) if is_copy else image), torch.eye(2)[label]


def cases_of(site: str | None, *splits: str) -> pd.DataFrame:
    return CASES[CASES["split"].isin(splits) & ((CASES["site"] == site) | (site is None))]


def loader(cases: pd.DataFrame, training: bool = False) -> DataLoader:
    return DataLoader(
        Crops(cases, training), STUDY["batch_size"], shuffle=training
    )  # Workers would only take its cores.


def new_network() -> nn.Module:
    network = models.get_model(STUDY["model"], num_classes=2)
    network.load_state_dict(load_file(STUDY["weights"]))
    return network


def train(network: nn.Module, site: str | None, epochs: int, validate: bool) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), STUDY["lr"], weight_decay=1e-5)
    for epoch in range(epochs):
        if epoch % 2 == 0:
            batches = loader(cases_of(site, "train"), training=True)
        network.train()
        for images, targets in batches:
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(network(images), targets).backward()
            optimizer.step()
        with Path(STUDY["images_log"]).open("a") as log:
            log.write(f"{len(batches.dataset)}\n")
        if validate:
            predict(network, cases_of(site, "validation"))


@torch.no_grad()
def predict(network: nn.Module, cases: pd.DataFrame) -> np.ndarray:
    if cases.empty:  # A short study leaves its smallest sites no validation cases.
        return np.empty(0)
    network.eval()
    return torch.cat([network(images)[:, 1] for images, _ in loader(cases)]).numpy()


def test_auc(network: nn.Module) -> float:
    """Scores every site's validation and test cases, as the study asks."""
    cases = cases_of(None, "validation", "test")
    is_test = (cases["split"] == "test").to_numpy()
    return float(roc_auc_score(cases["label"][is_test], predict(network, cases)[is_test]))


def run_study(federate: Callable[[], State]) -> None:
    """A framework runs FedAvg. Local and centralized learning are plain loops, which is how its users do them."""
    torch.manual_seed(STUDY["seed"])
    np.random.seed(STUDY["seed"])
    network = new_network()
    network.load_state_dict(federate())
    aucs = {"fedavg": test_auc(network)}
    for site in [None, *SITES]:
        network = new_network()
        train(network, site, STUDY["rounds"] * STUDY["local_epochs"], validate=True)
        aucs[f"local:{site}" if site else "centralized"] = test_auc(network)
    Path(STUDY["result"]).write_text(json.dumps(aucs))
