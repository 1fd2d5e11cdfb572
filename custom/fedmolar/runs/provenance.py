"""The start of a run's `run.json`, and whether a run may be taken up again."""

from __future__ import annotations

import platform
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING

from fedmolar import __version__
from fedmolar.errors import InputError
from fedmolar.runs.folder import RunFolder, RunInfo, Stage
from fedmolar.settings.growth import additions, conflicts
from fedmolar.settings.loading import sets_epsilon
from fedmolar.settings.schema import Settings
from fedmolar_analysis.files import write_text

if TYPE_CHECKING:
    from fedmolar.data.snapshot import Snapshot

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
    return RunInfo(settings=settings, simulated=simulated, started=_now(), versions=versions)


def record_checks(run: RunFolder, info: RunInfo, snapshot: Snapshot) -> None:
    """Count the warnings of the `snapshot` in `info`, and keep its texts, which name the data, in the `run`'s work/."""
    info.warnings = dict(Counter("unspecified" for _ in snapshot.warnings))
    info.reference_standards = list(snapshot.standards)
    lines = [*snapshot.notes, *(f"Warning: {warning}" for warning in snapshot.warnings)]
    write_text(run.work / "checks.txt", "".join(f"{line}\n" for line in lines))


def resumed_run_info(info: RunInfo, settings: Settings) -> RunInfo:
    if changes := conflicts(info.settings, settings):
        raise InputError(
            f"Cannot resume with changed settings: {'; '.join(changes)}. Repeat them, or start a new run. "
            "Only arms, seeds, folds and variants can be added."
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
    running = {"status": "running", "error": None, "job_aborted": False}
    return info.model_copy(update={"settings": settings, "stages": stages} | running)


def has_nothing_to_do(info: RunInfo, settings: Settings) -> bool:
    return info.status == "complete" and not additions(info.settings, settings)


def before_abandoned_growth(info: RunInfo, settings: Settings) -> RunInfo | None:
    """The finished run that `info` grew from, if `settings` give up additions that never finished."""
    finished = [place for place, stage in enumerate(info.stages) if stage.finished]
    if info.status == "complete" or not finished or not conflicts(info.settings, settings):
        return None
    stages, last = info.stages[: finished[-1]], info.stages[finished[-1]]
    return info.model_copy(update={"settings": last.settings, "stages": stages, "status": "complete"})


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
