"""The start of a run's `run.json`, and whether a run may be taken up again."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from fedmolar import __version__
from fedmolar.data.snapshot import SNAPSHOT_FILE, Snapshot
from fedmolar.dental.classes import task_of
from fedmolar.errors import InputError
from fedmolar.runs.folder import RunFolder, RunInfo, Stage
from fedmolar.runs.tables import known_columns
from fedmolar.settings.growth import additions, conflicts
from fedmolar.settings.loading import sets_epsilon, variants_of
from fedmolar.settings.schema import Settings
from fedmolar_analysis.files import write_json, write_text

_LIBRARIES = (
    "nvflare",
    "torch",
    "torchvision",
    "monai",
    "numpy",
    "scipy",
    "scikit-learn",
    "pandas",
    "transformers",
    "timm",
)


def new_run_info(settings: Settings, simulated: bool) -> RunInfo:
    """Return the `run.json` of a run that starts now with `settings`, at real sites unless it is `simulated`."""
    versions = {"fedmolar": __version__, "python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):  # Some are extras.
            versions[library] = version(library)
    return RunInfo(
        settings=settings,
        simulated=simulated,
        started=_now(),
        versions=versions,
        classes=task_of(settings.data.classes).classes,
    )


def record_checks(run: RunFolder, info: RunInfo, snapshot: Snapshot) -> None:
    """Put the findings on `snapshot` into `info`. What names the data, as warnings do, goes to the `run`'s work/."""
    info.notes = list(dict.fromkeys([*snapshot.notes, *info.notes]))
    info.warnings, info.reference_standards = snapshot.warning_counts, list(snapshot.standards)
    write_text(run.work / "checks.txt", "".join(f"{warning}\n" for warning in snapshot.warnings))
    # This copy outlasts the run, so it has no more of the manifest than split.csv has.
    replace(snapshot, cases=known_columns(snapshot.cases, info.settings.analysis)).write(run.work / SNAPSHOT_FILE)


def record_data(run: RunFolder, info: RunInfo, manifests: Sequence[Path], snapshot: Snapshot) -> None:
    """Give the simulated sites of `run` the `snapshot` of the `manifests`, and record both for later commands."""
    record_checks(run, info, snapshot)
    info.data_hash, info.view = snapshot.data_hash, snapshot.view
    snapshot.write(run.site_work / SNAPSHOT_FILE)
    write_json(run.manifests_file, [str(path.resolve()) for path in manifests])


def kept_snapshot(run: RunFolder) -> Snapshot | None:
    """Return the data as the checks of `run` found them, so that no image is decoded again; None if it kept none."""
    return Snapshot.read(run.work / SNAPSHOT_FILE) if (run.work / SNAPSHOT_FILE).exists() else None


def resumed_run_info(info: RunInfo, settings: Settings) -> RunInfo:
    """Return `info` running again with `settings`, or raise InputError if they do more than add to its own."""
    if changes := conflicts(info.settings, settings, info.view):
        raise InputError(
            f"Cannot resume with changed settings: {'; '.join(changes)}. Repeat them, or start a new run."
            + ("" if info.settings.privacy.bounded else " Only arms, seeds, folds and variants can be added.")
        )
    new_folds = set(settings.split.chosen_folds) - set(info.settings.split.chosen_folds)
    if new_folds and sets_epsilon(settings) and not info.simulated:
        raise InputError(
            "With privacy.epsilon, real sites number only the cases that the study's folds score, so no fold can be "
            "added. Start a new study."
        )
    stages = list(info.stages)
    if additions(info.settings, settings):
        stages.append(Stage(settings=info.settings, finished=info.status == "complete", until=_now()))
    return info.model_copy(
        update={"settings": settings, "stages": stages, "status": "running", "error": None, "job_aborted": False}
    )


def has_nothing_to_do(info: RunInfo, settings: Settings) -> bool:
    """Return whether the run of `info` is complete, and `settings` add nothing to it."""
    return info.status == "complete" and not additions(info.settings, settings)


def before_abandoned_growth(info: RunInfo, settings: Settings) -> RunInfo | None:
    """Return the finished run that `info` grew from, if `settings` give up additions that never finished."""
    finished = [place for place, stage in enumerate(info.stages) if stage.finished]
    if info.status == "complete" or not finished or not conflicts(info.settings, settings, info.view):
        return None
    stages, last = info.stages[: finished[-1]], info.stages[finished[-1]]
    pins = {name: pin for name, pin in info.initial_weights.items() if name in variants_of(last.settings)}
    return info.model_copy(
        update={"settings": last.settings, "stages": stages, "initial_weights": pins, "status": "complete"}
    )


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
