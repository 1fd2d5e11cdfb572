"""One study, side by side: fedmolar, stock NVFlare, Flower, and a bare loop. Linux only.

Eight phantom sites; local, centralized and FedAvg; the same split, initial weights, passes and scoring. Only fedmolar
also writes checkpoints, model files and a report. Finished measurements in --out are reused.
"""

import argparse
import json
import os
import sys
from pathlib import Path

import pandas as pd
from epochs import read_epochs
from measure import Measurement, measure, once, processor

from fedmolar.dental.phantoms import write_cohort
from fedmolar.dental.study_data import load_data
from fedmolar.models.tensor_files import save_arrays
from fedmolar.models.weights import initial_network, to_arrays
from fedmolar.runs.tables import split_table
from fedmolar.settings import load_settings
from fedmolar.training.hardware import choose_hardware, has_native_bf16

HERE = Path(__file__).resolve().parent
SCRIPTS = {"nvflare": "peer_nvflare.py", "flower": "peer_flower.py", "bare": "bare_loop.py"}
WAYS = ("fedmolar", *SCRIPTS)
FEDMOLAR = (sys.executable, "-m", "fedmolar")
MODEL = ("model.name=resnet18", "model.weights=hf:timm/resnet18.a1_in1k", "split.folds=5", "train.lr=1e-3")
SAME_WORK = ("analysis.pictures=false",)  # No peer makes heat maps.
SHARED_SETTINGS = (
    *("model", "phantoms", "split.folds", "split.seed", "image.size"),
    *("train.rounds", "train.local_epochs", "train.batch_size", "train.lr"),
)
LONG = ("phantoms.scale=0.08", "train.rounds=2", "train.local_epochs=2")
SHORT = ("phantoms.scale=0.02", "train.rounds=1", "train.local_epochs=1")


def prepare(folder: Path, overrides: list[str]) -> dict:
    """The cohort, split and initial weights, which every way shares and none is timed for."""
    settings, asked = load_settings("paper", overrides), folder / "overrides.json"
    if asked.exists() and json.loads(asked.read_text()) != overrides:
        raise SystemExit(f"{folder} holds measurements with other settings. Give another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    asked.write_text(json.dumps(overrides))
    manifest = write_cohort(folder / "cohort", settings.phantoms)
    snapshot = load_data([manifest], settings)
    split_table(snapshot).to_csv(folder / "split.csv", index=False)
    weights = folder / "initial.safetensors"
    save_arrays(weights, to_arrays(initial_network(settings.model, settings.seeds[0], 2).state_dict()))
    cores, on_gpu = len(os.sched_getaffinity(0)), choose_hardware(settings.run, "auto").device.type == "cuda"
    return settings.train.model_dump(include={"rounds", "local_epochs", "batch_size", "lr"}) | {
        "manifest": str(manifest),
        "split": str(folder / "split.csv"),
        "weights": str(weights),
        "model": settings.model.name,
        "size": settings.image.size,
        "seed": settings.seeds[0],
        "overrides": [*overrides, f"model.weights={weights}"],
        "cores": cores,
        "on_gpu": on_gpu,
        "workers": min(4, cores // 2) if on_gpu else 0,  # On a CPU, loader workers only take cores from training.
    }


def run_way(way: str, study: dict, folder: Path, flower: Path, mixed_precision: bool = False) -> dict:
    name = way + " with bf16" * mixed_precision
    folder = folder / name.replace(" ", "-")
    if way == "fedmolar":
        return once(folder, lambda: {"way": name} | run_fedmolar(study, folder))
    return once(folder, lambda: {"way": name} | run_script(way, study, folder, flower, mixed_precision))


def run_fedmolar(study: dict, folder: Path) -> dict:
    run, cache = folder / "run", folder / "cache"
    cost = measure_fedmolar(study, folder, f"run.cache={cache}")
    metrics = pd.read_csv(run / "tables" / "metrics.csv").query("split == 'test' and site == 'all'")
    spent = pd.read_csv(run / "training" / "models.csv")
    threads = json.loads((run / "run.json").read_text())["settings"]["run"]["threads"]
    # Centralized learning comes first, and takes its first step once every site's cache is written.
    first_step = max(path.stat().st_mtime for path in cache.glob("*.npy"))
    row = summary(study, cost, first_step, spent.assign(seconds=spent["training_seconds"], threads=threads))
    aucs = auc_columns(dict(zip(metrics["model"], metrics["auc"], strict=True)))
    return row | aucs | {"breakdown": breakdown(run, cost)}


def measure_fedmolar(study: dict, folder: Path, *more: str) -> Measurement:
    sets = [f"--set={override}" for override in [*study["overrides"], *more]]
    return measure([*FEDMOLAR, "run", study["manifest"], "--out", folder / "run", *sets], folder / "log")


def breakdown(run: Path, cost: Measurement) -> dict[str, float]:
    """Seconds that add up to the wall time. Work that processes do side by side is divided among them."""
    info, spent = json.loads((run / "run.json").read_text()), pd.read_csv(run / "training" / "models.csv")
    processes = info["settings"]["run"]["processes"]
    in_loop, in_tasks = (spent[column].sum() / processes for column in ("training_seconds", "seconds"))
    return {
        "checks": info["seconds"]["checks"],
        "training steps": in_loop,
        "preprocessing, validation, scoring and site state": in_tasks - in_loop,
        "site start-up, transfer, aggregation and idling": info["seconds"]["training"] - in_tasks,
        "model files and report": info["seconds"]["report"],
        "imports, and starting and stopping NVFlare": cost.seconds - sum(info["seconds"].values()),
    }


def run_script(way: str, study: dict, folder: Path, flower: Path, mixed_precision: bool) -> dict:
    env = {}
    if way == "flower":
        env |= {"PYTHONPATH": str(flower), "FLWR_TELEMETRY_ENABLED": "0", "RAY_USAGE_STATS_ENABLED": "0"}
        env |= {"FLWR_HOME": str(folder / "scratch")}
    cost = measure_script(SCRIPTS[way], study | {"mixed_precision": mixed_precision}, folder, env)
    epochs = read_epochs(folder / "epochs_log")
    row = summary(study, cost, epochs["started"].min(), epochs)
    return row | auc_columns(json.loads((folder / "result").read_text()))


def measure_script(script: str, study: dict, folder: Path, env: dict[str, str]) -> Measurement:
    files = {name: str(folder / name) for name in ("result", "epochs_log", "scratch")}
    (folder / "study.json").write_text(json.dumps(study | files))
    return measure([sys.executable, HERE / script], folder / "log", env | {"BENCH_STUDY": str(folder / "study.json")})


def summary(study: dict, cost: Measurement, first_step: float, training: pd.DataFrame) -> dict:
    """On a CPU the training rate is for one core, as the ways divide the cores among processes differently."""
    images, busy = (
        training["images"].sum(),
        (training["seconds"] * (1 if study["on_gpu"] else training["threads"])).sum(),
    )
    return {
        "seconds": cost.seconds,
        "start-up": first_step - cost.started,
        "images": int(images),
        "images/s": images / cost.seconds,
        "training rate": images / busy,
        "peak GB": cost.peak_gb,
        "CPU seconds": cost.cpu_seconds,
    }


def auc_columns(aucs: dict[str, float]) -> dict:
    local = [auc for model, auc in aucs.items() if model.startswith("local:")]
    return {"AUC local": sum(local) / len(local), "AUC fedavg": aucs["fedavg"], "AUC centralized": aucs["centralized"]}


def compare(folder: Path, overrides: list[str], ways: list[str], flower: Path, with_bf16: bool) -> pd.DataFrame:
    study = prepare(folder, overrides)
    rows = [run_way(way, study, folder, flower) for way in ways]
    if with_bf16 and (peers := [row for row in rows if row["way"] in ("nvflare", "flower")]):
        rows.append(run_way(min(peers, key=lambda row: row["seconds"])["way"], study, folder, flower, True))
    if len({row["images"] for row in rows}) > 1:
        raise SystemExit(f"The ways trained on different numbers of images; see the logs in {folder}.")
    return pd.DataFrame(rows).set_index("way").drop(columns="breakdown", errors="ignore")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/bench"))
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--flower", type=Path, default=Path(".venv-flower"), help="where Flower is installed")
    parser.add_argument("--repeats", type=int, default=3, help="short studies, each with its own seed, for the spread")
    parser.add_argument("--no-long", action="store_true", help="run only the short studies")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    if unshared := [text for text in arguments.set if not text.startswith(SHARED_SETTINGS)]:
        parser.error(f"Not every way obeys {unshared[0]}. They share {', '.join(SHARED_SETTINGS)}.")
    out, flower = arguments.out.resolve(), arguments.flower.resolve()
    hardware = choose_hardware(load_settings("paper", arguments.set).run, "auto")
    bf16 = has_native_bf16(hardware.device)
    print(f"{processor()}; device {hardware.name}; {'with' if bf16 else 'without'} native bf16.")
    if not bf16:
        print("No peer runs in mixed precision, because emulated bf16 is far slower than fp32.")
    if not arguments.no_long:
        print(
            compare(out / "long", [*MODEL, *SAME_WORK, *LONG, *arguments.set], arguments.ways, flower, bf16)
            .round(3)
            .to_string()
        )
    short = [
        compare(
            out / f"short-{seed}",
            [*MODEL, *SAME_WORK, *SHORT, f"seeds=[{seed}]", *arguments.set],
            arguments.ways,
            flower,
            bf16,
        )
        for seed in range(arguments.repeats)
    ]
    if short:
        spread = pd.concat(short).groupby("way", sort=False)[["seconds", "start-up", "AUC fedavg", "AUC centralized"]]
        print(spread.agg(["min", "median", "max"]).round(2).to_string())


if __name__ == "__main__":
    main()
