"""`fedmolar jobs`: the same checks as a run, then a job folder for each arm."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from fedmolar.api.preflight import check_settings, with_absolute_paths
from fedmolar.data.checks import usable_manifest
from fedmolar.dental.phantoms import site_names
from fedmolar.flare.jobs import single_arm_studies, write_job
from fedmolar.protocol.plan import StudyPlan
from fedmolar.settings.schema import Settings
from fedmolar_analysis.files import claim_folder


def write_job_folders(
    manifests: Sequence[Path], out: Path, settings: Settings, warn: Callable[[str], None], client_per_site: bool = False
) -> list[Path]:
    sites = site_names(settings.phantoms)
    if manifests:
        sites = list(usable_manifest(manifests, settings, warn).manifest.cases["site"].unique())
    settings = with_absolute_paths(settings)
    StudyPlan(settings=settings, sites=sites, workers=["any"]).check()
    # The job may run on another machine, so its server is left to fetch the weights.
    check_settings(settings, fetch_weights=False)
    claim_folder(out)
    studies = single_arm_studies(settings, sites, [str(path.resolve()) for path in manifests], client_per_site)
    for name, study in studies.items():
        write_job(out / name, study, simulated=True)
    return [out / name for name in studies]
