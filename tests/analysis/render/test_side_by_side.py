"""In fresh processes, because a test runner may have threads, and then nothing is forked."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs two cores")

JOBS = """
import os, sys, threading, time, warnings
from functools import partial
from pathlib import Path
from fedmolar.api.progress import shown_progress
from fedmolar_analysis.render.side_by_side import side_by_side

parent, case = os.getpid(), sys.argv[1]

def job(number):
    here = "parent" if os.getpid() == parent else "child"
    Path(f"started-{here}").touch()
    while case != "thread" and len(list(Path().glob("started-*"))) < 2:
        time.sleep(0.01)
    warnings.warn(f"from the {here}")
    if case == "killed" and here == "child":
        os.kill(os.getpid(), 9)
    if case == "error" and number == 3:
        raise ValueError("no room")
    with open(f"done-{number}", "a") as file:
        print(here, file=file)

if case == "thread":
    threading.Thread(target=threading.Event().wait, daemon=True).start()
with shown_progress():  # As in every command.
    side_by_side([partial(job, number) for number in range(9)])
print("end")
"""
REPORTS = """
import os
from pathlib import Path
from fedmolar_analysis.plots.flow import Box, flow_diagram
from fedmolar_analysis.render.document import Figure, Section
from fedmolar_analysis.render.writing import write_report

for name in ("several", "one"):
    figures = [Figure(flow_diagram([Box(text, ["κ"], 0, 0)]), f"f{n}", "") for n, text in enumerate("AŽcЖ")]
    write_report([Section("s", figures)], Path(name), "")
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
"""


def run(code, folder, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300, check=False)


@pytest.mark.parametrize(
    ("case", "workers"), [("plain", {"parent", "child"}), ("killed", {"parent"}), ("thread", {"parent"})]
)
def test_every_job_is_done_once_and_only_the_caller_goes_on(tmp_path, case, workers):
    ended = run(JOBS, tmp_path, case)
    assert ended.stdout == "end\n" and all(f"from the {worker}" in ended.stderr for worker in workers)
    assert {(tmp_path / f"done-{number}").read_text().strip() for number in range(9)} == workers


def test_an_error_reaches_the_caller_once(tmp_path):
    ended = run(JOBS, tmp_path, "error")
    assert (ended.returncode, ended.stdout, ended.stderr.count("ValueError: no room")) == (1, "", 1)


def test_a_report_is_the_same_on_one_core_and_on_several(tmp_path):
    assert run(REPORTS, tmp_path).returncode == 0
    one, several = (
        {path.name: path.read_bytes() for path in (tmp_path / name).rglob("*") if path.is_file()}
        for name in ("one", "several")
    )
    assert len(one) == 11 and one == several
