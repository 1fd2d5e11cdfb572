"""`fedmolar jobs`: the same checks as a run, then a job folder for each arm."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Template

from fedmolar.api.preflight import check_settings, with_absolute_paths
from fedmolar.dental.phantoms import site_names
from fedmolar.dental.study_data import load_data
from fedmolar.flare.jobs import write_job
from fedmolar.progress import say
from fedmolar.protocol.learners import learner_of
from fedmolar.protocol.plan import STUDY_FILE, StudyPlan
from fedmolar.settings.loading import shortened, variants_of
from fedmolar.settings.schema import Settings
from fedmolar.strategies import CENTRALIZED, LOCAL, describe, model_name
from fedmolar_analysis.files import safe_name, write_json, write_text
from fedmolar_analysis.folders import holding, refuse_taken

_STANDARD_ARMS = ("fedavg", "fedprox", LOCAL, CENTRALIZED)
_TEMPLATES = {"job.py": "job.py.j2", "README.md": "job_readme.md.j2"}


def write_job_folders(manifests: Sequence[Path], out: Path, settings: Settings, client_per_site: bool = False) -> None:
    """Write a simulator job for each arm of the settings and each standard arm that suits them.

    Args:
        manifests: The data. Without any, each site draws phantoms.
        out: A new or empty folder.
        settings: The study.
        client_per_site: Make each site of a federated job a client of its own.
    """
    refuse_taken(out)
    sites = tuple(load_data(manifests, settings).sites if manifests else site_names(settings.phantoms))
    settings = with_absolute_paths(settings)
    StudyPlan(settings=settings, sites=sites, workers=("any",)).check()
    check_settings(settings, fetch_weights=False)  # The job may run on another machine, whose server fetches them.
    learners = [learner_of(variant.model) for variant in variants_of(settings).values()]
    standard = [arm for arm in _STANDARD_ARMS if all(learner.takes(arm) for learner in learners)]
    folders = {arm: out / safe_name(model_name(arm)) for arm in (*standard, *settings.arms)}
    first = next(site for site in sites if site not in settings.federation.test_only)
    with holding(out, "jobs"):
        for arm, folder in folders.items():
            variants = {name: {**changes, "arms": [arm]} for name, changes in settings.variants.items()}
            study = StudyPlan(
                settings=settings.model_copy(update={"arms": (arm,), "variants": variants}),
                sites=sites,
                manifests=tuple(str(path.resolve()) for path in manifests),
                local_site=first if arm == LOCAL else None,
                workers=_workers(sites, client_per_site and arm not in (LOCAL, CENTRALIZED)),
            )
            write_job(folder, study, simulated=True)
            _write_for_people(folder, study)
            say(f"Wrote {folder}")


def _write_for_people(folder: Path, study: StudyPlan) -> None:
    """A plan that is short enough to edit, a script and a README."""
    short = study.model_dump(mode="json", exclude_defaults=True) | {"settings": shortened(study.settings)}
    write_json(folder / "app" / "config" / STUDY_FILE, short)
    about = {"name": folder.name, "study": study, "description": describe(study.settings.arms[0])}
    for file, template in _TEMPLATES.items():
        write_text(folder / file, Template(Path(__file__).with_name(template).read_text("utf-8")).render(about) + "\n")


def _workers(sites: Sequence[str], client_per_site: bool) -> tuple[str, ...]:
    """One client stands in for every site: with more clients than threads, the simulator starts a process a task."""
    if not client_per_site:
        return ("site-1",)
    if all(site == safe_name(site) and site != "server" for site in sites):
        return ()
    return tuple(f"site-{number}" for number in range(1, len(sites) + 1))  # NVFlare cannot take these names.
