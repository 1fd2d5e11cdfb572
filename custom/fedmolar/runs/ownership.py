"""One command at a time holds a run folder, and whatever ends it, `run.json` tells the truth afterwards."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from fedmolar.errors import InputError, RunInterrupted
from fedmolar.runs.folder import RunFolder, RunInfo
from fedmolar.runs.upgrade import mark_if_ours
from fedmolar_analysis.files import PARTIAL_PREFIX
from fedmolar_analysis.folders import holding, refuse_taken

RUN = "run"  # The mark of a run folder.


def refuse_if_taken(run: RunFolder, resume: bool) -> RunInfo | None:
    """Raise InputError unless `run` is new, empty or, with `resume`, a run. Return its `run.json` if it has one."""
    found = _info_of(run)
    if found and not resume:
        advice = "" if found.status == "complete" else ", or add --resume to go on with it"
        raise InputError(f"{run.path} already holds a run ({found.status}). Choose another --out{advice}.")
    mark_if_ours(run.path)
    refuse_taken(run.path, unless=RUN if resume else None)
    return found


@contextmanager
def owning(run: RunFolder, found: RunInfo | None, private: bool = True) -> Iterator[None]:
    """Hold a run folder for writing, and clear away the half-written files of a command that was killed.

    Args:
        run: A folder that `refuse_if_taken` has accepted.
        found: What that returned. The folder is refused if another command has changed it since.
        private: Make it readable by its owner only.
    """
    with holding(run.path, RUN, reopen=True, private=private):
        if _info_of(run) != found:
            raise InputError(f"Another fedmolar command has just changed {run.path}. Repeat this one.")
        for partial in run.path.rglob(f"{PARTIAL_PREFIX}*"):
            partial.unlink()
        yield


@contextmanager
def conducting(run: RunFolder, info: RunInfo) -> Iterator[None]:
    """Surround the job of a `run` that is held: write `info` first, and discard the work once all is done.

    Whatever ends the block early is written into `run.json`. Ctrl-C becomes RunInterrupted.
    """
    run.write_info(info)
    try:
        yield
    except BaseException as error:
        interrupted = isinstance(error, KeyboardInterrupt)
        info = run.read_info()
        if info.status != "complete":
            info.status, info.error = "failed", info.error or ("Interrupted." if interrupted else str(error))
            run.write_info(info)
        if interrupted:
            raise RunInterrupted("Resume the run to go on from its last finished round.") from None
        raise
    discard_work(run)


def discard_work(run: RunFolder) -> None:
    """Delete the checkpoints, records and images of a `run` that is held. Its logs and features stay."""
    for name in ("sites", "records", "initial", "job", "download", "final"):  # Other folders there are not ours.
        shutil.rmtree(run.work / name, ignore_errors=True)


def _info_of(run: RunFolder) -> RunInfo | None:
    return run.read_info() if run.info_file.exists() else None
