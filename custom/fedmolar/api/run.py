"""`fedmolar run` and `demo`: check, train every arm in one simulator job, and report."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from fedmolar.api.preflight import check_settings, with_absolute_paths
from fedmolar.api.resources import with_resources
from fedmolar.data.checks import usable_manifest
from fedmolar.data.snapshot import SNAPSHOT_FILE, Snapshot
from fedmolar.dental.phantoms import cohort_size, site_names, write_cohort
from fedmolar.errors import InputError
from fedmolar.flare.simulator import simulate
from fedmolar.protocol.overlap import check_overlap
from fedmolar.protocol.plan import StudyPlan
from fedmolar.reporting.completion import complete_run, import_reporting
from fedmolar.runs.folder import RunFolder, RunInfo
from fedmolar.runs.origins import origin_of_weights
from fedmolar.runs.ownership import discard_work, owning, recording_failure, refuse_if_taken
from fedmolar.runs.progress import Show
from fedmolar.runs.provenance import (
    before_abandoned_growth,
    has_nothing_to_do,
    new_run_info,
    record_checks,
    resumed_run_info,
)
from fedmolar.runs.restoring import restore_records
from fedmolar.runs.tables import split_table
from fedmolar.server.initial import discard_damaged, initial_model
from fedmolar.settings.growth import additions
from fedmolar.settings.schema import Settings
from fedmolar.site.description import description_of

_COHORT = Path("cohort") / "manifest.csv"


def run_study(manifests: Sequence[Path], out: Path, settings: Settings, resume: bool, show: Show) -> RunFolder:
    """Run, resume or extend a simulated study. Without manifests, it runs on phantoms drawn into `out/cohort`."""

    def say(text: str) -> None:
        show({"text": text})

    started, run = time.monotonic(), RunFolder(out.resolve())
    refuse_if_taken(run, resume)
    found = run.read_info() if run.info_file.exists() else None
    snapshot = Snapshot.of(usable_manifest(manifests, settings, say), settings) if manifests else None
    sites = tuple(snapshot.sites if snapshot else site_names(settings.phantoms))
    threads = found.settings.run.threads if found else None
    cases = len(snapshot.cases) if snapshot else cohort_size(settings.phantoms)
    settings, devices = with_resources(with_absolute_paths(settings), len(sites), cases, say, threads)
    workers = tuple(f"worker-{number + 1}" for number in range(settings.run.processes or 1))
    plan = StudyPlan(settings=settings, sites=sites, workers=workers, devices=devices, folder=str(run.path))
    plan.check()
    earlier = (before_abandoned_growth(found, settings) or found) if found else None
    info = resumed_run_info(earlier, settings) if earlier else new_run_info(settings, simulated=True)
    has_new_models = not earlier or bool(additions(earlier.settings, settings))
    check_settings(settings, fetch_weights=has_new_models)
    if snapshot and has_new_models:
        _refuse_known_overlap(plan, snapshot)
    with owning(run, resume):
        snapshot = snapshot or _phantom_cohort(run, plan, earlier is not None, say)
        _note_data(info, snapshot, resumed=earlier is not None)
        if found and run.read_info() != found:
            raise InputError(f"Another fedmolar command has just changed {run.path}. Repeat this one.")
        if found and has_nothing_to_do(found, settings):
            say("This run is already complete.")
            return run
        if earlier and earlier.status == "complete":
            restore_records(run, StudyPlan(settings=earlier.settings, sites=sites))
        record_checks(run, info, snapshot)
        snapshot.write(run.site_work / SNAPSHOT_FILE)
        discard_damaged(run)
        for variant in plan.variants.values():
            for seed in settings.seeds:
                initial_model(run, variant.model, seed)
        info.seconds["checks"] = time.monotonic() - started
        run.write_info(info)
        with recording_failure(run), simulate(plan, run, show, meanwhile=import_reporting):
            say("Writing the models and the report.")
            architectures = {variant.model.name for variant in plan.variants.values()}
            complete_run(run, run, run.read_info(), split_table(snapshot), architectures, device=settings.run.device)
        discard_work(run)
    return run


def _refuse_known_overlap(plan: StudyPlan, snapshot: Snapshot) -> None:
    """The server would refuse too, but only once the run folder is made."""
    for settings in plan.variants.values():
        if origin := origin_of_weights(settings.model.weights):
            check_overlap(origin, settings, {site: description_of(snapshot, site) for site in snapshot.sites})


def _phantom_cohort(run: RunFolder, plan: StudyPlan, resumed: bool, say: Callable[[str], None]) -> Snapshot:
    """Draw and check the phantoms. A refused cohort is removed, so that the corrected command finds an empty folder."""
    manifest, settings = run.path / _COHORT, plan.settings
    if resumed:
        return Snapshot.of(usable_manifest([manifest], settings, say), settings)
    shutil.rmtree(manifest.parent, ignore_errors=True)
    try:
        write_cohort(manifest.parent, settings.phantoms)
        snapshot = Snapshot.of(usable_manifest([manifest], settings, say), settings)
        _refuse_known_overlap(plan, snapshot)
        return snapshot
    except InputError:
        shutil.rmtree(manifest.parent)
        shutil.rmtree(run.work, ignore_errors=True)
        raise


def _note_data(info: RunInfo, snapshot: Snapshot, resumed: bool) -> None:
    if not resumed:
        info.data_hash = snapshot.data_hash
    elif snapshot.data_hash != info.data_hash:
        raise InputError("Cannot resume with changed data: images, labels, sites or patients differ. Start a new run.")
