"""A user's own strategies and model, given to real runs by import path. Most of them misbehave on purpose."""

import os
import signal
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

from fedmolar.strategies import Strategy

CULPRIT = os.environ.get("CULPRIT", "site-2")


def tiny_network(num_classes):
    layers = [nn.Conv2d(3, 4, 5, stride=4), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.2), nn.AdaptiveAvgPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(16, num_classes))


class Staggered(Strategy):
    """FedAvg whose sites answer in the reverse of their usual order."""

    def train(self, site):
        time.sleep({"site-1": 1.0, "site-2": 0.5}.get(site.name, 0))
        return super().train(site)


class Faulty(Strategy):
    def train(self, site):
        trained = super().train(site)
        return self.misbehave(trained) if (site.name, site.round) == (CULPRIT, 1) else trained


class Raises(Faulty):
    def misbehave(self, trained):
        raise OSError(f"the disk is on fire near {os.environ.get('SECRET', 'nothing')}")


class Dies(Faulty):
    def misbehave(self, trained):
        os.kill(os.getpid(), signal.SIGKILL)


class Hangs(Faulty):
    def misbehave(self, trained):
        time.sleep(3600)


class ReturnsNan(Faulty):
    def misbehave(self, trained):
        name = self.layout.trainable[0]
        return trained | {name: np.full_like(trained[name], np.nan)}


class DropsKey(Faulty):
    def misbehave(self, trained):
        return dict(list(trained.items())[1:])


class Waits(Faulty):
    """Holds the study in its second round for as long as the file named by HOLD exists."""

    def misbehave(self, trained):
        while Path(os.environ["HOLD"]).exists():
            time.sleep(0.1)
        return trained


class RunsOutOfMemoryOnce(Faulty):
    """In the first process to get there, after the work is done. It leaves its process id in the file named by FULL."""

    def train(self, site):
        full = Path(os.environ["FULL"])
        assert not full.exists() or full.read_text() != str(os.getpid()), "the process was given more work"
        return super().train(site)

    def misbehave(self, trained):
        if (full := Path(os.environ["FULL"])).exists():
            return trained
        full.write_text(str(os.getpid()))
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 98.00 MiB.")
