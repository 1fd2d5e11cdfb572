"""One command at a time owns a run folder, and whatever ends it, `run.json` tells the truth afterwards."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from fedmolar.errors import InputError, RunInterrupted
from fedmolar.runs.folder import RunFolder
from fedmolar_analysis.files import PARTIAL_PREFIX, claim_folder


def refuse_if_taken(run: RunFolder, resume: bool) -> None:
    """Touches nothing, so it can come before every slower check."""
    if run.info_file.exists() and not resume:
        status = run.read_info().status
        advice = "" if status == "complete" else ", or add --resume to go on with it"
        raise InputError(f"{run.path} already holds a run ({status}). Choose another --out{advice}.")
    is_ours = resume and (run.info_file.exists() or run.lock_file.exists())
    if not is_ours and run.path.exists() and (not run.path.is_dir() or any(run.path.iterdir())):
        raise InputError(f"{run.path} already holds other files. Choose a new or empty folder for --out.")


@contextmanager
def locked(run: RunFolder) -> Iterator[None]:
    run.work.mkdir(exist_ok=True)
    lock = FileLock(run.lock_file, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another fedmolar command is writing {run.path}. Wait for it to end.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def owning(run: RunFolder, resume: bool) -> Iterator[None]:
    refuse_if_taken(run, resume)
    if not run.path.exists():
        claim_folder(run.path)
    with locked(run):
        if not resume and run.info_file.exists():
            refuse_if_taken(run, resume)  # Another command got there between the check and the lock.
        for partial in run.path.rglob(f"{PARTIAL_PREFIX}*"):
            partial.unlink()
        yield


@contextmanager
def recording_failure(run: RunFolder) -> Iterator[None]:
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


def discard_work(run: RunFolder) -> None:
    """Once a run is complete, only the logs are still of use."""
    for folder in run.work.iterdir():
        if folder.is_dir():
            shutil.rmtree(folder, ignore_errors=True)
