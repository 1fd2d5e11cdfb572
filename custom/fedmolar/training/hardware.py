"""The device, number format and threads that a site process computes with."""

from __future__ import annotations

import ctypes
import platform
from dataclasses import dataclass

import torch

from fedmolar.errors import InputError
from fedmolar.settings.schema import ComputeSettings

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bf16: bool = False
    cuda_graphs: bool = False
    winograd: bool = False

    @property
    def name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "cpu"

    @property
    def precision(self) -> str:
        return "bf16" if self.bf16 else "fp32"


def choose_hardware(compute: ComputeSettings, precision: str, process_index: int = 0) -> Hardware:
    """`auto` takes a GPU when there is one, and spreads numbered processes over all of them."""
    device = compute.device
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if device == "cpu" or (device == "auto" and not gpus):
        chosen = torch.device("cpu")
    else:
        index = int(device.removeprefix("cuda:")) if ":" in device else process_index % max(gpus, 1)
        if index >= gpus:
            raise InputError(f"The device {device} was asked for, but PyTorch finds {gpus} GPUs. Use auto or cpu.")
        chosen = torch.device("cuda", index)
    bf16 = precision == "bf16" or (precision == "auto" and has_native_bf16(chosen))
    on_gpu = chosen.type == "cuda"
    return Hardware(chosen, bf16, compute.cuda_graphs and on_gpu, winograd=compute.winograd and not (on_gpu or bf16))


def has_native_bf16(device: torch.device) -> bool:
    """PyTorch also emulates bf16, far more slowly than fp32, so ask the hardware itself."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def configure_process(device: torch.device, threads: int | None) -> None:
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
