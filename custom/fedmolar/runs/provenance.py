"""The start of a run's `run.json`, and whether a run may be taken up again."""

from __future__ import annotations

import platform
from datetime import UTC, datetime
from importlib.metadata import version

from fedmolar import __version__
from fedmolar.errors import InputError
from fedmolar.runs.folder import RunInfo
from fedmolar.settings.loading import differing_keys, flattened
from fedmolar.settings.schema import Settings

_LIBRARIES = ("nvflare", "torch", "torchvision", "monai", "numpy", "scipy", "scikit-learn", "pandas")
# These change how a run is carried out, and none of its results.
_FREE_ON_RESUME = (
    *("run.processes", "run.resident_mb", "run.cache"),
    *("federation.timeout", "federation.quorum", "analysis.pictures"),
)


def new_run_info(settings: Settings, simulated: bool) -> RunInfo:
    versions = {"fedmolar": __version__, "python": platform.python_version()}
    return RunInfo(
        settings=settings,
        simulated=simulated,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=versions | {library: version(library) for library in _LIBRARIES},
    )


def resumed_run_info(info: RunInfo, settings: Settings) -> RunInfo:
    before, now = dict(flattened(info.settings)), dict(flattened(settings))
    changed = [key for key in differing_keys(info.settings, settings) if key not in _FREE_ON_RESUME]
    if changed:
        changes = "; ".join(f"{key} was {before[key]} and is now {now[key]}" for key in changed)
        raise InputError(f"Cannot resume with changed settings: {changes}. Repeat them, or start a new run.")
    return info.model_copy(update={"settings": settings, "status": "running", "error": None, "job_aborted": False})
