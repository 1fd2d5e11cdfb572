"""How many site processes a simulation gets, with how many threads, and on which devices."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil
import torch
from joblib import cpu_count

from fedmolar.api.preflight import tried_network, with_absolute_paths
from fedmolar.data.snapshot import Snapshot
from fedmolar.dental.cutting import view_of
from fedmolar.dental.phantoms import cohort_size, site_names
from fedmolar.progress import say
from fedmolar.protocol.learners import learner_of
from fedmolar.protocol.plan import StudyPlan
from fedmolar.settings.loading import variants_of
from fedmolar.settings.schema import Settings
from fedmolar.strategies import CENTRALIZED, strategy_class
from fedmolar.training.gpus import Gpu
from fedmolar.training.hardware import find_gpus, has_native_bf16

_PROCESS_BYTES = 3e9  # A site process that trains ResNet-34 at 224 px peaks below this.
_CELL_BYTES = 2 * 4 * 1024  # A case's features in one cell: up to 1,024 channels in float32, and a copy while summed.
_MEMORY_BUDGET = 12e9
_CGROUP_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
_ARMS_AT_ONCE = 3  # Centralized learning is a third of the paper's study and cannot be split.
# Allowances, not measurements. A process that runs out all the same hands its work to the others.
_CUDA_BYTES = 1e9  # The context, kernels and workspaces, and a batch to score.
_COPIES_OF_WEIGHTS = 6  # Themselves, gradients, AdamW's two moments, and two for a strategy.
_BACKWARD_FACTOR = 1.5  # Of what the forward pass keeps.


def plan_simulation(
    settings: Settings, snapshot: Snapshot | None, folder: str = "", threads: int | None = None
) -> StudyPlan:
    """Return the checked plan of a simulation on this machine.

    Args:
        settings: The study's.
        snapshot: Its data, or None for phantoms that are yet to be drawn.
        folder: The run folder, if it has one.
        threads: Those of the run that this one resumes.
    """
    sites = tuple(snapshot.sites if snapshot else site_names(settings.phantoms))
    cases = len(snapshot.cases) if snapshot else cohort_size(settings.phantoms)
    settings, devices = with_resources(with_absolute_paths(settings), len(sites), cases, threads=threads)
    workers = tuple(f"worker-{number + 1}" for number in range(settings.run.processes or 1))
    view = snapshot.view if snapshot else view_of(settings.view.name)
    plan = StudyPlan(settings=settings, sites=sites, workers=workers, devices=devices, folder=folder, view=view)
    plan.check()
    return plan


def with_resources(
    settings: Settings, sites: int, cases: int, threads: int | None = None
) -> tuple[Settings, tuple[str, ...]]:
    """Share this machine among a simulation's site processes.

    Threads change the order of sums, and so the last digits of results. They therefore depend on the machine's cores
    and the plan, and never on what is free or busy.

    Args:
        settings: The study's.
        sites: How many sites it has.
        cases: How many cases they have together.
        threads: Those of the run that this one resumes.

    Returns:
        The settings with `run.threads` and `run.processes` filled in, and each process's device.
    """
    cores, memory = cpu_count(only_physical_cores=True), _available_memory()
    tasks = _tasks_at_once(settings, sites)
    probes = {
        (each.model, each.image) for each in variants_of(settings).values() if not learner_of(each.model).in_rounds
    }
    process_bytes = _PROCESS_BYTES + cases * _CELL_BYTES * sum(model.grid**2 for model, _ in probes)
    threads = settings.run.threads or threads or max(1, cores // min(tasks, _ARMS_AT_ONCE))
    if gpus := _of_one_precision(find_gpus(settings.run.device), settings.train.precision):
        places = _places_on(gpus, gpu_bytes(settings, cases))
        wanted = min(cores, len(places), int(memory // process_bytes))
    else:
        places, wanted = ["cpu"], min(cores // threads, int(min(memory, _MEMORY_BUDGET) // process_bytes))
    processes = settings.run.processes or max(1, min(wanted, tasks, sites + 1))
    devices = tuple(places[process % len(places)] for process in range(processes))
    for gpu in gpus:
        free = f"{gpu.name}, {gpu.free_bytes / 1e9:.1f} GB free"
        say(f"Site processes on {gpu.device} ({free}): {devices.count(str(gpu.device))}.")
    run = settings.run.model_copy(update={"threads": threads, "processes": processes})
    return settings.model_copy(update={"run": run}), devices


def _available_memory() -> int:
    """In a container, psutil reports the host's."""
    limits = [psutil.virtual_memory().available]
    for file in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # Without a limit, it says "max".
            limits.append(int(file.read_text(encoding="ascii")))
    return min(limits)


def _of_one_precision(gpus: list[Gpu], precision: str) -> list[Gpu]:
    """Under `auto`, old and new cards together would train some arms in fp32 and others in bf16."""
    newer = [gpu for gpu in gpus if has_native_bf16(gpu.device)]
    if precision != "auto" or len(newer) in (0, len(gpus)):
        return gpus
    say("GPUs without bf16 are left out, so that all arms have one precision. train.precision=fp32 uses them too.")
    return newer


def _tasks_at_once(settings: Settings, sites: int) -> int:
    """The most that the study could keep busy. A frozen encoder goes over every site's images, whatever the arm."""
    tasks = sum(
        1 if (arm == CENTRALIZED or strategy_class(arm).sequential) and learner_of(variant.model).in_rounds else sites
        for variant in variants_of(settings).values()
        for arm in variant.arms
    )
    left_out = sites if settings.split.leave_site_out else 0
    return tasks * len(settings.seeds) * len(settings.split.chosen_folds) * (1 + left_out)


def _places_on(gpus: Sequence[Gpu], process_bytes: float) -> list[str]:
    """A device for each process that fits, taking the cards in turn. If none fits, the emptiest card gets a try."""
    emptiest_first = sorted(gpus, key=lambda gpu: -gpu.free_bytes)
    turns = range(1, _ARMS_AT_ONCE + 1)
    places = [gpu for turn in turns for gpu in emptiest_first if turn * process_bytes <= gpu.free_bytes]
    return [str(gpu.device) for gpu in places or emptiest_first[:1]]


def gpu_bytes(settings: Settings, cases: int) -> float:
    """Estimate a site process's peak on its card, for `settings` and `cases` images. It keeps every variant."""
    weights, passes, resident = {}, {}, 0.0
    for variant in variants_of(settings).values():
        if (key := (variant.model, variant.image.size, variant.train.batch_size)) not in passes:
            network = tried_network(variant)
            weights[variant.model] = sum(
                part.nbytes * (_COPIES_OF_WEIGHTS if part.requires_grad else 1) for part in network.parameters()
            )
            passes[key] = _BACKWARD_FACTOR * variant.train.batch_size * kept_for_backward(network, variant.image.size)
        resident = max(resident, min(cases * variant.image.size**2, settings.run.resident_mb * 1e6))
    graphs = sum(passes.values()) if settings.run.cuda_graphs else 0
    return _CUDA_BYTES + sum(weights.values()) + max(passes.values()) + graphs + resident


def kept_for_backward(network: torch.nn.Module, size: int) -> int:
    """Return the bytes that a pass of `network` keeps for each image of this `size`, in fp32, counted on the CPU."""
    kept, images = {}, torch.zeros(2, 3, size, size)

    def keep(tensor: torch.Tensor) -> torch.Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        network.train()(images.contiguous(memory_format=torch.channels_last))
    own = {tensor.untyped_storage().data_ptr() for tensor in (*network.parameters(), *network.buffers())}
    return sum(storage.nbytes() for address, storage in kept.items() if address not in own) // len(images)
