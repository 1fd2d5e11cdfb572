"""Running the installed commands as a user does, in processes of their own."""

import json
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pandas as pd
import psutil

REPOSITORY = Path(__file__).parents[2]
RELEASE_1 = REPOSITORY / "tests" / "fixtures" / "release-1"
RELEASE_2 = RELEASE_1.with_name("release-2")
TINY = {
    "phantoms.sites": 3,
    "phantoms.scale": 0.12,
    "split.folds": 3,
    "image.size": 32,
    "train.rounds": 3,
    "train.local_epochs": 1,
    "train.batch_size": 16,
    "run.device": "cpu",
    "run.threads": 1,
    "run.processes": 1,
    "analysis.pictures": False,
}


def overrides(**changes):
    """TINY with changes, in which two underscores stand for a dot."""
    values = TINY | {key.replace("__", "."): value for key, value in changes.items()}
    return [f"{key}={json.dumps(value)}" for key, value in values.items()]


def flags(**changes):
    return [part for override in overrides(**changes) for part in ("--set", override)]


class Command:
    """Its processes carry a mark in their environment, by which any that outlive it can be found."""

    def __init__(self, *arguments, module="fedmolar", cwd=None, **environment):
        self.mark = uuid.uuid4().hex
        environment = {"PYTHONPATH": str(REPOSITORY / "tests"), "COLUMNS": "200", "TEST_MARK": self.mark} | environment
        self.process = subprocess.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            env=os.environ | {name: str(value) for name, value in environment.items()},
            cwd=cwd,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def finish(self, expected=0):
        try:
            output, _ = self.process.communicate(timeout=900)
        finally:
            self.process.kill()
        assert self.process.returncode == expected, output
        wait_until(lambda: not self.survivors(), seconds=15)
        return output

    def survivors(self):
        processes = psutil.process_iter(["environ"])
        return [process for process in processes if (process.info["environ"] or {}).get("TEST_MARK") == self.mark]

    def wait_until(self, condition):
        def reached():
            assert self.process.poll() is None, self.process.stdout.read()
            return condition()

        wait_until(reached)

    def wait_for_rounds(self, run, rounds):
        self.wait_until(lambda: (run / "run.json").exists() and run_info(run)["rounds_done"] >= rounds)


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def run_info(run):
    return json.loads((run / "run.json").read_text())


def table(run, name):
    return pd.read_csv(run / name, keep_default_na=False, na_values=[""])


def logits(run, model, variant="default"):
    predictions = table(run, "predictions.csv")
    chosen = predictions[(predictions["model"] == model) & (predictions["variant"] == variant)]
    assert len(chosen)
    return chosen.set_index("case")["logit"].sort_index()
