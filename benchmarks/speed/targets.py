"""fedmolar's speed targets, each measured against its yardstick on this machine. Linux only.

Name some rows, or none for all. Each finished measurement in --out is reused, so repeat the command to resume or to
print the table again, and give a new --out after the code has changed. Run nothing else meanwhile.
"""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from compare import (
    FEDMOLAR,
    HERE,
    LONG,
    MODEL,
    SAME_WORK,
    SHORT,
    breakdown,
    compare,
    measure_fedmolar,
    measure_script,
    prepare,
)
from epochs import read_epochs
from measure import Failed, measure, once, processor
from sklearn.metrics import roc_auc_score

from fedmolar.api.jobs import write_job_folders
from fedmolar.api.report import completed_job
from fedmolar.dental.phantoms import write_cohort
from fedmolar.dental.study_data import load_data
from fedmolar.runs.folder import RunFolder
from fedmolar.settings import load_settings
from fedmolar.training.hardware import has_native_bf16

RESNET_34 = ("model.name=resnet34", "model.weights=none", "image.size=224", "phantoms.scale=0.08")
ONE_EPOCH = ("train.rounds=1", "train.local_epochs=1")
ALONE = "arms=[centralized]"
FRESH_CASES = 2000
# --small: only to see that the benchmark runs.
SMALL = ("model.name=resnet18", "model.weights=none", "image.size=32", "phantoms.sites=2", "phantoms.scale=0.04")
SMALL_FRESH_CASES = 100


class Line(NamedTuple):
    measure: str
    measured: str
    target: str
    met: bool | None = None


class Bench:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.out, self.flower = arguments.out.resolve(), arguments.flower.resolve()
        self.small = arguments.small
        self.repeats = range(1 if self.small else arguments.repeats)
        self.bf16 = has_native_bf16(torch.device("cpu"))

    def sized(self, *overrides: str) -> list[str]:
        return [*overrides, *SMALL, *ONE_EPOCH] if self.small else list(overrides)

    def simulator(self) -> Iterator[Line]:
        folder = self.out / "simulator" / "new"
        job = (folder if self.small else HERE.parents[1]) / "jobs" / "fedavg"

        def work() -> dict:
            if self.small:
                write_job_folders([], job.parent, load_settings("demo", self.sized()))
            cost = measure([sys.executable, "-m", "nvflare.cli", "simulator", job, "-w", folder / "w"], folder / "log")
            completed_job(folder / "w")  # The simulator can exit with 0 after a failure.
            return {"seconds": cost.seconds, "CPU seconds": cost.cpu_seconds, "peak GB": cost.peak_gb}

        seconds = once(folder, work)["seconds"]
        yield Line("nvflare simulator jobs/fedavg", f"{seconds:.0f} s", "120 s", seconds <= 120)

    def demo(self) -> Iterator[Line]:
        return self._demo("demo", self.sized())

    def resnet_demo(self) -> Iterator[Line]:
        return self._demo("resnet_demo", self.sized(*RESNET_34, *ONE_EPOCH, "train.epoch_images=32"))

    def _demo(self, name: str, overrides: list[str]) -> Iterator[Line]:
        def work(folder: Path) -> dict:
            sets, run = [f"--set={text}" for text in overrides], folder / "run"
            cost = measure([*FEDMOLAR, "demo", "--out", run, *sets], folder / "log")
            row = {"seconds": cost.seconds, "CPU seconds": cost.cpu_seconds, "peak GB": cost.peak_gb}
            return row | {"longest silence": cost.longest_silence, "breakdown": breakdown(run, cost)}

        folders = [self.out / name / str(repeat) for repeat in self.repeats]
        rows = [once(folder, partial(work, folder)) for folder in folders]
        silence = max(row["longest silence"] for row in rows)
        yield Line(f"{name}: time", f"{_spread([row['seconds'] for row in rows])} s", "")
        yield Line(f"{name}: longest silence in its output", f"{silence:.1f} s", "5 s", silence <= 5)

    def arm(self) -> Iterator[Line]:
        """Images a second inside the training loop, with all cores to choose from. The textbook's is in fp32."""
        study = prepare(self.out / "arm", self.sized(*RESNET_34, *SAME_WORK, ALONE, *ONE_EPOCH))

        def textbook(folder: Path) -> dict:
            measure_script("textbook_alone.py", study | {"mixed_precision": False}, folder, {})
            epochs = read_epochs(folder / "epochs_log")
            return {"images": int(epochs["images"].sum()), "seconds": epochs["seconds"].sum()}

        def ours(folder: Path, precision: str) -> dict:
            measure_fedmolar(study, folder, f"train.precision={precision}")
            spent = pd.read_csv(folder / "run" / "training" / "models.csv")
            return {"images": int(spent["images"].sum()), "seconds": spent["training_seconds"].sum()}

        usual = once(folder := self.out / "arm" / "textbook", partial(textbook, folder))
        for precision, target in (("fp32", 1.3), ("bf16", 2.3)):
            name = f"Training rate of one arm against the textbook's, {precision}"
            if precision == "bf16" and not self.bf16:
                yield Line(name, "this processor has no bf16", f"{target}")
                continue
            own = once(folder := self.out / "arm" / precision, partial(ours, folder, precision))
            rate, usual_rate = (row["images"] / row["seconds"] for row in (own, usual))
            measured = f"{rate / usual_rate:.2f}: {rate:.1f} against {usual_rate:.1f} images/s"
            yield Line(name, measured, f"{target}", rate >= target * usual_rate)

    def short(self) -> Iterator[Line]:
        studies = [
            self._compare(f"short-{seed}", [*SHORT, f"seeds=[{seed}]"], ["fedmolar", "flower"], with_bf16=False)
            for seed in self.repeats
        ]
        ours, flower = ([study[way] for study in studies] for way in ("fedmolar", "flower"))
        measured = f"{_spread(ours)} s against {_spread(flower)} s"
        yield Line("Short studies against Flower", measured, "faster", np.median(ours) < np.median(flower))

    def long(self) -> Iterator[Line]:
        peers = ["flower", "nvflare"]
        seconds = self._compare("long", [*LONG, "train.precision=fp32"], ["fedmolar", *peers], self.bf16)
        peer, ours = seconds[peers].idxmin(), seconds["fedmolar"]
        measured = f"{seconds[peer] / ours:.2f}: {ours:.0f} s against {seconds[peer]:.0f} s for {peer}"
        yield Line("Long study: speed against the faster peer, fp32", measured, "1.9", seconds[peer] >= 1.9 * ours)
        name = "Long study against that peer in mixed precision"
        if not self.bf16:
            yield Line(name, "this processor has no bf16", "faster")
            return
        ours = self._compare("long-bf16", [*LONG, "train.precision=bf16"], ["fedmolar"], with_bf16=False)["fedmolar"]
        mixed = seconds[f"{peer} with bf16"]
        yield Line(name, f"{ours:.0f} s against {mixed:.0f} s", "faster", ours < mixed)

    def _compare(self, name: str, overrides: list[str], ways: list[str], with_bf16: bool) -> pd.Series:
        if not (self.flower / "flwr").is_dir():
            raise Failed(f"Flower is not in {self.flower}. Run `make .venv-flower`.")
        chosen = self.sized(*MODEL, *SAME_WORK, *overrides)
        return compare(self.out / name, chosen, ways, self.flower, with_bf16)["seconds"]

    def accuracy(self) -> Iterator[Line]:
        """The long study's centralized arm in both loops. Nothing is timed, so the machine may be busy."""
        fresh = self._fresh_cases()
        cases = pd.read_csv(fresh)

        def textbook(study: dict, folder: Path) -> dict:
            measure_script("textbook_alone.py", study | {"mixed_precision": False, "fresh": str(fresh)}, folder, {})
            return {"AUC": roc_auc_score(cases["label"], json.loads((folder / "result").read_text()))}

        def ours(study: dict, folder: Path) -> dict:
            measure_fedmolar(study, folder)
            (model,), scores = RunFolder(folder / "run").models.glob("*.safetensors"), folder / "scores.csv"
            measure([*FEDMOLAR, "predict", model, *cases["image"], "--out", scores], folder / "predict.log")
            return {
                "AUC": roc_auc_score(cases["label"], pd.read_csv(scores, index_col="image")["logit"][cases["image"]])
            }

        aucs: dict[str, list[float]] = {"fedmolar": [], "textbook": []}
        for seed in self.repeats:
            home = self.out / f"accuracy-{seed}"
            study = prepare(home, self.sized(*MODEL, *SAME_WORK, *LONG, ALONE, f"seeds=[{seed}]"))
            for loop, work in (("fedmolar", ours), ("textbook", textbook)):
                aucs[loop].append(once(home / loop, partial(work, study, home / loop))["AUC"])
        for loop, own in aucs.items():
            each = ", ".join(f"{auc:.3f}" for auc in own)
            yield Line(f"Centralized AUC on {len(cases):,} fresh phantoms, {loop}", f"{np.mean(own):.3f} ({each})", "")

    def _fresh_cases(self) -> Path:
        """From another seed, and so from other scanners than any that trained."""
        folder, settings = self.out / "accuracy" / "fresh", load_settings("paper", ["phantoms.seed=1000"])
        wanted = SMALL_FRESH_CASES if self.small else FRESH_CASES

        def draw() -> dict:
            phantoms = settings.phantoms.model_copy(update={"scale": wanted / 5000})  # A scale of 1 has 5,416.
            cases = load_data([write_cohort(folder, phantoms)], settings).cases
            cases.sample(wanted, random_state=0)[["image", "label"]].to_csv(folder / "cases.csv", index=False)
            return {"cases": wanted}

        once(folder, draw)
        return folder / "cases.csv"


def _spread(values: list[float]) -> str:
    return f"{np.median(values):.0f}" + (f" ({min(values):.0f} to {max(values):.0f})" if len(values) > 1 else "")


ROWS = ("simulator", "demo", "resnet_demo", "arm", "short", "long", "accuracy")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--out", type=Path, default=Path("runs/targets"))
    parser.add_argument("--flower", type=Path, default=Path(".venv-flower"), help="where Flower is installed")
    parser.add_argument("--repeats", type=int, default=3, help="of the demos, the short studies and accuracy's seeds")
    parser.add_argument("--small", action="store_true", help="tiny studies, to try the benchmark; they show nothing")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"There is no row {unknown.pop()}. The rows are {', '.join(ROWS)}.")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1.")
    if arguments.small:
        arguments.out /= "small"
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):  # fedmolar sets its own, so these would slow only its rivals.
        os.environ.pop(name, None)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    bench, table, failures = Bench(arguments), ["| Measure | Measured | Target | Met |", "|---|---|---|---|"], []
    for row in arguments.rows or ROWS:
        try:
            for line in getattr(bench, row)():
                met = "" if line.met is None or bench.small else "yes" if line.met else "no"
                table.append(f"| {line.measure} | {line.measured} | {line.target} | {met} |")
        except Failed as failure:
            failures.append(f"{row}: {failure}")
    print(f"\n{processor()}, {'with' if bench.bf16 else 'without'} bf16.\n", *table, sep="\n")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
