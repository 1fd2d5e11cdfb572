"""The device, number format and threads that a site process computes with."""

from __future__ import annotations

import ctypes
import platform
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from joblib.externals.loky import ProcessPoolExecutor

from fedmolar import progress
from fedmolar.errors import InputError
from fedmolar.settings.loading import validated
from fedmolar.settings.schema import ComputeSettings
from fedmolar.training.gpus import Gpu, UnusableGpu, candidates, try_gpu

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
Warn = Callable[[str], object]


@dataclass(frozen=True)
class Hardware:
    """A device, and the ways of computing that are switched on for it."""

    device: torch.device
    bf16: bool = False
    cuda_graphs: bool = False
    winograd: bool = False

    @property
    def name(self) -> str:
        """The card's name, or `cpu`."""
        return torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "cpu"

    @property
    def precision(self) -> str:
        """The number format of training, as the settings name it."""
        return "bf16" if self.bf16 else "fp32"


def find_gpus(wanted: str, warn: Warn = progress.warn, only_one_from: int | None = None) -> list[Gpu]:
    """Return the GPUs that work.

    Args:
        wanted: The device setting. Only `auto` may end with none.
        warn: Is told of each card that is left out.
        only_one_from: Start at this card, counted round and round, and end at the first that works. Without it, all
            are tried in another process: this one would keep a card in exclusive mode from the sites.
    """
    gpus: list[Gpu] = []
    indices, faults = candidates(wanted)
    with (ProcessPoolExecutor if indices and only_one_from is None else ThreadPoolExecutor)(1) as trials:
        for index in np.roll(indices, -(only_one_from or 0)).tolist():
            try:
                gpus.append(trials.submit(try_gpu, index).result())
            except UnusableGpu as fault:
                faults.append(fault)
            if gpus and only_one_from is not None:
                break
    causes = " ".join(map(str, faults))
    if faults and not gpus and wanted != "auto":
        raise InputError(f"The device {wanted} cannot be used. {causes}") from faults[0].__cause__
    if faults:
        warn(f"{'A GPU is left out' if gpus else 'No GPU can be used, so this runs on the CPU'}. {causes}")
    return gpus


def choose_device(wanted: str, warn: Warn = progress.warn, process_index: int = 0) -> torch.device:
    """Return a working device that is `wanted`. Processes take the GPUs in turn, by `process_index`.

    A GPU that fails is told to `warn`.
    """
    gpus = find_gpus(validated(ComputeSettings, {"device": wanted}).device, warn, only_one_from=process_index)
    return gpus[0].device if gpus else torch.device("cpu")


def choose_hardware(compute: ComputeSettings, precision: str, warn: Warn = progress.warn) -> Hardware:
    """Return the hardware that `compute` and `precision` ask for. A GPU that fails is told to `warn`."""
    return hardware_on(choose_device(compute.device, warn), compute, precision)


def hardware_on(device: torch.device, compute: ComputeSettings, precision: str) -> Hardware:
    """Return the ways of computing on `device` that `compute` and `precision` ask for."""
    bf16 = precision == "bf16" or (precision == "auto" and has_native_bf16(device))
    on_gpu = device.type == "cuda"
    return Hardware(device, bf16, compute.cuda_graphs and on_gpu, winograd=compute.winograd and not (on_gpu or bf16))


def has_native_bf16(device: torch.device) -> bool:
    """Return whether `device` itself has bf16. PyTorch also emulates it, far more slowly than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


@contextmanager
def true_fp32(device: torch.device) -> Iterator[None]:
    """For scoring in a process that is the user's: fp32 has all its bits within, and the switches are restored after.

    cuDNN keeps 10 bits by default, and `torch.set_float32_matmul_precision` as few as 7, on a CPU too.
    """
    backends: Any = torch.backends
    on_gpu, on_cpu = (backends.cudnn.conv, backends.cuda.matmul), (backends.mkldnn.conv, backends.mkldnn.matmul)
    with ExitStack() as restore:
        # Not `allow_tf32`, which raises when it is read in a program that has used these.
        for switch in on_gpu if device.type == "cuda" else on_cpu:
            if switch.fp32_precision in ("tf32", "bf16"):
                restore.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
                switch.fp32_precision = "ieee"
        yield


def configure_process(device: torch.device, threads: int | None) -> None:
    """Set this whole process up to compute on `device`, with this many CPU `threads` if given."""
    if threads:
        torch.set_num_threads(threads)
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.deterministic = True
        torch.backends.cudnn.allow_tf32 = False  # Or what is called fp32 would have 10 bits, scores included.
    elif platform.libc_ver()[0] == "glibc":
        # glibc hands each large activation back to the kernel, and every step then faults the pages in again.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
