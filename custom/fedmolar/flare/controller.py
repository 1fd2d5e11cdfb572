"""The controller: it gives a study its folder and its federation, and makes every failure a visible one."""

from __future__ import annotations

import shutil
from pathlib import Path

from filelock import FileLock, Timeout
from nvflare.apis.client import Client
from nvflare.apis.event_type import EventType
from nvflare.apis.fl_constant import FLContextKey, ReservedKey
from nvflare.apis.fl_context import FLContext
from nvflare.apis.impl.controller import Controller
from nvflare.apis.shareable import Shareable
from nvflare.apis.signal import Signal
from nvflare.widgets.info_collector import InfoCollector

from fedmolar.flare.certificates import expiry_warnings
from fedmolar.flare.federation import FlareFederation
from fedmolar.flare.wire import ALIVE_EVENT, app_folder, workspace
from fedmolar.protocol.plan import SERVER_FILES, StudyPlan
from fedmolar.runs.folder import DATA_FOLDER, JOB_RESULTS, RunFolder
from fedmolar.runs.progress import Progress
from fedmolar.runs.provenance import new_run_info
from fedmolar.server.coordinator import conduct_study
from fedmolar_analysis.files import safe_name

STATS_GROUP = "fedmolar"
_LOCK_SECONDS = 30  # The server of a killed run needs a moment to notice, and let go.
_EVENTS_IN_STATS = 200
_SIMULATOR_JOB_ID = "simulate_job"  # A real server gives each job a UUID.


class Job:
    """The job of the server's `fl_ctx`.

    Attributes:
        run: Where its study works.
        download: Where the results must be when it ends.
    """

    def __init__(self, fl_ctx: FLContext) -> None:
        job_id = fl_ctx.get_job_id()
        self.study = study = StudyPlan.read(app_folder(fl_ctx) / "config")
        self.simulated = job_id == _SIMULATOR_JOB_ID
        self.download = RunFolder(Path(fl_ctx.get_engine().get_workspace().get_run_dir(job_id)).resolve() / JOB_RESULTS)
        if self.simulated:
            self.run = self.download = RunFolder(Path(study.folder or self.download.path))
        else:
            self.run = RunFolder(workspace(fl_ctx) / DATA_FOLDER / "studies" / safe_name(study.id or job_id))


class StudyController(Controller):
    """Conducts the study of a job. NVFlare calls its methods."""

    def __init__(self) -> None:
        super().__init__(task_check_period=0.05)
        self._federation: FlareFederation | None = None
        self._progress: Progress | None = None
        self._complete = False

    def start_controller(self, fl_ctx: FLContext) -> None:
        """Prepare nothing, so that any failure falls within `control_flow`."""

    def stop_controller(self, fl_ctx: FLContext) -> None:
        """Leave all as `control_flow` left it."""

    def process_result_of_unknown_task(
        self, client: Client, task_name: str, task_id: str, result: Shareable, fl_ctx: FLContext
    ) -> None:
        """Drop the answer of a `client` that the study has gone on without."""
        self.log_warning(fl_ctx, f"The answer of {client.name} to {task_name} came too late, and is dropped.")

    def control_flow(self, abort_signal: Signal, fl_ctx: FLContext) -> None:
        """Run or resume the study of `fl_ctx`, until it ends or `abort_signal` is set."""
        # NVFlare would abort at the first task that a client does not know, and say no more than that.
        if any(b'"*"' not in file.read_bytes() for file in app_folder(fl_ctx).glob("config/config_fed_client.json")):
            self.system_panic("This job folder is of an earlier version. Write it again with `fedmolar jobs`.", fl_ctx)
            return
        job = Job(fl_ctx)
        job.run.work.mkdir(parents=True, exist_ok=True)
        job.run.path.chmod(0o700)  # It may hold single cases' scores.
        try:
            with FileLock(job.run.work / "server.lock", timeout=_LOCK_SECONDS):
                failure = self._run(job, abort_signal, fl_ctx)
                if job.run != job.download:  # NVFlare keeps only a job's folder, and checkpoints must outlive it.
                    left_out = shutil.ignore_patterns("checkpoint.safetensors", "initial", "*.lock", ".*")
                    shutil.copytree(job.run.path, job.download.path, ignore=left_out, dirs_exist_ok=True)
        except Timeout:
            failure = "Another job is running this study."
        if failure:
            self.system_panic(failure, fl_ctx)
        elif self._progress and not job.study.folder:
            self._progress.say("Every model is scored." if job.study.models else "Every model is trained and scored.")
            self._complete = True
            self.logger.info("`fedmolar report` builds the report from this job's workspace.")

    def handle_event(self, event_type: str, fl_ctx: FLContext) -> None:
        """Take an event of `event_type`: a site's sign of life, or the coordinator's question how far the study is."""
        if event_type == ALIVE_EVENT and self._federation:
            sender = fl_ctx.get_prop(FLContextKey.EVENT_DATA).get_peer_prop(ReservedKey.IDENTITY_NAME, "")
            self._federation.clients.heard_from(sender)
        elif event_type == EventType.BEFORE_PROCESS_TASK_REQUEST and self._federation:
            self._federation.polled(fl_ctx)
        elif event_type == InfoCollector.EVENT_TYPE_GET_STATS and self._progress:
            stats = {
                "events": self._progress.events[-_EVENTS_IN_STATS:],
                "rounds_done": self._progress.info.rounds_done,
                "complete": self._complete,
            }
            fl_ctx.get_prop(InfoCollector.CTX_KEY_STATS_COLLECTOR).set_info(STATS_GROUP, stats)

    def _run(self, job: Job, abort_signal: Signal, fl_ctx: FLContext) -> str | None:
        """Returns the cause if the study failed."""
        run, plan = job.run, job.study
        info = run.read_info() if run.info_file.exists() else new_run_info(plan.settings, job.simulated)
        self._progress = Progress(run, info)
        if not job.simulated:  # No command is run on the server's kit, so its warning reaches `submit` this way.
            for warning in expiry_warnings(workspace(fl_ctx)):
                self._progress.say(f"Warning: {warning}")
        self._federation = FlareFederation(self, plan, job.simulated, fl_ctx, abort_signal, self._progress.say)
        files = {model.file_name: app_folder(fl_ctx) / SERVER_FILES / model.file_name for model in plan.models}
        return conduct_study(plan, run, self._federation, self._progress, files)
