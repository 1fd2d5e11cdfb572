"""`fedmolar run` and `demo`: check the data, train every arm in one simulator job, and write the report."""

from __future__ import annotations

import shutil
import time
from collections.abc import Mapping, Sequence
from functools import partial
from os import fspath
from pathlib import Path

from fedmolar.api.arguments import AnyPath, Paths, as_manifests, as_path
from fedmolar.api.in_process import refit_here
from fedmolar.api.preflight import check_settings
from fedmolar.api.resources import plan_simulation
from fedmolar.api.results import Results
from fedmolar.data.snapshot import Snapshot
from fedmolar.dental.phantoms import write_cohort
from fedmolar.dental.study_data import load_data
from fedmolar.errors import InputError
from fedmolar.flare.simulator import simulate
from fedmolar.models.hub import Pin
from fedmolar.progress import say, showing
from fedmolar.protocol.overlap import check_overlap
from fedmolar.protocol.plan import StudyPlan
from fedmolar.reporting.completion import complete_run, import_reporting
from fedmolar.runs.folder import RunFolder
from fedmolar.runs.model_files import origin_of_weights
from fedmolar.runs.ownership import conducting, owning, refuse_if_taken
from fedmolar.runs.provenance import (
    before_abandoned_growth,
    has_nothing_to_do,
    kept_snapshot,
    new_run_info,
    record_data,
    resumed_run_info,
)
from fedmolar.runs.restoring import restore_records
from fedmolar.runs.tables import split_table
from fedmolar.runs.upgrade import rename_saved_tensors
from fedmolar.server.initial import write_initial_models
from fedmolar.settings import Settings, load_settings
from fedmolar.settings.growth import additions
from fedmolar.settings.loading import Changes
from fedmolar.site.context import SiteContext
from fedmolar.site.description import description_of
from fedmolar.site.learning_curve import keep_learning_curve


def run_study(
    manifest: Paths | None,
    out: AnyPath,
    *,
    config: AnyPath = "paper",
    settings: Changes = (),
    resume: bool = False,
    progress: bool = True,
) -> Results:
    """Train every arm on a manifest's sites in NVFlare's simulator, and write the report, as `fedmolar run` does.

    Args:
        manifest: The table of cases, or one for each site, or None for phantoms.
        out: The run folder: new or empty, unless you resume.
        config: A preset, or a YAML file of settings.
        settings: Changes to lay over it.
        resume: Go on with the run in `out`, or add arms, seeds, folds or variants to it.
        progress: Print what is going on.

    Returns:
        The results in `out`.

    Raises:
        InputError: For bad data or settings, before anything trains.
        RunFailed: If the run does not finish.
    """
    manifests, chosen = as_manifests(manifest), load_settings(fspath(config), settings)
    with showing(progress):
        return Results(simulate_study(manifests, as_path(out), chosen, resume).path)


def simulate_study(
    manifests: Sequence[Path], out: Path, settings: Settings, resume: bool, pins: Mapping[str, Pin] | None = None
) -> RunFolder:
    """Run, resume or extend a simulated study, and return its folder.

    Args:
        manifests: The data. Without any, phantoms are drawn into `out/cohort`.
        out: The run folder.
        settings: The study.
        resume: Accept a folder that holds a run.
        pins: By variant, the initial weights that a new run must start from.
    """
    started, run = time.monotonic(), RunFolder(out.resolve())
    found = refuse_if_taken(run, resume)
    if found and (found.models or not found.simulated):
        raise InputError(f"{run.path} holds a validation or a study at real sites, which `fedmolar run` cannot resume.")
    known = None
    if manifests or found:
        known = load_data(manifests or [run.cohort_file], settings, earlier=kept_snapshot(run) if found else None)
    if found and known and known.data_hash != found.data_hash:
        raise InputError(
            "Cannot resume with changed data: images, labels, sites or patients differ. Start a new run or, if it "
            "began with no patients named, add --column patient= --set data.one_image_per_patient=true."
        )
    plan = plan_simulation(settings, known, str(run.path), threads=found.settings.run.threads if found else None)
    earlier = found and (before_abandoned_growth(found, plan.settings) or found)
    info = resumed_run_info(earlier, plan.settings) if earlier else new_run_info(plan.settings, simulated=True)
    if found and has_nothing_to_do(found, plan.settings):
        say("This run is already complete.")
        return run
    # An interrupted run has its initial weights in work/, and goes on from those.
    has_new_models = not earlier or bool(additions(earlier.settings, plan.settings))
    pinned = check_settings(plan.settings, has_new_models, pins or info.initial_weights, plan.view)
    info.initial_weights = info.initial_weights | pinned
    plan = plan.model_copy(update={"pins": info.initial_weights})
    if known and has_new_models:
        _refuse_known_overlap(plan, known)
    with owning(run, found):
        snapshot = known or _draw_phantoms(run, plan)
        if found and earlier and earlier.status == "complete":
            restore_records(run, earlier.settings, found.settings, plan.sites)
        rename_saved_tensors(run.work, info.task.outputs)
        write_initial_models(plan, run)
        info.seconds["checks"] = time.monotonic() - started
        record_data(run, info, manifests, snapshot)
        with conducting(run, info), simulate(plan, run, meanwhile=import_reporting):
            keep_learning_curve(SiteContext.open(plan.workers[0], plan, run.path, "", simulated=True), run)
            write_results(run, snapshot, [variant.model.name for variant in plan.variants.values()])
    return run


def write_results(run: RunFolder, snapshot: Snapshot, allow_imports: Sequence[str]) -> None:
    """Complete `run`, whose job has scored the cases of `snapshot`. Grad-CAM may import the `allow_imports`."""
    say("Writing the models and the report.")
    info, train = run.read_info(), partial(refit_here, run, snapshot)
    complete_run(run, run, info, split_table(snapshot), allow_imports, device=info.settings.run.device, train=train)


def _refuse_known_overlap(plan: StudyPlan, snapshot: Snapshot) -> None:
    """The server would refuse too, but only once the run folder is made."""
    for settings in plan.variants.values():
        if origin := origin_of_weights(settings.model.weights):
            check_overlap(origin, settings, {site: description_of(snapshot, site) for site in snapshot.sites})


def _draw_phantoms(run: RunFolder, plan: StudyPlan) -> Snapshot:
    """A refused cohort is removed, so that the corrected command finds the folder free."""
    cohort = run.cohort_file.parent
    shutil.rmtree(cohort, ignore_errors=True)  # The folder is marked as ours, and a killed command may have left one.
    try:
        snapshot = load_data([write_cohort(cohort, plan.settings.phantoms)], plan.settings)
        _refuse_known_overlap(plan, snapshot)
    except InputError:
        shutil.rmtree(cohort, ignore_errors=True)
        raise
    return snapshot
