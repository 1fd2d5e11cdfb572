"""`make gpu-check` on a machine without a GPU."""

import os
import subprocess
import sys

from support.commands import REPOSITORY


def test_in_small_it_measures_on_the_cpu_and_says_that_this_shows_nothing(tmp_path):
    command = [sys.executable, REPOSITORY / "benchmarks/speed/gpu_check.py", "--small", "--only", "steps"]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([*command, "--out", tmp_path], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    (written,) = tmp_path.glob("*/table.md")
    assert written.read_text() in done.stdout
    rows = {name: rest for name, *rest in (line[2:-2].split(" | ") for line in written.read_text().splitlines())}
    assert "says nothing about a GPU" in rows["GPU"][0]
    assert rows["Scores against the CPU's"][1] == "ok"
    found, verdict = rows["Graphed against eager steps"]
    assert found.startswith("no graph was captured") and not verdict
