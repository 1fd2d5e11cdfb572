"""`fedmolar status`: what the coordinator's server is doing."""

from __future__ import annotations

from pathlib import Path

from fedmolar.deploy.admin import JobState, connect
from fedmolar.errors import InputError, RunFailed
from fedmolar.progress import say


def show_status(kit: Path, job_id: str = "", abort: bool = False) -> None:
    """Say which sites are connected, and how far the newest jobs are, with the approvals that they wait for.

    Args:
        kit: The coordinator's startup kit.
        job_id: The start of one job's id, to leave out the others.
        abort: End the one unfinished job among them.
    """
    with connect(kit) as admin:
        say(f"Connected sites: {', '.join(admin.connected_sites()) or 'none'}.")
        jobs = admin.jobs(job_id)
        say("\n".join(f"{job}  {line}" for job, (_, line) in jobs.items()) or "There are no jobs.")
        if not abort:
            return
        if len(active := [job for job, (state, _) in jobs.items() if state is JobState.ACTIVE]) != 1:
            raise InputError(f"--abort ends one job, but {len(active)} are unfinished. Name one by its id, after KIT.")
        if not admin.abort(active[0]):
            raise RunFailed(f"The server did not abort job {active[0]}.")
    say(f"Aborted job {active[0]}. `fedmolar submit --resume` goes on with its study.")
