"""`fedmolar run` and `demo`: check, train every arm in one simulator job, and report."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from fedmolar.data.checks import check_manifest
from fedmolar.data.fingerprint import site_hash, study_hash
from fedmolar.data.manifest import Checked
from fedmolar.data.phantoms import site_names, write_cohort
from fedmolar.errors import InputError
from fedmolar.flare.simulator import simulate
from fedmolar.settings.schema import Settings
from fedmolar.study.finishing import finish
from fedmolar.study.initial import initial_model
from fedmolar.study.ownership import discard_work, owning, recording_failure, refuse_if_taken
from fedmolar.study.plan import Study
from fedmolar.study.preflight import check_settings, with_absolute_paths, with_resources
from fedmolar.study.progress import Event
from fedmolar.study.provenance import new_run_info, resumed_run_info
from fedmolar.study.run_folder import RunFolder, RunInfo
from fedmolar.study.tables import split_table

Show = Callable[[Event], None]


def run_study(manifests: Sequence[Path], out: Path, settings: Settings, resume: bool, show: Show) -> RunFolder:
    """Without manifests, the study runs on phantoms drawn into `out/cohort`."""
    started, run = time.monotonic(), RunFolder(out.resolve())
    refuse_if_taken(run, resume)
    earlier = run.read_info() if run.info_file.exists() else None
    checked = _checked(manifests, settings, show) if manifests else None
    sites = tuple(checked.manifest.cases["site"].unique() if checked else site_names(settings.phantoms))
    settings = with_resources(with_absolute_paths(settings), len(sites), earlier and earlier.settings.run.threads)
    paths = [path.resolve() for path in manifests] or [run.path / "cohort" / "manifest.csv"]
    workers = tuple(f"worker-{number + 1}" for number in range(settings.run.processes or 1))
    study = Study(settings=settings, sites=sites, workers=workers, manifests=map(str, paths), folder=str(run.path))
    study.check()
    info = resumed_run_info(earlier, settings) if earlier else new_run_info(settings, simulated=True)
    check_settings(settings, fetch_weights=not earlier)
    with owning(run, resume):
        if checked is None:
            if not paths[0].exists():
                write_cohort(paths[0].parent, settings.phantoms)
            checked = _checked(paths, settings, show)
        _note_data(info, checked, resumed=earlier is not None)
        if earlier and earlier.status == "complete":
            show({"text": "This run is already complete."})
            return run
        for variant in study.variants.values():
            for seed in settings.seeds:
                initial_model(run, variant.model, seed)
        info.seconds["checks"] = time.monotonic() - started
        run.write_info(info)
        with recording_failure(run), simulate(study, run, show):
            show({"text": "Writing the models and the report."})
            architectures = {variant.model.name for variant in study.variants.values()}
            finish(run, run, run.read_info(), split_table(checked.manifest.cases, settings), architectures)
        discard_work(run)
    return run


def _checked(manifests: Sequence[Path], settings: Settings, show: Show) -> Checked:
    checked = check_manifest(manifests, settings)
    checked.raise_errors()
    for text in [*checked.manifest.notes, *(f"Warning: {warning}" for warning in checked.warnings)]:
        show({"text": text})
    return checked


def _note_data(info: RunInfo, checked: Checked, resumed: bool) -> None:
    by_site = checked.manifest.cases.groupby("site")
    data_hash = study_hash({str(site): site_hash(cases) for site, cases in by_site})
    if not resumed:
        info.data_hash, info.notes, info.warnings = data_hash, checked.manifest.notes, checked.warnings
    elif data_hash != info.data_hash:
        raise InputError("Cannot resume with changed data: images, labels, sites or patients differ. Start a new run.")
