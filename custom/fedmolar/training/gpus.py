"""Which GPUs really work. PyTorch counts a card that it has no kernels for, and none whose driver is too old."""

from __future__ import annotations

import os
import subprocess
import warnings
from dataclasses import dataclass

import torch
from torch.nn import functional

from fedmolar.errors import InputError, is_out_of_memory

_BUILDS = "https://pytorch.org/get-started/locally/"
_LEAST_DRIVER = {11: 450, 12: 525, 13: 580}  # By CUDA's major version.


class UnusableGpu(InputError):
    """Its text says what was found, and what to do."""


@dataclass(frozen=True)
class Gpu:
    """A card that has passed its trial."""

    device: torch.device
    name: str
    free_bytes: int


def candidates(wanted: str) -> tuple[list[int], list[UnusableGpu]]:
    """Return the GPUs that `wanted` allows or, if the machine has one that PyTorch misses, the cause of that."""
    if wanted == "cpu":
        return [], []
    with warnings.catch_warnings(action="ignore"):  # `_why_unseen` says it better.
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if not count and (cause := _why_unseen()):
        return [], [UnusableGpu(cause)]
    indices = [int(wanted.removeprefix("cuda:"))] if ":" in wanted else list(range(count))
    if wanted != "auto" and not (indices and indices[-1] < count):
        raise InputError(f"The device {wanted} was asked for, but PyTorch finds {count} GPUs. Use auto or cpu.")
    return indices, []


def try_gpu(index: int) -> Gpu:
    """Return card `index` if it works. The process holds some of its memory from then on."""
    device = torch.device("cuda", index)
    try:
        run_kernels(device)
        return Gpu(device, torch.cuda.get_device_name(device), torch.cuda.mem_get_info(device)[0])
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        raise UnusableGpu(_why_failed(index, error)) from error


def run_kernels(device: torch.device) -> None:
    """Run a kernel each from cuDNN, cuBLAS and PyTorch itself on `device`, since any of them may lack this card."""
    ones = torch.ones(2, 2, 3, 3, device=device)
    sums = functional.conv2d(ones, ones).flatten(1)  # Four of 18.
    if (sums @ sums).sum().item() != 4 * 2 * 18**2:
        raise RuntimeError("a trial sum came out wrong")


def _why_failed(index: int, error: Exception) -> str:
    said = str(error).strip().partition("\n")[0].rstrip(".")
    if is_out_of_memory(error):
        return f"GPU {index} has no free memory. nvidia-smi shows what is using it."
    try:
        name, (major, minor) = torch.cuda.get_device_name(index), torch.cuda.get_device_capability(index)
    except (RuntimeError, torch.cuda.DeferredCudaCallError):
        return f"GPU {index} cannot be opened: {said}."
    built = sorted(int(arch[3:].rstrip("af")) for arch in torch.cuda.get_arch_list() if arch.startswith("sm_"))
    capability = 10 * major + minor
    if not built or any(arch // 10 == major and arch <= capability for arch in built):
        return f"GPU {index}, {name}, failed a trial with PyTorch {torch.__version__}: {said}."
    build = "a build for CUDA 12.6, which reaches back to sm_50" if capability < built[-1] else "the newest build"
    return (
        f"GPU {index}, {name}, is sm_{capability}, and PyTorch {torch.__version__} has kernels only for "
        f"{', '.join(f'sm_{arch}' for arch in built)}. Install torch and torchvision in {build}: {_BUILDS}"
    )


def _why_unseen() -> str | None:
    """Why PyTorch counts no GPU although the machine has one. None if it has none, or the user has hidden them."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        listed = subprocess.run(query, capture_output=True, text=True, errors="replace", timeout=20)
    except OSError:
        return None
    except subprocess.TimeoutExpired:
        return "NVIDIA's driver does not answer. Restart the machine."
    if "mismatch" in (first := (listed.stdout + listed.stderr).strip().partition("\n")[0]):
        return f"nvidia-smi says: {first}. Restart the machine, to load the driver that is installed."
    name, _, driver = first.rpartition(", ")
    if listed.returncode or not name:
        return None  # Many machines have the tool and no card.
    found, cuda = f"This machine has the GPU {name} with driver {driver}", torch.version.cuda
    if not cuda:
        return f"{found}, but PyTorch {torch.__version__} is built without CUDA. Install a build with it: {_BUILDS}"
    least, version = _LEAST_DRIVER.get(int(cuda.partition(".")[0]), 0), driver.partition(".")[0]
    if version.isdecimal() and int(version) < least:
        return (
            f"{found}, but PyTorch {torch.__version__} is built for CUDA {cuda}, which needs driver {least} or later. "
            f"Update the driver, or install torch and torchvision in a build for an older CUDA: {_BUILDS}"
        )
    return f"{found}, but PyTorch {torch.__version__} cannot open it. Check the driver and CUDA_VISIBLE_DEVICES."
