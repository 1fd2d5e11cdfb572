"""`fedmolar submit`: run a study on a provisioned federation, and build its report from what the sites sent."""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from fedmolar.errors import InputError, JobAborted, RunFailed
from fedmolar.flare.admin import Admin, connect
from fedmolar.protocol.plan import Study
from fedmolar.reporting.completion import finish
from fedmolar.runs.folder import Deployment, RunFolder
from fedmolar.runs.ownership import discard_work, owning, recording_failure, refuse_if_taken
from fedmolar.runs.provenance import new_run_info, resumed_run_info
from fedmolar.server.progress import Show
from fedmolar.settings.schema import Settings
from fedmolar.strategies import CENTRALIZED
from fedmolar.workflows.preflight import check_settings
from fedmolar.workflows.report import completed_job

_TAKEOVERS = 3


class JobCrashed(RunFailed):
    """NVFlare ended the job although no person aborted it."""


def submit_study(kit: Path, out: Path, settings: Settings, sites: Sequence[str], resume: bool, show: Show) -> RunFolder:
    """Without `sites`, every connected site takes part."""
    run = RunFolder(out.resolve())
    refuse_if_taken(run, resume)
    settings = _without_pooling(settings, show)
    check_settings(settings, fetch_weights=False)
    earlier = run.read_info() if run.info_file.exists() else None
    info = resumed_run_info(earlier, settings) if earlier else new_run_info(settings, simulated=False)
    if earlier and not earlier.deployment:
        raise InputError(f"{out} holds a simulated run. Resume it with `fedmolar run`.")
    if earlier and earlier.status == "complete":
        show({"text": "This run is already complete."})
        return run
    with connect(kit) as admin:
        deployment = info.deployment or Deployment(id=uuid.uuid4().hex, sites=sorted(sites or admin.connected_sites()))
        _check_sites(deployment.sites, admin.connected_sites(), settings)
        study = Study(id=deployment.id, sites=tuple(deployment.sites), settings=settings)
        study.check()
        with owning(run, resume):
            run.write_info(info.model_copy(update={"deployment": deployment}))
            with recording_failure(run):
                source = _run_study(admin, study, run, show)
                show({"text": "Writing the models and the report."})
                finish(source, run, source.read_info().model_copy(update={"deployment": deployment}))
            discard_work(run)
    return run


def _without_pooling(settings: Settings, show: Show) -> Settings:
    arms = tuple(arm for arm in settings.arms if arm != CENTRALIZED)
    if not arms:
        raise InputError("Real sites cannot pool their images, so centralized cannot be the only arm.")
    if arms != settings.arms:
        show({"text": "Real sites cannot pool their images, so there is no centralized arm."})
    return settings.model_copy(update={"arms": arms})


def _check_sites(sites: Sequence[str], connected: Sequence[str], settings: Settings) -> None:
    absent = [site for site in sites if site not in connected]
    if not sites or len(sites) - len(absent) < (settings.federation.quorum or len(sites)):
        raise InputError(
            f"Too few sites are connected. Absent: {', '.join(absent) or 'none'}. "
            f"Connected: {', '.join(connected) or 'none'}."
        )
    if unknown := [site for site in settings.federation.test_only if site not in sites]:
        raise InputError(f"federation.test_only names {', '.join(unknown)}, but the sites are {', '.join(sites)}.")


def _run_study(admin: Admin, study: Study, run: RunFolder, show: Show) -> RunFolder:
    """NVFlare fails a whole job when one site's job process crashes. With a quorum, a new job takes over."""
    for _ in range(_TAKEOVERS if study.settings.federation.quorum else 0):
        try:
            return _run_job(admin, study, run, show)
        except JobCrashed as crash:
            show({"text": f"{crash} A new job goes on from the last finished round."})
    return _run_job(admin, study, run, show)


def _count_rounds(run: RunFolder, rounds_done: int) -> None:
    if (info := run.read_info()).rounds_done < rounds_done:
        run.write_info(info.model_copy(update={"rounds_done": rounds_done}))


def _run_job(admin: Admin, study: Study, run: RunFolder, show: Show) -> RunFolder:
    admin.abort_earlier_jobs(study)
    job_id = admin.submit(study)
    show({"text": f"Submitted job {job_id} to {', '.join(study.sites)}."})
    try:
        status = admin.follow(job_id, study.settings.federation.timeout, show, partial(_count_rounds, run))
    except (KeyboardInterrupt, RunFailed):
        admin.abort(job_id)
        raise
    downloads = run.work / "download"
    shutil.rmtree(downloads, ignore_errors=True)
    try:
        return completed_job(admin.download(job_id, downloads))
    except JobAborted as failure:
        if not status.startswith("FINISHED:ABORTED"):
            raise JobCrashed(failure) from None
        raise
    except InputError:
        raise RunFailed(
            f"Job {job_id} ended as {status} and left no results. The server's log has the cause."
        ) from None
