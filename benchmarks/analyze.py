"""Time and peak memory of `fedmolar analyze` on ten models, from the CSV file to the finished report.

Usage: python benchmarks/analyze.py [CASES...]. Linux or macOS.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

SITES = [f"site-{number}" for number in range(1, 9)]
MODELS = {"centralized": 1.4, "fedavg": 1.2} | {f"local:{site}": 0.8 for site in SITES}


def write_predictions(path: Path, cases: int) -> None:
    """Two molars a patient; half the patients are validation data and half test data."""
    rng, patient = np.random.default_rng(0), np.arange(cases) // 2
    labels = (rng.normal(size=cases)[patient] + rng.normal(size=cases) > 0.6).astype(int)
    table = pd.DataFrame({"case": np.arange(cases), "patient": patient, "label": labels})
    table["site"] = np.array(SITES)[patient % len(SITES)]
    table["split"] = np.where(patient < cases / 4, "validation", "test")
    for place, (model, skill) in enumerate(MODELS.items()):
        scored = table.assign(model=model, logit=skill * (labels - 0.5) + rng.normal(size=cases))
        scored.to_csv(path, mode="a", header=not place, index=False)


def measure(cases: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "predictions.csv"
        write_predictions(source, cases)
        start = time.perf_counter()
        command = [sys.executable, "-m", "fedmolar", "analyze", str(source), "--out", f"{folder}/report"]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit(f"fedmolar analyze failed on {cases} cases")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return f"| {cases:,} | {seconds:.1f} | {usage.ru_utime + usage.ru_stime:.1f} | {megabytes:.0f} |"


if __name__ == "__main__":
    print("| Cases | Wall seconds | CPU seconds | Peak MB |\n|--:|--:|--:|--:|")
    for size in map(int, sys.argv[1:] or [2_000, 10_000, 100_000]):
        print(measure(size), flush=True)
