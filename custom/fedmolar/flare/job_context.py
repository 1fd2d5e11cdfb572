"""Where a job keeps its study on the server."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from nvflare.apis.fl_constant import FLContextKey
from nvflare.apis.fl_context import FLContext

from fedmolar.protocol.plan import StudyPlan
from fedmolar.runs.folder import DATA_FOLDER, JOB_RESULTS, RunFolder
from fedmolar_analysis.files import safe_name

_SIMULATOR_JOB_ID = "simulate_job"  # A real server gives each job a UUID.


@dataclass(frozen=True)
class JobContext:
    study: StudyPlan
    simulated: bool
    run: RunFolder  # Where the study works.
    download: RunFolder  # Where its results must be when the job ends.

    @classmethod
    def of(cls, fl_ctx: FLContext) -> JobContext:
        study = StudyPlan.read(Path(fl_ctx.get_prop(FLContextKey.APP_ROOT)) / "config")
        workspace, job_id = fl_ctx.get_engine().get_workspace(), fl_ctx.get_job_id()
        in_job = RunFolder(Path(workspace.get_run_dir(job_id)).resolve() / JOB_RESULTS)
        if job_id == _SIMULATOR_JOB_ID:
            run = RunFolder(Path(study.folder)) if study.folder else in_job
            return cls(study, True, run, run)
        lasting = Path(workspace.get_root_dir()).resolve() / DATA_FOLDER / "studies" / safe_name(study.id or job_id)
        return cls(study, False, RunFolder(lasting), in_job)
