"""A study as an NVFlare job. It holds configuration only: the code is the installed package."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from pathlib import Path

from nvflare.fuel.utils.class_utils import instantiate_class
from nvflare.job_config.api import FedJob

from fedmolar.flare.transfers import IDLE_POLL_SECONDS, JOB_TIMEOUTS
from fedmolar.models.model_file import copy_model
from fedmolar.protocol.plan import SERVER_FILES, STUDY_FILE, StudyPlan
from fedmolar_analysis.files import write_json, write_text

# By their paths, under which issued kits allow them, and so that a kit can be made without importing them.
_AT_SERVER = {
    "study": "fedmolar.flare.controller.StudyController",
    "receiver": "fedmolar.flare.tensorboard.RunReceiver",
}
_AT_SITES: dict[str, tuple[str, dict[str, object]]] = {
    "executor": ("fedmolar.flare.executor.StudyExecutor", {"learner_id": "learner", "writer_id": "writer"}),
    "learner": ("fedmolar.flare.learner.StudyLearner", {}),
    "writer": ("nvflare.app_opt.tracking.tb.tb_writer.TBWriter", {}),
    "to_server": (
        "nvflare.app_common.widgets.convert_to_fed_event.ConvertToFedEvent",
        {"events_to_convert": ["analytix_log_stats"]},
    ),
}
CLASSES = (*_AT_SERVER.values(), *(path for path, _ in _AT_SITES.values()))
CUSTOM_README = """NVFlare's simulator refuses installed classes unless a job has this folder. It holds no code.
A job for real sites must not have it; `fedmolar submit` writes those.
"""
_SIMULATOR_POLL_SECONDS = 0.05


def new_job(name: str) -> FedJob:
    """Return a job of this `name` with the components that every study has."""
    job = FedJob(name)
    job.set_app_packages(["fedmolar"])  # Installed, and not to be copied into the job.
    for id, path in _AT_SERVER.items():
        job.to_server(instantiate_class(path, {}), id=id)
    for id, (path, arguments) in _AT_SITES.items():
        job.to_clients(instantiate_class(path, dict(arguments)), id=id)
    return job


def fit_job(job: FedJob, study: StudyPlan, simulated: bool) -> None:
    """Give `job` the least number of clients of `study`, and the timings of `simulated` or of real sites."""
    job.job.min_clients = min(study.settings.federation.quorum or len(study.clients), len(study.clients))
    job.to_server({"server": {"task_request_interval": _SIMULATOR_POLL_SECONDS if simulated else IDLE_POLL_SECONDS}})
    if not simulated:
        job.to_server(dict(JOB_TIMEOUTS))
        job.to_clients(dict(JOB_TIMEOUTS))


def write_job(folder: Path, study: StudyPlan, simulated: bool, files: Mapping[str, Path] | None = None) -> None:
    """Write a job folder.

    Args:
        folder: A new folder, whose name the job takes.
        study: What the job is to do, and for which clients.
        simulated: Whether it is for the simulator, and not for real sites.
        files: Model files for the server alone, by the names that they are to have.
    """
    job = new_job(folder.name)
    fit_job(job, study, simulated)
    # One app for the named clients, where FedJob would make one for each, or one for all that are connected.
    apps = {"app": list(study.clients), "server-app": ["server"]} if files else {"app": ["server", *study.clients]}
    job.job.meta_props = {"deploy_map": apps}
    job.export_job(str(folder.parent))
    write_json(folder / "app" / "config" / STUDY_FILE, study.model_dump(mode="json"))
    if simulated:
        write_text(folder / "app" / "custom" / "README", CUSTOM_README)
    if files:
        shutil.copytree(folder / "app", folder / "server-app")
        (folder / "server-app" / SERVER_FILES).mkdir()
        for name, path in files.items():
            copy_model(path, folder / "server-app" / SERVER_FILES / name)
