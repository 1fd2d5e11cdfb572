"""`fedmolar.StudyRecipe`."""

from __future__ import annotations

from os import fspath

from fedmolar.api.arguments import AnyPath, Paths, as_manifests
from fedmolar.api.preflight import check_settings
from fedmolar.api.resources import plan_simulation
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
        chosen = load_settings(fspath(config), settings)
        with showing():
            data = load_data(manifests, chosen) if manifests else None
        here = plan_simulation(chosen, data)
        check_settings(here.settings, fetch_weights=False)
        # Without this machine's devices: the job may run on another.
        study = StudyPlan(settings=here.settings, sites=here.sites, manifests=tuple(map(str, manifests)))
        super().__init__(name, study, data)
