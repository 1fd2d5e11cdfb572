"""`fedmolar.StudyRecipe`."""

from __future__ import annotations

import uuid
import warnings
from collections.abc import Sequence
from os import fspath
from pathlib import Path

import yaml

from fedmolar.api.arguments import AnyPath, Changes, Paths, as_manifests
from fedmolar.api.preflight import check_settings, with_absolute_paths
from fedmolar.api.resources import with_resources
from fedmolar.api.submit import without_pooling
from fedmolar.data.checks import usable_manifest
from fedmolar.dental.phantoms import cohort_size, site_names, write_cohort
from fedmolar.deploy.recipe import PlannedRecipe
from fedmolar.imports import is_import_path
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
        self._manifest = usable_manifest(manifests, chosen, print).manifest if manifests else None
        sites = list(self._manifest.cases["site"].unique()) if self._manifest else site_names(chosen.phantoms)
        cases = len(self._manifest.cases) if self._manifest else cohort_size(chosen.phantoms)
        sized, _ = with_resources(chosen, len(sites), cases, print)  # No devices: the job may run on another machine.
        self._study = StudyPlan(settings=sized, sites=tuple(sites), manifests=tuple(map(str, manifests)))
        self.simulated_plan(["any"]).check()
        check_settings(chosen, fetch_weights=False)
        super().__init__(name)

    def simulated_plan(self, clients: Sequence[str]) -> StudyPlan:
        return self._study.model_copy(update={"workers": tuple(clients)})

    def provisioned_plan(self) -> StudyPlan:
        settings = without_pooling(self._study.settings, lambda event: warnings.warn(event["text"], stacklevel=2))
        plan = StudyPlan(id=uuid.uuid4().hex, sites=self._study.sites, settings=settings)
        plan.check()
        return plan

    def write_site_files(self, site: str, folder: Path) -> None:
        """All the data are the caller's own, so each site allows whatever the study asks."""
        settings = self._study.settings
        if manifest := self._manifest:
            own = manifest.cases[manifest.cases["site"] == site]
            named = own.assign(label=[manifest.classes[label] for label in own["label"]])
            write_text(folder / "data" / "manifest.csv", named.to_csv(index=False))
        else:
            write_cohort(folder / "data", settings.phantoms, only=[site])
        names = {name for each in self._study.variants.values() for name in (each.model.name, *each.arms)}
        policy = settings.run.model_dump(exclude={"processes"}) | {
            "manifest": "data/manifest.csv",
            "sharing": "cases",
            "share_local_models": True,
            "allow_imports": sorted(filter(is_import_path, names)),
        }
        write_text(folder / SITE_FILE.name, yaml.safe_dump(policy))
