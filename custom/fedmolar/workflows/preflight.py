"""Everything that can be found wrong with the settings before a folder is touched or a site is asked."""

from __future__ import annotations

from pathlib import Path

import psutil
import torch
from joblib import cpu_count

from fedmolar.errors import InputError
from fedmolar.flare.privacy import check_filter
from fedmolar.models.architecture import resolve_architecture
from fedmolar.models.networks import CLASSES, build_network
from fedmolar.models.weights import initial_network
from fedmolar.settings.loading import merged, validated, variants_of
from fedmolar.settings.schema import Settings
from fedmolar.training.freezing import frozen_parameters
from fedmolar.training.hardware import choose_hardware

_PROCESS_BYTES = 3e9  # A site process that trains ResNet-34 at 224 px peaks below this.
_MEMORY_BUDGET = 12e9
_ARMS_AT_ONCE = 3  # Centralized learning is a third of the paper's study and cannot be split.


def check_settings(settings: Settings, fetch_weights: bool = True) -> None:
    networks = {}
    for variant in variants_of(settings).values():
        check_filter(variant.privacy)
        if (key := (variant.model, variant.image.size)) not in networks:
            networks[key] = (
                initial_network(variant.model, 0)
                if fetch_weights
                else build_network(resolve_architecture(variant.model))
            )
            _check_network(networks[key], variant)
        if not variant.model.frozen:
            frozen_parameters(networks[key], variant.train.freeze)


def _check_network(network: torch.nn.Module, settings: Settings) -> None:
    name, size = settings.model.name, settings.image.size
    try:
        with torch.no_grad():
            output = network.train()(torch.zeros(2, 3, size, size).contiguous(memory_format=torch.channels_last))
    except (RuntimeError, ValueError, AssertionError) as error:
        raise InputError(f"model.name={name} cannot take images of image.size={size}: {error}") from error
    if not isinstance(output, torch.Tensor) or output.shape != (2, CLASSES):
        raise InputError(
            f"model.name={name} must give one tensor of {CLASSES} logits an image, and no auxiliary output."
        )


def with_absolute_paths(settings: Settings) -> Settings:
    """Sites and the server run in folders of their own."""

    def absolute(variant: Settings) -> str:
        weights = variant.model.weights
        is_file = weights not in ("imagenet", "none") and not weights.startswith("hf:")
        return str(Path(weights).expanduser().resolve()) if is_file else weights

    changes: dict[str, object] = {"model.weights": absolute(settings)}
    if settings.run.cache:
        changes["run.cache"] = str(Path(settings.run.cache).expanduser().resolve())
    values = merged(settings.model_dump(mode="json"), changes)
    for name, variant in variants_of(settings).items() if settings.variants else ():
        if "weights" in values["variants"][name].get("model", {}):
            values["variants"][name]["model"]["weights"] = absolute(variant)
    return validated(Settings, values)


def with_resources(settings: Settings, sites: int, threads: int | None = None) -> Settings:
    """Fill in `run.threads` and `run.processes`.

    Threads change the order of sums, and so the last digits of results. They therefore depend on the machine alone.
    """
    cores = cpu_count(only_physical_cores=True)
    threads = settings.run.threads or threads or max(1, cores // _ARMS_AT_ONCE)
    on_gpu = choose_hardware(settings.run, "fp32").device.type == "cuda"
    gpus = torch.cuda.device_count() if ":" not in settings.run.device else 1
    wanted = min(cores, _ARMS_AT_ONCE * gpus) if on_gpu else cores // threads
    memory = psutil.virtual_memory().available
    affordable = int((memory if on_gpu else min(memory, _MEMORY_BUDGET)) // _PROCESS_BYTES)
    processes = settings.run.processes or max(1, min(wanted, affordable, sites + 1))
    return settings.model_copy(
        update={"run": settings.run.model_copy(update={"threads": threads, "processes": processes})}
    )
