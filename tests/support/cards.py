"""Graphics cards as PyTorch would report them, on a machine that has none."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import torch

from fedmolar.training import gpus, hardware

NO_KERNEL = RuntimeError("CUDA error: no kernel image is available for execution on the device\nSearch for it.")
FULL = RuntimeError("CUDA error: out of memory")


class Card(NamedTuple):
    name: str
    capability: tuple
    free_bytes: float
    error: Exception = None


def play_cards(monkeypatch, *cards):
    """Returns a list that gains the number of each card on which a kernel is tried."""
    tried = []

    def card(device):
        return cards[getattr(device, "index", device)]

    def run_kernels(device):
        tried.append(device.index)
        if card(device).error:
            raise card(device).error

    monkeypatch.setattr(gpus, "run_kernels", run_kernels)
    monkeypatch.setattr(hardware, "ProcessPoolExecutor", ThreadPoolExecutor)  # Another process would see no cards.
    answers = {
        "is_available": lambda: bool(cards),
        "device_count": lambda: len(cards),
        "get_arch_list": lambda: ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100", "sm_120", "compute_120"],
        "get_device_name": lambda device: card(device).name,
        "get_device_capability": lambda device: card(device).capability,
        "mem_get_info": lambda device: (card(device).free_bytes, card(device).free_bytes),
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, answer)
    return tried
