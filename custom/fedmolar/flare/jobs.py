"""NVFlare job folders. They hold configuration only: the code is the installed package."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fedmolar.flare.polling import IDLE_POLL_SECONDS
from fedmolar.flare.transfers import JOB_TIMEOUTS
from fedmolar.protocol.plan import STUDY_FILE, StudyPlan
from fedmolar.protocol.tasks import TASK_NAMES
from fedmolar.settings.loading import variants_of
from fedmolar.settings.schema import Settings
from fedmolar.strategies import CENTRALIZED, LOCAL, model_name, strategy_class
from fedmolar_analysis.files import safe_name, write_json, write_text

CONTROLLER = "fedmolar.flare.controller.StudyController"
RECEIVER = "fedmolar.flare.tensorboard.RunReceiver"
EXECUTOR = "fedmolar.flare.executor.StudyExecutor"
LEARNER = "fedmolar.flare.learner.StudyLearner"
WRITER = "nvflare.app_opt.tracking.tb.tb_writer.TBWriter"
CONVERTER = "nvflare.app_common.widgets.convert_to_fed_event.ConvertToFedEvent"
CLASSES = (CONTROLLER, RECEIVER, EXECUTOR, LEARNER, WRITER, CONVERTER)
STANDARD_ARMS = ("fedavg", "fedprox", LOCAL, CENTRALIZED)
SERVER_FILES = Path("config") / "models"  # In the server's app.
_SIMULATOR_POLL_SECONDS = 0.05
CUSTOM_README = """NVFlare's simulator refuses installed classes unless a job has this folder. It holds no code.
A job for real sites must not have it; `fedmolar submit` writes those.
"""
# The parts of every job, whether it is written as a folder or built as a recipe.
SERVER: dict[str, list[dict[str, Any]]] = {
    "workflows": [{"id": "study", "path": CONTROLLER, "args": {}}],
    "components": [{"id": "receiver", "path": RECEIVER, "args": {}}],
}
CLIENT: dict[str, list[dict[str, Any]]] = {
    "executors": [
        {
            "tasks": list(TASK_NAMES),
            "executor": {"path": EXECUTOR, "args": {"learner_id": "learner", "writer_id": "writer"}},
        }
    ],
    "components": [
        {"id": "learner", "path": LEARNER, "args": {}},
        {"id": "writer", "path": WRITER, "args": {}},
        {"id": "to_server", "path": CONVERTER, "args": {"events_to_convert": ["analytix_log_stats"]}},
    ],
}


def server_options(simulated: bool) -> dict[str, Any]:
    poll_seconds = _SIMULATOR_POLL_SECONDS if simulated else IDLE_POLL_SECONDS
    return {"server": {"task_request_interval": poll_seconds}} | client_options(simulated)


def client_options(simulated: bool) -> dict[str, Any]:
    return {} if simulated else dict(JOB_TIMEOUTS)


def least_clients(study: StudyPlan) -> int:
    return min(study.settings.federation.quorum or len(study.clients), len(study.clients))


def write_job(folder: Path, study: StudyPlan, simulated: bool, files: Mapping[str, Path] | None = None) -> None:
    """`files`, by the names that they are to have, go to the server alone."""
    apps = {"app": list(study.clients), "server-app": ["server"]} if files else {"app": ["server", *study.clients]}
    meta = {"name": folder.name, "resource_spec": {}, "min_clients": least_clients(study), "deploy_map": apps}
    write_json(folder / "meta.json", meta)
    config = folder / "app" / "config"
    write_json(config / "config_fed_server.json", _config(server_options(simulated) | SERVER))
    write_json(config / "config_fed_client.json", _config(client_options(simulated) | CLIENT))
    write_json(config / STUDY_FILE, study.model_dump(mode="json"))
    if simulated:
        write_text(folder / "app" / "custom" / "README", CUSTOM_README)
    if files:
        shutil.copytree(folder / "app", folder / "server-app")
        (folder / "server-app" / SERVER_FILES).mkdir()
        for name, path in files.items():
            shutil.copyfile(path, folder / "server-app" / SERVER_FILES / name)


def _config(parts: dict[str, Any]) -> dict[str, Any]:
    return {"format_version": 2, **parts, "task_data_filters": [], "task_result_filters": []}


def single_arm_studies(
    settings: Settings, sites: Sequence[str], manifests: Sequence[str], client_per_site: bool = False
) -> dict[str, StudyPlan]:
    """By folder name: the standard arms that suit the model, and any other that the settings name."""
    frozen = any(variant.model.frozen for variant in variants_of(settings).values())
    standard = [arm for arm in STANDARD_ARMS if not frozen or strategy_class(arm).fits_heads]
    studies = {}
    for arm in dict.fromkeys([*standard, *settings.arms]):
        variants = {name: {**changes, "arms": [arm]} for name, changes in settings.variants.items()}
        first = next(site for site in sites if site not in settings.federation.test_only)
        studies[safe_name(model_name(arm))] = StudyPlan(
            settings=settings.model_copy(update={"arms": (arm,), "variants": variants}),
            sites=tuple(sites),
            manifests=tuple(manifests),
            local_site=first if arm == LOCAL else None,
            workers=_workers(arm, sites, client_per_site),
        )
    return studies


def _workers(arm: str, sites: Sequence[str], client_per_site: bool) -> tuple[str, ...]:
    """One client stands in for every site: with more clients than threads, the simulator starts a process a task."""
    if arm in (LOCAL, CENTRALIZED) or not client_per_site:
        return ("site-1",)
    if all(site == safe_name(site) and site != "server" for site in sites):
        return ()
    return tuple(f"site-{number}" for number in range(1, len(sites) + 1))  # NVFlare cannot take these names.
