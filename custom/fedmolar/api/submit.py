"""`fedmolar submit`: run a study on a provisioned federation, and build its report from what the sites sent."""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from fedmolar.api.preflight import check_settings
from fedmolar.api.report import completed_job
from fedmolar.deploy.admin import Admin, ContactLost, JobState, connect
from fedmolar.errors import InputError, JobAborted, RunFailed
from fedmolar.models.hub import Pin
from fedmolar.progress import say, warn
from fedmolar.protocol.plan import StudyPlan, testing_only
from fedmolar.reporting.completion import complete_run
from fedmolar.runs.folder import Deployment, RunFolder, RunInfo
from fedmolar.runs.ownership import discard_work, owning, recording_failure, refuse_if_taken
from fedmolar.runs.provenance import before_abandoned_growth, has_nothing_to_do, new_run_info, resumed_run_info
from fedmolar.settings.growth import additions, conflicts
from fedmolar.settings.schema import FederationSettings, Settings
from fedmolar.strategies import CENTRALIZED
from fedmolar_analysis.files import read_json, write_json

_TAKEOVERS = 3
_NEW_JOB = "A new job goes on from the last finished round."


class _JobCrashed(RunFailed):
    """NVFlare ended the job although no person aborted it."""


def submit_study(
    kit: Path, out: Path, settings: Settings, sites: Sequence[str], resume: bool, pins: Mapping[str, Pin] | None = None
) -> RunFolder:
    """Run, resume or extend a study at real sites, and return its folder.

    Args:
        kit: The coordinator's startup kit.
        out: The run folder.
        settings: The study. A centralized arm is left out.
        sites: Those that take part. Without any, all that are connected.
        resume: Accept a folder that holds a run.
        pins: By variant, the initial weights that a new study must start from.
    """
    run = RunFolder(out.resolve())
    found = refuse_if_taken(run, resume)
    settings = without_pooling(settings)
    check_settings(settings, fetch_weights=False)
    earlier = found and _earlier_study(run, found, settings, sites)
    info = resumed_run_info(earlier, settings) if earlier else new_run_info(settings, simulated=False)
    info.initial_weights = dict(pins or info.initial_weights)
    if earlier and has_nothing_to_do(earlier, settings):
        say("This run is already complete.")
    else:
        conduct_at_sites(kit, run, earlier, info, sites, {})
    return run


def conduct_at_sites(
    kit: Path, run: RunFolder, found: RunInfo | None, info: RunInfo, sites: Sequence[str], files: Mapping[str, Path]
) -> None:
    """Have a federation conduct a study or a validation, follow it, and complete its folder.

    Args:
        kit: The coordinator's startup kit.
        run: The run folder.
        found: What its `run.json` held, if it had one.
        info: What it is to hold from now on.
        sites: Those that take part in a new study. Without any, all that are connected.
        files: The files of a validation's models, by the names that they have at the server.
    """
    with connect(kit, info.settings.federation.timeout) as admin:
        chosen = sorted(set(sites or admin.connected_sites()))
        deployment = info.deployment = info.deployment or Deployment(id=uuid.uuid4().hex, sites=chosen)
        if sites and chosen != sorted(deployment.sites):
            warn(f"A study keeps its sites, so it goes on with {', '.join(deployment.sites)}.")
        for site in deployment.sites if info.models else ():
            info.settings = testing_only(info.settings, site)
        unseen = _unseen_job(admin, info.settings, run)
        if not unseen:  # Results can be fetched after the sites have left.
            _check_sites(deployment.sites, admin.connected_sites(), info.settings.federation)
        study = StudyPlan(
            id=deployment.id,
            sites=deployment.sites,
            settings=info.settings,
            pins=info.initial_weights,
            models=info.models,
            allow_training_images=info.allow_training_images,
        )
        study.check()
        study.check_protection(real_sites=True)
        with owning(run, found):
            run.write_info(info)
            with recording_failure(run):
                source = _run_study(admin, study, run, unseen, files)
                say("Writing the models and the report.")
                known_here = {name: getattr(info, name) for name in ("deployment", "stages", "allow_training_images")}
                complete_run(source, run, source.read_info().model_copy(update=known_here))
            discard_work(run)


def _earlier_study(run: RunFolder, info: RunInfo, settings: Settings, sites: Sequence[str]) -> RunInfo:
    """The study in `run`, put back to its last finished state if `settings` give up additions that never finished."""
    if info.models or not info.deployment:
        raise InputError(f"{run.path} holds a simulated run or a validation, which `fedmolar submit` cannot resume.")
    if set(sites) - set(info.deployment.sites):
        raise InputError(
            f"This study's sites are {', '.join(info.deployment.sites)}, and no site can be added. Start a new study."
        )
    finished = before_abandoned_growth(info, settings)
    if not finished or conflicts(finished.settings, settings) or additions(finished.settings, settings):
        return info
    with owning(run, info):
        if _job_file(run).exists():  # It may be running, or its results may be half written.
            raise InputError("The job with the additions has not been fetched. Resume with its own settings first.")
        run.write_info(finished.model_copy(update={"error": None, "rounds_done": finished.rounds_total}))
        discard_work(run)
    say("The additions that did not finish are given up.")
    return run.read_info()


def without_pooling(settings: Settings) -> Settings:
    """Return `settings` without the centralized arm, which real sites cannot have, and say so."""
    arms = tuple(arm for arm in settings.arms if arm != CENTRALIZED)
    if not arms:
        raise InputError("Real sites cannot pool their images, so centralized cannot be the only arm.")
    if arms != settings.arms:
        say("Real sites cannot pool their images, so there is no centralized arm.")
    return settings.model_copy(update={"arms": arms})


def _check_sites(sites: Sequence[str], connected: Sequence[str], federation: FederationSettings) -> None:
    absent = [site for site in sites if site not in connected]
    if not sites or len(sites) - len(absent) < (federation.quorum or len(sites)):
        raise InputError(
            f"Too few sites are connected. Absent: {', '.join(absent) or 'none'}. "
            f"Connected: {', '.join(connected) or 'none'}."
        )
    if unknown := [site for site in federation.test_only if site not in sites]:
        raise InputError(f"federation.test_only names {', '.join(unknown)}, but the sites are {', '.join(sites)}.")


def _unseen_job(admin: Admin, settings: Settings, run: RunFolder) -> tuple[str, JobState] | None:
    """The job that an earlier command left behind, if it has finished, or is running with the settings now asked."""
    if not _job_file(run).exists():
        return None
    job = read_json(_job_file(run))
    state = admin.job_state(job["id"])
    unchanged = job["federation"] == settings.federation.model_dump(mode="json")
    if additions(run.read_info().settings, settings):
        raise InputError(f"Job {job['id']} has not been fetched. Resume with its own settings first, then add to them.")
    if state is JobState.FINISHED or (state is JobState.ACTIVE and unchanged):
        return job["id"], state
    return None


def _job_file(run: RunFolder) -> Path:
    """Names the study's job from its submission until its failure is seen, or the run is complete."""
    return run.work / "job" / "job.json"


def _run_study(
    admin: Admin, study: StudyPlan, run: RunFolder, unseen: tuple[str, JobState] | None, files: Mapping[str, Path]
) -> RunFolder:
    job_id, state = unseen or (None, None)
    if job_id and state is JobState.FINISHED:
        say(f"Job {job_id} has ended. Fetching its results.")
        try:
            return _await_results(admin, job_id, study, run)
        except ContactLost:
            raise
        except RunFailed as failure:
            say(f"{failure} {_NEW_JOB}")
        _check_sites(study.sites, admin.connected_sites(), study.settings.federation)
        job_id = None
    elif job_id:
        say(f"Job {job_id} is still running. Following it again.")
    # NVFlare fails a whole job when one site's job process crashes. With a quorum, a new job takes over.
    takeovers = _TAKEOVERS if study.settings.federation.quorum else 0
    while True:
        try:
            return _await_results(admin, job_id or _submit_job(admin, study, run, files), study, run)
        except _JobCrashed as crash:
            if not takeovers:
                raise
            say(f"{crash} {_NEW_JOB}")
            job_id, takeovers = None, takeovers - 1


def _submit_job(admin: Admin, study: StudyPlan, run: RunFolder, files: Mapping[str, Path]) -> str:
    _job_file(run).unlink(missing_ok=True)
    job_id = admin.submit(study, files)
    write_json(_job_file(run), {"id": job_id, "federation": study.settings.federation.model_dump(mode="json")})
    say(f"Submitted job {job_id} to {', '.join(study.sites)}.")
    return job_id


def _await_results(admin: Admin, job_id: str, study: StudyPlan, run: RunFolder) -> RunFolder:
    try:
        end = admin.follow(job_id, study.settings.federation.timeout, partial(_count_rounds, run))
    except ContactLost:
        raise
    except (KeyboardInterrupt, RunFailed):
        if admin.abort(job_id):
            _job_file(run).unlink()
        raise
    downloads = run.work / "download"
    shutil.rmtree(downloads, ignore_errors=True)
    folder = admin.download(job_id, downloads)
    try:
        return _of_same_data(completed_job(folder), run)
    except (RunFailed, InputError) as failure:
        _job_file(run).unlink()
        if isinstance(failure, InputError):
            raise RunFailed(
                f"Job {job_id} left no results ({end.description}). The server's log has the cause."
            ) from None
        if isinstance(failure, JobAborted) and not end.aborted:
            raise _JobCrashed(failure) from None
        raise


def _of_same_data(job: RunFolder, run: RunFolder) -> RunFolder:
    """The server makes this check before training, unless it has lost the study and so begins it again."""
    now = job.read_info().sites
    for site, known in run.read_info().sites.items():
        if site in now and now[site].data_hash != known.data_hash:
            raise RunFailed(f"The data of site {site} have changed since this study began. Start a new one.")
    return job


def _count_rounds(run: RunFolder, rounds_done: int) -> None:
    if (info := run.read_info()).rounds_done < rounds_done:
        run.write_info(info.model_copy(update={"rounds_done": rounds_done}))
