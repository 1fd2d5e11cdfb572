"""How time and memory grow with cases, sites and rounds, on phantoms. Linux only."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import Measurement, measure, processor


def demo(*overrides: str, config: str = "demo") -> tuple[Measurement, dict[str, float]]:
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch) / "run"
        command = [sys.executable, "-m", "fedmolar", "demo", "--config", config, "--out", run]
        command += [f"--set={text}" for text in overrides]
        return measure(command, Path(scratch) / "log"), json.loads((run / "run.json").read_text())["seconds"]


def cases() -> str:
    (small, few), (large, many) = (demo(f"phantoms.scale={scale}", "train.local_epochs=1") for scale in (0.1, 1))
    return (
        f"542 cases: {small.seconds:.0f} s, 5,416 cases: {large.seconds:.0f} s ({large.seconds / small.seconds:.1f}x; "
        f"the NVFlare job alone {many['training'] / few['training']:.1f}x)"
    )


def sites() -> str:
    cost, _ = demo("phantoms.sites=32", "phantoms.scale=0.1", "train.local_epochs=1")
    return f"32 sites: {cost.seconds:.0f} s, peak {cost.peak_gb:.1f} GB"


def rounds() -> str:
    study = ["arms=[fedavg]", "model.name=resnet18", "image.size=32", "phantoms.sites=2", "phantoms.scale=0.04"]
    cost, _ = demo(*study, "train.rounds=30", "train.local_epochs=1", "analysis.pictures=false")
    fifth = len(cost.memory_gb) // 5
    peaks = [max(cost.memory_gb[start * fifth : (start + 1) * fifth]) for start in range(5)]
    return "30 rounds of ResNet-18, peak GB in each fifth of the run: " + ", ".join(f"{peak:.2f}" for peak in peaks)


def full_study() -> str:
    """The paper's cases, network and ten models. Memory does not depend on the number of steps, so there are few."""
    study = ["phantoms.scale=1", "model.weights=none", "train.rounds=1", "train.local_epochs=1"]
    cost, _ = demo(*study, "train.epoch_images=64", config="paper")
    return f"The paper's study, one round of two steps a model: {cost.seconds:.0f} s, peak {cost.peak_gb:.1f} GB"


def start_up() -> str:
    def once() -> float:
        started = time.monotonic()
        subprocess.run([sys.executable, "-m", "fedmolar", "--help"], capture_output=True, check=True)
        return time.monotonic() - started

    return f"fedmolar --help: {sorted(once() for _ in range(5))[2]:.2f} s, the median of five"


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start_up, cases, sites, rounds, full_study)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    names = parser.parse_args().only
    print(processor())
    for name in names:
        print(parts[name](), flush=True)
