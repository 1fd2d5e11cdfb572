"""fedmolar's speed on this machine's processor, beside a textbook PyTorch loop and Flower. Linux only.

Both ways get the same phantoms, split, initial weights, passes and scoring. Only fedmolar also writes checkpoints,
model files and a report. Run nothing else meanwhile.

  arm     images a second of ResNet-34 at 224 px, in the training loop alone
  short   local, centralized and FedAvg at eight sites, with ResNet-18 at 224 px, for one epoch
  long    the same on four times the cases, for two rounds of two epochs
  memory  the peak in each fifth of the time until the last of 30 rounds; the first fifth is start-up
"""

import argparse
import json
import os
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from measure import Failed, Measurement, measure, processor

from fedmolar.dental.phantoms import write_cohort
from fedmolar.dental.study_data import load_data
from fedmolar.models.tensor_files import save_arrays
from fedmolar.models.weights import initial_network, to_arrays
from fedmolar.runs.tables import split_table
from fedmolar.settings import load_settings
from fedmolar.training.hardware import has_native_bf16

HERE = Path(__file__).resolve().parent
COMMON = ("model.name=resnet18", "model.weights=none", "split.folds=5", "analysis.pictures=false")
ROWS = {
    "arm": ("model.name=resnet34", "phantoms.scale=0.01"),
    "short": ("phantoms.scale=0.02", "train.rounds=1", "train.local_epochs=1"),
    "long": ("phantoms.scale=0.08", "train.rounds=2", "train.local_epochs=2"),
    "memory": (
        "arms=[fedavg]",
        "image.size=32",
        "phantoms.sites=2",
        "phantoms.scale=0.04",
        "train.rounds=30",
        "train.local_epochs=1",
    ),
}
PRECISIONS = ("fp32", "bf16") if has_native_bf16(torch.device("cpu")) else ("fp32",)
# Flower's Ray may probe cloud metadata addresses, so it gets a network namespace that has nothing but loopback.
WITHOUT_NETWORK = ("unshare", "-n", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")


class Row:
    """One row's cohort, split and initial weights, which every way shares and none is timed for."""

    def __init__(self, folder: Path, overrides: list[str], flower: Path) -> None:
        self.folder, self.flower_folder, settings = folder, flower, load_settings("paper", overrides)
        self.manifest = write_cohort(folder / "cohort", settings.phantoms)
        split_table(load_data([self.manifest], settings)).to_csv(folder / "split.csv", index=False)
        weights = folder / "initial.safetensors"
        save_arrays(weights, to_arrays(initial_network(settings.model, settings.seeds[0], 2).state_dict()))
        self.study = settings.train.model_dump(include={"rounds", "local_epochs", "batch_size", "lr"}) | {
            "split": str(folder / "split.csv"),
            "weights": str(weights),
            "model": settings.model.name,
            "size": settings.image.size,
            "seed": settings.seeds[0],
            "overrides": [*overrides, f"model.weights={weights}"],
            "cores": len(os.sched_getaffinity(0)),
            "result": str(folder / "result.json"),
            "images_log": str(folder / "images.log"),
        }
        (folder / "study.json").write_text(json.dumps(self.study))

    def arm(self) -> Iterator[str]:
        rates = {}
        for way in ("textbook", *PRECISIONS):
            self._script(way, sys.executable, HERE / "arm.py", way)
            spent = json.loads(Path(self.study["result"]).read_text())
            rates[way] = spent["images"] / np.array([spent["seconds"], spent["cpu"]])
            by_clock, by_cpu = rates[way] / rates["textbook"]
            yield f"{way}: {rates[way][0]:.1f} images/s, {by_clock:.2f} times the textbook's ({by_cpu:.2f} by CPU time)"

    def short(self) -> Iterator[str]:
        return self._beside_flower("auto")

    def long(self) -> Iterator[str]:
        return self._beside_flower(*PRECISIONS)

    def memory(self) -> Iterator[str]:
        cost = self._fedmolar("auto")
        # Without what follows the last round: the report, and NVFlare's import of torch as it shuts down.
        after = time.time() - (self.folder / "auto" / "work" / "progress.jsonl").stat().st_mtime
        fifths = np.array_split(cost.memory_gb[: int(len(cost.memory_gb) * (1 - after / cost.seconds))], 5)
        yield f"peak GB in each fifth: {', '.join(f'{max(fifth, default=np.nan):.2f}' for fifth in fifths)}"

    def _beside_flower(self, *precisions: str) -> Iterator[str]:
        if not (self.flower_folder / "flwr").is_dir():
            raise Failed(f"Flower is not in {self.flower_folder}. Run `make .venv-flower`.")
        env = {"PYTHONPATH": str(self.flower_folder), "FLWR_HOME": str(self.folder / "flower")}
        env |= {"FLWR_TELEMETRY_ENABLED": "0", "RAY_USAGE_STATS_ENABLED": "0"}
        flower = self._script("flower", *WITHOUT_NETWORK, sys.executable, HERE / "peer_flower.py", **env)
        images = sum(map(int, Path(self.study["images_log"]).read_text().split()))
        yield f"Flower, fp32, {images} images: {_cost(flower)}"
        for precision in precisions:
            ours = self._fedmolar(precision)
            if pd.read_csv(self.folder / precision / "training" / "models.csv")["images"].sum() != images:
                raise Failed(f"The two trained on different numbers of images; see {self.folder}.")
            share = ours.seconds / flower.seconds
            yield f"fedmolar, {precision}: {_cost(ours)}; {share:.2f} of Flower's time, {1 / share:.2f} times as fast"

    def _script(self, name: str, *command: object, **env: str) -> Measurement:
        return measure(command, self.folder / f"{name}.log", env | {"BENCH_STUDY": str(self.folder / "study.json")})

    def _fedmolar(self, precision: str) -> Measurement:
        sets = [f"--set={text}" for text in [*self.study["overrides"], f"train.precision={precision}"]]
        command = [sys.executable, "-m", "fedmolar", "run", self.manifest, "--out", self.folder / precision, *sets]
        return measure(command, self.folder / f"{precision}.log")


def _cost(cost: Measurement) -> str:
    return f"{cost.seconds:.0f} s, {cost.cpu_seconds:.0f} CPU s, {cost.peak_gb:.1f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", choices=[[], *ROWS], metavar="ROW", help="without any, all")
    parser.add_argument("--scale", type=float, help="phantoms.scale, in place of each row's own")
    parser.add_argument("--out", type=Path, default=Path("runs"), help="gets a new folder for the logs")
    parser.add_argument("--flower", type=Path, default=Path(".venv-flower"), help="where Flower is installed")
    arguments = parser.parse_args()
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):  # fedmolar sets its own, so these would slow only its rivals.
        os.environ.pop(name, None)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    arguments.out.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="speed-", dir=arguments.out)).resolve()
    lines = [f"{shlex.join(sys.argv)}, on {processor()}"]
    try:
        for name in arguments.rows or ROWS:
            overrides = [*COMMON, *ROWS[name], *([f"phantoms.scale={arguments.scale}"] if arguments.scale else [])]
            for line in getattr(Row(folder / name, overrides, arguments.flower.resolve()), name)():
                lines.append(f"{name:8}{line}")
                print(lines[-1], flush=True)
    finally:
        print("", *lines, f"Logs: {folder}", sep="\n")


if __name__ == "__main__":
    main()
