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

_LOOK_SECONDS = 0.1
_SAMPLE_SECONDS = 2  # Reading PSS walks page tables, so sampling faster would slow what is measured.


class Failed(SystemExit):
    """Unless it is caught, it ends the benchmark with its text."""


@dataclass(frozen=True)
class Measurement:
    seconds: float
    memory_gb: list[float]  # Summed PSS, which counts each shared page once, over time.
    cpu_seconds: float  # As last sampled, so each process may lack its final two seconds.

    @property
    def peak_gb(self) -> float:
        return max(self.memory_gb)


def measure(
    command: Sequence[object], log: Path, env: Mapping[str, str] | None = None, limit: float = float("inf")
) -> Measurement:
    started, samples, cpu = time.time(), [], {}
    words = list(map(str, command))
    with log.open("w") as output:
        process = psutil.Popen(words, stdout=output, stderr=subprocess.STDOUT, env=os.environ | dict(env or {}))
        while (seconds := time.time() - started) < limit:
            if seconds >= len(samples) * _SAMPLE_SECONDS:
                samples.append(_sample(process, cpu) / 1e9)
            with suppress(psutil.TimeoutExpired):
                if process.wait(_LOOK_SECONDS):
                    raise Failed(f"This failed; see {log}: {' '.join(words)}")
                return Measurement(time.time() - started, samples, sum(cpu.values()))
    for one in [*process.children(recursive=True), process]:
        with suppress(psutil.Error):
            one.kill()
    process.wait()
    raise Failed(f"This was stopped after {max(limit, 0):.0f} s; see {log}: {' '.join(words)}")


def _sample(root: psutil.Process, cpu_seconds: dict[int, float]) -> int:
    """Returns the summed PSS, and notes each process's CPU time."""
    total = 0
    with suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                cpu_seconds[process.pid] = sum(process.cpu_times()[:2])
                total += process.memory_full_info().pss
    return total


def processor() -> str:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    about = {key.strip(): value.strip() for key, _, value in lines}
    name = about.get("model name", platform.machine())
    return f"{len(os.sched_getaffinity(0))} cores of {name} (family {about.get('cpu family', 'unknown')})"
