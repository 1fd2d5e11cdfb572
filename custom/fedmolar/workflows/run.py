"""`fedmolar run` and `demo`: check, train every arm in one simulator job, and report."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from fedmolar.data.checks import usable_manifest
from fedmolar.data.fingerprint import site_hash, study_hash
from fedmolar.data.manifest import Checked
from fedmolar.data.phantoms import site_names, write_cohort
from fedmolar.errors import InputError
from fedmolar.flare.simulator import simulate
from fedmolar.protocol.plan import Study
from fedmolar.reporting.completion import finish, import_reporting
from fedmolar.runs.folder import RunFolder, RunInfo
from fedmolar.runs.ownership import discard_work, owning, recording_failure, refuse_if_taken
from fedmolar.runs.provenance import new_run_info, resumed_run_info
from fedmolar.runs.tables import split_table
from fedmolar.server.initial import initial_model
from fedmolar.server.progress import Show
from fedmolar.settings.schema import Settings
from fedmolar.workflows.preflight import check_settings, with_absolute_paths, with_resources

_COHORT = Path("cohort") / "manifest.csv"


def run_study(manifests: Sequence[Path], out: Path, settings: Settings, resume: bool, show: Show) -> RunFolder:
    """Without manifests, the study runs on phantoms drawn into `out/cohort`."""

    def say(text: str) -> None:
        show({"text": text})

    started, run = time.monotonic(), RunFolder(out.resolve())
    refuse_if_taken(run, resume)
    earlier = run.read_info() if run.info_file.exists() else None
    checked = usable_manifest(manifests, settings, say) if manifests else None
    sites = tuple(checked.manifest.cases["site"].unique() if checked else site_names(settings.phantoms))
    threads = earlier.settings.run.threads if earlier else None
    settings = with_resources(with_absolute_paths(settings), len(sites), threads)
    paths = [path.resolve() for path in manifests] or [run.path / _COHORT]
    workers = tuple(f"worker-{number + 1}" for number in range(settings.run.processes or 1))
    study = Study(settings=settings, sites=sites, workers=workers, manifests=map(str, paths), folder=str(run.path))
    study.check()
    info = resumed_run_info(earlier, settings) if earlier else new_run_info(settings, simulated=True)
    check_settings(settings, fetch_weights=not earlier)
    with owning(run, resume):
        checked = checked or _phantom_cohort(run, settings, earlier is not None, say)
        _note_data(info, checked, resumed=earlier is not None)
        if earlier and run.read_info().status == "complete":  # Read again, now that no other command can finish it.
            say("This run is already complete.")
            return run
        for variant in study.variants.values():
            for seed in settings.seeds:
                initial_model(run, variant.model, seed)
        info.seconds["checks"] = time.monotonic() - started
        run.write_info(info)
        with recording_failure(run), simulate(study, run, show, meanwhile=import_reporting):
            say("Writing the models and the report.")
            architectures = {variant.model.name for variant in study.variants.values()}
            finish(run, run, run.read_info(), split_table(checked.manifest.cases, settings), architectures)
        discard_work(run)
    return run


def _phantom_cohort(run: RunFolder, settings: Settings, resumed: bool, say: Callable[[str], None]) -> Checked:
    """A refused cohort is removed again, so that the corrected command finds its folder empty."""
    manifest = run.path / _COHORT
    if resumed:
        return usable_manifest([manifest], settings, say)
    shutil.rmtree(manifest.parent, ignore_errors=True)
    try:
        return usable_manifest([write_cohort(manifest.parent, settings.phantoms)], settings, say)
    except InputError:
        shutil.rmtree(manifest.parent)
        shutil.rmtree(run.work, ignore_errors=True)
        raise


def _note_data(info: RunInfo, checked: Checked, resumed: bool) -> None:
    by_site = checked.manifest.cases.groupby("site")
    data_hash = study_hash({str(site): site_hash(cases) for site, cases in by_site})
    if not resumed:
        info.data_hash, info.notes, info.warnings = data_hash, checked.manifest.notes, checked.warnings
    elif data_hash != info.data_hash:
        raise InputError("Cannot resume with changed data: images, labels, sites or patients differ. Start a new run.")
