"""Wall time and peak memory of a command with all its processes."""

import os
import platform
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_SAMPLE_SECONDS = 2  # Reading PSS walks page tables, so sampling faster would slow what is measured.


@dataclass(frozen=True)
class Measurement:
    started: float  # By the clock that files and other processes go by.
    seconds: float
    memory_gb: list[float]  # Summed PSS, which counts each shared page once, over time.

    @property
    def peak_gb(self) -> float:
        return max(self.memory_gb)


def measure(command: Sequence[object], log: Path, env: Mapping[str, str] | None = None) -> Measurement:
    started, samples = time.time(), []
    with log.open("w") as output:
        process = psutil.Popen(
            list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, env=os.environ | dict(env or {})
        )
        while True:
            samples.append(_summed_pss(process) / 1e9)
            with suppress(psutil.TimeoutExpired):
                if process.wait(_SAMPLE_SECONDS):
                    raise SystemExit(f"This failed; see {log}: {' '.join(map(str, command))}")
                return Measurement(started, time.time() - started, samples)


def _summed_pss(root: psutil.Process) -> int:
    total = 0
    with suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


def processor() -> str:
    names = [
        line.partition(":")[2].strip()
        for line in Path("/proc/cpuinfo").read_text().splitlines()
        if "model name" in line
    ]
    return f"{len(os.sched_getaffinity(0))} cores of {names[0] if names else platform.machine()}"
