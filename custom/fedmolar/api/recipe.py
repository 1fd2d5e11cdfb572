"""`fedmolar.StudyRecipe`."""

from __future__ import annotations

from os import fspath

from fedmolar.api.arguments import AnyPath, Paths, as_manifests
from fedmolar.api.preflight import check_settings, with_absolute_paths
from fedmolar.dental.phantoms import site_names
from fedmolar.dental.study_data import load_data
from fedmolar.deploy.recipe import PlannedRecipe
from fedmolar.progress import showing
from fedmolar.protocol.plan import StudyPlan
from fedmolar.settings import load_settings
from fedmolar.settings.loading import Changes


class StudyRecipe(PlannedRecipe):
    """A whole study as an NVFlare Recipe, for `SimEnv` and `PocEnv`. The arguments are those of `run_study`.

    The data and settings are checked here. `fedmolar.open_run` makes the report from the job's result.
    """

    def __init__(
        self,
        manifest: Paths | None = None,
        *,
        config: AnyPath = "paper",
        settings: Changes = (),
        name: str = "fedmolar",
    ) -> None:
        manifests = [path.resolve() for path in as_manifests(manifest)]
        chosen = with_absolute_paths(load_settings(fspath(config), settings))
        with showing():
            data = load_data(manifests, chosen) if manifests else None
        sites = tuple(data.sites if data else site_names(chosen.phantoms))
        study = StudyPlan(settings=chosen, sites=sites, workers=("any",), manifests=tuple(map(str, manifests)))
        study.check()
        check_settings(chosen, fetch_weights=False)
        super().__init__(name, study, data)
