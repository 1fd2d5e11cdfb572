"""`fedmolar.StudyRecipe`."""

from __future__ import annotations

from collections.abc import Sequence
from os import fspath
from pathlib import Path
from typing import Any

import yaml

from fedmolar.api.arguments import AnyPath, Changes, Paths, as_manifests
from fedmolar.api.preflight import check_settings, with_absolute_paths
from fedmolar.api.resources import with_resources
from fedmolar.api.submit import study_id, without_pooling
from fedmolar.dental.phantoms import cohort_size, site_names
from fedmolar.dental.study_data import load_data
from fedmolar.deploy.loopback import own_policy, trial_project, write_site_data
from fedmolar.flare.recipe import PlannedRecipe
from fedmolar.progress import showing
from fedmolar.protocol.plan import StudyPlan
from fedmolar.settings import load_settings
from fedmolar.site.policy import SITE_FILE
from fedmolar_analysis.files import write_text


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
            self._data = load_data(manifests, chosen) if manifests else None
        sites = self._data.sites if self._data else site_names(chosen.phantoms)
        cases = len(self._data.cases) if self._data else cohort_size(chosen.phantoms)
        sized, _ = with_resources(chosen, len(sites), cases)  # No devices: the job may run on another machine.
        self._study = StudyPlan(settings=sized, sites=tuple(sites), manifests=tuple(map(str, manifests)))
        self.simulated_plan(["any"]).check()
        check_settings(chosen, fetch_weights=False)
        super().__init__(name)

    def simulated_plan(self, clients: Sequence[str]) -> StudyPlan:
        """Return the study for these `clients`, each of which stands in for any site."""
        return self._study.model_copy(update={"workers": tuple(clients)})

    def provisioned_plan(self) -> StudyPlan:
        """Return the study for sites that each hold only their own data, and so have no centralized arm."""
        with showing():
            settings = without_pooling(self._study.settings)
        plan = StudyPlan(id=study_id(self.name), sites=self._study.sites, settings=settings)
        plan.check()
        return plan

    def project(self, sites: Sequence[str], admin: str) -> dict[str, Any]:
        """Return a project on loopback, with these `sites` and this `admin`."""
        return trial_project(list(sites), admin)

    def write_site_files(self, site: str, folder: Path) -> None:
        """Write the cases and policy of `site` into `folder`. They are the caller's own, so it allows all."""
        settings = self._study.settings
        write_site_data(folder / "data", site, self._data or settings.phantoms, settings.analysis.subgroups)
        allowed = {"sharing": "cases", "share_local_models": True, "require_approval": False, "allow_unbounded": True}
        policy = own_policy(settings) | allowed | {"manifest": "data/manifest.csv"}
        write_text(folder / SITE_FILE.name, yaml.safe_dump(policy))
