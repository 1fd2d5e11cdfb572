"""Running a study in NVFlare's simulator, and following it."""

from __future__ import annotations

import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fedmolar.errors import RunFailed
from fedmolar.flare.jobs import write_job
from fedmolar.flare.paths import LONGEST_TMPDIR, plain_alias, plain_python
from fedmolar.processes import Supervised
from fedmolar.progress import phase, say
from fedmolar.protocol.plan import StudyPlan
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.records import Records

_POLL_SECONDS = 0.2
_SHUTDOWN_SECONDS = 5  # For the sites' last points to reach TensorBoard.


@contextmanager
def simulate(study: StudyPlan, run: RunFolder, meanwhile: Callable[[], object]) -> Iterator[None]:
    """Run a study in the simulator. The block begins once every model is scored, while NVFlare shuts down.

    Args:
        study: What to train.
        run: Its folder, with the snapshot of its data.
        meanwhile: Called while NVFlare starts, when cores are idle.

    Raises:
        RunFailed: If the study or the simulator ends early.
    """
    log = run.work / "nvflare.log"
    Records(run).completion_mark.unlink(missing_ok=True)
    run.progress_file.write_text("")
    # The simulator wipes its workspace, so it never gets the user's folder.
    with (
        tempfile.TemporaryDirectory(prefix="fedmolar-", ignore_cleanup_errors=True) as temporary,
        plain_alias(Path(temporary), LONGEST_TMPDIR) as scratch,
        plain_python() as python,
    ):
        job, clients = scratch / "study", str(len(study.clients))
        write_job(job, study, simulated=True)
        command = [str(python), "-m", "nvflare.cli", "simulator", str(job), "-w", str(scratch / "workspace")]
        environment = _environment(study) | {"TMPDIR": str(scratch)}
        with Supervised([*command, "-t", clients, "-m", clients], log, scratch, environment) as simulator:
            meanwhile()
            _follow(simulator, run, log)
            deadline = time.monotonic() + _SHUTDOWN_SECONDS
            yield
            simulator.wait(max(0, deadline - time.monotonic()))


def _environment(study: StudyPlan) -> dict[str, str]:
    # Sites run in folders of their own, where a relative PYTHONPATH would no longer find a user's strategy or model.
    paths = [str(Path(path).resolve()) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    threads = str(study.settings.run.threads or 1)
    return {
        "PYTHONPATH": os.pathsep.join(paths),
        "OMP_NUM_THREADS": threads,
        "OPENBLAS_NUM_THREADS": "1",
        "MALLOC_ARENA_MAX": "1",  # Or each of NVFlare's many threads keeps the freed weights that it once carried.
    }


@phase("Training")
def _follow(simulator: Supervised, run: RunFolder, log: Path) -> None:
    """NVFlare's exit status says little, so only the controller's own mark counts as success."""
    unread = ""
    with run.progress_file.open(encoding="utf-8") as progress:
        while True:
            running, complete = simulator.running, Records(run).completion_mark.exists()
            *lines, unread = (unread + progress.read()).split("\n")
            for event in map(json.loads, lines):
                say(event["text"], event["done"])
            if complete:
                return
            if error := run.read_info().error:
                raise RunFailed(f"{error}\nNVFlare's log is {log}.")
            if not running:
                raise RunFailed(f"NVFlare {simulator.ending} before the study was finished. Its log is {log}.")
            time.sleep(_POLL_SECONDS)
