"""Secure sums in a real federation of three sites on this machine, with phantoms.

    python benchmarks/privacy/loopback.py OUT [--repeats N] [--only ARM]

`exact` and one round of FedAvg on a ResNet-34 run with secure sums and in the clear. See OUT/results.json.
"""

import argparse
import json
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from fedmolar.api.submit import submit_study
from fedmolar.deploy.loopback import LoopbackFederation
from fedmolar.models.tensor_files import load_arrays, under
from fedmolar.privacy.fixed_point import CASE_SUMS, WEIGHTS
from fedmolar.privacy.masks import flatten
from fedmolar.settings import load_settings
from fedmolar.settings.schema import PhantomSettings
from fedmolar_analysis.folders import refuse_taken

SECURE = "privacy.secure_sum=true"
UNATTENDED = {"threads": 1, "device": "cpu", "require_approval": False, "allow_unbounded": True}
ONE_ROUND = ["train.rounds=1", "train.local_epochs=1", "model.weights=none"]
# By arm: its preset, its settings, and how its updates are masked.
STUDIES = {"exact": ("exact", [], CASE_SUMS), "fedavg": ("paper", ONE_ROUND, WEIGHTS)}


def submit(federation, name, arm, *changes):
    config, own, _ = STUDIES[arm]
    settings = load_settings(config, [f"arms=[{arm}]", "analysis.pictures=false", *own, *changes])
    out = federation.folder / name
    return submit_study(federation.kits.admins[0], out, settings, resume=out.exists())


def cpu_seconds():
    """Of the coordinator, the server, the sites and all their jobs."""
    total, this = 0, psutil.Process()
    for process in [this, *this.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def timed(federation, tap, name, arm, *changes):
    shutil.rmtree(tap, ignore_errors=True)
    tap.mkdir()
    wall, cpu = time.perf_counter(), cpu_seconds()
    run = submit(federation, name, arm, *changes)
    seconds = {"wall": time.perf_counter() - wall, "cpu": cpu_seconds() - cpu}
    (model,) = run.models.glob("*.safetensors")
    trained = {name: array for name, array in load_arrays(model).items() if not name.startswith("encoder.")}
    return seconds, flatten(trained), tap.rename(federation.folder / f"{name}-received")


def correlations(secure, plain, form):
    """Of each masked message with the same site's message at that step in the clear, and that in standard errors."""
    for message in sorted(secure.iterdir()):
        masked = {name.rpartition("/")[2]: piece for name, piece in load_arrays(message).items()}
        if not all(name.startswith("masked-") for name in masked):
            raise SystemExit(f"{message} holds an array that is not masked.")
        if (plain / message.name).exists():  # Rounding can make one fit a few steps longer than the other.
            update = flatten(under("0", load_arrays(plain / message.name)))
            read = np.concatenate([form.decode(masked[f"masked-{place}"]) for place in range(len(masked))])[:-1]
            if len(read) == len(update) > 100:  # A validation loss is two numbers, which always correlate.
                correlation = abs(np.corrcoef(read, update)[0, 1])
                yield correlation, correlation * np.sqrt(len(update))


def compare(federation, tap, arm, repeat):
    ways = [("secure", [SECURE]), ("plain", [])][:: -1 if repeat % 2 else 1]
    done = {way: timed(federation, tap, f"{arm}-{way}-{repeat}", arm, *changes) for way, changes in ways}
    seconds, weights, received = zip(done["secure"], done["plain"], strict=True)
    found = np.array(list(correlations(*received, STUDIES[arm][2])))
    messages = [len(list(folder.iterdir())) for folder in received]
    for folder in received:
        shutil.rmtree(folder)
    return {
        "secure": seconds[0] | {"messages": messages[0]},
        "plain": seconds[1] | {"messages": messages[1]},
        "largest_weight": np.abs(weights[1]).max(),
        "largest_difference": np.abs(weights[0] - weights[1]).max(),
        "messages_compared": len(found),
        "largest_correlation": found[:, 0].max(),
        "in_standard_errors": found[:, 1].max(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--only", choices=STUDIES)
    arguments = parser.parse_args()
    steps = [arguments.only] if arguments.only else list(STUDIES)
    out, results = arguments.out.resolve(), {}
    refuse_taken(out)
    out.mkdir(parents=True, exist_ok=True)
    tap = out / "received"
    tap.mkdir()
    os.environ |= {
        "PYTHONPATH": os.pathsep.join(
            [str(Path(__file__).resolve().parent / "wiretap"), os.environ.get("PYTHONPATH", "")]
        ).rstrip(os.pathsep),
        "WIRETAP": str(tap),
    }

    def keep(name, result):
        results[name] = result
        print(name, json.dumps(result), flush=True)
        (out / "results.json").write_text(json.dumps(results, indent=2))

    with LoopbackFederation(out, PhantomSettings(sites=3, scale=0.3), UNATTENDED) as federation:
        federation.start()
        if "exact" in steps:  # So that no timed study has to download the encoder or compute the features.
            submit(federation, "features", "exact", "arms=[local]", "strategy.penalties=[10]", "split.fold=none")
        for repeat in range(arguments.repeats):
            for arm in (arm for arm in STUDIES if arm in steps):
                keep(f"{arm}-{repeat}", compare(federation, tap, arm, repeat))


if __name__ == "__main__":
    main()
