"""`fedmolar submit`: run a study on a provisioned federation, and build its report from what the sites sent."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fedmolar.api.preflight import check_settings
from fedmolar.api.report import completed_job
from fedmolar.deploy.admin import Admin, ContactLost, JobState, connect
from fedmolar.errors import InputError, JobAborted, RunFailed
from fedmolar.models.hub import Pin
from fedmolar.progress import say, warn
from fedmolar.protocol.plan import StudyPlan, study_id, testing_only, without_pooling
from fedmolar.reporting.completion import complete_run
from fedmolar.runs.folder import Deployment, RunFolder, RunInfo
from fedmolar.runs.ownership import conducting, discard_work, owning, refuse_if_taken
from fedmolar.runs.provenance import before_abandoned_growth, has_nothing_to_do, new_run_info, resumed_run_info
from fedmolar.settings.growth import additions, conflicts
from fedmolar.settings.schema import Settings
from fedmolar_analysis.files import read_json, write_json

_TAKEOVERS = 3
_APPROVAL_SECONDS = 14 * 24 * 3600


class _JobCrashed(RunFailed):
    """NVFlare ended the job although no person aborted it."""


def submit_study(
    kit: Path,
    out: Path,
    settings: Settings,
    sites: Sequence[str] = (),
    resume: bool = False,
    pins: Mapping[str, Pin] | None = None,
    *,
    name: str = "",
    meanwhile: Callable[[], None] = lambda: None,
) -> RunFolder:
    """Run, resume or extend a study at real sites, once they have approved it, and return its folder.

    Args:
        kit: The coordinator's startup kit.
        out: The run folder.
        settings: The study. A centralized arm is left out.
        sites: Those that take part. Without any, all that are connected.
        resume: Accept a folder that holds a run.
        pins: By variant, the initial weights that a new study must start from.
        name: Of a new study, in the hospitals' folders. Without one, that of `out`.
        meanwhile: Called about once a second while the job runs.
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
        conduct_at_sites(kit, run, earlier, info, sites, {}, name, meanwhile)
    return run


def conduct_at_sites(
    kit: Path,
    run: RunFolder,
    found: RunInfo | None,
    info: RunInfo,
    sites: Sequence[str],
    files: Mapping[str, Path],
    name: str = "",
    meanwhile: Callable[[], None] = lambda: None,
) -> None:
    """Have a federation conduct a study or a validation, follow it, and complete its folder.

    Args:
        kit: The coordinator's startup kit.
        run: The run folder.
        found: What its `run.json` held, if it had one.
        info: What it is to hold from now on.
        sites: Those that take part in a new study. Without any, all that are connected.
        files: The files of a validation's models, by the names that they have at the server.
        name: Of a new study. Without one, that of the run folder.
        meanwhile: Called about once a second while the job runs.
    """
    with connect(kit, info.settings.federation.timeout) as admin:
        if not (chosen := sorted(set(sites or admin.connected_sites()))) and not info.deployment:
            raise InputError("No site is connected. Each starts with startup/start.sh in its kit.")
        deployment = info.deployment = info.deployment or Deployment(id=study_id(name or run.path.name), sites=chosen)
        if sites and chosen != sorted(deployment.sites):
            warn(f"A study keeps its sites, so it goes on with {', '.join(deployment.sites)}.")
        if info.models:
            info.settings = testing_only(info.settings, *deployment.sites)
        study = StudyPlan(
            id=deployment.id,
            sites=deployment.sites,
            settings=info.settings,
            pins=info.initial_weights,
            models=info.models,
            allow_training_images=info.allow_training_images,
            approval_seconds=_APPROVAL_SECONDS,
        )
        jobs = _Jobs(admin, study, run, files, meanwhile)
        if not (unseen := jobs.unseen()):  # Results can be fetched after the sites have left.
            jobs.check_sites()
        study.check()
        study.check_protection(real_sites=True)
        with owning(run, found), conducting(run, info):
            source = jobs.results(unseen)
            say("Writing the models and the report.")
            known_here = {key: getattr(info, key) for key in ("deployment", "stages", "allow_training_images")}
            complete_run(source, run, source.read_info().model_copy(update=known_here))


def _earlier_study(run: RunFolder, info: RunInfo, settings: Settings, sites: Sequence[str]) -> RunInfo:
    """The study in `run`, put back to its last finished state if `settings` give up additions that never finished."""
    if info.models or not info.deployment:
        raise InputError(f"{run.path} holds a simulated run or a validation, which `fedmolar submit` cannot resume.")
    if set(sites) - set(info.deployment.sites):
        raise InputError(
            f"This study's sites are {', '.join(info.deployment.sites)}, and no site can be added. Start a new study."
        )
    finished = before_abandoned_growth(info, settings)
    if not finished or conflicts(finished.settings, settings, info.view) or additions(finished.settings, settings):
        return info
    with owning(run, info):
        if _job_file(run).exists():  # It may be running, or its results may be half written.
            raise InputError("The job with the additions has not been fetched. Resume with its own settings first.")
        run.write_info(finished.model_copy(update={"error": None, "rounds_done": finished.rounds_total}))
        discard_work(run)
    say("The additions that did not finish are given up.")
    return run.read_info()


def _job_file(run: RunFolder) -> Path:
    """Names the study's job from its submission until its failure is seen, or the run is complete."""
    return run.work / "job" / "job.json"


@dataclass(frozen=True)
class _Jobs:
    """The NVFlare jobs of one study, each of which goes on where the last one stopped."""

    admin: Admin
    study: StudyPlan
    run: RunFolder
    files: Mapping[str, Path]
    meanwhile: Callable[[], None]

    def check_sites(self) -> None:
        sites, federation, connected = self.study.sites, self.study.settings.federation, self.admin.connected_sites()
        absent = [site for site in sites if site not in connected]
        if len(sites) - len(absent) < (federation.quorum or len(sites)):
            raise InputError(
                f"Too few sites are connected. Absent: {', '.join(absent) or 'none'}. "
                f"Connected: {', '.join(connected) or 'none'}."
            )
        if unknown := [site for site in federation.test_only if site not in sites]:
            raise InputError(f"federation.test_only names {', '.join(unknown)}, but the sites are {', '.join(sites)}.")

    def unseen(self) -> str | None:
        """The job that an earlier command left, if it has finished, or is running with the settings now asked."""
        if not _job_file(self.run).exists():
            return None
        job, settings = read_json(_job_file(self.run)), self.study.settings
        if additions(self.run.read_info().settings, settings):
            raise InputError(f"Job {job['id']} has not been fetched. Resume with its own settings, then add to them.")
        state = self.admin.job_state(job["id"])
        unchanged = job["federation"] == settings.federation.model_dump(mode="json")
        return job["id"] if state is JobState.FINISHED or (state is JobState.ACTIVE and unchanged) else None

    def results(self, job_id: str | None) -> RunFolder:
        """Those of the job `job_id`, or of a new one."""
        ended_unseen = job_id is not None and self.admin.job_state(job_id) is JobState.FINISHED
        if job_id:
            say(f"Job {job_id} {'has ended. Fetching its results' if ended_unseen else 'is still running'}.")
        # NVFlare fails a whole job when one site's job process crashes. With a quorum, a new job takes over.
        takeovers = _TAKEOVERS if self.study.settings.federation.quorum else 0
        while True:
            try:
                return self._fetch(job_id or self._submit())
            except RunFailed as failure:
                may_go_on = ended_unseen or (takeovers > 0 and isinstance(failure, _JobCrashed))
                if isinstance(failure, ContactLost) or not may_go_on:
                    raise
                say(f"{failure} A new job goes on from the last finished round.")
            if ended_unseen:
                self.check_sites()
            job_id, ended_unseen, takeovers = None, False, takeovers if ended_unseen else takeovers - 1

    def _submit(self) -> str:
        _job_file(self.run).unlink(missing_ok=True)
        job_id, federation = self.admin.submit(self.study, self.files), self.study.settings.federation
        write_json(_job_file(self.run), {"id": job_id, "federation": federation.model_dump(mode="json")})
        say(f"Submitted the study {self.study.id} to {', '.join(self.study.sites)}, as job {job_id}.")
        return job_id

    def _fetch(self, job_id: str) -> RunFolder:
        try:
            end = self.admin.follow(job_id, self.study.settings.federation.timeout, self._count_rounds)
        except (KeyboardInterrupt, RunFailed) as error:
            if not isinstance(error, ContactLost) and self.admin.abort(job_id):
                _job_file(self.run).unlink()
            raise
        shutil.rmtree(self.run.work / "download", ignore_errors=True)
        folder = self.admin.download(job_id, self.run.work / "download")
        try:
            return self._of_same_data(completed_job(folder))
        except (RunFailed, InputError) as failure:
            _job_file(self.run).unlink()
            if isinstance(failure, InputError):
                raise RunFailed(
                    f"Job {job_id} left no results ({end.description}). The server's log has the cause."
                ) from None
            raise (_JobCrashed(failure) if isinstance(failure, JobAborted) and not end.aborted else failure) from None

    def _of_same_data(self, job: RunFolder) -> RunFolder:
        """The server makes this check before training, unless it has lost the study and so begins it again."""
        now = job.read_info().sites
        for site, known in self.run.read_info().sites.items():
            if site in now and now[site].data_hash != known.data_hash:
                raise RunFailed(f"The data of site {site} have changed since this study began. Start a new one.")
        return job

    def _count_rounds(self, rounds_done: int) -> None:
        self.meanwhile()
        if (info := self.run.read_info()).rounds_done < rounds_done:
            self.run.write_info(info.model_copy(update={"rounds_done": rounds_done}))
