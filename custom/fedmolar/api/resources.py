"""How many site processes a simulation gets, with how many threads, and on which devices."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import psutil
import torch
from joblib import cpu_count

from fedmolar.api.preflight import check_network
from fedmolar.models.architecture import resolve_architecture
from fedmolar.models.networks import build_network
from fedmolar.settings.loading import variants_of
from fedmolar.settings.schema import Settings
from fedmolar.strategies import CENTRALIZED, strategy_class
from fedmolar.training.gpus import Gpu
from fedmolar.training.hardware import find_gpus

_PROCESS_BYTES = 3e9  # A site process that trains ResNet-34 at 224 px peaks below this.
_MEMORY_BUDGET = 12e9
_ARMS_AT_ONCE = 3  # Centralized learning is a third of the paper's study and cannot be split.
# Allowances, not measurements. A process that runs out all the same hands its work to the others.
_CUDA_BYTES = 1e9  # The context, kernels and workspaces, and a batch to score.
_COPIES_OF_WEIGHTS = 6  # Themselves, gradients, AdamW's two moments, and two for a strategy.
_BACKWARD_FACTOR = 1.5  # Of what the forward pass keeps.


def with_resources(
    settings: Settings, sites: int, cases: int, say: Callable[[str], None], threads: int | None = None
) -> tuple[Settings, tuple[str, ...]]:
    """Fill in `run.threads` and `run.processes`, and name each process's device.

    Threads change the order of sums, and so the last digits of results. They therefore depend on the machine's cores
    and the plan, and never on what is free or busy.
    """
    cores, memory = cpu_count(only_physical_cores=True), psutil.virtual_memory().available
    tasks = tasks_at_once(settings, sites)
    threads = settings.run.threads or threads or max(1, cores // min(tasks, _ARMS_AT_ONCE))
    if gpus := find_gpus(settings.run.device, lambda warning: say(f"Warning: {warning}")):
        places = places_on(gpus, gpu_bytes(settings, cases))
        wanted = min(cores, len(places), int(memory // _PROCESS_BYTES))
    else:
        places, wanted = ["cpu"], min(cores // threads, int(min(memory, _MEMORY_BUDGET) // _PROCESS_BYTES))
    processes = settings.run.processes or max(1, min(wanted, tasks, sites + 1))
    devices = tuple(places[process % len(places)] for process in range(processes))
    for gpu in gpus:
        free = f"{gpu.name}, {gpu.free_bytes / 1e9:.1f} GB free"
        say(f"Site processes on {gpu.device} ({free}): {devices.count(str(gpu.device))}.")
    run = settings.run.model_copy(update={"threads": threads, "processes": processes})
    return settings.model_copy(update={"run": run}), devices


def tasks_at_once(settings: Settings, sites: int) -> int:
    """The most that the study could keep busy. A frozen encoder goes over every site's images, whatever the arm."""
    tasks = sum(
        1 if (arm == CENTRALIZED or strategy_class(arm).sequential) and not variant.model.frozen else sites
        for variant in variants_of(settings).values()
        for arm in variant.arms
    )
    left_out = sites if settings.split.leave_site_out else 0
    return tasks * len(settings.seeds) * len(settings.split.chosen_folds) * (1 + left_out)


def places_on(gpus: Sequence[Gpu], process_bytes: float) -> list[str]:
    """A device for each process that fits, taking the cards in turn. If none fits, the emptiest card gets a try."""
    emptiest_first = sorted(gpus, key=lambda gpu: -gpu.free_bytes)
    turns = range(1, _ARMS_AT_ONCE + 1)
    places = [gpu for turn in turns for gpu in emptiest_first if turn * process_bytes <= gpu.free_bytes]
    return [str(gpu.device) for gpu in places or emptiest_first[:1]]


def gpu_bytes(settings: Settings, cases: int) -> float:
    """An estimate of a site process's peak on its card. It keeps every variant's network and graph."""
    weights, passes, resident = {}, {}, 0.0
    for variant in variants_of(settings).values():
        if (key := (variant.model, variant.image.size, variant.train.batch_size)) not in passes:
            network = build_network(resolve_architecture(variant.model))
            check_network(network, variant)
            copies = 1 if variant.model.frozen else _COPIES_OF_WEIGHTS
            weights[variant.model] = copies * sum(parameter.nbytes for parameter in network.parameters())
            passes[key] = _BACKWARD_FACTOR * variant.train.batch_size * kept_for_backward(network, variant.image.size)
        resident = max(resident, min(cases * variant.image.size**2, settings.run.resident_mb * 1e6))
    graphs = sum(passes.values()) if settings.run.cuda_graphs else 0
    return _CUDA_BYTES + sum(weights.values()) + max(passes.values()) + graphs + resident


def kept_for_backward(network: torch.nn.Module, size: int) -> int:
    """Bytes an image, in fp32, counted on the CPU."""
    kept, images = {}, torch.zeros(2, 3, size, size)

    def keep(tensor: torch.Tensor) -> torch.Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        network.train()(images.contiguous(memory_format=torch.channels_last))
    own = {tensor.untyped_storage().data_ptr() for tensor in (*network.parameters(), *network.buffers())}
    return sum(storage.nbytes() for address, storage in kept.items() if address not in own) // len(images)
