"""Does fedmolar work on this machine's GPU, and how fast? Within fifteen minutes, it prints a table to send us.

It uses phantoms and random weights, so it needs no data and no download. Linux or WSL only.
"""

import argparse
import json
import platform
import runpy
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import torch
from measure import Failed, Measurement, measure, processor

from fedmolar import __version__
from fedmolar.api.report import completed_job
from fedmolar.errors import InputError, RunFailed
from fedmolar.runs.folder import RunFolder
from fedmolar.training.hardware import find_gpus

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parents[1]
TESTS = [REPOSITORY / "tests" / name for name in ("test_on_gpu.py", "training")]
PAPER = ("phantoms.scale=1", "model.weights=none")
SMALL = ("model.name=small_resnet", "image.size=32", "phantoms.sites=2", "phantoms.scale=0.1", "train.batch_size=8")
SMALL_STUDY = ("train.rounds=1", "train.local_epochs=1")
TINY_ENCODER = ("model.name=hf:tiny/dinov2", "model.layer=2", "model.grid=2", "image.size=32", "view.name=wide")
THREE_SITES = ("phantoms.sites=3", "phantoms.scale=0.3", "analysis.pictures=false")
# With the imports, these stay within fifteen minutes. Each step also gets what the ones before it leave.
LIMITS = {"tests": 180, "steps": 90, "exact": 60, "private": 60, "poc": 120, "simulator": 90, "study": 270}
ROUNDING = 1e-3
STUDY_SECONDS, STUDY_RATE = 180, 5000
FAILED = "FAILED"
Row = tuple[str, str, str]  # The check, what was found, and the verdict.


class Check:
    def __init__(self, folder: Path, on_gpu: bool, small: bool) -> None:
        self._folder, self._on_gpu, self._small = folder, on_gpu, small
        self._device = f"run.device={'cuda' if on_gpu else 'cpu'}"
        self._overrides = [*PAPER, *(SMALL if small else ()), self._device]
        self._graphs_match = False

    def tests(self, limit: float) -> Iterator[Row]:
        report = self._folder / "tests.xml"
        command = [sys.executable, "-m", "pytest", *TESTS, "-m", "gpu", "--tb=short", f"--junitxml={report}"]
        measure(command + ([] if self._on_gpu else ["--cpu-as-gpu"]), self._folder / "tests.log", limit=limit)
        suite = ElementTree.parse(report).find("testsuite")
        skipped = int(suite.get("skipped"))
        passed = int(suite.get("tests")) - skipped
        yield (
            "CUDA tests",
            f"{passed} passed, {skipped} skipped",
            _verdict(passed > 0 and not (skipped and self._on_gpu)),
        )

    def steps(self, limit: float) -> Iterator[Row]:
        result = self._folder / "steps.json"
        command = [sys.executable, HERE / "gpu_steps.py", result, 6 if self._small else 16, *self._overrides]
        measure(command, self._folder / "steps.log", limit=limit)
        found = json.loads(result.read_text())
        gap = found["score gap"]
        yield "Scores against the CPU's", f"differ by {gap:.1e} of the largest", _verdict(gap <= ROUNDING)
        self._graphs_match = found["captured"] and found["graphed gap"] <= max(ROUNDING, 3 * found["eager gap"])
        gaps = f"weights differ by {found['graphed gap']:.1e} of their change; eager twice, by {found['eager gap']:.1e}"
        if not found["captured"]:
            gaps = f"no graph was captured; {gaps}"
        yield "Graphed against eager steps", gaps, _verdict(self._graphs_match) if self._on_gpu else ""
        rates = f"{found['eager rate']:,.0f} eager, {found['graphed rate']:,.0f} with graphs asked for"
        yield f"Images/s of one process, {found['precision']}", rates, ""

    def exact(self, limit: float) -> Iterator[Row]:
        yield self._heads("exact", "demo", "exact", limit)

    def private(self, limit: float) -> Iterator[Row]:
        yield self._heads("private", "demo", "private", limit)

    def poc(self, limit: float) -> Iterator[Row]:
        yield self._heads("poc", "poc", "private", limit)

    def simulator(self, limit: float) -> Iterator[Row]:
        job, workspace = shutil.copytree(REPOSITORY / "jobs" / "fedavg", self._folder / "job"), self._folder / "space"
        if self._small:
            plan = json.loads((file := job / "app" / "config" / "study.json").read_text())
            plan["settings"] |= {"phantoms.scale": 0.05, "train.rounds": 1, "train.local_epochs": 1}
            file.write_text(json.dumps(plan))
        command = [sys.executable, "-m", "nvflare.cli", "simulator", job, "-w", workspace]
        cost = measure(command, self._folder / "simulator.log", limit=limit)
        yield self._ran_on("nvflare simulator jobs/fedavg", completed_job(workspace), cost)

    def _heads(self, step: str, command: str, preset: str, limit: float) -> Row:
        """The preset, on a tiny DINOv2 of random weights in place of its download."""
        hub, out = self._folder / "hub", self._folder / step
        runpy.run_path(str(REPOSITORY / "tests" / "support" / "hub.py"))["publish"](hub, "dinov2")
        sets = [f"--set={text}" for text in (*TINY_ENCODER, *THREE_SITES, self._device)]
        words = [sys.executable, "-m", "fedmolar", command, "--config", preset, "--out", out, *sets]
        cost = measure(words, out.with_suffix(".log"), {"HF_HUB_CACHE": str(hub), "HF_HUB_OFFLINE": "1"}, limit)
        return self._ran_on(
            f"fedmolar {command} --config {preset}", RunFolder(out / "run" if command == "poc" else out), cost
        )

    def _ran_on(self, name: str, run: RunFolder, cost: Measurement) -> Row:
        devices = {site.device for site in run.read_info().sites.values() if site.device}
        found = f"{cost.seconds:.0f} s on {', '.join(sorted(devices)) or 'no known device'}"
        return name, found, _verdict(bool(devices) and ("cpu" in devices) != self._on_gpu)

    def study(self, limit: float) -> Iterator[Row]:
        run, graphs = self._folder / "study", f"run.cuda_graphs={str(self._graphs_match).lower()}"
        sets = [f"--set={text}" for text in [*self._overrides, *(SMALL_STUDY if self._small else ()), graphs]]
        command = [sys.executable, "-m", "fedmolar", "demo", "--config", "paper", "--out", run, *sets]
        cost = measure(command, self._folder / "study.log", limit=limit)
        info = json.loads((run / "run.json").read_text())
        yield self._ran_on(f"{info['settings']['run']['processes']} processes with {graphs}", RunFolder(run), cost)
        rate = pd.read_csv(run / "training" / "models.csv")["images"].sum() / info["seconds"]["training"]
        parts = ", ".join(f"{name} {seconds:.0f} s" for name, seconds in info["seconds"].items())
        name = "A small study" if self._small else "The paper's study"
        yield (
            name,
            f"{cost.seconds:.0f} s ({parts})",
            self._against(cost.seconds <= STUDY_SECONDS, f"{STUDY_SECONDS} s"),
        )
        yield "Images/s over the whole job", f"{rate:,.0f}", self._against(rate >= STUDY_RATE, f"{STUDY_RATE:,}")

    def _against(self, met: bool, target: str) -> str:
        return "" if self._small else f"{'meets' if met else 'misses'} the target of {target}"


def _verdict(passed: bool) -> str:
    return "ok" if passed else FAILED


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="the same steps in small, which a CPU can run too")
    parser.add_argument("--only", nargs="+", choices=LIMITS, default=list(LIMITS))
    parser.add_argument("--out", type=Path, default=Path("runs"), help="gets a new folder for the logs and the table")
    arguments = parser.parse_args()
    faults: list[str] = []
    gpus = find_gpus("auto", faults.append)
    print(*faults, sep="\n")
    if not gpus and not arguments.small:
        print("This machine has no GPU that PyTorch can use, so nothing was checked.")
        print("`make gpu-check ARGS=--small` runs the same steps in small on the CPU, which tests only this script.")
        return 1 if faults else 0
    arguments.out.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="gpu-check-", dir=arguments.out)).resolve()
    cards = "; ".join(f"{gpu.name}, {gpu.free_bytes / 1e9:.0f} GB free" for gpu in gpus)
    software = f"fedmolar {__version__}, PyTorch {torch.__version__}, CUDA {torch.version.cuda}"
    rows = [
        ("GPU", cards or "none: the CPU stood in, so this says nothing about a GPU", ""),
        ("Machine", f"{processor()}; {software}, Python {platform.python_version()}", ""),
    ]
    check, ends = Check(folder, bool(gpus), arguments.small), time.monotonic()
    for step in (step for step in LIMITS if step in arguments.only):
        print(f"Checking: {step}. The log is {folder / step}.log", flush=True)
        ends += LIMITS[step]
        try:
            rows += getattr(check, step)(ends - time.monotonic() if gpus else float("inf"))
        except (Failed, InputError, RunFailed):  # The simulator exits with 0 after a failure, too.
            last = ["", *(folder / f"{step}.log").read_text(errors="replace").strip().splitlines()][-1]
            how = "ran out of time" if gpus and time.monotonic() >= ends else "failed"
            rows.append((step, f"{how}; {step}.log ends: {last.strip('= ')[:200]}", FAILED))
    table = "| Check | Found | Verdict |\n|---|---|---|\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)
    (folder / "table.md").write_text(table)
    print(f"\n{table}\nSend us {folder / 'table.md'}, with the log of any step that failed.")
    return int(any(verdict == FAILED for _, _, verdict in rows))


if __name__ == "__main__":
    sys.exit(main())
